// Adds each value of a row to the column that `positions` names: the adjoint of `take.wgsl`.
// A workgroup owns a tile of results. It finds the first and the last value that each gets, and one thread then adds
// those between them in order. So the sums repeat to the bit, and distinct positions cost one read each.

const TILE = {{ tile }}u;
const THREADS = 256u;

var<workgroup> sh_first: array<atomic<u32>, TILE>;
var<workgroup> sh_end: array<atomic<u32>, TILE>;

fn column_of(source_ix: u32) -> u32 {
    return min(u32(max(positions(source_ix), 0.0)), params.columns.x - 1u);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
    let start = min(group_index(group) * TILE, params.results);
    let count = min(TILE, params.results - start);
    for (var at = local_ix; at < count; at += THREADS) {
        atomicStore(&sh_first[at], 0xffffffffu);
        atomicStore(&sh_end[at], 0u);
    }
    workgroupBarrier();

    let first = quotient(start, params.columns) * params.source_columns.x;
    let end = quotient(start + count + params.columns.x - 1u, params.columns) * params.source_columns.x;
    for (var source_ix = first + local_ix; source_ix < end; source_ix += THREADS) {
        let at = quotient(source_ix, params.source_columns) * params.columns.x + column_of(source_ix) - start;
        if at < count {
            atomicMin(&sh_first[at], source_ix);
            atomicMax(&sh_end[at], source_ix + 1u);
        }
    }
    workgroupBarrier();

    for (var at = local_ix; at < count; at += THREADS) {
        let column = remainder(start + at, params.columns);
        let own_end = atomicLoad(&sh_end[at]);
        var total = 0.0;
        for (var source_ix = atomicLoad(&sh_first[at]); source_ix < own_end; source_ix++) {
            total += select(0.0, source(source_ix), column_of(source_ix) == column);
        }
        finish(start + at, column, total);
    }
}
