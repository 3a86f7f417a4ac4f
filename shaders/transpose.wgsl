// Permutes axes. Each axis of the result has an extent, and a step in the source.

fn run(ix: u32) {
    let above_{{ rank }} = ix;
    var source_ix = 0u;
{% for axis in range(rank - 1, 0, -1) %}
    let above_{{ axis }} = quotient(above_{{ axis + 1 }}, params.extent_{{ axis }});
    let at_{{ axis }} = above_{{ axis + 1 }} - above_{{ axis }} * params.extent_{{ axis }}.x;
    source_ix += at_{{ axis }} * params.step_{{ axis }};
{% endfor %}
    finish(ix, at_{{ rank - 1 }}, source(source_ix + above_1 * params.step_0));
}

{% include "shared/each_value.wgsl" %}
