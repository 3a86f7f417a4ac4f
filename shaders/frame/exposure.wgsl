// Hands the model the host's exposure, in one thread.
{% include "shared.wgsl" %}

@group(0) @binding(1) var<storage, read> given: f32;
@group(0) @binding(2) var<storage, read_write> exposure: f32;

@compute @workgroup_size(1)
fn main() {
    _ = params.rows;
    exposure = select(1.0, given, is_finite(given) > 0.0 && given > 1e-37);
}
