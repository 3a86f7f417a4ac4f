// The inner loop for tensor cores: f16 factors pass through workgroup memory as they lie, and are summed in f32.
// Each subgroup owns one part of the tile. Cooperative matrices have no bounds checks and no element access, so the
// sums leave through workgroup memory too.
{% from "product/staging.wgsl" import depth_loop, finish_lines, finish_sums %}
{% set matrix = "coop_mat" ~ side ~ "x" ~ side %}
{% set down, across = tile.rows // tile.parts[0] // side, tile.columns // tile.parts[1] // side %}

const SIDE = {{ side }}u;
const PARTS = {{ tile.parts[0] * tile.parts[1] }}u;
// Past the last column of any result.
const NOWHERE = vec2(0u, 0x80000000u);

var<workgroup> sh_sums: array<f32, {{ [tile.parts[0] * tile.parts[1] * side * side, 4 * tile.threads] | max }}>;
{% for f in factors %}
{% set positions = tile.rows if loop.first else tile.columns %}
{% set lines, length = (positions, tile.depth) if f.along_depth else (tile.depth, positions) %}

// The padding spreads the rows over the banks and keeps them aligned to 16 bytes.
const {{ f.name | upper }}_STRIDE = {{ length + 8 }}u;
var<workgroup> sh_{{ f.name }}: array<f16, {{ lines * (length + 8) }}>;

fn sh_{{ f.name }}_ix(at: vec2u) -> u32 {
    return dot(at, vec2({{ f.name | upper }}_STRIDE, 1u){{ "" if f.along_depth else ".yx" }});
}

fn stage_{{ f.name }}(ix: u32, line: vec4<{{ f.scalar }}>) {
    let halves = {{ "line" if f.scalar == "f16" else "to_half(line)" }};
{% for i in range(4) %}
    sh_{{ f.name }}[ix + {{ i }}u] = halves[{{ i }}];
{% endfor %}
}
{% endfor %}

fn put_sums(ix: u32, sums: vec4f) {
{% for i in range(4) %}
    sh_sums[ix * 4u + {{ i }}u] = sums[{{ i }}];
{% endfor %}
}

fn sums_at(ix: u32) -> vec4f {
    return vec4({% for i in range(4) %}sh_sums[ix * 4u + {{ i }}u], {% endfor %});
}

fn part_corner(part: u32) -> vec2u {
    return vec2(part / {{ tile.parts[1] }}u * {{ down }}u, part % {{ tile.parts[1] }}u * {{ across }}u) * SIDE;
}

// Where a line of `sh_sums` lies in the tile, while that holds each part's matrix `index`.
fn locate_line(index: u32, line: u32) -> vec2u {
    let inside = vec2(line * 4u / SIDE % SIDE, line * 4u % SIDE);
    return part_corner(line * 4u / (SIDE * SIDE)) + vec2(index / {{ across }}u, index % {{ across }}u) * SIDE + inside;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) local_ix: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
) {
    let tile = locate_tile(group);
    // The driver may pick other subgroups for this kernel than it did for the probe. Wider ones take several rounds.
    // Spare narrower ones repeat the last part, and store the same sums.
    for (var first_part = 0u; first_part < PARTS; first_part += subgroups) {
        let part = min(first_part + subgroup, PARTS - 1u);
        let corner = part_corner(part);
{% for i in range(down * across) %}
        var sums_{{ i }} = {{ matrix }}<f32, C>();
{% endfor %}

{% call depth_loop() %}
            for (var k = 0u; k < TILE_DEPTH; k += SIDE) {
{% for j in range(across) %}
                let b_at_{{ j }} = sh_b_ix(vec2(corner.y + {{ j }}u * SIDE, k));
                let b_{{ j }} = coopLoad{{ "" if factors[1].along_depth else "T" }}<{{ matrix }}<f16, B>>(&sh_b[b_at_{{ j }}], B_STRIDE);
{% endfor %}
{% for i in range(down) %}
                let a_at_{{ i }} = sh_a_ix(vec2(corner.x + {{ i }}u * SIDE, k));
                let a_{{ i }} = coopLoad{{ "T" if factors[0].along_depth }}<{{ matrix }}<f16, A>>(&sh_a[a_at_{{ i }}], A_STRIDE);
{% for j in range(across) %}
                sums_{{ i * across + j }} = coopMultiplyAdd(a_{{ i }}, b_{{ j }}, sums_{{ i * across + j }});
{% endfor %}
{% endfor %}
            }
{% endcall %}
{{ finish_sums("tile.column == 0u && first_part == 0u") }}

{% set turns = (tile.parts[0] * tile.parts[1] * side * side // 4 + tile.threads - 1) // tile.threads %}
{% set together = [down * across, [4 // turns, 1] | max] | min %}
        // One matrix of each part at a time leaves through workgroup memory. They shift past one copy of the epilogue.
        let sums_ix = part * SIDE * SIDE;
        let lines = vec2(first_part, min(first_part + subgroups, PARTS)) * (SIDE * SIDE / 4u);
        for (var first = 0u; first < {{ down * across }}u; first += {{ together }}u) {
{% for i in range(together) %}
            coopStoreT(sums_{{ i }}, &sh_sums[sums_ix], SIDE);
            workgroupBarrier();
{% for turn in range(turns) %}
{% set n = i * turns + turn %}
            let number_{{ n }} = {{ turn }}u * THREADS + local_ix;
            let line_{{ n }} = sums_at(min(number_{{ n }}, lines.y - 1u));
            let place_{{ n }} = select(NOWHERE, locate_line(first + {{ i }}u, number_{{ n }}), number_{{ n }} >= lines.x && number_{{ n }} < lines.y);
{% endfor %}
            workgroupBarrier();
{% endfor %}
{{ finish_lines(together * turns) }}
{% for i in range(down * across - together) %}
            sums_{{ i }} = sums_{{ i + together }};
{% endfor %}
        }
    }
}
