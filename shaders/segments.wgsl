// Reduces each segment of a row to one value, or spreads that value over the segment again.
// `table` holds the segments' bounds, and after those the segment of each column.

fn run(ix: u32) {
    let row = quotient(ix, params.columns);
    let column = ix - row * params.columns.x;
    let line = row * params.source_columns;
{% if spreads %}
    let value = source(line + table(params.source_columns + 1u + column));
{% else %}
    let end = table(column + 1u);
    var value = source(line + table(column));
    for (var at = table(column) + 1u; at < end; at++) {
{% if takes_max %}
        value = max(value, source(line + at));
{% else %}
        value += source(line + at);
{% endif %}
    }
{% endif %}
    finish(ix, column, value);
}

{% include "shared/each_value.wgsl" %}
