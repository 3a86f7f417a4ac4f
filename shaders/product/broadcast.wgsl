// The inner loop for software drivers, where a load costs far more than arithmetic or a broadcast.
// A workgroup is one subgroup of 8. Each lane owns all the tile's rows and an eighth of its columns. It loads its own
// blocks of b and one block of a, and `subgroupBroadcast` hands each block of a to all lanes.
{% set row_blocks = tile_rows // 4 %}
{% set column_blocks = tile_columns // 32 %}

@compute @workgroup_size(8)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(subgroup_invocation_id) lane: u32) {
    let tile = locate_tile(group);
    let column = tile.column + lane * {{ 4 * column_blocks }}u;
    let a_own = a_places(tile.row + lane * 4u);
    var a_sums = vec4f();
{% for j in range(column_blocks) %}
    let b_own_{{ j }} = b_places(column + {{ 4 * j }}u);
    var b_sums_{{ j }} = vec4f();
{% for i in range(row_blocks) %}
    var sums_{{ i }}_{{ j }} = mat4x4f();
{% endfor %}
{% endfor %}

    for (var depth = tile.depth_start; depth < tile.depth_end; depth += 4u) {
{% if row_blocks == 8 %}
        let mine = a_block(a_own, depth, tile.depth_end);
{% else %}
        var mine = mat4x4f();
        if lane < {{ row_blocks }}u {
            mine = a_block(a_own, depth, tile.depth_end);
        }
{% endif %}
{% if factors[0].summed %}
        a_sums += mine[0] + mine[1] + mine[2] + mine[3];
{% endif %}
{% for j in range(column_blocks) %}
        let b_{{ j }} = b_block(b_own_{{ j }}, depth, tile.depth_end);
{% if factors[1].summed %}
        b_sums_{{ j }} += b_{{ j }}[0] + b_{{ j }}[1] + b_{{ j }}[2] + b_{{ j }}[3];
{% endif %}
{% endfor %}
{% for i in range(row_blocks) %}
{% for k in range(4) %}
        let a_{{ i }}_{{ k }} = subgroupBroadcast(mine[{{ k }}], {{ i }}u);
{% endfor %}
{% for j in range(column_blocks) %}
        sums_{{ i }}_{{ j }} = mat4x4f(
{% for r in range(4) %}
            sums_{{ i }}_{{ j }}[{{ r }}]{% for k in range(4) %} + a_{{ i }}_{{ k }}[{{ r }}] * b_{{ j }}[{{ k }}]{% endfor %},
{% endfor %}
        );
{% endfor %}
{% endfor %}
    }

{% if factors[0].summed %}
    if tile.column == 0u && lane < {{ row_blocks }}u {
        store_depth_sums(tile.split, tile.row + lane * 4u, a_sums);
    }
{% elif factors[1].summed %}
    if tile.row == 0u {
{% for j in range(column_blocks) %}
        store_depth_sums(tile.split, column + {{ 4 * j }}u, b_sums_{{ j }});
{% endfor %}
    }
{% endif %}
    // The blocks shift past one copy of the ending: unrolled, it would take longer to compile than all the rest.
    for (var row = tile.row; row < min(tile.row + TILE_ROWS, params.a_count); row += 4u) {
{% for j in range(column_blocks) %}
        finish_block(tile.split, row, column + {{ 4 * j }}u, sums_0_{{ j }});
{% for i in range(row_blocks - 1) %}
        sums_{{ i }}_{{ j }} = sums_{{ i + 1 }}_{{ j }};
{% endfor %}
{% endfor %}
    }
}
