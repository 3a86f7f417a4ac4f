// From the part of a tile that is kept to one texture or buffer of the host's. A thread or fragment owns a pixel.
{% include "shared.wgsl" %}

@group(0) @binding(2) var<storage, read> tensor: array<f32>;

{% if is_spread %}
@group(0) @binding(5) var<storage, read> next_call: u32;
{% endif %}

fn is_stale() -> bool {
    return {{ "next_call == LOST_CALL" if is_spread else "false" }};
}

// `id` is (x, y, row), counted from the corner of the part that is kept.
fn take(id: vec3u, channel: u32) -> f32 {
    let place = vec4(params.inset + id.xy, params.first_channel + channel, id.z);
    let scale = scale_at(place);
    return tensor[tensor_ix(place)] * scale.y + scale.x;
}

{% if is_texture %}
{% if carries_alpha %}
@group(0) @binding(4) var alpha_source: texture_2d<f32>;
{% endif %}

fn alpha(id: vec3u) -> f32 {
{% if texel_channels == 4 %}
    return unadjust(take(id, 3u));
{% elif carries_alpha %}
    let nearest = vec2u((vec2f(params.corner + id.xy) + 0.5) * (vec2f(params.alpha_size) / vec2f(params.size)));
    let cell = cell_corner(params.first_example + id.z, params.alpha_size, params.alpha_columns);
    return textureLoad(alpha_source, params.alpha_origin + cell + nearest, 0).a;
{% else %}
    return 1.0;
{% endif %}
}

fn texel(id: vec3u) -> vec4f {
{% if texel_channels == 1 %}
    let colour = vec3(expand(take(id, 0u)));
{% else %}
    let colour = vec3(expand(take(id, 0u)), expand(take(id, 1u)), {{ "expand(take(id, 2u))" if texel_channels > 2 else "0.0" }});
{% endif %}
    let exact = vec4(colour, alpha(id));
    // A store need not pick the nearest value that the format has, so this does.
{% if is_half %}
    // Anything larger would be stored as infinity.
    let finite = clamp(exact, vec4(-65504.0), vec4(65504.0));
    return bitcast<vec4f>(nearest_halves(bitcast<vec4u>(finite)));
{% elif is_srgb %}
    return vec4(exact.rgb, whole_level(exact.a));
{% elif is_byte %}
    return round(exact * 255.0) / 255.0;
{% else %}
    return exact;
{% endif %}
}

fn target_corner(row: u32) -> vec2u {
    return params.origin + cell_corner(params.first_example + row, params.size, params.columns) + params.corner;
}
{% endif %}

{% if is_attachment %}
struct Vertex {
    @builtin(position) position: vec4f,
    // The rectangle's corner in the texture, and its row of the tile.
    @location(0) @interpolate(flat, either) origin: vec3u,
}

// One rectangle for each row, as a strip of two triangles.
@vertex
fn vertex(@builtin(vertex_index) vertex_ix: u32, @builtin(instance_index) row: u32) -> Vertex {
    let corner = target_corner(row);
    let share = vec2f(corner + vec2(vertex_ix & 1u, vertex_ix >> 1u) * params.extent) / vec2f(params.whole);
    return Vertex(vec4(2.0 * share.x - 1.0, 1.0 - 2.0 * share.y, 0.0, 1.0), vec3(corner, row));
}

@fragment
fn fragment(at: Vertex) -> {{ "@builtin(frag_depth) f32" if is_depth else "@location(0) vec4f" }} {
    if is_stale() {
        discard;
    }
    let value = texel(vec3(vec2u(at.position.xy) - at.origin.xy, at.origin.z));
    return {{ "saturate(value.x)" if is_depth else "value" }};
}
{% else %}
{% if is_texture %}
@group(0) @binding(1) var destination: texture_storage_2d<{{ storage_format }}, write>;
{% else %}
@group(0) @binding(1) var<storage, read_write> destination: array<f32>;
{% endif %}

@compute @workgroup_size(32, 2)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= params.extent) || is_stale() {
        return;
    }
{% if is_texture %}
    textureStore(destination, target_corner(id.z) + id.xy, texel(id));
{% else %}
    for (var channel = 0u; channel < params.channels; channel++) {
        destination[buffer_ix(params.first_example + id.z, channel, params.corner + id.xy)] = expand(take(id, channel));
    }
{% endif %}
}
{% endif %}
