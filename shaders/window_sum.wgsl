// The sum of each window. Average pooling scales it in `finish`.

fn run(ix: u32) {
    let pixel = result_pixel(ix);
    var total = Value();
    for (var tap = 0u; tap < KERNEL.x * KERNEL.y; tap++) {
        let place = tap_place(pixel.place, tap);
        if in_source(place) {
            total += source(source_ix(pixel, place));
        }
    }
    finish(ix, pixel.channel, total);
}

{% include "shared/window.wgsl" %}
