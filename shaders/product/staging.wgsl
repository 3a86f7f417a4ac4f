{# The part of the loop that the workgroup-memory and cooperative-matrix inner loops share. Both define
   `stage_a` and `stage_b`, which put a block into workgroup memory, and call this with their arithmetic. #}
{% macro depth_loop(tile_depth) %}
{% set depth_blocks = tile_depth // 4 %}
    // Each thread fetches at most one block of each factor: a's go to the first threads and b's to the last.
    // Neighbouring threads take neighbouring addresses.
{% for f in factors %}
{% set blocks = (tile_rows if loop.first else tile_columns) // 4 %}
    let {{ f.name }}_loader = {{ "local_ix" if loop.first else "(local_ix + " ~ blocks * depth_blocks ~ "u) % THREADS" }};
    let {{ f.name }}_loads = {{ f.name }}_loader < {{ blocks * depth_blocks }}u;
{% if f.along_depth %}
    let {{ f.name }}_at = vec2({{ f.name }}_loader / {{ depth_blocks }}u, {{ f.name }}_loader % {{ depth_blocks }}u);
{% else %}
    let {{ f.name }}_at = vec2({{ f.name }}_loader % {{ blocks }}u, {{ f.name }}_loader / {{ blocks }}u);
{% endif %}
    let {{ f.name }}_first = tile.{{ "row" if loop.first else "column" }} + {{ f.name }}_at.x * 4u;
    let {{ f.name }}_own = {{ f.name }}_places({{ f.name }}_first);
    var {{ f.name }}_next = mat4x4f();
    if {{ f.name }}_loads {
        {{ f.name }}_next = {{ f.name }}_block({{ f.name }}_own, tile.depth_start + {{ f.name }}_at.y * 4u, tile.depth_end);
    }
{% endfor %}
    var depth_sums = vec4f();

    for (var depth = tile.depth_start; depth < tile.depth_end; depth += {{ tile_depth }}u) {
        // The next blocks are on their way into registers while this step's arithmetic runs.
{% for f in factors %}
        if {{ f.name }}_loads {
            stage_{{ f.name }}({{ f.name }}_at, {{ f.name }}_next);
{% if f.summed %}
            depth_sums += {{ f.name }}_next[0] + {{ f.name }}_next[1] + {{ f.name }}_next[2] + {{ f.name }}_next[3];
{% endif %}
            {{ f.name }}_next = {{ f.name }}_block({{ f.name }}_own, depth + {{ tile_depth }}u + {{ f.name }}_at.y * 4u, tile.depth_end);
        }
{% endfor %}
        workgroupBarrier();
{{ caller() }}
        workgroupBarrier();
    }

{% for f in factors if f.summed %}
    if {{ f.name }}_loads && tile.{{ "column" if f.name == "a" else "row" }} == 0u {
        store_depth_sums(tile.split * {{ depth_blocks }}u + {{ f.name }}_at.y, {{ f.name }}_first, depth_sums);
    }
{% endfor %}
{% endmacro %}
