// The bits of 65504.0, of infinity, and of a NaN.
const LARGEST_HALF = 0x477fe000u;
const INFINITY = 0x7f800000u;
const NOT_A_NUMBER = 0x7fc00000u;

// Rounds to the nearest f16, ties to even; below 2^-14 the driver rounds further. WGSL would let it round towards zero,
// which biases every layer and hides an overflow. So this rounds the bits, which fast math leaves alone too.
// An overflow gives NaN, since a sigmoid would turn infinity into a plausible result.
fn to_half(values: vec4f) -> vec4h {
    let bits = bitcast<vec4u>(values);
    let magnitude = bits & vec4(0x7fffffffu);
    let rounded = (magnitude + 0xfffu + ((magnitude >> vec4(13u)) & vec4(1u))) & vec4(0xffffe000u);
    let beyond = select(vec4(NOT_A_NUMBER), magnitude, magnitude == vec4(INFINITY));
    return vec4h(bitcast<vec4f>(select(rounded, beyond, rounded > vec4(LARGEST_HALF)) | (bits ^ magnitude)));
}
