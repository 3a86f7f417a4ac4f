// The columns of each row's largest values, in order. A workgroup owns a tile of one row's ranks.
// A radix select finds the keys that bound the tile, and those between are collected in any order and sorted, so the
// result does not depend on the threads' timing.

const TILE = {{ tile }}u;
const THREADS = 256u;

// How many keys have each value of a byte, and the sums of sixteen such counts.
var<workgroup> sh_counts: array<atomic<u32>, 256>;
var<workgroup> sh_sums: array<u32, 16>;
// The byte that holds the wanted rank, that rank among its keys, and how many those are.
var<workgroup> sh_found: vec3u;
var<workgroup> sh_keys: array<vec2u, TILE>;
var<workgroup> sh_collected: atomic<u32>;

{% include "shared/keys.wgsl" %}

// A bound that exactly `rank` keys reach. It gains a byte in each turn.
fn bound_of(row: u32, rank: u32, local_ix: u32) -> vec2u {
    var bound = vec2(0u);
    var known = vec2(0u);
    var found = vec3(0u, rank, params.source_columns.x);
    for (var turn = 0u; turn < 7u && found.y != found.z; turn++) {
        let shift = 24u - 8u * (turn % 4u);
        let unit = select(vec2(0u, 1u << shift), vec2(1u << shift, 0u), turn < 4u);
        atomicStore(&sh_counts[local_ix], 0u);
        workgroupBarrier();
        for (var column = local_ix; column < params.source_columns.x; column += THREADS) {
            let key = key_at(row, column);
            if all((key & known) == bound) {
                atomicAdd(&sh_counts[(select(key.y, key.x, turn < 4u) >> shift) & 0xffu], 1u);
            }
        }
        workgroupBarrier();
        var above = 0u;
        for (var byte = local_ix + 1u; byte % 16u != 0u; byte++) {
            above += atomicLoad(&sh_counts[byte]);
        }
        let own = atomicLoad(&sh_counts[local_ix]);
        if local_ix % 16u == 0u {
            sh_sums[local_ix / 16u] = above + own;
        }
        workgroupBarrier();
        for (var sixteen = local_ix / 16u + 1u; sixteen < 16u; sixteen++) {
            above += sh_sums[sixteen];
        }
        if above < found.y && found.y <= above + own {
            sh_found = vec3(local_ix, found.y - above, own);
        }
        found = workgroupUniformLoad(&sh_found);
        bound |= unit * found.x;
        known |= unit * 0xffu;
    }
    return bound;
}

// A bitonic sort, largest first.
fn sort_keys(local_ix: u32) {
    for (var size = 2u; size <= params.sorted; size *= 2u) {
        for (var gap = size / 2u; gap > 0u; gap /= 2u) {
            workgroupBarrier();
            for (var pair = local_ix; pair < params.sorted / 2u; pair += THREADS) {
                let at = 2u * pair - (pair & (gap - 1u));
                let first = sh_keys[at];
                let second = sh_keys[at + gap];
                if is_less(first, second) == ((at & size) == 0u) {
                    sh_keys[at] = second;
                    sh_keys[at + gap] = first;
                }
            }
        }
    }
    workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local_ix: u32) {
    let row = group_index(group) / params.tiles;
    if row >= params.rows {
        return;
    }
    let first = group_index(group) % params.tiles * TILE;
    let count = min(TILE, params.columns.x - first);
    var upper = vec2(0xffffffffu);
    if first > 0u {
        upper = bound_of(row, first, local_ix);
    }
    let lower = bound_of(row, first + count, local_ix);

    for (var at = local_ix; at < params.sorted; at += THREADS) {
        sh_keys[at] = vec2(0u);
    }
    atomicStore(&sh_collected, 0u);
    workgroupBarrier();
    for (var column = local_ix; column < params.source_columns.x; column += THREADS) {
        let key = key_at(row, column);
        if is_less(key, upper) && !is_less(key, lower) {
            sh_keys[atomicAdd(&sh_collected, 1u) % TILE] = key;
        }
    }
    sort_keys(local_ix);
    for (var at = local_ix; at < count; at += THREADS) {
        finish(row * params.columns.x + first + at, first + at, f32(~sh_keys[at].y >> 8u));
    }
}
