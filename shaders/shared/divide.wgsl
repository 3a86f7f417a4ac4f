// Exact division of numbers under 2^31 by a run-time divisor, without the slow instruction.
// A divisor is (its value, the high and low halves of its reciprocal, a shift).

fn quotient4(n: vec4u, divisor: vec4u) -> vec4u {
    let high = n >> vec4(15u);
    let low = (n << vec4(1u)) & vec4(0xffffu);
    let upper = high * divisor.z + ((low * divisor.z) >> vec4(16u));
    let lower = low * divisor.y + (upper & vec4(0xffffu));
    return (high * divisor.y + (upper >> vec4(16u)) + (lower >> vec4(16u))) >> vec4(divisor.w);
}

fn remainder4(n: vec4u, divisor: vec4u) -> vec4u {
    return n - quotient4(n, divisor) * divisor.x;
}

fn quotient(n: u32, divisor: vec4u) -> u32 {
    return quotient4(vec4(n), divisor).x;
}

fn remainder(n: u32, divisor: vec4u) -> u32 {
    return remainder4(vec4(n), divisor).x;
}

const QUAD = vec4(0u, 1u, 2u, 3u);
