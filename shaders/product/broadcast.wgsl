// The inner loop for software drivers, where a load costs far more than arithmetic or a broadcast.
// A workgroup is one subgroup of 8. Each lane owns all the tile's rows and four of its columns. It loads its own
// block of b and one block of a, and `subgroupBroadcast` hands each block of a to all lanes.
{% set row_blocks = tile.rows // 4 %}

{% for f in factors %}
// Column j of the block holds the four places' values at `depth + j`.
fn {{ f.name }}_block(places: Places, depth: u32, depth_end: u32) -> mat4x4f {
    let depths = {{ f.name }}_depths(depth);
    let is_live = depth + QUAD < vec4(depth_end);
    let lines = mat4x4f({% for i in range(4) %}vec4f({{ f.name }}_line({{ f.name }}_fetch(places, depths, is_live, {{ i }}u))), {% endfor %});
    return {{ "transpose(lines)" if f.along_depth else "lines" }};
}

{% endfor %}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(subgroup_invocation_id) lane: u32) {
    let tile = locate_tile(group);
    let column = tile.column + lane * 4u;
    let a_own = a_places(tile.layer, tile.row + lane * 4u);
    let b_own = b_places(tile.layer, column);
    var depth_sums = vec4f();
{% for i in range(row_blocks) %}
    var sums_{{ i }} = mat4x4f();
{% endfor %}

    for (var depth = tile.depth_start; depth < tile.depth_end; depth += TILE_DEPTH) {
        let a_values = a_block(a_own, depth, tile.depth_end);
        let b_values = b_block(b_own, depth, tile.depth_end);
{% for f in factors if f.summed %}
        depth_sums += {{ f.name }}_values[0] + {{ f.name }}_values[1] + {{ f.name }}_values[2] + {{ f.name }}_values[3];
{% endfor %}
{% for i in range(row_blocks) %}
{% for k in range(4) %}
        let a_{{ i }}_{{ k }} = subgroupBroadcast(a_values[{{ k }}], {{ i }}u);
{% endfor %}
        sums_{{ i }} = mat4x4f(
{% for r in range(4) %}
            {% for k in range(3, -1, -1) %}fma(vec4(a_{{ i }}_{{ k }}[{{ r }}]), b_values[{{ k }}], {% endfor %}sums_{{ i }}[{{ r }}])))),
{% endfor %}
        );
{% endfor %}
    }

{% if factors[0].summed %}
    if tile.column == 0u && lane < {{ row_blocks }}u {
        finish_depth_sums(tile.layer, tile.row + lane * 4u, depth_sums);
    }
{% elif factors[1].summed %}
    if tile.row == 0u {
        finish_depth_sums(tile.layer, column, depth_sums);
    }
{% endif %}
    // The blocks take turns at one copy of the epilogue: unrolled, it would take longer to compile than all the rest.
    for (var row = tile.row; row < min(tile.row + TILE_ROWS, params.a_count); row += 4u) {
        var sums: mat4x4f;
        switch (row - tile.row) / 4u {
{% for i in range(row_blocks) %}
            case {{ i }}u{{ ", default" if loop.last }} { sums = sums_{{ i }}; }
{% endfor %}
        }
{% for i in range(4) %}
{% if swapped %}
        finish_line(tile.layer, column + {{ i }}u, row, transpose(sums)[{{ i }}]);
{% else %}
        finish_line(tile.layer, row + {{ i }}u, column, sums[{{ i }}]);
{% endif %}
{% endfor %}
    }
}
