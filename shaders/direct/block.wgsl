{# What the two loops without matrix units share. A thread owns 4 by 4 pixels of four output channels. #}
{% macro functions() %}
// The nine taps from one input channel to four output channels. Those past the end repeat the last.
fn taps(first: u32, input: u32) -> array<vec4f, 9> {
    let outputs = min(first + QUAD, vec4(result_channels() - 1u));
    return array(
{% for tap in range(9) %}
        vec4({% for i in range(4) %}{{ "weights(weight_ix(outputs[" ~ i ~ "], " ~ tap ~ "u, input))" if i < live_channels else "0.0" }}, {% endfor %}),
{% endfor %}
    );
}

// After upsampling, an output pixel sees only 2 by 2 stored ones. Along each axis, the taps of an even pixel add up
// to the first two of these, and those of an odd pixel to the last two.
fn phase_line(a: vec4f, b: vec4f, c: vec4f) -> array<vec4f, 4> {
    return array(a, b + c, a + b, c);
}

fn phases(w: array<vec4f, 9>) -> array<vec4f, 16> {
{% for y in range(3) %}
    let row_{{ y }} = phase_line(w[{{ 3 * y }}], w[{{ 3 * y + 1 }}], w[{{ 3 * y + 2 }}]);
{% endfor %}
{% for x in range(4) %}
    let column_{{ x }} = phase_line(row_0[{{ x }}], row_1[{{ x }}], row_2[{{ x }}]);
{% endfor %}
    return array({% for y in range(4) %}{% for x in range(4) %}column_{{ x }}[{{ y }}], {% endfor %}{% endfor %});
}

fn finish_sums(image: u32, corner: vec2u, first: u32, sums: array<vec4f, 16>) {
{% if width == 4 %}
    if first < result_channels() {
        finish_block(image, corner, first, Block({% for i in range(16) %}sums[{{ i }}], {% endfor %}));
    }
{% else %}
    var left = sums;
    for (var channel = first; channel < min(first + 4u, result_channels()); channel++) {
        finish_block(image, corner, channel, Block({% for i in range(16) %}left[{{ i }}].x, {% endfor %}));
{% for i in range(16) %}
        left[{{ i }}] = vec4({% for c in range(1, 5) %}{{ "left[" ~ i ~ "][" ~ c ~ "]" if c < live_channels else "0.0" }}, {% endfor %});
{% endfor %}
    }
{% endif %}
}
{% endmacro %}

{# Adds one input channel to `sums`, from the values `pixel_Y_X` and the vectors `tap_N`. #}
{% macro accumulate(upsampled) %}
{% set side = 4 if upsampled else 3 %}
{% for i in range(side) %}
{% for j in range(side) %}
{% for y in range(4) if not upsampled or y % 2 == i // 2 %}
{% for x in range(4) if not upsampled or x % 2 == j // 2 %}
{% set row, column = ((y + 1) // 2 + i % 2, (x + 1) // 2 + j % 2) if upsampled else (y + i, x + j) %}
            sums[{{ 4 * y + x }}] = fma(vec4(pixel_{{ row }}_{{ column }}), tap_{{ side * i + j }}, sums[{{ 4 * y + x }}]);
{% endfor %}
{% endfor %}
{% endfor %}
{% endfor %}
{% endmacro %}
