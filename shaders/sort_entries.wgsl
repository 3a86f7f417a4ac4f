// One pass of a stable merge sort of a sparse matrix's entries by their column. It writes each entry's column, and
// after all those each entry's number. A thread finds one entry's place by a binary search in each of the other runs,
// so it needs no barrier and no atomics.

// What is no entry gets the column after the last.
fn key(at: u32) -> u32 {
{% if is_first %}
    let position = source(at);
    return select(params.columns, min(u32(position), params.columns), position >= 0.0);
{% else %}
    return source(at);
{% endif %}
}

{% include "shared/search.wgsl" %}

fn run(ix: u32) {
    let own = key(ix);
    let first = ix & ~({{ ways }}u * params.run - 1u);
    var place = first + (ix & (params.run - 1u));
{% if is_first %}
    for (var at = first; at < min(first + {{ ways }}u, params.entries); at++) {
        place += u32(key(at) < own + u32(at < ix));
    }
{% else %}
    let own_way = (ix - first) >> countTrailingZeros(params.run);
    for (var other = 0u; other < {{ ways - 1 }}u; other++) {
        let start = min(first + (other + u32(other >= own_way)) * params.run, params.entries);
        // Equal keys of earlier runs go first.
        place += keys_below(own + u32(other < own_way), start, min(start + params.run, params.entries));
    }
{% endif %}
    set_sorted(place, own);
    set_sorted(params.entries + place, {{ "ix" if is_first else "source(params.entries + ix)" }});
}

{% include "shared/each_value.wgsl" %}
