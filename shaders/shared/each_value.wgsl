// The entry point of kernels in which a thread owns WIDTH results: calls `run` with the index of the first.

@compute @workgroup_size({{ group_size }})
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
{% if spreads_lanes is defined and spreads_lanes %}
    // A CPU waits for one gather's cache misses together, so its eight lanes should each be in a line of their own.
    let thread_ix = group_index(group) * 64u + local_ix % 8u * 8u + local_ix / 8u;
{% else %}
    let thread_ix = group_index(group) * {{ group_size }}u + local_ix;
{% endif %}
    if thread_ix < params.threads {
        run(thread_ix * WIDTH);
    }
}
