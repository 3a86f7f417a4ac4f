// The loop for matrix units: the tile with its halo, and the weights, pass through workgroup memory as f16, a chunk of
// input channels at a time. A matrix is some pixels of one row, so a tap only moves the place where it is loaded
// from. Each subgroup owns some rows of the tile.
{% set matrix = "coop_mat" ~ side ~ "x" ~ side %}
{% set rows, across, deep = tile_size[0] // parts, tile_size[1] // side, tile_channels // side %}

const SIDE = {{ side }}u;
const PARTS = {{ parts }}u;
const CHUNK = {{ chunk }}u;
const HALO = TILE + 2u;

// [y, x, input channel]
var<workgroup> sh_pixels: array<f16, HALO.x * HALO.y * CHUNK>;
// [tap, output channel, input channel] or, flipped, [tap, input channel, output channel]: as they lie in memory.
var<workgroup> sh_taps: array<f16, 9u * TILE_CHANNELS * CHUNK>;
// Two rows of pixels from each part: [part, row, x, channel].
var<workgroup> sh_sums: array<f32, PARTS * 2u * SIDE * SIDE>;

{% for name in ["pixels", "taps"] %}
fn stage_{{ name }}(line: u32, halves: vec4h) {
{% for i in range(4) %}
    sh_{{ name }}[line * 4u + {{ i }}u] = halves[{{ i }}];
{% endfor %}
}

{% endfor %}
// Line `line` of `sh_taps`, for the channels from `first` and `start`. Inputs from `end` on have zero weights.
fn tap_line(line: u32, first: u32, start: u32, end: u32) -> vec4h {
    let ix = line * 4u;
{% if flipped %}
    let outputs = first + ix % TILE_CHANNELS + QUAD;
    let inputs = vec4(start + ix / TILE_CHANNELS % CHUNK);
{% else %}
    let outputs = vec4(first + ix / CHUNK % TILE_CHANNELS);
    let inputs = start + ix % CHUNK + QUAD;
{% endif %}
    let tap = ix / (TILE_CHANNELS * CHUNK);
    let inside = (outputs < vec4(result_channels())) & (inputs < vec4(end));
    let values = vec4f({% for i in range(0, 4, weight_width) %}weights(select(0u, weight_ix(outputs[{{ i }}], tap, inputs[{{ i }}]), inside[{{ i }}])), {% endfor %});
    return {{ "vec4h" if half_weights else "to_half" }}(select(vec4f(), values, inside));
}

fn sums_at(ix: u32) -> Value {
    return Value({% for i in range(width) %}sh_sums[ix + {{ i }}u], {% endfor %});
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) local_ix: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
) {
    let index = quotient(group_index(group), params.shares);
    let first = (group_index(group) - index * params.shares.x) * TILE_CHANNELS;
    let tile = locate_tile(min(index, params.tiles - 1u));
    // The driver may pick other subgroups for this kernel than it did for the probe. Wider ones take several rounds.
    // Spare narrower ones repeat the last part, and store the same sums.
    for (var first_part = 0u; first_part < PARTS; first_part += subgroups) {
        let part = min(first_part + subgroup, PARTS - 1u);
        // Numbered as [pair of rows, matrix across, matrix of channels, row of the pair].
{% for i in range(rows * across * deep) %}
        var sums_{{ i }} = {{ matrix }}<f32, C>();
{% endfor %}

{% for s in sources %}
        for (var start = 0u; start < {{ s.name }}_channels(); start += CHUNK) {
            for (var line = local_ix; line < HALO.x * HALO.y * CHUNK / 4u; line += THREADS) {
                let pixel = line / (CHUNK / 4u);
                let offset = vec2i(vec2(pixel / HALO.y, pixel % HALO.y)) - 1;
                let values = {{ s.name }}_quad(tile.image, tile.corner, offset, start + line * 4u % CHUNK);
                stage_pixels(line, {{ "vec4h" if s.is_half else "to_half" }}(values));
            }
            for (var line = local_ix; line < 9u * TILE_CHANNELS * CHUNK / 4u; line += THREADS) {
                stage_taps(line, tap_line(line, first, {{ s.name }}_start() + start, {{ s.name }}_start() + {{ s.name }}_channels()));
            }
            workgroupBarrier();

            for (var turn = 0u; turn < 9u * CHUNK / SIDE; turn++) {
                let tap = turn % 9u;
                let k = turn / 9u * SIDE;
{% for j in range(deep) %}
{% if flipped %}
                let b_ix_{{ j }} = (tap * CHUNK + k) * TILE_CHANNELS + {{ j }}u * SIDE;
                let b_{{ j }} = coopLoadT<{{ matrix }}<f16, B>>(&sh_taps[b_ix_{{ j }}], TILE_CHANNELS);
{% else %}
                let b_ix_{{ j }} = (tap * TILE_CHANNELS + {{ j }}u * SIDE) * CHUNK + k;
                let b_{{ j }} = coopLoad<{{ matrix }}<f16, B>>(&sh_taps[b_ix_{{ j }}], CHUNK);
{% endif %}
{% endfor %}
{% for y in range(rows) %}
{% for x in range(across) %}
                let a_ix_{{ y }}_{{ x }} = ((part * {{ rows }}u + {{ y }}u + tap / 3u) * HALO.y + {{ x }}u * SIDE + tap % 3u) * CHUNK + k;
                let a_{{ y }}_{{ x }} = coopLoadT<{{ matrix }}<f16, A>>(&sh_pixels[a_ix_{{ y }}_{{ x }}], CHUNK);
{% for j in range(deep) %}
{% set sums = "sums_" ~ (((y // 2 * across + x) * deep + j) * 2 + y % 2) %}
                {{ sums }} = coopMultiplyAdd(a_{{ y }}_{{ x }}, b_{{ j }}, {{ sums }});
{% endfor %}
{% endfor %}
{% endfor %}
            }
            workgroupBarrier();
        }
{% endfor %}

        // The pairs of matrices shift past one copy of the ending.
        let cells = vec2(first_part, min(first_part + subgroups, PARTS)) * (SIDE * SIDE / 2u);
        for (var pair = 0u; pair < {{ rows * across * deep // 2 }}u; pair++) {
{% for i in range(2) %}
            let sums_ix_{{ i }} = (part * 2u + {{ i }}u) * SIDE * SIDE;
            coopStoreT(sums_{{ i }}, &sh_sums[sums_ix_{{ i }}], SIDE);
{% endfor %}
            workgroupBarrier();
            let offset = vec3(pair / {{ across * deep }}u * 2u, pair / {{ deep }}u % {{ across }}u * SIDE, pair % {{ deep }}u * SIDE);
            for (var at = cells.x + local_ix * WIDTH; at < cells.y; at += THREADS * WIDTH) {
                // (part, x, channel)
                let inside = vec3(at / (SIDE * SIDE / 2u), at / SIDE % (SIDE / 2u) * 2u, at % SIDE);
                let ix = (inside.x * 2u * SIDE + inside.y) * SIDE + inside.z;
                let channel = first + offset.z + inside.z;
                if channel < result_channels() && index < params.tiles {
                    let cell = Cell(sums_at(ix), sums_at(ix + SIDE), sums_at(ix + SIDE * SIDE), sums_at(ix + SIDE * SIDE + SIDE));
                    finish_cell(tile.image, tile.corner + vec2(inside.x * {{ rows }}u, inside.y) + offset.xy, channel, cell);
                }
            }
            workgroupBarrier();
{% for i in range(rows * across * deep - 2) %}
            sums_{{ i }} = sums_{{ i + 2 }};
{% endfor %}
        }
    }
}
