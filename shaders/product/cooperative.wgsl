// The inner loop for matrix units: the factors are rounded to f16 on their way into workgroup memory, and summed in
// f32. Four subgroups own a quarter of the tile each, as 2 by 2 cooperative matrices. Those have no bounds checks
// and no element access, so the sums leave through workgroup memory too.
{% from "product/staging.wgsl" import depth_loop %}
{% set side = tile_rows // 4 %}
{% set matrix = "coop_mat" ~ side ~ "x" ~ side %}

const THREADS = {{ threads }}u;
const SIDE = {{ side }}u;
// A line holds one depth. Its padding spreads the lines over the banks and keeps them aligned to 16 bytes.
const LINE = TILE_ROWS + 8u;

var<workgroup> sh_sums: array<f32, TILE_ROWS * TILE_COLUMNS>;
{% for f in factors %}
var<workgroup> sh_{{ f.name }}: array<f16, LINE * {{ tile_depth }}u>;

fn stage_{{ f.name }}(at: vec2u, block: mat4x4f) {
{% for k in range(4) %}
    let line_{{ k }} = to_half(block[{{ k }}]);
{% for i in range(4) %}
    sh_{{ f.name }}[(at.y * 4u + {{ k }}u) * LINE + at.x * 4u + {{ i }}u] = line_{{ k }}[{{ i }}];
{% endfor %}
{% endfor %}
}
{% endfor %}

// A driver may round an overflow down to the largest f16, but loss scaling has to see it.
fn to_half(values: vec4f) -> vec4h {
    return vec4h(select(values, values * 3e38, abs(values) > vec4(65504.0)));
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) local_ix: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let tile = locate_tile(group);
    // Where the driver picks narrower subgroups there are more than four, and the others repeat their work.
    let corner = vec2(subgroup / 2u % 2u, subgroup % 2u) * 2u * SIDE;
{% for i in range(2) %}
{% for j in range(2) %}
    var sums_{{ i }}_{{ j }}: {{ matrix }}<f32, C>;
{% endfor %}
{% endfor %}

{% call depth_loop(tile_depth) %}
{% for k in range(0, tile_depth, side) %}
{% for i in range(2) %}
        let a_ix_{{ i }}_{{ k }} = {{ k }}u * LINE + corner.x + {{ i }}u * SIDE;
        let b_ix_{{ i }}_{{ k }} = {{ k }}u * LINE + corner.y + {{ i }}u * SIDE;
        let a_{{ i }}_{{ k }} = coopLoad<{{ matrix }}<f16, A>>(&sh_a[a_ix_{{ i }}_{{ k }}], LINE);
        let b_{{ i }}_{{ k }} = coopLoadT<{{ matrix }}<f16, B>>(&sh_b[b_ix_{{ i }}_{{ k }}], LINE);
{% endfor %}
{% for i in range(2) %}
{% for j in range(2) %}
        sums_{{ i }}_{{ j }} = coopMultiplyAdd(a_{{ i }}_{{ k }}, b_{{ j }}_{{ k }}, sums_{{ i }}_{{ j }});
{% endfor %}
{% endfor %}
{% endfor %}
{% endcall %}

{% for i in range(2) %}
{% for j in range(2) %}
    let sums_ix_{{ i }}_{{ j }} = (corner.x + {{ i }}u * SIDE) * TILE_COLUMNS + corner.y + {{ j }}u * SIDE;
    coopStoreT(sums_{{ i }}_{{ j }}, &sh_sums[sums_ix_{{ i }}_{{ j }}], TILE_COLUMNS);
{% endfor %}
{% endfor %}
    workgroupBarrier();

    for (var block = local_ix; block < SIDE * SIDE; block += THREADS) {
        let at = vec2(block / SIDE, block % SIDE) * 4u;
        let ix = at.x * TILE_COLUMNS + at.y;
        finish_block(tile.split, tile.row + at.x, tile.column + at.y, mat4x4f(
{% for i in range(4) %}
            {% for j in range(4) %}sh_sums[ix + {{ i * tile_columns + j }}u], {% endfor %}

{% endfor %}
        ));
    }
}
