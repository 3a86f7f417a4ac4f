// The inner loop for real GPUs: tiles of both factors pass through workgroup memory, and each thread keeps 8 by 8 sums
// in registers. A small tile has more threads than that takes, so they cut its depth into slices and add those up at
// the end. It needs no optional feature and fits the default limits.
{% from "product/staging.wgsl" import depth_loop, finish_lines, finish_sums %}
{% set slices = tile.threads * 64 // tile.rows // tile.columns %}

const DOWN = TILE_ROWS / 8u;
const ACROSS = TILE_COLUMNS / 8u;
const BLOCKS = DOWN * ACROSS;
const SLICES = {{ slices }}u;

// Both factors' lines as they lie in memory, so that nothing is transposed; after the loop, the sums.
var<workgroup> sh: array<vec4f, {{ [(tile.rows + tile.columns) * tile.depth // 4, (4 if slices > 1 else 1) * tile.threads] | max }}>;

{% for f in factors %}
{% set blocks = (tile.rows if loop.first else tile.columns) // 4 %}
// As [quad of depths, line of a block, block]. Threads that stage one place at several depths would meet in one bank:
// the xor parts them, with no padding.
fn sh_{{ f.name }}_ix(at: vec2u) -> u32 {
    let line = at.y / 4u * 4u + at.{{ "x" if f.along_depth else "y" }} % 4u;
    return {{ 0 if loop.first else tile.rows * tile.depth // 4 }}u + line * {{ blocks }}u + ((at.x / 4u){{ " ^ (at.y / 4u % 8u)" if f.along_depth }});
}

fn stage_{{ f.name }}(ix: u32, line: vec4<{{ f.scalar }}>) {
    sh[ix] = vec4f(line);
}

// The block that lies `quads` deeper than the one at `first_ix`, which is in a slice's first turn. Column j holds its
// four places' values at depth j.
fn {{ f.name }}_block(first_ix: u32, quads: u32) -> mat4x4f {
    let ix = (first_ix{{ " ^ (quads % 8u)" if f.along_depth }}) + quads * {{ 4 * blocks }}u;
    let lines = mat4x4f({% for i in range(4) %}sh[ix + {{ i * blocks }}u], {% endfor %});
    return {{ "transpose(lines)" if f.along_depth else "lines" }};
}

{% endfor %}
fn put_sums(ix: u32, sums: vec4f) {
    sh[ix] = sums;
}

fn sums_at(ix: u32) -> vec4f {
    return sh[ix];
}

// From a quarter of the sums, which lie as [line of a block, slice, block].
fn add_slices(line: u32) -> vec4f {
    var total = vec4f();
    for (var slice = 0u; slice < SLICES; slice++) {
        total += sums_at(line / BLOCKS % 4u * THREADS + slice * BLOCKS + line % BLOCKS);
    }
    return total;
}

fn locate_line(line: u32) -> vec2u {
    let quarter = line / (4u * BLOCKS);
    let block = vec2(quarter / 2u * DOWN + line / ACROSS % DOWN, quarter % 2u * ACROSS + line % ACROSS);
    return block * 4u + vec2(line / BLOCKS % 4u, 0u);
}

fn add_product(sums: mat4x4f, rows: mat4x4f, columns: mat4x4f) -> mat4x4f {
    return mat4x4f(
{% for r in range(4) %}
        {% for k in range(3, -1, -1) %}fma(vec4(rows[{{ k }}][{{ r }}]), columns[{{ k }}], {% endfor %}sums[{{ r }}])))),
{% endfor %}
    );
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
    let tile = locate_tile(group);
    // A thread's four blocks lie apart, so that neighbouring threads read and write neighbouring vectors.
    let block = vec2(local_ix / ACROSS % DOWN, local_ix % ACROSS);
    let slice = local_ix / BLOCKS;
{% for i in range(2) %}
    let a_first_{{ i }} = sh_a_ix(vec2(block.x + {{ i }}u * DOWN, slice) * 4u);
    let b_first_{{ i }} = sh_b_ix(vec2(block.y + {{ i }}u * ACROSS, slice) * 4u);
{% endfor %}
{% for i in range(4) %}
    var sums_{{ i }} = mat4x4f();
{% endfor %}

{% call depth_loop() %}
{% for turn in range(tile.depth // 4 // slices) %}
        {
            let quads = {{ turn * slices }}u;
{% for j in range(2) %}
            let b_{{ j }} = b_block(b_first_{{ j }}, quads);
{% endfor %}
{% for i in range(2) %}
            let a_{{ i }} = a_block(a_first_{{ i }}, quads);
{% for j in range(2) %}
            sums_{{ 2 * i + j }} = add_product(sums_{{ 2 * i + j }}, a_{{ i }}, b_{{ j }});
{% endfor %}
{% endfor %}
        }
{% endfor %}
{% endcall %}
{{ finish_sums("tile.column == 0u") }}

{% set lines = 16 // slices %}
{% set together = [lines, 4] | min %}
    // The tile's lines count as [quarter, line of a block, block], and the threads take them in turn.
{% if slices == 1 %}
{% for i in range(lines) %}
    var line_{{ i }} = sums_{{ i // 4 }}[{{ i % 4 }}];
{% endfor %}
{% else %}
{% for i in range(lines) %}
    var line_{{ i }} = vec4f();
{% endfor %}
{% for quarter in range(4) %}
{% for i in range(4) %}
    put_sums({{ i }}u * THREADS + local_ix, sums_{{ quarter }}[{{ i }}]);
{% endfor %}
    workgroupBarrier();
{% for i in range(lines * quarter // 4, (lines * (quarter + 1) + 3) // 4) %}
    if ({{ i }}u * THREADS + local_ix) / (4u * BLOCKS) == {{ quarter }}u {
        line_{{ i }} = add_slices({{ i }}u * THREADS + local_ix);
    }
{% endfor %}
    workgroupBarrier();
{% endfor %}
{% endif %}

    // They shift past one copy of the epilogue.
    for (var first = 0u; first < {{ lines }}u; first += {{ together }}u) {
{% for i in range(together) %}
        let place_{{ i }} = locate_line((first + {{ i }}u) * THREADS + local_ix);
{% endfor %}
{{ finish_lines(together) }}
{% for i in range(lines - together) %}
        line_{{ i }} = line_{{ i + together }};
{% endfor %}
    }
}
