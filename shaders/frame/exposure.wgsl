// Hands the model the host's exposure, in one thread.
{% include "shared.wgsl" %}

{% if reads_exposure %}
@group(0) @binding(1) var<storage, read> given: f32;
{% endif %}
@group(0) @binding(2) var<storage, read_write> exposure: f32;

@compute @workgroup_size(1)
fn main() {
    exposure = params.exposure;
{% if reads_exposure %}
    exposure = select(1.0, given, is_finite(given) > 0.0 && given > 1e-37);
{% endif %}
}
