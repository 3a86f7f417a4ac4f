// A word that is larger for a larger value. NaN beats every number, both zeros are equal, and it is never zero.
fn ordered(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    return select(select(bits | 0x80000000u, ~bits, bits > 0x80000000u), 0xffffffffu, is_nan(value));
}
