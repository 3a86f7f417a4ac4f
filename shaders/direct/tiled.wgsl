// The loop for real GPUs: the tile with its halo, and the packed weights, pass through workgroup memory a chunk of
// input channels at a time. Each pixel is loaded once for all nine taps.
{% from "direct/block.wgsl" import accumulate, finish_sums %}
{% from "direct/staging.wgsl" import stage %}
{% include "direct/packed.wgsl" %}

const QUADS = TILE_CHANNELS / 4u;
const CHUNK = {{ chunk }}u;
// A row of the halo, padded so that each thread's part of it starts on a vector.
const ROW = TILE.y + 4u;
const PLANE = (TILE.x + 2u) * ROW;

var<workgroup> sh_pixels: array<f32, CHUNK * PLANE>;
// [input channel, tap, output channels]
var<workgroup> sh_taps: array<vec4f, CHUNK * {{ block.taps }}u * QUADS>;

fn stage_quad(place: vec2u, channel: u32, values: vec4f) {
{% for i in range(4) %}
    sh_pixels[(channel + {{ i }}u) * PLANE + place.x * ROW + place.y] = values[{{ i }}];
{% endfor %}
}

{{ finish_sums("Block", 16) }}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
    let index = quotient(group_index(group), params.shares);
    let share = group_index(group) - index * params.shares.x;
    if index >= params.tiles {
        return;
    }
    let tile = locate_tile(index);
    // Neighbouring threads have neighbouring channels of the same pixels, so they store whole lines.
    let quad = local_ix % QUADS;
    let block = vec2(local_ix / QUADS / (TILE.y / 4u), local_ix / QUADS % (TILE.y / 4u)) * 4u;
    var sums = array<vec4f, 16>();

{% for s in sources %}
{% set upsampled = s.view == "Upsampled" %}
{% set side, spacing, tap_count = (4, 2, 16) if upsampled else (6, 1, 9) %}
    for (var start = 0u; start < {{ s.name }}_channels(); start += CHUNK) {
{% set turns = (chunk * tap_count * tile_channels // 4 + threads - 1) // threads %}
{% for turn in range(turns) %}
        let line_{{ turn }} = min({{ turn }}u * THREADS + local_ix, CHUNK * {{ tap_count }}u * QUADS - 1u);
        let input_{{ turn }} = {{ s.name }}_packed_start() + start + line_{{ turn }} / ({{ tap_count }}u * QUADS);
        let weights_{{ turn }} = weights(block_ix(share, input_{{ turn }}) + line_{{ turn }} % ({{ tap_count }}u * QUADS) * 4u);
{% endfor %}
{{ stage(s, [tile_size[0] // spacing + 2, tile_size[1] // spacing + 2], [spacing, spacing], "vec4f") }}
{% for turn in range(turns) %}
        if {{ turn }}u * THREADS + local_ix == line_{{ turn }} {
            sh_taps[line_{{ turn }}] = weights_{{ turn }};
        }
{% endfor %}
        workgroupBarrier();

        for (var channel = 0u; channel < min(CHUNK, {{ s.name }}_channels() - start); channel++) {
{% for tap in range(tap_count) %}
            let tap_{{ tap }} = sh_taps[(channel * {{ tap_count }}u + {{ tap }}u) * QUADS + quad];
{% endfor %}
            let pixels_ix = channel * PLANE + block.x / {{ spacing }}u * ROW + block.y / {{ spacing }}u;
{% for y in range(side) %}
{% for x in range(side) %}
            let pixel_{{ y }}_{{ x }} = sh_pixels[pixels_ix + {{ y }}u * ROW + {{ x }}u];
{% endfor %}
{% endfor %}
{{ accumulate(upsampled) }}
        }
        workgroupBarrier();
    }
{% endfor %}

    finish_sums(tile.image, tile.corner + block, share * TILE_CHANNELS + quad * 4u, sums);
}
