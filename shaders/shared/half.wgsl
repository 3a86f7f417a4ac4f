// A driver may round an overflow down to the largest f16, but loss scaling has to see it.
fn to_half(values: vec4f) -> vec4h {
    return vec4h(select(values, values * 3e38, abs(values) > vec4(65504.0)));
}
