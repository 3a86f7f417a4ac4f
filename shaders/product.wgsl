// result[row, column] = the sum over depth of a[row, depth] * b[column, depth].
//
// This one template is the matrix product, convolution, its weight gradient and transposed convolution. They differ
// only in their addresses: each of the three axes counts in three digits, such as (image, y, x) or (tap y, tap x,
// channel), and each digit moves a factor's index and its (y, x) by a step from `params`. A factor reads as zero
// where (y, x) leaves its image, which is the padding. Sizes are run-time values, so layers share pipelines.
//
// Everything moves in blocks of 4 by 4. A workgroup owns one tile of the result and one split of the depth.

const TILE_ROWS = {{ tile_rows }}u;
const TILE_COLUMNS = {{ tile_columns }}u;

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
    split: u32,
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
    let start = group.z * params.split_depth;
    return Tile(row, column, group.z, start, select(0u, min(start + params.split_depth, params.depth), row < params.a_count));
}

fn digits(positions: vec4u, middle: vec4u, inner: vec4u) -> Digits {
    let lines = quotient4(positions, inner);
    let outer = quotient4(lines, middle);
    return Digits(outer, lines - outer * middle.x, positions - lines * inner.x);
}

fn depth_digits(first: u32) -> Digits {
{% if depth_form == "Flat" %}
    return Digits(vec4(0u), vec4(0u), first + QUAD);
{% elif depth_form == "Quads" %}
    let start = digits(vec4(first), params.depth_middle, params.depth_inner);
    return Digits(start.outer, start.middle, start.inner + QUAD);
{% else %}
    return digits(first + QUAD, params.depth_middle, params.depth_inner);
{% endif %}
}

// `steps` holds a step for each digit, then the origin.
fn walk(at: Digits, steps: vec4u) -> vec4u {
    return at.outer * steps.x + at.middle * steps.y + at.inner * steps.z + steps.w;
}

{% for f in factors %}
// Positions past the end repeat the last one, so that every read is in bounds. Their results are dropped.
fn {{ f.name }}_digits(first: u32) -> Digits {
    return digits(min(first + QUAD, vec4(params.{{ f.name }}_count - 1u)), params.{{ f.name }}_middle, params.{{ f.name }}_inner);
}

fn {{ f.name }}_places(first: u32) -> Places {
    let at = {{ f.name }}_digits(first);
    return Places(walk(at, params.{{ f.name }}_own_ix), walk(at, params.{{ f.name }}_own_y), walk(at, params.{{ f.name }}_own_x));
}

// Column j of the block holds the four places' values at `depth + j`.
fn {{ f.name }}_block(own: Places, depth: u32, depth_end: u32) -> mat4x4f {
    let at = depth_digits(depth);
    let ix = walk(at, params.{{ f.name }}_depth_ix);
    let y = walk(at, params.{{ f.name }}_depth_y);
    let x = walk(at, params.{{ f.name }}_depth_x);
    let live = depth + QUAD < vec4(depth_end);
    let block = mat4x4f(
{% for line in range(4) %}
        vec4f(
{% for first in range(0, 4, f.width) %}
{% set i, j = (line, first) if f.along_depth else (first, line) %}
            {{ f.name }}_or_zero(own.ix[{{ i }}] + ix[{{ j }}], own.y[{{ i }}] + y[{{ j }}], own.x[{{ i }}] + x[{{ j }}], live[{{ j }}]),
{% endfor %}
        ),
{% endfor %}
    );
    return {{ "transpose(block)" if f.along_depth else "block" }};
}

{% set loaded = "f32" if f.width == 1 else "vec" ~ f.width ~ "f" %}
fn {{ f.name }}_or_zero(ix: u32, y: u32, x: u32, live: bool) -> {{ loaded }} {
    let inside = live{% if f.padded %} & (y < params.{{ f.name }}_height) & (x < params.{{ f.name }}_width){% endif %};
    return select({{ loaded }}(), {{ f.name }}(select(0u, ix, inside)), inside);
}

{% if f.summed %}
// A bias gradient is this factor's sum over the depth, so it is taken while the factor is at hand.
fn store_depth_sums(part: u32, first: u32, sums: vec4f) {
{% for i in range(4) %}
    if first + {{ i }}u < params.{{ f.name }}_count {
        set_depth_sums(part * params.{{ f.name }}_count + first + {{ i }}u, sums[{{ i }}]);
    }
{% endfor %}
}
{% endif %}
{% endfor %}

// Takes sums[i][j], from place `a_first + i` of a and `b_first + j` of b, through `finish`.
{% set rows, columns = ("b", "a") if swapped else ("a", "b") %}
fn finish_block(split: u32, a_first: u32, b_first: u32, sums: mat4x4f) {
    let row_ix = walk({{ rows }}_digits({{ rows }}_first), params.result_steps) + split * params.split_size;
    let block = {{ "transpose(sums)" if swapped else "sums" }};
    let is_inside = ({{ rows }}_first + QUAD < vec4(params.{{ rows }}_count)) & vec4({{ columns }}_first < params.{{ columns }}_count);
{% if width == 4 %}
{% for i in range(4) %}
    if is_inside[{{ i }}] {
        finish(row_ix[{{ i }}] + {{ columns }}_first, {{ columns }}_first, block[{{ i }}]);
    }
{% endfor %}
{% else %}
    // Shifting, where an index would do, keeps the block in registers and the fused code from being copied 16 times.
    var left = block;
    let end = min({{ columns }}_first + 4u, params.{{ columns }}_count);
    for (var column = {{ columns }}_first; column < end; column++) {
{% for i in range(4) %}
        if is_inside[{{ i }}] {
            finish(row_ix[{{ i }}] + column, column, left[{{ i }}].x);
        }
        left[{{ i }}] = left[{{ i }}].yzww;
{% endfor %}
    }
{% endif %}
}

{% include "product/" ~ inner_loop ~ ".wgsl" %}
