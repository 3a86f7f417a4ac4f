// Gathers along the middle axis of [outer, length, inner], at a position for each result.

fn run(ix: u32) {
    let line = quotient(ix, params.inner);
    let column = ix - line * params.inner.x;
    let position = min(u32(max(positions(ix), 0.0)), params.source_length - 1u);
    let source_line = quotient(line, params.length) * params.source_length + position;
    finish(ix, column, source(source_line * params.inner.x + column));
}

{% include "shared/each_value.wgsl" %}
