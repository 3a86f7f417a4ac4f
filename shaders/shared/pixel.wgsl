// Addresses in a kernel's result and in its source, both [batch, height, width, channels].
// Coordinates are (y, x) and unsigned: one before the image wraps round, and so fails the same test as one after it.

struct Pixel {
    image: u32,
    place: vec2u,
    channel: u32,
}

fn result_pixel(ix: u32) -> Pixel {
    let pixel = quotient(ix, params.channels);
    let line = quotient(pixel, params.width);
    let image = quotient(line, params.height);
    let place = vec2(line - image * params.height.x, pixel - line * params.width.x);
    return Pixel(image, place, ix - pixel * params.channels.x);
}

fn source_size() -> vec2u {
    return vec2(params.source_height, params.source_width);
}

fn in_source(place: vec2u) -> bool {
    return all(place < source_size());
}

fn source_pixel_ix(pixel: Pixel, place: vec2u) -> u32 {
    return (pixel.image * params.source_height + place.x) * params.source_width + place.y;
}

fn source_ix(pixel: Pixel, place: vec2u) -> u32 {
    return source_pixel_ix(pixel, place) * params.channels.x + pixel.channel;
}

{% include "shared/each_value.wgsl" %}
