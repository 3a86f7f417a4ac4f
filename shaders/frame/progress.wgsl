// Training's bookkeeping, in one thread: before each slice of a batch, or after a step.
{% include "shared.wgsl" %}

// The step's loss so far, and whether it changed the weights.
@group(0) @binding(1) var<storage, read_write> outcome: array<u32>;
@group(0) @binding(4) var<storage, read_write> progress: Progress;

@compute @workgroup_size(1)
fn main() {
{% if ends_step %}
    progress.log[progress.steps % params.rows] = array(outcome[0], outcome[1]);
    progress.steps++;
{% else %}
    // If the host dropped the encoder that held an earlier slice, this one would add to a stale gradient.
    // A loss of NaN makes the optimiser skip the step.
    if params.first_example != 0u && params.first_example != progress.next_row {
        outcome[0] = 0x7fc00000u;
    }
    progress.next_row = params.first_example + params.rows;
    progress.draws += params.rows;
{% endif %}
}
