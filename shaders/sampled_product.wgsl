// The dot products of each row of `source` with the rows of `table` that its positions name.

// One thread's share of the WIDTH results at `ix`.
fn share(ix: u32, sharer: u32) -> Value {
    let start = quotient(ix, params.k) * params.depth;
    var end = 0u;
{% for it in range(width) %}
    let position_{{ it }} = positions(ix + {{ it }}u);
    let is_there_{{ it }} = position_{{ it }} >= 0.0 && u32(position_{{ it }}) < params.table_rows;
    let start_{{ it }} = select(0u, u32(position_{{ it }}), is_there_{{ it }}) * params.depth;
    var total_{{ it }} = {{ "vec4f" if run == 4 else "f32" }}();
    end = select(end, params.depth, is_there_{{ it }});
{% endfor %}
    for (var at = sharer * {{ run }}u; at < end; at += {{ sharers * run }}u) {
        let own = source(start + at);
{% for it in range(width) %}
        total_{{ it }} += own * table(start_{{ it }} + at);
{% endfor %}
    }
    return Value(
{% for it in range(width) %}
        select(0.0, {{ "dot(total_" ~ it ~ ", vec4(1.0))" if run == 4 else "total_" ~ it }}, is_there_{{ it }}),
{% endfor %}
    );
}

{% if sharers > 1 %}
var<workgroup> sh_shares: array<f32, {{ group_size }}>;

// Neighbouring threads read one row side by side, and the first adds their shares in order.
@compute @workgroup_size({{ group_size }})
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
    let ix = group_index(group) * {{ group_size // sharers }}u + local_ix / {{ sharers }}u;
    sh_shares[local_ix] = share(min(ix, params.results - 1u), local_ix % {{ sharers }}u);
    workgroupBarrier();
    if local_ix % {{ sharers }}u == 0u && ix < params.results {
        var total = 0.0;
        for (var sharer = 0u; sharer < {{ sharers }}u; sharer++) {
            total += sh_shares[local_ix + sharer];
        }
        finish(ix, remainder(ix, params.k), total);
    }
}
{% else %}
fn run(ix: u32) {
    finish(ix, remainder(ix, params.k), share(ix, 0u));
}

{% include "shared/each_value.wgsl" %}
{% endif %}
