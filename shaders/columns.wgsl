// Slices, pads or joins along the last axis. Columns beyond the source come from `second`, or are zero.

fn run(ix: u32) {
    let row = quotient(ix, params.columns);
    let column = ix - row * params.columns.x;
    let shifted = column + params.shift;
    var value = Value();
    if shifted < params.source_columns {
        value = source(row * params.source_columns + shifted);
    }
{% if joins %}
    else {
        value = second(row * (params.columns.x - params.source_columns) + column - params.source_columns);
    }
{% endif %}
    finish(ix, column, value);
}

{% include "shared/each_value.wgsl" %}
