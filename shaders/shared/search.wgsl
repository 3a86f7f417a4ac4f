// How many of the sorted keys from `start` to just before `end` are less than `bound`.
fn keys_below(bound: u32, start: u32, end: u32) -> u32 {
    var low = start;
    var high = end;
    while low < high {
        let middle = (low + high) / 2u;
        let is_below = key(middle) < bound;
        low = select(low, middle + 1u, is_below);
        high = select(middle, high, is_below);
    }
    return low - start;
}
