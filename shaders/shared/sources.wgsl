// The input of a 3x3 convolution, read from the tensors that it is made of, so that upsampling, unpooling,
// concatenation and padding are never written out. Everything beyond an image or its channels is zero.

{% for s in sources %}
{% set loaded = "vec4<" ~ s.scalar ~ ">" if s.width == 4 else s.scalar %}
// The pixel at `offset` from a corner with even coordinates, as it is stored.
fn {{ s.name }}_at(image: u32, corner: vec2u, offset: vec2i, channel: u32) -> {{ loaded }} {
    let size = {{ s.name }}_size();
    let channels = {{ s.name }}_channels();
{% if s.view in ["Upsampled", "Unpooled"] %}
    let place = corner / 2u + bitcast<vec2u>(offset >> vec2(1u));
{% else %}
    let place = corner + bitcast<vec2u>(offset);
{% endif %}
    let inside = all(place < size) & (channel < channels);
{% if s.view == "Planar" %}
    let ix = select(0u, (image * channels + channel) * size.x * size.y + (place.x * size.y + place.y), inside);
{% else %}
    let ix = select(0u, ((image * size.x + place.x) * size.y + place.y) * channels + channel, inside);
{% endif %}
    let value = select({{ loaded }}(), {{ s.name }}(ix), inside);
{% if s.view == "Unpooled" %}
    let taps = (vec4({{ s.name }}_indices(ix / 4u)) >> ({{ "QUAD" if s.width == 4 else "vec4(ix % 4u)" }} * 8u)) & vec4(0xffu);
    let is_here = taps == vec4(u32((offset.x & 1) * 2 + (offset.y & 1)));
    return select({{ loaded }}(), value, is_here{{ "" if s.width == 4 else ".x" }});
{% else %}
    return value;
{% endif %}
}

fn {{ s.name }}_quad(image: u32, corner: vec2u, offset: vec2i, first: u32) -> vec4<{{ s.scalar }}> {
    return vec4<{{ s.scalar }}>({% for i in range(0, 4, s.width) %}{{ s.name }}_at(image, corner, offset, first + {{ i }}u), {% endfor %});
}

{% endfor %}
