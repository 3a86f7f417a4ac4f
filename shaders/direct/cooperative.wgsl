// The loop for tensor cores: the tile with its halo passes through workgroup memory as f16, a chunk of input channels
// at a time. A matrix is some pixels of one row, so a tap only moves the place where it is loaded from. Each subgroup
// owns one matrix of output channels, and loads their packed weights straight from the buffer: workgroup memory is
// what limits how many workgroups a core runs at once.
{% from "direct/block.wgsl" import finish_sums %}
{% from "direct/staging.wgsl" import stage %}
{% set matrix = "coop_mat" ~ side ~ "x" ~ side %}
{% set rows, across = tile_size[0], tile_size[1] // side %}
{% include "direct/packed.wgsl" %}

const SIDE = {{ side }}u;
const PARTS = TILE_CHANNELS / SIDE;
const CHUNK = {{ chunk }}u;
// A column of the halo. The padding spreads a matrix's pixels over the banks and keeps them aligned to 16 bytes.
const COLUMN = (TILE.x + 2u) * CHUNK + 8u;

// [x, y, input channel]
var<workgroup> sh_pixels: array<f16, (TILE.y + 2u) * COLUMN>;
// One matrix from each part: [part, x, channel].
var<workgroup> sh_sums: array<f32, PARTS * SIDE * SIDE>;

fn stage_quad(place: vec2u, channel: u32, halves: vec4h) {
{% for i in range(4) %}
    sh_pixels[place.y * COLUMN + place.x * CHUNK + channel + {{ i }}u] = halves[{{ i }}];
{% endfor %}
}

fn sums_at(ix: u32) -> vec4f {
    return vec4({% for i in range(4) %}sh_sums[ix + {{ i }}u], {% endfor %});
}

{{ finish_sums("Cell", 4) }}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) local_ix: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
) {
    let index = quotient(group_index(group), params.shares);
    let share = group_index(group) - index * params.shares.x;
    let tile = locate_tile(min(index, params.tiles - 1u));
    // The driver may pick other subgroups for this kernel than it did for the probe. Wider ones take several rounds.
    // Spare narrower ones repeat the last part, and store the same sums.
    for (var first_part = 0u; first_part < PARTS; first_part += subgroups) {
        let part = min(first_part + subgroup, PARTS - 1u);
        // Channels by pixels, and numbered as [pair of rows, matrix across, row of the pair].
{% for i in range(rows * across) %}
        var sums_{{ i }} = {{ matrix }}<f32, C>();
{% endfor %}

{% for s in sources %}
{% set upsampled = s.view == "Upsampled" %}
{% set height = (rows // 2 if upsampled else rows) + 2 %}
        for (var start = 0u; start < {{ s.name }}_channels(); start += CHUNK) {
{{ stage(s, [height, tile_size[1] + 2], [2 if upsampled else 1, 1], "" if s.scalar == "f16" else "to_half") }}
            workgroupBarrier();

            for (var turn = 0u; turn < 3u * CHUNK / SIDE; turn++) {
                let tap_x = turn % 3u;
                let k = turn / 3u * SIDE;
                let first_tap = block_ix(share * PARTS + part, ({{ s.name }}_packed_start() + start + k) / SIDE) + tap_x * BLOCK;
{% for i in range(4 if upsampled else 3) %}
                let tap_ix_{{ i }} = first_tap + {{ 3 * i }}u * BLOCK;
                let tap_{{ i }} = coopLoadT<{{ matrix }}<f16, A>>(&buffer_0[tap_ix_{{ i }}], SIDE);
{% endfor %}
{% for row in range(height) %}
{% for x in range(across) %}
                let pixels_ix_{{ row }}_{{ x }} = ({{ x }}u * SIDE + tap_x) * COLUMN + {{ row }}u * CHUNK + k;
                let pixels_{{ row }}_{{ x }} = coopLoad<{{ matrix }}<f16, B>>(&sh_pixels[pixels_ix_{{ row }}_{{ x }}], COLUMN);
{% for i in range(4 if upsampled else 3) %}
{% set y = 2 * (row - i % 2) - i // 2 if upsampled else row - i %}
{% if 0 <= y and y < rows %}
{% set sums = "sums_" ~ ((y // 2 * across + x) * 2 + y % 2) %}
                {{ sums }} = coopMultiplyAdd(tap_{{ i }}, pixels_{{ row }}_{{ x }}, {{ sums }});
{% endif %}
{% endfor %}
{% endfor %}
{% endfor %}
            }
            workgroupBarrier();
        }
{% endfor %}

        // A thread takes four channels of one cell: (part, x, channel).
        // The pairs of rows shift past one copy of the epilogue.
        let own = vec3(local_ix / (SIDE * SIDE / 8u), local_ix / (SIDE / 4u) % (SIDE / 2u) * 2u, local_ix * 4u % SIDE);
        let own_ix = (min(own.x, PARTS - 1u) * SIDE + own.y) * SIDE + own.z;
        let part_ix = part * SIDE * SIDE;
        for (var pair = 0u; pair < {{ rows * across // 2 }}u; pair++) {
{% for i in range(2) %}
            coopStore(sums_{{ i }}, &sh_sums[part_ix], SIDE);
            workgroupBarrier();
            let row_{{ i }} = array(sums_at(own_ix), sums_at(own_ix + SIDE));
            workgroupBarrier();
{% endfor %}
            if own.x >= first_part && own.x < min(first_part + subgroups, PARTS) && index < params.tiles {
                let corner = tile.corner + vec2(pair / {{ across }}u * 2u, pair % {{ across }}u * SIDE + own.y);
                finish_sums(tile.image, corner, (share * PARTS + own.x) * SIDE + own.z, array<vec4f, 4>(row_0[0], row_0[1], row_1[0], row_1[1]));
            }
{% for i in range(rows * across - 2) %}
            sums_{{ i }} = sums_{{ i + 2 }};
{% endfor %}
        }
    }
}
