// Begins each call of a frame that is spread over several, in one thread. If the host dropped the encoder of an earlier
// call, the tensors are stale, and the rest of the frame must not be written.
{% include "shared.wgsl" %}

@group(0) @binding(5) var<storage, read_write> next_call: u32;

@compute @workgroup_size(1)
fn main() {
    next_call = select(LOST_CALL, params.call + params.calls, params.call == 0u || params.call == next_call);
}
