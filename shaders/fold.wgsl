// The second half of a convolution with few output channels. The source holds what each input pixel gives to each
// tap, as [batch, height, width, taps, channels]; a thread adds up the taps that land on its output value.

const KERNEL = vec2({{ kernel[0] }}u, {{ kernel[1] }}u);
const STRIDE = vec2({{ stride[0] }}u, {{ stride[1] }}u);
// Both are negative for a plain convolution, which reaches the other way.
const PADDING = vec2({{ padding[0] }}i, {{ padding[1] }}i);
const DILATION = vec2({{ dilation[0] }}i, {{ dilation[1] }}i);
// Without dilation only every STRIDE-th tap can land.
const TAP_STEP = select(vec2(1u), STRIDE, DILATION == vec2(1i));
const TRIES = (KERNEL + TAP_STEP - 1u) / TAP_STEP;

fn run(ix: u32) {
    let pixel = result_pixel(ix);
    let padded = vec2i(pixel.place) + PADDING;
    var total = 0.0;
    for (var i = 0u; i < TRIES.x * TRIES.y; i++) {
        let tap = bitcast<vec2u>(padded) % TAP_STEP + vec2(i / TRIES.y, i % TRIES.y) * TAP_STEP;
        let reach = bitcast<vec2u>(padded - vec2i(tap) * DILATION);
        let place = reach / STRIDE;
        if in_source(place) && all(place * STRIDE == reach) && all(tap < KERNEL) {
            let tap_ix = (source_pixel_ix(pixel, place) * KERNEL.x + tap.x) * KERNEL.y + tap.y;
            total += source(tap_ix * params.channels.x + pixel.channel);
        }
    }
    finish(ix, pixel.channel, total);
}

{% include "shared/pixel.wgsl" %}
