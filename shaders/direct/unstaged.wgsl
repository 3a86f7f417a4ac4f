// The loop for software drivers: each thread is a tile of its own and reads its pixels straight from the buffers.
// All threads of a workgroup read the same weights, which such a driver then loads only once.
{% from "direct/block.wgsl" import accumulate, finish_sums %}

{% include "direct/taps.wgsl" %}

{{ finish_sums("Block", 16) }}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
    let run = quotient(group_index(group), params.shares);
    let first = (group_index(group) - run * params.shares.x) * TILE_CHANNELS;
    let index = run * THREADS + local_ix;
    let tile = locate_tile(min(index, params.tiles - 1u));
    var sums = array<vec4f, 16>();

{% for s in sources %}
{% set upsampled = s.view == "Upsampled" %}
{% set side, spacing = (4, 2) if upsampled else (6, 1) %}
    for (var channel = 0u; channel < {{ s.name }}_channels(); channel++) {
{% for y in range(side) %}
{% for x in range(side) %}
        let pixel_{{ y }}_{{ x }} = f32({{ s.name }}_at(tile.image, tile.corner, vec2({{ spacing * (y - 1) }}, {{ spacing * (x - 1) }}), channel));
{% endfor %}
{% endfor %}
        let all_taps = {{ "phases" if upsampled }}(taps(first, {{ s.name }}_start() + channel));
{% for tap in range(16 if upsampled else 9) %}
        let tap_{{ tap }} = all_taps[{{ tap }}];
{% endfor %}
{{ accumulate(upsampled) }}
    }
{% endfor %}

    if index < params.tiles {
        finish_sums(tile.image, tile.corner, first, sums);
    }
}
