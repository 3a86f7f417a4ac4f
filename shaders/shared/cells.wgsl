// The epilogue of the 3x3 kernels. A thread finishes cells of 2 by 2 pixels, so it can also pool them.

alias Cell = array<Value, 4>;
alias Block = array<Value, 16>;

fn finish_cell(image: u32, corner: vec2u, channel: u32, sums: Cell) {
    let size = result_size();
{% for i in range(4) %}
    let place_{{ i }} = corner + vec2({{ i // 2 }}u, {{ i % 2 }}u);
    let ix_{{ i }} = ((image * size.x + place_{{ i }}.x) * size.y + place_{{ i }}.y) * result_channels() + channel;
    let inputs_{{ i }} = finish_inputs(select(channel, ix_{{ i }}, all(place_{{ i }} < size)), channel);
{% endfor %}
    var cell = Cell();
{% for i in range(4) %}
    if all(place_{{ i }} < size) {
        {{ "cell[" ~ i ~ "] = " if pools is defined }}finish_with(ix_{{ i }}, sums[{{ i }}], inputs_{{ i }});
    }
{% endfor %}
{% if pools is defined %}
    if all(place_3 < size) {
        let best = compete(compete(compete(Maximum(cell[0], Word()), cell[1], 1u), cell[2], 2u), cell[3], 3u);
        let ix = ((image * (size.x / 2u) + corner.x / 2u) * (size.y / 2u) + corner.y / 2u) * result_channels() + channel;
        set_pooled(ix, best.value);
        record_indices(ix, best.tap);
    }
{% endif %}
}

// A block of 4 by 4 pixels, row by row. Its cells shift past one copy of the epilogue.
fn finish_block(image: u32, corner: vec2u, channel: u32, sums: Block) {
{% for i in range(4) %}
    var cell_{{ i }} = Cell({% for at in [0, 1, 4, 5] %}sums[{{ i // 2 * 8 + i % 2 * 2 + at }}], {% endfor %});
{% endfor %}
    for (var i = 0u; i < 4u; i++) {
        finish_cell(image, corner + vec2(i / 2u, i % 2u) * 2u, channel, cell_0);
{% for i in range(3) %}
        cell_{{ i }} = cell_{{ i + 1 }};
{% endfor %}
    }
}

{% if pools is defined %}
{% include "shared/maximum.wgsl" %}
{% endif %}
