// Draws a flat material under a lamp. The host adds `fn material(uv: vec2f, texel: vec2u) -> Maps`. For the latent
// textures, that is `decode(loaded(texel / 2), texel)`.

// Albedo in sRGB and roughness, then the normal and occlusion.
alias Maps = array<vec4f, 2>;

@group(0) @binding(0) var first: texture_2d<f32>;
@group(0) @binding(1) var second: texture_2d<f32>;
@group(0) @binding(2) var linear_clamped: sampler;

fn loaded(texel: vec2u) -> array<vec4f, 2> {
    return array(textureLoad(first, texel, 0), textureLoad(second, texel, 0));
}

fn sampled(uv: vec2f) -> array<vec4f, 2> {
    return array(textureSample(first, linear_clamped, uv), textureSample(second, linear_clamped, uv));
}

struct Corner {
    @builtin(position) position: vec4f,
    @location(0) uv: vec2f,
}

// The maps are written out too, so that the host can measure what the shading was given.
struct Targets {
    @location(0) first: vec4f,
    @location(1) second: vec4f,
    @location(2) shaded: vec4f,
}

@vertex
fn cover(@builtin(vertex_index) index: u32) -> Corner {
    let uv = vec2f(vec2u(index & 1u, index >> 1u) * 2u);
    return Corner(vec4f(2.0 * uv.x - 1.0, 1.0 - 2.0 * uv.y, 0.0, 1.0), uv);
}

// Lambert's diffuse term, and a GGX highlight seen from straight above.
@fragment
fn shade(corner: Corner) -> Targets {
    let maps = material(corner.uv, vec2u(corner.position.xy));
    let albedo = pow(saturate(maps[0].rgb), vec3f(2.2));
    let alpha_squared = pow(clamp(maps[0].a, 0.1, 1.0), 4.0);
    let normal = normalize(2.0 * maps[1].xyz - 1.0);

    let to_lamp = vec3f(0.3, 0.7, 0.5) - vec3f(corner.uv.x, 1.0 - corner.uv.y, 0.0);
    let light = normalize(to_lamp);
    let facing = saturate(dot(normal, normalize(light + vec3f(0.0, 0.0, 1.0))));
    let spread = facing * facing * (alpha_squared - 1.0) + 1.0;
    let highlight = 0.01 * alpha_squared / (spread * spread);
    let lit = (albedo + highlight) * saturate(dot(normal, light)) * 0.4 / dot(to_lamp, to_lamp);
    let colour = (lit + 0.15 * albedo) * saturate(maps[1].a);
    return Targets(maps[0], maps[1], vec4f(pow(colour, vec3f(1.0 / 2.2)), 1.0));
}

// The built-in material: bricks, some of them glazed, in mortar with moss on it.

fn random(cell: vec2f) -> f32 {
    let seed = bitcast<vec2u>(vec2i(cell)) * vec2u(0x9e3779b1u, 0x85ebca6bu);
    let mixed = (seed.x ^ seed.y ^ (seed.x >> 15u)) * 0xc2b2ae35u;
    return f32(((mixed ^ (mixed >> 13u)) * 0x27d4eb2fu) >> 8u) / 16777216.0;
}

fn noise(at: vec2f) -> f32 {
    let cell = floor(at);
    let blend = smoothstep(vec2f(0.0), vec2f(1.0), at - cell);
    let above = mix(random(cell), random(cell + vec2f(1.0, 0.0)), blend.x);
    return mix(above, mix(random(cell + vec2f(0.0, 1.0)), random(cell + 1.0), blend.x), blend.y);
}

fn grain(uv: vec2f) -> f32 {
    return 0.5 * noise(20.0 * uv) + 0.3 * noise(47.0 * uv) + 0.2 * noise(101.0 * uv);
}

// How far a place has risen out of the mortar, and its brick's own random number.
fn brick(uv: vec2f) -> vec2f {
    let at = vec2f(4.0 * uv.x + 0.5 * floor(9.0 * uv.y), 9.0 * uv.y);
    let inside = (0.5 - abs(fract(at) - 0.5)) / vec2f(4.0, 9.0);
    return vec2f(smoothstep(0.004, 0.014, min(inside.x, inside.y) + 0.012 * (grain(uv) - 0.5)), random(floor(at)));
}

fn height(uv: vec2f) -> f32 {
    return 0.006 * brick(uv).x + 0.005 * grain(uv);
}

fn bricks(uv: vec2f) -> Maps {
    let own = brick(uv);
    let clay = vec4f(mix(vec3f(0.45, 0.2, 0.15), vec3f(0.8, 0.5, 0.3), own.y), 0.75);
    let face = select(clay, vec4f(0.15, 0.4, 0.5, 0.3), own.y > 0.8);
    let moss = smoothstep(0.5, 0.7, noise(5.0 * uv));
    let joint = mix(vec4f(0.75, 0.72, 0.66, 0.9), vec4f(0.3, 0.45, 0.15, 0.8), moss);
    let step = vec2f(0.002, 0.0);
    let slope = vec2f(height(uv - step) - height(uv + step), height(uv + step.yx) - height(uv - step.yx));
    let normal = normalize(vec3f(slope, 2.0 * step.x));
    return Maps(mix(joint, face, own.x) * (0.75 + 0.4 * grain(uv)), vec4f(0.5 * normal + 0.5, 0.55 + 0.45 * own.x));
}
