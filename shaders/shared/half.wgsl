// The bits of 65504.0, and of infinity.
const LARGEST_HALF = 0x477fe000u;
const INFINITY = 0x7f800000u;

// Rounds to the nearest f16, ties to even. WGSL would let a driver round towards zero, which biases every layer and
// hides an overflow from loss scaling. So this rounds the bits, which fast math leaves alone too.
fn to_half(values: vec4f) -> vec4h {
    let bits = bitcast<vec4u>(values);
    let magnitude = bits & vec4(0x7fffffffu);
    let rounded = (magnitude + 0xfffu + ((magnitude >> vec4(13u)) & vec4(1u))) & vec4(0xffffe000u);
    let result = select(rounded, max(magnitude, vec4(INFINITY)), rounded > vec4(LARGEST_HALF));
    return vec4h(bitcast<vec4f>(result | (bits ^ magnitude)));
}
