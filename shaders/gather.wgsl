// Copies the rows that `numbers` names, bit for bit. Places count words, or bytes where a row is not whole words.

fn source_place(place: u32) -> u32 {
    let row = quotient(place, params.row_length);
    return min(numbers(row), params.last_row) * params.row_length.x + place - row * params.row_length.x;
}

fn run(ix: u32) {
{% if is_whole_words %}
    set_result(ix, source(source_place(ix)));
{% else %}
    var word = 0u;
    for (var place = 4u * ix; place < min(4u * ix + 4u, params.rows * params.row_length.x); place++) {
        let found = source_place(place);
        word |= extractBits(source(found / 4u), found % 4u * 8u, 8u) << (place % 4u * 8u);
    }
    set_result(ix, word);
{% endif %}
}

{% include "shared/each_value.wgsl" %}
