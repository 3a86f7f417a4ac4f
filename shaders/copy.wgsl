// A copy, which `finish` rounds to the type that it stores.

fn run(ix: u32) {
    finish(ix, 0u, source(ix));
}

{% include "shared/each_value.wgsl" %}
