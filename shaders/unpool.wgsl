// Indexed unpooling, which is also max pooling's gradient; without pooling indices, average pooling's gradient.
// A thread owns a place of the large image and gathers from the windows over it, so no two threads write one value.

const OVERLAP = (KERNEL + STRIDE - 1u) / STRIDE;

fn run(ix: u32) {
    let pixel = result_pixel(ix);
    let padded = pixel.place + PADDING;
    var total = Value();
    for (var i = 0u; i < OVERLAP.x * OVERLAP.y; i++) {
        let back = vec2(i / OVERLAP.y, i % OVERLAP.y);
        let window = padded / STRIDE - back;
        let tap = padded % STRIDE + back * STRIDE;
        if in_source(window) && all(tap < KERNEL) {
            let window_ix = source_ix(pixel, window);
{% if indexed %}
            total += select(Value(), source(window_ix), indices_at(window_ix) == Word(tap.x * KERNEL.y + tap.y));
{% else %}
            total += source(window_ix);
{% endif %}
        }
    }
    finish(ix, pixel.channel, total);
}

{% include "shared/window.wgsl" %}
