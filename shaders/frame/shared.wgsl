// Comes before every kernel that works on a host's frame. Places and sizes are (x, y).

alias Value = f32;
alias Word = u32;
alias Mask = bool;
{% include "functions.wgsl" %}

// `Params` in src/embed/kernel.rs explains each field.
struct Params {
    strides: vec4u,
    scale_strides: vec4u,
    buffer_strides: vec4u,
    adjustment: vec4f,
    size: vec2u,
    corner: vec2u,
    extent: vec2u,
    inset: vec2u,
    whole: vec2u,
    origin: vec2u,
    alpha_size: vec2u,
    alpha_origin: vec2u,
    positions: vec2u,
    zoom: vec2u,
    columns: u32,
    alpha_columns: u32,
    first_example: u32,
    examples: u32,
    first_channel: u32,
    channels: u32,
    rows: u32,
    seed: u32,
    buffer_start: u32,
    call: u32,
    calls: u32,
    exposure: f32,
}
@group(0) @binding(0) var<uniform> params: Params;

// What training keeps on the device, so that steps recorded before one submit differ.
struct Progress {
    draws: u32,
    next_row: u32,
    steps: u32,
    // The bits of a step's loss, and of whether it changed the weights.
    log: array<array<u32, 2>>,
}

// In place of the next call of a spread frame, once one of its calls is missing.
const LOST_CALL = 0xffffffffu;

// A place in a tile is (x, y, channel, row).
fn tensor_ix(place: vec4u) -> u32 {
    return dot(place, params.strides);
}

// Where an example starts in a texture that holds `columns` of them side by side.
fn cell_corner(example: u32, size: vec2u, columns: u32) -> vec2u {
{% if has_cells %}
    return vec2(example % columns, example / columns) * size;
{% else %}
    return vec2(0u);
{% endif %}
}

fn buffer_ix(example: u32, channel: u32, pixel: vec2u) -> u32 {
    return params.buffer_start + dot(vec4(params.origin + pixel, channel, example), params.buffer_strides);
}

// The curves are odd, so negative values come back too.
fn srgb_level(x: f32) -> f32 {
    let light = abs(x);
    return sign(x) * select(1.055 * pow(light, 1.0 / 2.4) - 0.055, 12.92 * light, light <= 0.0031308);
}

fn srgb_light(x: f32) -> f32 {
    let level = abs(x);
    return sign(x) * select(pow((level + 0.055) / 1.055, 2.4), level / 12.92, level <= 0.04045);
}

// The device's own sRGB conversion is approximate. Rounding gives the stored byte exactly.
fn whole_level(level: f32) -> f32 {
    return round(level * 255.0) / 255.0;
}

// The host's scale, offset and clamp, and their inverse.
{% if is_adjusted %}
fn adjust(x: f32) -> f32 {
    return clamp(x * params.adjustment.x + params.adjustment.y, params.adjustment.z, params.adjustment.w);
}

fn unadjust(x: f32) -> f32 {
    return (clamp(x, params.adjustment.z, params.adjustment.w) - params.adjustment.y) / params.adjustment.x;
}
{% else %}
fn adjust(x: f32) -> f32 {
    return x;
}

fn unadjust(x: f32) -> f32 {
    return x;
}
{% endif %}

// From a colour as a shader sees it to the model's number, and back.
fn compress(colour: f32) -> f32 {
    let x = adjust({{ "whole_level(srgb_level(colour))" if has_levels else "colour" }});
{% if transfer == "log" %}
    return sign(x) * log(1.0 + abs(x));
{% else %}
    return {{ "srgb_level(x)" if transfer == "srgb" else "x" }};
{% endif %}
}

fn expand(number: f32) -> f32 {
{% if transfer == "log" %}
    let x = unadjust(sign(number) * (exp(min(abs(number), 88.0)) - 1.0));
{% else %}
    let x = unadjust({{ "srgb_light(number)" if transfer == "srgb" else "number" }});
{% endif %}
    return {{ "srgb_light(whole_level(x))" if has_levels else "x" }};
}

// The offset and the spread that the model's training data was scaled by.
{% if is_scaled %}
@group(0) @binding(3) var<storage, read> scales: array<vec2f>;

fn scale_at(place: vec4u) -> vec2f {
    return scales[dot(place, params.scale_strides)];
}
{% else %}
fn scale_at(place: vec4u) -> vec2f {
    return vec2(0.0, 1.0);
}
{% endif %}
