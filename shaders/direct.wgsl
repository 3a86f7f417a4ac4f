// A 3x3 convolution that keeps the image's size, or its transpose. A workgroup owns a tile of pixels and a share of
// the output channels, and takes the input's sources one after another.

const THREADS = {{ threads }}u;
const TILE_CHANNELS = {{ tile_channels }}u;

// The input channel at which each source starts.
{% for s in sources %}
fn {{ s.name }}_start() -> u32 {
    return 0u{% for earlier in sources[:loop.index0] %} + {{ earlier.name }}_channels(){% endfor %};
}

{% endfor %}
fn weight_ix(output: u32, tap: u32, input: u32) -> u32 {
    let steps = weight_steps();
    return output * steps.x + input * steps.z + steps.w + tap * steps.y;
}

{% include "shared/tiles.wgsl" %}
{% include "shared/sources.wgsl" %}
{% include "shared/cells.wgsl" %}
{% include "direct/" ~ inner_loop ~ ".wgsl" %}
