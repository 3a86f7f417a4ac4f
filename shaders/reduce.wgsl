// One stage of a reduction: [outer, length, inner] to [outer, parts, inner].
// Every fold has a fixed order, so that results repeat to the bit.

fn combine(first: Value, second: Value) -> Value {
    return {{ "max(first, second)" if reduction == "Max" else "first + second" }};
}

fn term(ix: u32) -> Value {
    let loaded = source(ix * {{ run }}u);
    let value = loaded{% if reduction == "SumOfSquares" %} * loaded{% endif %};
    return {{ "combine(combine(value.x, value.y), combine(value.z, value.w))" if run == 4 else "value" }};
}

// One thread's share of the result at `ix`.
fn fold(ix: u32, sharer: u32) -> Value {
    let line = quotient(ix, params.inner);
    let outer = quotient(line, params.parts);
    let first = (line - outer * params.parts.x) * params.part_distance + sharer;
    let end = min(first + params.part_reach, params.length);
    let start_ix = outer * params.length * params.inner.x + ix - line * params.inner.x;

    var total = term(start_ix + first * params.inner.x);
    for (var at = first + params.step; at < end; at += params.step) {
        total = combine(total, term(start_ix + at * params.inner.x));
    }
    return total;
}

{% if shares %}
var<workgroup> sh_totals: array<Value, {{ group_size }}>;

// Neighbouring threads take neighbouring results, and `sharers` rows of them then fold in halves.
@compute @workgroup_size({{ group_size }})
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
    let lanes = {{ group_size }}u / params.sharers;
    let ix = (group_index(group) * lanes + local_ix % lanes) * WIDTH;
    var total = fold(min(ix, params.results - WIDTH), local_ix / lanes);
    for (var half = {{ group_size // 2 }}u; half >= lanes; half /= 2u) {
        if local_ix >= half && local_ix < 2u * half {
            sh_totals[local_ix] = total;
        }
        workgroupBarrier();
        if local_ix < half {
            total = combine(total, sh_totals[local_ix + half]);
        }
    }
    if local_ix < lanes && ix < params.results {
        finish(ix, 0u, total);
    }
}
{% else %}
fn run(ix: u32) {
    finish(ix, 0u, fold(ix, 0u));
}

{% include "shared/each_value.wgsl" %}
{% endif %}
