// The inner loop for real GPUs: tiles of both factors pass through workgroup memory, 16 deep at a time, and each
// thread keeps up to 8 by 8 sums in registers. It needs no optional feature and fits the default limits.
{% from "product/staging.wgsl" import depth_loop %}
{% set row_blocks = tile_rows // 4 // thread_rows %}
{% set column_blocks = tile_columns // 4 // thread_columns %}

const THREADS = {{ thread_rows * thread_columns }}u;

{% for f in factors %}
{% set blocks = (tile_rows if loop.first else tile_columns) // 4 %}
var<workgroup> sh_{{ f.name }}: array<vec4f, {{ 16 * blocks }}>;

// Threads that stage the same places at four depths would meet in one bank. The xor parts them, with no padding.
fn sh_{{ f.name }}_ix(block: u32, depth: u32) -> u32 {
    return depth * {{ blocks }}u + (block{% if f.along_depth %} ^ (depth / 4u * 2u){% endif %});
}

fn stage_{{ f.name }}(at: vec2u, block: mat4x4f) {
{% for k in range(4) %}
    sh_{{ f.name }}[sh_{{ f.name }}_ix(at.x, at.y * 4u + {{ k }}u)] = block[{{ k }}];
{% endfor %}
}
{% endfor %}

fn add_outer_product(sums: mat4x4f, rows: vec4f, columns: vec4f) -> mat4x4f {
    return mat4x4f(sums[0] + rows.x * columns, sums[1] + rows.y * columns, sums[2] + rows.z * columns, sums[3] + rows.w * columns);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
    let tile = locate_tile(group);
    // A thread's blocks lie apart, so that neighbouring threads read and write neighbouring vectors.
{% for i in range(row_blocks) %}
    let row_block_{{ i }} = local_ix / {{ thread_columns }}u + {{ i * thread_rows }}u;
{% endfor %}
{% for j in range(column_blocks) %}
    let column_block_{{ j }} = local_ix % {{ thread_columns }}u + {{ j * thread_columns }}u;
{% for i in range(row_blocks) %}
    var sums_{{ i }}_{{ j }} = mat4x4f();
{% endfor %}
{% endfor %}

{% call depth_loop(16) %}
        for (var first = 0u; first < 16u; first += 4u) {
{% for k in range(4) %}
{% for j in range(column_blocks) %}
            let b_{{ j }}_{{ k }} = sh_b[sh_b_ix(column_block_{{ j }}, first) + {{ k * tile_columns // 4 }}u];
{% endfor %}
{% for i in range(row_blocks) %}
            let a_{{ i }}_{{ k }} = sh_a[sh_a_ix(row_block_{{ i }}, first) + {{ k * tile_rows // 4 }}u];
{% for j in range(column_blocks) %}
            sums_{{ i }}_{{ j }} = add_outer_product(sums_{{ i }}_{{ j }}, a_{{ i }}_{{ k }}, b_{{ j }}_{{ k }});
{% endfor %}
{% endfor %}
{% endfor %}
        }
{% endcall %}

{% for i in range(row_blocks) %}
{% for j in range(column_blocks) %}
    finish_block(tile.split, tile.row + row_block_{{ i }} * 4u, tile.column + column_block_{{ j }} * 4u, sums_{{ i }}_{{ j }});
{% endfor %}
{% endfor %}
}
