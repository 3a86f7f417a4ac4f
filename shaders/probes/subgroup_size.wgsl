// The subgroup size that the driver picks for a full workgroup.

@compute @workgroup_size({{ group_size }})
fn main(@builtin(local_invocation_index) local_ix: u32, @builtin(subgroup_size) size: u32) {
    if local_ix < params.threads {
        set_result(local_ix, f32(size));
    }
}
