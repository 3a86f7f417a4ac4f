// Puts ranges of the columns of a few matrices side by side. Words pass through as their bits.

fn run(ix: u32) {
    let row = quotient(ix, params.columns);
    let column = ix - row * params.columns.x;
    var value = Value();
{% for part in range(parts) %}
    {{ "" if loop.first else "else " }}if column < params.end_{{ part }} {
        value = bitcast<Value>(part_{{ part }}(row * params.columns_{{ part }} + column + params.shift_{{ part }}));
    }
{% endfor %}
    finish(ix, column, value);
}

{% include "shared/each_value.wgsl" %}
