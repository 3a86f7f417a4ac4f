// Convolution in groups of few channels, its transpose and its weight gradient. A thread owns a result.
// The weights are [small channels, taps, large channels of one group]. Coordinates are (y, x) and unsigned.
// Where a thread has four channels, each is a group of its own.

const KERNEL = vec2({{ kernel[0] }}u, {{ kernel[1] }}u);
const STRIDE = vec2({{ stride[0] }}u, {{ stride[1] }}u);
const PADDING = vec2({{ padding[0] }}u, {{ padding[1] }}u);
const DILATION = vec2({{ dilation[0] }}u, {{ dilation[1] }}u);
const TAPS = KERNEL.x * KERNEL.y;

// How far a tap lies from its window's place.
fn reach(tap: u32) -> vec2u {
    return vec2(tap / KERNEL.y, tap % KERNEL.y) * DILATION - PADDING;
}

// The y, x and image of a pixel.
fn locate(pixel: u32, size: vec2u) -> vec3u {
    let line = pixel / size.y;
    return vec3(line % size.x, pixel % size.y, line / size.x);
}

fn pixel_at(image: u32, place: vec2u, size: vec2u) -> u32 {
    return (image * size.x + place.x) * size.y + place.y;
}

{% if role == "WeightGradient" %}
// The result is [parts, weights]: the sums over parts of the small image's pixels.
fn run(ix: u32) {
    let part = quotient(ix, params.weights);
    let weight = ix - part * params.weights.x;
    let line = over_large_group(vec4(weight)).x;
    let small_channel = line / TAPS;
    let large_channel = (over_small_group(vec4(small_channel)).x - line) * large_group() + weight;
    let end = min((part + 1u) * params.part, params.pixels);
    var at = locate(part * params.part, small_size());
    var total = 0.0;
    for (var pixel = part * params.part; pixel < end; pixel++) {
        let place = at.xy * STRIDE + reach(line % TAPS);
        if all(place < large_size()) {
            let large_ix = pixel_at(at.z, place, large_size()) * params.large_channels.x + large_channel;
            total += source(pixel * params.small_channels.x + small_channel) * other(large_ix);
        }
        at = select(at + vec3(0u, 1u, 0u), vec3(at.x + 1u, 0u, at.z), at.y + 1u == small_size().y);
        at = select(at, vec3(0u, 0u, at.z + 1u), at.x == small_size().x);
    }
    finish(ix, 0u, total);
}
{% else %}
{% set own, read = ("small", "large") if role == "Conv" else ("large", "small") %}
fn weights(small_channel: u32, tap: u32, large_member: u32) -> Value {
    let ix = (small_channel * TAPS + tap) * large_group() + large_member;
    return Value({% for lane in range(width) %}other(ix + {{ lane }}u * TAPS), {% endfor %});
}

fn run(ix: u32) {
    let pixel = quotient(ix, params.{{ own }}_channels);
    let channel = ix - pixel * params.{{ own }}_channels.x;
    let group = over_{{ own }}_group(vec4(channel)).x;
    let at = locate(pixel, {{ own }}_size());
    var total = Value();
    for (var tap = 0u; tap < TAPS; tap++) {
{% if role == "Conv" %}
        let place = at.xy * STRIDE + reach(tap);
        let meets = all(place < large_size());
{% else %}
        let start = at.xy - reach(tap);
        let place = start / STRIDE;
        let meets = all(start < small_size() * STRIDE) && all(place * STRIDE == start);
{% endif %}
        if meets {
            let first = pixel_at(at.z, place, {{ read }}_size()) * params.{{ read }}_channels.x + group * {{ read }}_group();
            for (var member = 0u; member < {{ read }}_group(); member++) {
{% if role == "Conv" %}
                total += source(first + member) * weights(channel, tap, member);
{% else %}
                total += source(first + member) * weights(group * small_group() + member, tap, channel - group * large_group());
{% endif %}
            }
        }
    }
    finish(ix, channel, total);
}
{% endif %}

{% include "shared/each_value.wgsl" %}
