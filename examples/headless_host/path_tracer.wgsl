// A small path tracer for `headless_host.rs`: matt spheres on a chequered floor, under a sky with a wide sun.

struct Settings {
    angle: f32,
    seed: u32,
    samples: u32,
}
@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var colour: texture_storage_2d<rgba32float, write>;
@group(0) @binding(2) var albedo: texture_storage_2d<rgba8unorm, write>;
@group(0) @binding(3) var normal: texture_storage_2d<rgba16float, write>;

const BOUNCES = 3;
const FAR = 30.0;
const SUN = vec3(0.48, 0.8, 0.36);

struct Hit {
    distance: f32,
    normal: vec3f,
    albedo: vec3f,
}

var<private> state: u32;

// A permuted congruential generator.
fn random() -> f32 {
    state = state * 747796405u + 2891336453u;
    let word = ((state >> ((state >> 28u) + 4u)) ^ state) * 277803737u;
    return f32((word >> 22u) ^ word) / 4294967296.0;
}

fn random_direction() -> vec3f {
    let height = 2.0 * random() - 1.0;
    let turn = 6.2831853 * random();
    return vec3(sqrt(1.0 - height * height) * vec2(cos(turn), sin(turn)), height);
}

// A sphere is its centre and its radius.
fn nearer(hit: Hit, origin: vec3f, direction: vec3f, sphere: vec4f, tint: vec3f) -> Hit {
    let offset = origin - sphere.xyz;
    let along = dot(offset, direction);
    let gap = along * along - dot(offset, offset) + sphere.w * sphere.w;
    let distance = -along - sqrt(max(gap, 0.0));
    if gap > 0.0 && distance > 0.001 && distance < hit.distance {
        return Hit(distance, (offset + distance * direction) / sphere.w, tint);
    }
    return hit;
}

fn trace(origin: vec3f, direction: vec3f) -> Hit {
    var hit = Hit(FAR, vec3(0.0), sky(direction));
    let distance = -origin.y / direction.y;
    let square = floor((origin + distance * direction).xz);
    if distance > 0.001 && all(abs(square + 0.5) < vec2(4.0)) {
        hit = Hit(distance, vec3(0.0, 1.0, 0.0), vec3(0.4 + 0.7 * fract((square.x + square.y) / 2.0)));
    }
    hit = nearer(hit, origin, direction, vec4(0.0, 1.0, 0.0, 1.0), vec3(0.8, 0.3, 0.2));
    hit = nearer(hit, origin, direction, vec4(1.7, 0.6, 0.5, 0.6), vec3(0.2, 0.4, 0.8));
    return nearer(hit, origin, direction, vec4(-1.4, 0.5, -0.9, 0.5), vec3(0.8, 0.7, 0.2));
}

fn sky(direction: vec3f) -> vec3f {
    let sun = vec3(3.0, 2.8, 2.4) * step(0.88, dot(direction, SUN));
    return mix(vec3(0.35, 0.38, 0.42), vec3(0.15, 0.25, 0.45), abs(direction.y)) + sun;
}

fn light(eye: vec3f, first_direction: vec3f) -> vec3f {
    var origin = eye;
    var direction = first_direction;
    var carried = vec3(1.0);
    for (var bounce = 0; bounce < BOUNCES; bounce++) {
        let hit = trace(origin, direction);
        carried *= hit.albedo;
        if hit.distance == FAR {
            return carried;
        }
        origin += hit.distance * direction;
        direction = normalize(hit.normal * 1.001 + random_direction());
    }
    return vec3(0.0);
}

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let size = textureDimensions(colour);
    if any(id.xy >= size) {
        return;
    }
    state = (settings.seed * size.y + id.y) * size.x + id.x;
    state = u32(random() * 4294967040.0) ^ state;

    let eye = vec3(5.0 * sin(settings.angle), 2.6, 5.0 * cos(settings.angle));
    let forward = normalize(vec3(0.0, 0.6, 0.0) - eye);
    let right = normalize(cross(forward, vec3(0.0, 1.0, 0.0)));
    let screen = (vec2f(id.xy) + 0.5 - vec2f(size) / 2.0) / f32(size.y);
    let direction = normalize(1.4 * forward + screen.x * right + screen.y * cross(forward, right));

    var total = vec3(0.0);
    for (var done = 0u; done < settings.samples; done++) {
        total += light(eye, direction);
    }
    let first = trace(eye, direction);
    textureStore(colour, id.xy, vec4(total / f32(settings.samples), 1.0));
    textureStore(albedo, id.xy, vec4(first.albedo, 1.0));
    textureStore(normal, id.xy, vec4(first.normal, 1.0));
}
