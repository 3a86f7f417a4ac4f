// The maximum of each window. Padding never wins.

fn run(ix: u32) {
    let pixel = result_pixel(ix);
    var best = Maximum();
    var is_first = true;
    for (var tap = 0u; tap < KERNEL.x * KERNEL.y; tap++) {
        let place = tap_place(pixel.place, tap);
        if in_source(place) {
            let value = source(source_ix(pixel, place));
            best = compete(Maximum(select(best.value, value, is_first), select(best.tap, Word(tap), is_first)), value, tap);
            is_first = false;
        }
    }
    record_indices(ix, best.tap);
    finish(ix, pixel.channel, best.value);
}

{% include "shared/maximum.wgsl" %}
{% include "shared/window.wgsl" %}
