// Weighted sums along the middle axis of [outer, length, inner].
// `positions` holds where each list of taps starts, and then the taps: a position and the bits of its weight.

fn run(ix: u32) {
    let line = quotient(ix, params.inner);
    let column = ix - line * params.inner.x;
    let outer = quotient(line, params.length);
    let list = line - outer * params.length.x;
    let end = positions(list + 1u);
    var total = Value();
    for (var tap = positions(list); tap < end; tap += 2u) {
        let source_line = outer * params.source_length + positions(tap);
        total += bitcast<f32>(positions(tap + 1u)) * source(source_line * params.inner.x + column);
    }
    finish(ix, column, total);
}

{% include "shared/each_value.wgsl" %}
