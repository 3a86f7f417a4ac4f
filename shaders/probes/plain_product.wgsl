// The textbook matrix product, one result a thread: the baseline for `product.wgsl`.

fn run(ix: u32) {
    let row = ix / params.side;
    let column = ix % params.side;
    var sum = 0.0;
    for (var k = 0u; k < params.side; k++) {
        sum += a(row * params.side + k) * b(k * params.side + column);
    }
    set_result(ix, sum);
}

{% include "shared/each_value.wgsl" %}
