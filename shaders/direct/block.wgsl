{# What the direct convolution's loops share. A thread finishes four output channels of a `unit`, which is a "Cell" or
   a "Block" of `count` pixels. Without tensor cores it owns a block all along. #}
{% macro finish_sums(unit, count) %}
fn finish_sums(image: u32, corner: vec2u, first: u32, sums: array<vec4f, {{ count }}>) {
{% if width == 4 %}
    if first < result_channels() {
        finish_{{ unit | lower }}(image, corner, first, {{ unit }}({% for i in range(count) %}sums[{{ i }}], {% endfor %}));
    }
{% else %}
    var left = sums;
    for (var channel = first; channel < min(first + 4u, result_channels()); channel++) {
        finish_{{ unit | lower }}(image, corner, channel, {{ unit }}({% for i in range(count) %}left[{{ i }}].x, {% endfor %}));
{% for i in range(count) %}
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
