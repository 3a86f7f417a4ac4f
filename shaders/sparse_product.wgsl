// A sparse matrix or its transpose times a dense one: each row of the result is a weighted sum of rows of `source`.
// A thread owns a few columns of one row, and adds its terms in the entries' order, so the sums repeat to the bit.
// `lists` holds the entries' positions, or for the transpose what `column_starts.wgsl` leaves.

struct Term {
    weight: f32,
    // Where its row starts in `source`.
    start: u32,
    is_there: bool,
}

fn term(at: u32, end: u32) -> Term {
{% if transposed %}
    let entry = lists(params.entries + min(at, end - 1u));
    return Term(values(entry), quotient(entry, params.k) * params.columns.x, at < end);
{% else %}
    let entry = min(at, end - 1u);
    let position = lists(entry);
    let is_there = at < end && position >= 0.0 && u32(position) < params.source_rows;
    return Term(values(entry), select(0u, u32(position), is_there) * params.columns.x, is_there);
{% endif %}
}

fn run(thread_ix: u32) {
    let ix = thread_ix * {{ vectors }}u;
    let row = quotient(ix, params.columns);
    let column = ix - row * params.columns.x;
{% if transposed %}
    let first = lists(2u * params.entries + row);
    let end = lists(2u * params.entries + row + 1u);
{% else %}
    let first = row * params.k.x;
    let end = first + params.k.x;
{% endif %}
{% for vector in range(vectors) %}
    var total_{{ vector }} = Value();
{% endfor %}
    for (var at = first; at < end; at += {{ in_flight }}u) {
{% for it in range(in_flight) %}
        let term_{{ it }} = term(at + {{ it }}u, end);
{% endfor %}
        if {% for it in range(in_flight) %}{{ " | " if it > 0 else "" }}term_{{ it }}.is_there{% endfor %} {
{% for it in range(in_flight) %}
{% for vector in range(vectors) %}
            let part_{{ it }}_{{ vector }} = term_{{ it }}.weight * source(term_{{ it }}.start + column + {{ vector }}u * WIDTH);
            total_{{ vector }} += select(Value(), part_{{ it }}_{{ vector }}, term_{{ it }}.is_there);
{% endfor %}
{% endfor %}
        }
    }
{% for vector in range(vectors) %}
    finish(ix + {{ vector }}u * WIDTH, column + {{ vector }}u * WIDTH, total_{{ vector }});
{% endfor %}
}

{% include "shared/each_value.wgsl" %}
