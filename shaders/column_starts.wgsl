// Appends to the result of `sort_entries.wgsl` where the entries of each column start.

fn key(at: u32) -> u32 {
    return sorted(at);
}

{% include "shared/search.wgsl" %}

fn run(column: u32) {
    set_start(2u * params.entries + column, keys_below(column, 0u, params.entries));
}

{% include "shared/each_value.wgsl" %}
