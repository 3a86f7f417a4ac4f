// A pooling window's geometry, as (y, x). A pooling index is a tap's number, counted row by row.

const KERNEL = vec2({{ kernel[0] }}u, {{ kernel[1] }}u);
const STRIDE = vec2({{ stride[0] }}u, {{ stride[1] }}u);
const PADDING = vec2({{ padding[0] }}u, {{ padding[1] }}u);

fn tap_place(window: vec2u, tap: u32) -> vec2u {
    return window * STRIDE + vec2(tap / KERNEL.y, tap % KERNEL.y) - PADDING;
}

{% if indexed %}
// Where a thread has four channels, their pooling indices share a word.
fn indices_at(ix: u32) -> Word {
{% if width == 4 %}
    return (vec4(indices(ix / 4u)) >> (QUAD * 8u)) & vec4(0xffu);
{% else %}
    return indices(ix);
{% endif %}
}
{% endif %}

{% include "shared/pixel.wgsl" %}
