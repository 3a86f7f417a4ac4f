// The columns of each row's largest values, where rows are short. A thread owns one rank, and passes over its row once
// for each rank up to that.

{% include "shared/keys.wgsl" %}

fn run(ix: u32) {
    let row = quotient(ix, params.columns);
    let rank = ix - row * params.columns.x;
    var bound = vec2(0xffffffffu);
    for (var turn = 0u; turn <= rank; turn++) {
        var best = vec2(0u);
        for (var column = 0u; column < params.source_columns.x; column++) {
            let key = key_at(row, column);
            best = select(best, key, is_less(best, key) && is_less(key, bound));
        }
        bound = best;
    }
    finish(ix, rank, f32(~bound.y >> 8u));
}

{% include "shared/each_value.wgsl" %}
