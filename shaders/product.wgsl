// result[row, column] = the sum over depth of a[row, depth] * b[column, depth].
//
// This one template is the matrix product, convolution, its weight gradient and transposed convolution. They differ
// only in their addresses: each of the three axes counts in three digits, such as (image, y, x) or (tap y, tap x,
// channel), and each digit moves a factor's index and its (y, x) by a step. A factor reads as zero where (y, x)
// leaves its image, which is the padding. The planner gives each extent and step as a constant or a parameter.
//
// Values move in lines of four that lie together in memory. A workgroup owns one tile of the result in one layer,
// which is one split of the depth of one product in a batch.
{% macro each_value_of(function, start, first, end, values) %}
{% if width == 4 %}
    if {{ first }} < {{ end }} {
        {{ function }}({{ start }} + {{ first }}, {{ first }}, {{ values }});
    }
{% else %}
    // Shifting, where an index would do, keeps the values in registers and the fused code from being copied.
    var left = {{ values }};
    for (var column = {{ first }}; column < min({{ first }} + 4u, {{ end }}); column++) {
        {{ function }}({{ start }} + column, column, left.x);
        left = left.yzww;
    }
{% endif %}
{% endmacro %}

const TILE_ROWS = {{ tile.rows }}u;
const TILE_COLUMNS = {{ tile.columns }}u;
const TILE_DEPTH = {{ tile.depth }}u;
const THREADS = {{ tile.threads }}u;

// Four neighbouring positions along an axis.
struct Digits {
    outer: vec4u,
    middle: vec4u,
    inner: vec4u,
}

// Where four positions lie in a factor. Steps back wrap round, so one unsigned test finds both edges of an image.
struct Places {
    ix: vec4u,
    y: vec4u,
    x: vec4u,
}

struct Tile {
    row: u32,
    column: u32,
    layer: u32,
    depth_start: u32,
    depth_end: u32,
}

// Workgroups go down a band of a few tiles, then across, so that both factors are still cached when next needed.
// The grid may have spare workgroups, whose rows lie past the end. They get no depth.
fn locate_tile(group: vec3u) -> Tile {
    let band_column = quotient(group_index(group), params.band_tiles);
    let band = quotient(band_column, params.column_tiles);
    let row = (group_index(group) + (band - band_column) * params.band_tiles.x) * TILE_ROWS;
    let column = (band_column - band * params.column_tiles.x) * TILE_COLUMNS;
    let layer = params.first_layer + group.z;
    let start = layer{{ " / params.planes" if counts_layers else "" }} * params.layer_depth;
    return Tile(row, column, layer, start, select(0u, min(start + params.split_depth, params.depth), row < params.a_count));
}

{% for axis in ["a", "b", "depth"] %}
fn {{ axis }}_digits(positions: vec4u) -> Digits {
    let lines = over_{{ axis }}_inner(positions);
    let outer = over_{{ axis }}_middle(lines);
    return Digits(outer, lines - outer * {{ axis }}_middle(), positions - lines * {{ axis }}_inner());
}

{% endfor %}
// A linear walk needs no digits: it takes the whole position as the last.
fn undivided(positions: vec4u) -> Digits {
    return Digits(vec4(0u), vec4(0u), positions);
}

// The digits of four depths in a row, for the price of one division.
fn following_depths(first: u32) -> Digits {
    var at = depth_digits(vec4(first));
{% if depth_in_quads %}
    at.inner += QUAD;
{% else %}
{% for i in range(1, 4) %}
    let ends_line_{{ i }} = at.inner[{{ i - 1 }}] + 1u == depth_inner();
    let ends_plane_{{ i }} = ends_line_{{ i }} & (at.middle[{{ i - 1 }}] + 1u == depth_middle());
    at.inner[{{ i }}] = select(at.inner[{{ i - 1 }}] + 1u, 0u, ends_line_{{ i }});
    at.middle[{{ i }}] = select(at.middle[{{ i - 1 }}] + u32(ends_line_{{ i }}), 0u, ends_plane_{{ i }});
    at.outer[{{ i }}] = at.outer[{{ i - 1 }}] + u32(ends_plane_{{ i }});
{% endfor %}
{% endif %}
    return at;
}

