// The value at each window's pooling index: the gradient of unpooling.

fn at_tap(pixel: Pixel, tap: u32, channel: u32) -> f32 {
    let place = tap_place(pixel.place, tap);
    // A window that lies wholly in the padding has no winner.
    let inside = in_source(place);
    return select(0.0, source(select(0u, source_ix(pixel, place) + channel, inside)), inside);
}

fn run(ix: u32) {
    let pixel = result_pixel(ix);
    let taps = indices_at(ix);
{% if width == 4 %}
    let value = vec4({% for c in range(4) %}at_tap(pixel, taps[{{ c }}], {{ c }}u), {% endfor %});
{% else %}
    let value = at_tap(pixel, taps, 0u);
{% endif %}
    finish(ix, pixel.channel, value);
}

{% include "shared/window.wgsl" %}
