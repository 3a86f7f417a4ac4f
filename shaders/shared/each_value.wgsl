// The entry point of kernels in which a thread owns WIDTH results: calls `run` with the index of the first.

@compute @workgroup_size({{ group_size }})
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
    let thread_ix = group_index(group) * {{ group_size }}u + local_ix;
    if thread_ix < params.threads {
        run(thread_ix * WIDTH);
    }
}