// `steps` holds a step for each digit, then the origin.
fn walk(at: Digits, steps: vec4u) -> vec4u {
    return at.outer * steps.x + at.middle * steps.y + at.inner * steps.z + steps.w;
}

// One of four places, four times.
fn only(places: Places, index: u32) -> Places {
    return Places(vec4(places.ix[index]), vec4(places.y[index]), vec4(places.x[index]));
}

{% for f in factors %}
{% set n = f.name %}
// Positions past the end repeat the last one, so that every read is in bounds. Their results are dropped.
fn {{ n }}_places(layer: u32, first: u32) -> Places {
    let at = {{ "undivided" if f.linear[0] else n ~ "_digits" }}(min(first + QUAD, vec4(params.{{ n }}_count - 1u)));
    let plane = layer{{ " % params.planes" if counts_layers else "" }};
    return Places(walk(at, {{ n }}_own_ix()) + plane * params.layer_{{ n }}, walk(at, {{ n }}_own_y()), walk(at, {{ n }}_own_x()));
}

fn {{ n }}_depths(first: u32) -> Places {
    let at = {{ "undivided(first + QUAD)" if f.linear[1] else "following_depths(first)" }};
    return Places(walk(at, {{ n }}_depth_ix()), walk(at, {{ n }}_depth_y()), walk(at, {{ n }}_depth_x()));
}

// A line that is on its way from memory.
struct {{ n }}_Fetched {
    inside: vec4<bool>,
{% for i in range(0, 4, f.width) %}
    part_{{ i }}: {{ n }}_Raw,
{% endfor %}
}

// Line `index` of the block at four places and four depths: one place's values, or one depth's.
fn {{ n }}_fetch(places: Places, depths: Places, is_live: vec4<bool>, index: u32) -> {{ n }}_Fetched {
{% if f.along_depth %}
    let own = only(places, index);
    let deep = depths;
    var inside = is_live;
{% else %}
    let own = places;
    let deep = only(depths, index);
    var inside = vec4(is_live[index]);
{% endif %}
{% if f.padded %}
    inside &= (own.y + deep.y < vec4(params.{{ n }}_height)) & (own.x + deep.x < vec4(params.{{ n }}_width));
{% endif %}
    let ix = select(vec4(0u), own.ix + deep.ix, inside);
    return {{ n }}_Fetched(inside, {% for i in range(0, 4, f.width) %}{{ n }}(ix[{{ i }}]), {% endfor %});
}

fn {{ n }}_line(fetched: {{ n }}_Fetched) -> vec4<{{ f.scalar }}> {
    return vec4<{{ f.scalar }}>({% for i in range(0, 4, f.width) %}{{ n }}_values(select({{ n }}_Raw(), fetched.part_{{ i }}, fetched.inside[{{ i }}])), {% endfor %});
}

{% if f.summed %}
// A bias gradient is this factor's sum over the depth, so it is taken while the factor is at hand.
fn finish_depth_sums(layer: u32, first: u32, sums: vec4f) {
{{ each_value_of("finish_sums", "layer * params." ~ n ~ "_count", "first", "params." ~ n ~ "_count", "sums") }}
}
{% endif %}
{% endfor %}

// Where a row of the result starts, and its number of columns, which is 0 past the last row.
{% set rows, columns = ("b", "a") if swapped else ("a", "b") %}
fn result_row(layer: u32, row: u32) -> vec2u {
    let at = {{ "undivided" if linear_result else rows ~ "_digits" }}(vec4(row));
    let row_ix = walk(at, result_ix()).x + layer * params.layer_result;
    return vec2(row_ix, select(0u, params.{{ columns }}_count, row < params.{{ rows }}_count));
}

{% if inner_loop == "broadcast" %}
// Takes four sums in one row of the result through `finish`.
fn finish_line(layer: u32, row: u32, first: u32, sums: vec4f) {
    let line = result_row(layer, row);
{{ each_value_of("finish", "line.x", "first", "line.y", "sums") }}
}

{% endif %}
{% include "product/" ~ inner_loop ~ ".wgsl" %}
