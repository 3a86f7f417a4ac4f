// [batch, columns, rows] to [batch, rows, columns].

fn run(ix: u32) {
    let line = quotient(ix, params.columns);
    let column = ix - line * params.columns.x;
    let matrix = quotient(line, params.rows);
    let row = line - matrix * params.rows.x;
    finish(ix, column, source((matrix * params.columns.x + column) * params.rows.x + row));
}

{% include "shared/each_value.wgsl" %}
