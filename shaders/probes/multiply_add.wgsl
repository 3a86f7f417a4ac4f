// The adapter's ceiling for arithmetic: independent chains of multiply-adds that never leave the registers.

fn run(ix: u32) {
    let factor = source(0u);
    let term = source(1u);
{% for chain in range(chains) %}
    var chain_{{ chain }} = f32((ix + {{ chain }}u) % 16u);
{% endfor %}
    for (var turn = 0u; turn < params.turns; turn++) {
{% for _ in range(unrolled) %}
{% for chain in range(chains) %}
        chain_{{ chain }} = chain_{{ chain }} * factor + term;
{% endfor %}
{% endfor %}
    }
    set_result(ix, 0.0{% for chain in range(chains) %} + chain_{{ chain }}{% endfor %});
}

{% include "shared/each_value.wgsl" %}
