// Element-wise operations with no kernel before them: all the work is in `finish`.

fn run(ix: u32) {
    finish(ix, 0u, Value());
}

{% include "shared/each_value.wgsl" %}
