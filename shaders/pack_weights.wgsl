// Packs a 3x3 layer's weights for its direct convolution. A thread takes all taps from one input channel to four
// output channels. For an upsampled source it adds up those that meet the same stored pixel.
{% include "direct/taps.wgsl" %}
{% include "direct/packed.wgsl" %}

fn store_tap(input: u32, first: u32, tap: u32, is_real: vec4<bool>, values: vec4f) {
    let ix = block_ix(first / BLOCK_OUTPUTS, input / BLOCK_INPUTS) + tap * BLOCK + input % BLOCK_INPUTS;
{% for i in range(4) %}
    set_packed(ix + (first % BLOCK_OUTPUTS + {{ i }}u) * BLOCK_INPUTS, select(0.0, values[{{ i }}], is_real[{{ i }}]));
{% endfor %}
}

fn run(ix: u32) {
    let first = quotient(ix, params.inputs) * 4u;
    let input = remainder(ix, params.inputs);
{% for s in sources %}
    if input >= {{ s.name }}_packed_start(){% if not loop.last %} && input < {{ sources[loop.index].name }}_packed_start(){% endif %} {
        let channel = input - {{ s.name }}_packed_start();
        let is_real = (first + QUAD < vec4(result_channels())) & vec4(channel < {{ s.name }}_channels());
        let stored = taps(first, {{ s.name }}_start() + min(channel, {{ s.name }}_channels() - 1u));
{% if s.view != "Upsampled" %}
{% for tap in range(9) %}
        store_tap(input, first, {{ tap }}u, is_real, stored[{{ tap }}]);
{% endfor %}
{% elif block.taps == 16 %}
        let summed = phases(stored);
{% for tap in range(16) %}
        store_tap(input, first, {{ tap }}u, is_real, summed[{{ tap }}]);
{% endfor %}
{% else %}
{% for x in range(3) %}
        let column_{{ x }} = phase_line(stored[{{ x }}], stored[{{ x + 3 }}], stored[{{ x + 6 }}]);
{% for y in range(4) %}
        store_tap(input, first, {{ 3 * y + x }}u, is_real, column_{{ x }}[{{ y }}]);
{% endfor %}
{% endfor %}
{% endif %}
    }
{% endfor %}
}

{% include "shared/each_value.wgsl" %}
