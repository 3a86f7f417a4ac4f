// A value and its column make a key that no other in its row has.

// Larger for a larger value, and then for an earlier column. It is never zero.
fn key_at(row: u32, column: u32) -> vec2u {
    let value = source(row * params.source_columns.x + column);
    let bits = bitcast<u32>(value);
    let ordered = select(bits | 0x80000000u, ~bits, bits > 0x80000000u);
    return vec2(select(ordered, 0xffffffffu, is_nan(value)), ~column << 8u);
}

fn is_less(first: vec2u, second: vec2u) -> bool {
    return select(first.x < second.x, first.y < second.y, first.x == second.x);
}
