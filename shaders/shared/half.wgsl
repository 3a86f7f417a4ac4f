// The bits of 65504.0.
const LARGEST_HALF = 0x477fe000u;

// A driver may round an overflow down to the largest f16, but loss scaling has to see it. The infinity is made from
// bits, which fast math leaves alone.
fn to_half(values: vec4f) -> vec4h {
    let infinity = bitcast<vec4f>((bitcast<vec4u>(values) & vec4(0x80000000u)) | vec4(0x7f800000u));
    let magnitude = bitcast<vec4u>(values) & vec4(0x7fffffffu);
    let overflows = (magnitude > vec4(LARGEST_HALF)) & (magnitude < vec4(0x7f800000u));
    return vec4h(select(values, infinity, overflows));
}
