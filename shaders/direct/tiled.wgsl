// The loop for real GPUs: the tile with its halo, and the weights, pass through workgroup memory four input channels
// at a time. Each pixel is loaded once for all nine taps.
{% from "direct/block.wgsl" import functions, accumulate %}
{% set most_taps = 16 if "Upsampled" in sources | map(attribute="view") | list else 9 %}

const QUADS = TILE_CHANNELS / 4u;
// A row of the halo, padded so that each thread's part of it starts on a vector.
const ROW = TILE.y + 4u;
const PLANE = (TILE.x + 2u) * ROW;

var<workgroup> sh_pixels: array<f32, 4u * PLANE>;
// [input channel, tap, output channels]
var<workgroup> sh_taps: array<vec4f, 4u * {{ most_taps }}u * QUADS>;

{{ functions() }}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
    let index = quotient(group_index(group), params.shares);
    let first = (group_index(group) - index * params.shares.x) * TILE_CHANNELS;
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
{% set height, length = tile_size[0] // spacing + 2, tile_size[1] // spacing + 2 %}
    for (var start = 0u; start < {{ s.name }}_channels(); start += 4u) {
        for (var turn = 0u; turn < {{ (height * length + threads - 1) // threads }}u; turn++) {
            let at = turn * THREADS + local_ix;
            let place = vec2(at / {{ length }}u, at % {{ length }}u);
            let values = {{ s.name }}_quad(tile.image, tile.corner, (vec2i(place) - 1) * {{ spacing }}, start);
            if at < {{ height * length }}u {
{% for i in range(4) %}
                sh_pixels[{{ i }}u * PLANE + place.x * ROW + place.y] = values[{{ i }}];
{% endfor %}
            }
        }
        let count = min(4u, {{ s.name }}_channels() - start);
        if local_ix < 4u * QUADS && local_ix % 4u < count {
            let all_taps = {{ "phases" if upsampled }}(taps(first + local_ix / 4u * 4u, {{ s.name }}_start() + start + local_ix % 4u));
{% for tap in range(tap_count) %}
            sh_taps[(local_ix % 4u * {{ tap_count }}u + {{ tap }}u) * QUADS + local_ix / 4u] = all_taps[{{ tap }}];
{% endfor %}
        }
        workgroupBarrier();

        for (var channel = 0u; channel < count; channel++) {
            let pixels_ix = channel * PLANE + block.x / {{ spacing }}u * ROW + block.y / {{ spacing }}u;
{% for y in range(side) %}
{% for x in range(side) %}
            let pixel_{{ y }}_{{ x }} = sh_pixels[pixels_ix + {{ y }}u * ROW + {{ x }}u];
{% endfor %}
{% endfor %}
{% for tap in range(tap_count) %}
            let tap_{{ tap }} = sh_taps[channel * {{ tap_count }}u * QUADS + quad + {{ tap }}u * QUADS];
{% endfor %}
{{ accumulate(upsampled) }}
        }
        workgroupBarrier();
    }
{% endfor %}

    finish_sums(tile.image, tile.corner + block, first + quad * 4u, sums);
}
