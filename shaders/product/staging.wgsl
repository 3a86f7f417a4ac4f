{# The part of the loop that the workgroup-memory and cooperative-matrix inner loops share. For each factor they define
   `sh_a_ix`, the place in workgroup memory of the line at (position, depth), and `stage_a`, which puts a line there.
   They call `depth_loop` with their arithmetic. #}
{% macro extent(f) %}{{ tile.rows if f.name == "a" else tile.columns }}{% endmacro %}

{% macro fetch(depth, checked) %}
{% for f in factors %}
{% set n = f.name %}
{% for line in range(extent(f) | int * tile.depth // 4 // tile.threads) %}
{% set first = depth ~ " + " ~ n ~ "_at.y" ~ ("" if f.along_depth else " + " ~ line // 4 * 4 ~ "u") %}
{% set is_live = first ~ " + QUAD < vec4(tile.depth_end)" if checked else "vec4(true)" %}
{% set own, index = (line, 0) if f.along_depth else (0, line % 4) %}
        {{ "var " if checked }}{{ n }}_next_{{ line }} = {{ n }}_fetch({{ n }}_own_{{ own }}, {{ n }}_depths({{ first }}), {{ is_live }}, {{ index }}u);
{% endfor %}
{% endfor %}
{% endmacro %}

{% macro stage() %}
{% for f in factors %}
{% for line in range(extent(f) | int * tile.depth // 4 // tile.threads) %}
        stage_{{ f.name }}({{ f.name }}_ix_{{ line }}, {{ f.name }}_line({{ f.name }}_next_{{ line }}));
{% if f.summed %}
        depth_sums += vec4f({{ f.name }}_line({{ f.name }}_next_{{ line }}));
{% endif %}
{% endfor %}
{% endfor %}
        workgroupBarrier();
{% endmacro %}

{% macro depth_loop() %}
    // Neighbouring threads take neighbouring lines.
{% for f in factors %}
{% set n, positions = f.name, extent(f) | int %}
{% set lines = positions * tile.depth // 4 // tile.threads %}
{% if f.along_depth %}
    let {{ n }}_at = vec2(local_ix / (TILE_DEPTH / 4u), local_ix % (TILE_DEPTH / 4u) * 4u);
    let {{ n }}_step = vec2({{ positions // lines }}u, 0u);
{% else %}
    let {{ n }}_at = vec2(local_ix % {{ positions // 4 }}u * 4u, local_ix / {{ positions // 4 }}u * {{ lines }}u);
    let {{ n }}_step = vec2(0u, 1u);
{% endif %}
{% for line in range(lines if f.along_depth else 1) %}
    let {{ n }}_own_{{ line }} = {{ n }}_places(tile.layer, tile.{{ "row" if n == "a" else "column" }} + {{ n }}_at.x + {{ line }}u * {{ n }}_step.x);
{% endfor %}
{% for line in range(lines) %}
    let {{ n }}_ix_{{ line }} = sh_{{ n }}_ix({{ n }}_at + {{ line }}u * {{ n }}_step);
{% endfor %}
{% endfor %}
    var depth_sums = vec4f();

    // The ragged step comes first, so that the loop never tests a depth.
    let ragged = tile.depth_start + (max(tile.depth_end, tile.depth_start + 1u) - tile.depth_start - 1u) / TILE_DEPTH * TILE_DEPTH;
{{ fetch("ragged", true) }}
    for (var depth = tile.depth_start; depth <= ragged; depth += TILE_DEPTH) {
{{ stage() }}
        // The next lines are on their way into registers while this step's arithmetic runs. The branch also keeps the
        // compiler from putting their loads off.
        if depth < ragged {
{{ fetch("depth", false) }}
        }
{{ caller() }}
        workgroupBarrier();
    }
{% endmacro %}

{# Takes `count` lines of four sums through the epilogue: `line_N` at `place_N`, which is a row and a column of the tile.
   All loads come before the first store, so that their waits overlap. #}
{% macro finish_lines(count) %}
{% for i in range(count) %}
        let row_{{ i }} = result_row(tile.layer, tile.row + place_{{ i }}.x);
{% for j in range(0, 4, width) %}
{% set n = i ~ "_" ~ j %}
        let column_{{ n }} = tile.column + place_{{ i }}.y + {{ j }}u;
        let is_live_{{ n }} = column_{{ n }} < row_{{ i }}.y;
        let inputs_{{ n }} = finish_inputs(select(0u, row_{{ i }}.x + column_{{ n }}, is_live_{{ n }}), select(0u, column_{{ n }}, is_live_{{ n }}));
{% endfor %}
{% endfor %}
{% for i in range(count) %}
{% for j in range(0, 4, width) %}
{% set n = i ~ "_" ~ j %}
        if is_live_{{ n }} {
            finish_with(row_{{ i }}.x + column_{{ n }}, line_{{ i }}{{ "[" ~ j ~ "]" if width == 1 }}, inputs_{{ n }});
        }
{% endfor %}
{% endfor %}
{% endmacro %}

{# Adds up the threads' sums of a, through the workgroup memory that `put_sums` and `sums_at` reach. #}
{% macro finish_sums(condition) %}
{% if factors[0].summed %}
    if {{ condition }} {
        put_sums(local_ix, depth_sums);
        workgroupBarrier();
        if local_ix < TILE_ROWS / 4u {
            for (var other = local_ix + TILE_ROWS / 4u; other < THREADS; other += TILE_ROWS / 4u) {
                depth_sums += sums_at(other);
            }
            finish_depth_sums(tile.layer, tile.row + local_ix * 4u, depth_sums);
        }
        workgroupBarrier();
    }
{% endif %}
{% endmacro %}
