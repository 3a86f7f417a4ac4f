// One stage of a reduction: [outer, length, inner] to [outer, parts, inner].
// A thread folds one part, always in the same order, so that results repeat to the bit.

fn term(ix: u32) -> Value {
    let value = source(ix);
    return value{% if reduction == "SumOfSquares" %} * value{% endif %};
}

fn run(ix: u32) {
    let line = quotient(ix, params.inner);
    let column = ix - line * params.inner.x;
    let outer = quotient(line, params.parts);
    let first = (line - outer * params.parts.x) * params.part_distance;
    let end = min(first + params.part_reach, params.length);
    let start_ix = outer * params.length * params.inner.x + column;

    var total = term(start_ix + first * params.inner.x);
    for (var at = first + params.step; at < end; at += params.step) {
        let value = term(start_ix + at * params.inner.x);
{% if reduction == "Max" %}
        total = max(total, value);
{% else %}
        total += value;
{% endif %}
    }
    finish(ix, column, total);
}

{% include "shared/each_value.wgsl" %}
