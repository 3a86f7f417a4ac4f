// From one texture or buffer of the host's to its channels of a tile, or of a batch of random patches.
// A thread owns a pixel. Beyond the image's edge lies its mirror image.
{% include "shared.wgsl" %}

{% if is_texture %}
@group(0) @binding(1) var source: texture_2d<f32>;
{% else %}
@group(0) @binding(1) var<storage, read> source: array<f32>;
{% endif %}
// Words, since a driver need not keep a NaN that it handles as a float.
@group(0) @binding(2) var<storage, read_write> tensor: array<u32>;
{% if draws_patches %}
@group(0) @binding(4) var<storage, read> progress: Progress;
{% endif %}

// Training leaves a value marked NaN out, and inference takes it as 0, as it does missing values in a file.
const MISSING = {{ "0x7fc00000u" if draws_patches else "0u" }};

// A model that has its own rule for infinity gets the largest finite value.
fn seen(values: vec4f) -> vec4f {
{% if takes_infinity %}
    let bits = bitcast<vec4u>(values);
    return bitcast<vec4f>(bits - vec4u((bits & vec4(0x7fffffffu)) == vec4(0x7f800000u)));
{% else %}
    return values;
{% endif %}
}

fn put(id: vec3u, channel: u32, original: f32, compressed: f32) {
    let place = vec4(id.xy, params.first_channel + channel, id.z);
    let scale = scale_at(place);
    let value = {{ "saturate" if saturates else "" }}((compressed - scale.x) / scale.y);
    tensor[tensor_ix(place)] = select(MISSING, bitcast<u32>(value), is_finite(original) > 0.0);
}

@compute @workgroup_size(32, 2)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= params.extent) {
        return;
    }
{% if draws_patches %}
    let key = hash(params.seed, progress.draws + id.z);
    let example = hash(key, 0u) % params.examples;
    let corner = vec2(hash(key, 1u), hash(key, 2u)) % params.positions * params.zoom;
{% else %}
    let example = params.first_example + id.z;
    let corner = params.corner;
{% endif %}
    let period = max(2u * (params.size - 1u), vec2(1u));
    let phase = (corner + id.xy) % period;
    let pixel = min(phase, period - phase);

{% if is_texture %}
    let texel = seen(textureLoad(source, params.origin + cell_corner(example, params.size, params.columns) + pixel, 0));
{% if takes_luma %}
    // The weights of ITU-R BT.601, as for image files.
    let luma = vec3(0.299, 0.587, 0.114);
    put(id, 0u, dot(texel.rgb, luma), dot(vec3(compress(texel.r), compress(texel.g), compress(texel.b)), luma));
{% else %}
{% for channel in range(texel_channels) %}
    put(id, {{ channel }}u, texel[{{ channel }}], {{ "compress" if channel < 3 else "adjust" }}(texel[{{ channel }}]));
{% endfor %}
{% endif %}
{% else %}
    for (var channel = 0u; channel < params.channels; channel++) {
        let value = seen(vec4(source[buffer_ix(example, channel, pixel)])).x;
        put(id, channel, value, compress(value));
    }
{% endif %}
}
