// The columns of each row's largest values, on a CPU, where barriers are slow. A thread passes over its row once, and
// keeps the best so far in order. Few values beat the last of those, and they are put in without a branch.

{% include "shared/ordered.wgsl" %}

fn run(row: u32) {
{% for rank in range(k) %}
    var key_{{ rank }} = 0u;
    var column_{{ rank }} = 0u;
{% endfor %}
    for (var first = 0u; first < params.source_columns.x; first += {{ run }}u) {
        let loaded = source(row * params.source_columns.x + first);
{% if run == 4 %}
        var keys = vec4(ordered(loaded.x), ordered(loaded.y), ordered(loaded.z), ordered(loaded.w));
{% else %}
        var keys = vec4(ordered(loaded), 0u, 0u, 0u);
{% endif %}
        var best = max(max(keys.x, keys.y), max(keys.z, keys.w));
        while best > key_{{ k - 1 }} {
            let lanes = select(vec4(4u), QUAD, keys == vec4(best));
            let lane = min(min(lanes.x, lanes.y), min(lanes.z, lanes.w));
{% for rank in range(k - 1, 0, -1) %}
            column_{{ rank }} = select(select(column_{{ rank }}, first + lane, best > key_{{ rank }}), column_{{ rank - 1 }}, best > key_{{ rank - 1 }});
            key_{{ rank }} = min(max(key_{{ rank }}, best), key_{{ rank - 1 }});
{% endfor %}
            column_0 = select(column_0, first + lane, best > key_0);
            key_0 = max(key_0, best);
            keys = select(keys, vec4(0u), QUAD == vec4(lane));
            best = max(max(keys.x, keys.y), max(keys.z, keys.w));
        }
    }
    let columns = array({% for rank in range(k) %}column_{{ rank }}, {% endfor %});
    for (var rank = 0u; rank < {{ k }}u; rank++) {
        finish(row * {{ k }}u + rank, rank, f32(columns[rank]));
    }
}

{% include "shared/each_value.wgsl" %}
