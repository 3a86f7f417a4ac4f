// The bits of 65520.0, from where values round to beyond f16; of infinity; and of a NaN.
const BEYOND_HALF = 0x477ff000u;
const INFINITY = 0x7f800000u;
const NOT_A_NUMBER = 0x7fc00000u;

// Rounds to the nearest f16, ties to even. An overflow gives NaN, since a sigmoid would turn infinity into a plausible
// result. It works on the bits, which fast math leaves alone.
fn to_half(values: vec4f) -> vec4h {
    let bits = bitcast<vec4u>(values);
    // Doubling drops the sign.
    let overflows = bits * 2u - 2u * BEYOND_HALF < vec4(2u * (INFINITY - BEYOND_HALF));
{% if converts_to_nearest %}
    let rounded = bits;
{% else %}
    // WGSL lets a conversion round towards zero, which biases every layer. Below 2^-14 the driver rounds further.
    let rounded = select(nearest_halves(bits), vec4(NOT_A_NUMBER), bits * 2u > vec4(2u * INFINITY));
{% endif %}
    return vec4h(bitcast<vec4f>(select(rounded, vec4(NOT_A_NUMBER), overflows)));
}
