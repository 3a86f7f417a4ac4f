// The transforms of Winograd's F(4x4, 3x3), and their adjoints for the weight gradient. A tile of 4 by 4 outputs is
// output(weights(w) * input(x)), value by value in 36 planes, and the sum over input channels is a matrix product in
// each plane. Every transform is one function of a line, applied to the rows and then to the columns.
//
// The planes hold a polynomial's values at 0, +-A, +-B and infinity. These points round less than 1 and 2 do.
const A = 0.625;
const B = 1.5;
const AA = A * A;
const BB = B * B;
// What the weights' values at 0, +-A and +-B are multiplied by.
const SCALES = vec3(1.0 / (AA * BB), 0.5 / (AA * (AA - BB)), 0.5 / (BB * (BB - AA)));

{% set from, to = {"input": [6, 6], "weights": [3, 6], "output": [6, 4], "upstream": [4, 6], "weight_gradient": [6, 3]}[stage] %}
alias Given = array<Value, {{ from }}>;
alias Transformed = array<Value, {{ to }}>;

fn transform_line(v: Given) -> Transformed {
{% if stage == "input" %}
    let even = array(v[4] - BB * v[2], v[4] - AA * v[2]);
    let odd = array(A * (v[3] - BB * v[1]), B * (v[3] - AA * v[1]));
    let ends = array(AA * BB * v[0] - (AA + BB) * v[2] + v[4], AA * BB * v[1] - (AA + BB) * v[3] + v[5]);
{% elif stage == "weights" %}
    let even = array(SCALES.y * (v[0] + AA * v[2]), SCALES.z * (v[0] + BB * v[2]));
    let odd = array(SCALES.y * A * v[1], SCALES.z * B * v[1]);
    let ends = array(SCALES.x * v[0], v[2]);
{% elif stage == "upstream" %}
    let even = array(v[0] + AA * v[2], v[0] + BB * v[2]);
    let odd = array(A * (v[1] + AA * v[3]), B * (v[1] + BB * v[3]));
    let ends = array(v[0], v[3]);
{% else %}
    let even = array(v[1] + v[2], v[3] + v[4]);
    let odd = array(A * (v[1] - v[2]), B * (v[3] - v[4]));
{% endif %}
{% if to == 6 %}
    return Transformed(ends[0], even[0] + odd[0], even[0] - odd[0], even[1] + odd[1], even[1] - odd[1], ends[1]);
{% elif stage == "output" %}
    return Transformed(v[0] + even[0] + even[1], odd[0] + odd[1], AA * even[0] + BB * even[1], AA * odd[0] + BB * odd[1] + v[5]);
{% else %}
    return Transformed(
        SCALES.x * v[0] + SCALES.y * even[0] + SCALES.z * even[1],
        SCALES.y * odd[0] + SCALES.z * odd[1],
        SCALES.y * AA * even[0] + SCALES.z * BB * even[1] + v[5],
    );
{% endif %}
}

// A thread owns WIDTH columns of one row of the planes, which is a tile or an output channel.
fn run(ix: u32) {
    let row = quotient(ix, params.columns);
    let column = ix - row * params.columns.x;
    let planes_ix = row * params.stride + column{{ " + params.first_column" if sources is defined }};
{% if "weight" in stage %}
    let is_second = column >= params.first_columns;
    let input = select(column, column - params.first_columns + params.first_channels, is_second);
    let is_real = (row < params.outputs) & (input < select(params.first_channels, params.inputs, is_second));
    let steps = weight_steps();
    let weight_ix = select(0u, row * steps.x + input * steps.z, is_real) + steps.w;
{% else %}
    let tile = locate_tile(params.first_tile + row);
{% endif %}

{% for y in range(from) %}
    let given_{{ y }} = Given(
{% for x in range(from) %}
{% if stage == "weights" %}
        select(0.0, weights(weight_ix + {{ 3 * y + x }}u * steps.y), is_real),
{% elif sources is defined %}
{% set halo = 1 if stage == "input" else 0 %}
        Value(source_0_at(tile.image, tile.corner, vec2({{ y - halo }}, {{ x - halo }}), column)),
{% else %}
        planes(planes_ix + {{ 6 * y + x }}u * params.plane),
{% endif %}
{% endfor %}
    );
    let row_{{ y }} = transform_line(given_{{ y }});
{% endfor %}
{% for x in range(to) %}
    let column_{{ x }} = transform_line(Given({% for y in range(from) %}row_{{ y }}[{{ x }}], {% endfor %}));
{% for y in range(6) if to == 6 %}
    set_planes(planes_ix + {{ 6 * y + x }}u * params.plane, column_{{ x }}[{{ y }}]);
{% endfor %}
{% endfor %}

{% if stage == "output" %}
    finish_block(tile.image, tile.corner, column, Block({% for y in range(4) %}{% for x in range(4) %}column_{{ x }}[{{ y }}], {% endfor %}{% endfor %}));
{% elif stage == "weight_gradient" %}
    if is_real {
{% for tap in range(9) %}
        finish(weight_ix + {{ tap }}u * steps.y, input, column_{{ tap % 3 }}[{{ tap // 3 }}]);
{% endfor %}
    }
{% elif stage == "upstream" and summed %}
    // A bias gradient is the sum of these values, so each tile's is taken while they are at hand.
    if column < source_0_channels() {
        let total = Value(){% for y in range(4) %}{% for x in range(4) %} + given_{{ y }}[{{ x }}]{% endfor %}{% endfor %};
        set_sums((params.first_tile + row) * source_0_channels() + column, total);
    }
{% endif %}
}

{% if "weight" not in stage %}
{% include "shared/tiles.wgsl" %}
{% include "shared/cells.wgsl" if stage == "output" else "shared/sources.wgsl" %}
{% endif %}
{% include "shared/each_value.wgsl" %}
