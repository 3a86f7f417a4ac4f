@group(0) @binding(0) var picture: texture_2d<f32>;
@group(0) @binding(2) var<uniform> seed: u32;

fn hash(start: vec3u) -> vec3u {
    var x = (start ^ (start >> vec3u(16))) * 0x9e3779b1u;
    x = (x ^ (x >> vec3u(15))) * 0x85ebca6bu;
    return x ^ (x >> vec3u(16));
}

@fragment
fn fragment(@builtin(position) position: vec4f) -> @location(0) vec4f {
    let pixel = vec2u(position.xy);
    let bits = hash(hash(hash(3u * seed + vec3u(0, 1, 2)) + pixel.x) + pixel.y);
    // The sum of two uniform numbers is bell-shaped enough.
    let noise = vec3f((bits >> vec3u(16)) + (bits & vec3u(0xffff))) / 65535.0 - 1.0;
    // On the square root, as with photon noise.
    let colour = textureLoad(picture, pixel, 0);
    let root = max(sqrt(colour.rgb) + 0.16 * noise, vec3f(0.0));
    return vec4f(root * root, colour.a);
}
