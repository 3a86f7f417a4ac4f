// A 3x3 convolution that keeps the image's size, or its transpose. A workgroup owns a tile of pixels and a share of
// the output channels, and takes the input's sources one after another.

const THREADS = {{ threads }}u;
const TILE_CHANNELS = {{ tile_channels }}u;

{% include "shared/tiles.wgsl" %}
{% include "shared/sources.wgsl" %}
{% include "shared/cells.wgsl" %}
{% include "direct/" ~ inner_loop ~ ".wgsl" %}
