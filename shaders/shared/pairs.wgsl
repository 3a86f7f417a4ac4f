// A software driver loads and stores one number of one lane at a time, whatever its size.
// Moving two 32-bit values as one 64-bit number halves that work.

fn split_2(pair: u64) -> vec2u {
    return vec2(u32(pair), u32(pair >> 32u));
}

fn split_4(pairs: vec2<u64>) -> vec4u {
    return vec4(split_2(pairs.x), split_2(pairs.y));
}

fn join_2(words: vec2u) -> u64 {
    return u64(words.x) | (u64(words.y) << 32u);
}

fn join_4(words: vec4u) -> vec2<u64> {
    return vec2<u64>(words.xz) | (vec2<u64>(words.yw) << vec2(32u));
}
