// Upsampling by repeated values, and its gradient. The last row and column fill whatever is left over.

const SCALE = vec2({{ scale[0] }}u, {{ scale[1] }}u);
const OFFSET = vec2({{ offset[0] }}u, {{ offset[1] }}u);

fn run(ix: u32) {
    let pixel = result_pixel(ix);
{% if gradient %}
    let is_last = pixel.place + 1u == vec2(params.height.x, params.width.x);
    let first = max(pixel.place * SCALE, OFFSET) - OFFSET;
    let next = max((pixel.place + 1u) * SCALE, OFFSET) - OFFSET;
    let end = select(min(next, source_size()), source_size(), is_last);
    let run_size = max(end, first) - first;
    var value = Value();
    var at = vec2(0u);
    for (var left = run_size.x * run_size.y; left > 0u; left--) {
        value += source(source_ix(pixel, first + at));
        at = select(vec2(at.x, at.y + 1u), vec2(at.x + 1u, 0u), at.y + 1u == run_size.y);
    }
{% else %}
    let value = source(source_ix(pixel, min((pixel.place + OFFSET) / SCALE, source_size() - 1u)));
{% endif %}
    finish(ix, pixel.channel, value);
}

{% include "shared/pixel.wgsl" %}
