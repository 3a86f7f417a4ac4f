// Bytes to floats in [0, 1].

fn run(ix: u32) {
{% if width == 4 %}
    let bytes = vec4(source(ix / 4u)) >> (QUAD * 8u);
{% else %}
    let bytes = source(ix / 4u) >> (ix % 4u * 8u);
{% endif %}
    finish(ix, 0u, Value(bytes & Word(0xffu)) / 255.0);
}

{% include "shared/each_value.wgsl" %}
