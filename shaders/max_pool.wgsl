// The maximum of each window and, for unpooling and the backward pass, the tap that held it.
// The first maximum wins a tie, NaN beats every number, and padding never wins.

fn run(ix: u32) {
    let pixel = result_pixel(ix);
    var best = Value();
    var winner = Word();
    var is_first = true;
    for (var tap = 0u; tap < KERNEL.x * KERNEL.y; tap++) {
        let place = tap_place(pixel.place, tap);
        if in_source(place) {
            let value = source(source_ix(pixel, place));
            let wins = Mask(is_first) | (((value > best) | is_nan(value)) & !is_nan(best));
            best = select(best, value, wins);
            winner = select(winner, Word(tap), wins);
            is_first = false;
        }
    }
{% if records and width == 4 %}
    set_switches(ix / 4u, winner.x | (winner.y << 8u) | (winner.z << 16u) | (winner.w << 24u));
{% elif records %}
    set_switches(ix, winner);
{% endif %}
    finish(ix, pixel.channel, best);
}

{% include "shared/window.wgsl" %}
