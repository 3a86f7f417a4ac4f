// A value and its column make a key that no other in its row has.

{% include "shared/ordered.wgsl" %}

// Larger for a larger value, and then for an earlier column. It is never zero.
fn key_at(row: u32, column: u32) -> vec2u {
    return vec2(ordered(source(row * params.source_columns.x + column)), ~column << 8u);
}

fn is_less(first: vec2u, second: vec2u) -> bool {
    return select(first.x < second.x, first.y < second.y, first.x == second.x);
}
