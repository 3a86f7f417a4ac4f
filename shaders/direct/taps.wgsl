// Reads a 3x3 layer's weights as they are stored.

fn weight_ix(output: u32, tap: u32, input: u32) -> u32 {
    let steps = weight_steps();
    return output * steps.x + input * steps.z + steps.w + tap * steps.y;
}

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
