// The maximum of a pool's window and, for unpooling and the backward pass, the tap that held it.

struct Maximum {
    value: Value,
    tap: Word,
}

// The first maximum wins a tie, and NaN beats every number.
fn compete(best: Maximum, value: Value, tap: u32) -> Maximum {
    let wins = ((value > best.value) | is_nan(value)) & !is_nan(best.value);
    return Maximum(select(best.value, value, wins), select(best.tap, Word(tap), wins));
}

fn record_indices(ix: u32, taps: Word) {
{% if records and width == 4 %}
    set_indices(ix / 4u, taps.x | (taps.y << 8u) | (taps.z << 16u) | (taps.w << 24u));
{% elif records %}
    set_indices(ix, taps);
{% endif %}
}
