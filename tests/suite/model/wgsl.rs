//! Decoders as WGSL functions, run on the device beside `decode`.

use autoenc::data::{Dataset, Preprocessing, Scale, Transform};
use autoenc::embed::Readback;
use autoenc::nn::{Border, Entry, Initial, Module, Scope, Value};
use autoenc::{Activation, Array, Autoencoder, Examples, Layer, Model, Random, Recipe, Shape, wgpu};
use naga::valid::Capabilities;
use wgpu::util::{BufferInitDescriptor, DeviceExt};

use crate::device::gpu;
use crate::nn::stirred;
use crate::plan::shaders::translate;
use crate::recipe::text::assert_mentions;
use crate::run::folder::{Folder, assert_has};
use crate::train::{assert_close, model};

/// One 8-bit level is 3.9e-3.
const TOLERANCE: f64 = 1e-4;
/// It makes a code of six channels at half the size.
const HALVING: &str = "{ type = 'conv', channels = 6, kernel = 2, stride = 2, name = 'code' }";

fn decoder(input: &str, encoder: &str, layers: &str) -> Model {
    stirred(model(&format!("[model]\ninput = {input}\nencoder = [{encoder}]\ndecoder = {layers}")))
}

fn of_halves(layers: &str) -> Model {
    decoder("[3, 6, 8]", HALVING, &format!("[{layers}]"))
}

/// Calls the function `f` of `source` on each code, with its texel. A result has `count` values.
fn call(source: &str, calls: &[(Vec<f32>, [u32; 2])], count: usize) -> Vec<f32> {
    let (takes, gives) = (calls[0].0.len().div_ceil(4), count.div_ceil(4));
    let texel = if source.contains("texel: vec2u") { ", calls[id.x].texel.xy" } else { "" };
    let shader = format!(
        "{source}
        struct Call {{ code: array<vec4f, {takes}>, texel: vec4u }}
        @group(0) @binding(0) var<storage> calls: array<Call>;
        @group(0) @binding(1) var<storage, read_write> results: array<array<vec4f, {gives}>>;
        @compute @workgroup_size(1)
        fn main(@builtin(global_invocation_id) id: vec3u) {{ results[id.x] = f(calls[id.x].code{texel}); }}"
    );
    translate(&shader, Capabilities::empty()).unwrap_or_else(|fault| panic!("{fault}\n{shader}"));

    // Lanes beyond the code must not count.
    let words = calls.iter().flat_map(|(code, [x, y])| {
        let lanes = code.iter().chain(&[f32::NAN; 3]).take(4 * takes);
        lanes.map(|value| value.to_bits()).chain([*x, *y, 0, 0])
    });
    let (gpu, usage) = (gpu(), wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC);
    let device = gpu.device();
    let buffers = [Vec::from_iter(words), vec![0; calls.len() * 4 * gives]].map(|words| {
        device.create_buffer_init(&BufferInitDescriptor { label: None, contents: bytemuck::cast_slice(&words), usage })
    });
    let source = wgpu::ShaderSource::Wgsl(shader.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let entries =
        &[0, 1].map(|at| wgpu::BindGroupEntry { binding: at as u32, resource: buffers[at].as_entire_binding() });
    let layout = &pipeline.get_bind_group_layout(0);
    let mut readback = Readback::of_buffer(&gpu, &buffers[1]).unwrap();
    let mut encoder = device.create_command_encoder(&Default::default());
    {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(
            0,
            &device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }),
            &[],
        );
        pass.dispatch_workgroups(calls.len() as u32, 1, 1);
    }
    readback.record(&mut encoder);
    gpu.queue().submit([encoder.finish()]);
    let values: Vec<f32> = bytemuck::pod_collect_to_vec(&readback.wait().unwrap());
    assert!(values.chunks(4 * gives).all(|result| result[count..].iter().all(|&spare| spare == 0.0)));
    values.chunks(4 * gives).flat_map(|result| result[..count].to_vec()).collect()
}

/// Random codes, and what `decode` makes of them.
fn decoded(model: &Model, shape: Shape, rows: usize) -> (Examples, Array) {
    let mut random = Random::new(2, 0);
    let codes =
        Examples::from_floats(shape, (0..rows * shape.values()).map(|_| 2.0 * random.normal()).collect()).unwrap();
    let outputs = Autoencoder::new(&gpu(), model).unwrap().decode(&codes).unwrap();
    (codes, outputs)
}

/// For a function that decodes whole examples.
fn check_examples(model: &Model) {
    let (codes, wanted) = decoded(model, Shape::Features(model.architecture().code().values()), 20);
    let calls = Vec::from_iter((0..codes.len()).map(|row| (codes.values(row).unwrap(), [0; 2])));
    let found = call(&model.to_wgsl("f").unwrap(), &calls, model.architecture().output().values());
    assert_close(&model.recipe().to_toml(), &found, wanted.values(), TOLERANCE);
}

/// For a function that decodes a texel. It reads a code of 5 by 7 texels as the function's comment says.
fn check_texels(model: &Model) {
    let (source, channels) = (model.to_wgsl("f").unwrap(), model.architecture().code().channels());
    let (codes, output) = decoded(model, Shape::image(channels, 5, 7), 1);
    let (code, &[_, count, height, width]) = (codes.values(0).unwrap(), output.dims()) else { panic!("no image") };
    let zoom = [height / 5, width / 7];
    let is_filtered = source.contains("linear filter");
    assert!(is_filtered || zoom == [1; 2] || source.contains(&format!("/ vec2u({}, {})", zoom[1], zoom[0])));
    let taps = |at: usize, zoom: usize, last: usize| {
        let centre = if is_filtered { ((at as f32 + 0.5) / zoom as f32 - 0.5).max(0.0) } else { (at / zoom) as f32 };
        [(centre as usize, 1.0 - centre.fract()), (last.min(centre as usize + 1), centre.fract())]
    };
    let calls = Vec::from_iter((0..height * width).map(|at| {
        let (y, x) = (at / width, at % width);
        let sample = |plane: &[f32]| {
            let line = |y: usize| taps(x, zoom[1], 6).map(|(x, share)| share * plane[7 * y + x]).iter().sum::<f32>();
            taps(y, zoom[0], 4).map(|(y, share)| share * line(y)).iter().sum()
        };
        (code.chunks(5 * 7).map(sample).collect(), [x as u32, y as u32])
    }));
    let wanted =
        Vec::from_iter((0..calls.len() * count).map(|at| output.values()[at % count * calls.len() + at / count]));
    assert_close(&model.recipe().to_toml(), &call(&source, &calls, count), &wanted, TOLERANCE);
}

#[test]
fn every_activation_matches() {
    // Side by side, so that one does not flatten the next one's input.
    let layers = Activation::ALL.iter().enumerate().map(|(at, activation)| {
        let join = format!("{{ type = 'concat', from = 'n{at}', name = 'n{}' }}", at + 1);
        format!("{{ type = 'dense', units = 3, input = 'n0', activation = '{activation}' }}, {join}")
    });
    let layers = format!("[{}]", Vec::from_iter(layers).join(", "));
    check_examples(&decoder("[4]", "{ type = 'dense', units = 5, name = 'n0' }", &layers));
}

#[test]
fn dense_decoders_match() {
    let encoder = "{ type = 'dense', units = 10, activation = 'gelu' }, { type = 'batch_norm' },
        { type = 'dense', units = 7, bias = false }, { type = 'layer_norm' }, { type = 'dense', units = 1 }";
    check_examples(&decoder("[9]", encoder, "'mirror'"));
    check_examples(&decoder("[3, 2, 4]", encoder, "'tied'"));
}

#[test]
fn a_flat_code_gives_a_whole_small_image() {
    let encoder = "{ type = 'conv', channels = 4, kernel = 3, stride = 2, padding = 1, activation = 'tanh' },
        { type = 'avg_pool', size = 2 }, { type = 'dense', units = 6 }";
    check_examples(&decoder("[2, 7, 9]", encoder, "'tied'"));
    let layers = "[{ type = 'reshape', shape = [2, 3, 2] }, { type = 'pad', padding = 1, mode = 'reflect' },
        { type = 'conv', channels = 4, kernel = 2, dilation = 2, padding = 1, groups = 2 },
        { type = 'group_norm', groups = 2 }]";
    check_examples(&decoder("[5]", "{ type = 'dense', units = 12 }", layers));
}

#[test]
fn per_texel_decoders_match() {
    check_texels(&of_halves(
        "{ type = 'conv', channels = 14, kernel = 1, activation = 'relu', name = 'a' }, { type = 'batch_norm' },
        { type = 'dropout', rate = 0.5 }, { type = 'conv', channels = 14, kernel = 1, groups = 2 },
        { type = 'layer_norm', activation = 'silu' }, { type = 'add', from = 'a' },
        { type = 'concat', from = 'code', name = 'b' },
        { type = 'conv', channels = 1, kernel = 1, activation = 'sigmoid' }, { type = 'multiply', from = 'b' },
        { type = 'deconv', channels = 9, kernel = 1 }, { type = 'clamp', min = -1e300, max = 1 }",
    ));
    // The model's own size has nothing to tell its axes by.
    let encoder =
        "{ type = 'conv', channels = 8, kernel = 1, activation = 'elu' }, { type = 'conv', channels = 3, kernel = 1 }";
    check_texels(&decoder("[5, 1, 1]", encoder, "'tied'"));
}

#[test]
fn codes_at_a_lower_resolution_match() {
    let conv = "{ type = 'conv', channels = 8, kernel = 1, activation = 'tanh' }";
    for (layers, reads_texel) in [
        (format!("{{ type = 'upsample', scale = [2, 3], mode = 'bilinear' }}, {conv}"), false),
        (format!("{conv}, {{ type = 'upsample', scale = [2, 3] }}, {conv}"), false),
        (format!("{conv}, {{ type = 'pixel_shuffle', scale = 2 }}, {conv}"), true),
        (
            format!(
                "{{ type = 'deconv', channels = 4, kernel = [3, 2], stride = [3, 2], groups = 2 }}, {conv},
                {{ type = 'pixel_shuffle', scale = 2 }}, {{ type = 'upsample', scale = [1, 2] }}, {conv}"
            ),
            true,
        ),
    ] {
        let model = of_halves(&layers);
        assert_eq!(model.to_wgsl("f").unwrap().contains("texel: vec2u"), reads_texel, "{layers}");
        check_texels(&model);
    }
    // The mirror image is made for a size that the strides do not divide.
    check_texels(&decoder("[3, 9, 13]", &format!("{conv}, {{ type = 'avg_pool', size = 2 }}, {HALVING}"), "'tied'"));
}

#[derive(Debug)]
struct Formula(for<'n> fn(&Scope<'n>, Value<'n>) -> Value<'n>);

impl Module for Formula {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> autoenc::Result<Value<'n>> {
        Ok(self.0(scope, x))
    }
}

fn custom(kind: &str, formula: Formula) -> Model {
    let recipe = Recipe::new([Layer::conv(6, 1)]).with_decoder([Layer::custom(kind, formula)]);
    stirred(Model::new(recipe, Shape::image(3, 4, 4)).unwrap())
}

#[test]
fn a_users_layer_matches_and_its_text_stays_out() {
    let model = custom(
        "my_layer",
        Formula(|scope, x| {
            let rate = scope.parameter("my_rate", [6], Initial::Constant(0.0)).exp().per_channel(x);
            let snake = (x + (rate * x).sin().square() / rate).pad(1, [1, 2], Border::Zeros).slice(1, 1, 7);
            let mixed =
                snake.permute([0, 2, 3, 1]).matmul(scope.parameter("my_weight", [7, 5], Initial::Constant(0.0)));
            mixed.softmax(3).permute([0, 3, 1, 2])
        }),
    );
    check_texels(&model);
    assert!(!model.to_wgsl("f").unwrap().contains("my_"));
}

#[test]
fn the_outputs_scaling_is_undone() {
    let scaled = |model: Model, count: usize| {
        let scales = (0..count).map(|at| Scale { offset: 3.0 - at as f64, spread: 0.5 + at as f64 }).collect();
        let target = Some(Transform { scales, ..Transform::default() });
        model.with_preprocessing(Preprocessing { target, ..Preprocessing::default() }).unwrap()
    };
    let per_texel = of_halves("{ type = 'conv', channels = 5, kernel = 1 }");
    let flat = decoder("[3, 2, 2]", "{ type = 'dense', units = 2 }", "'mirror'");
    [1, 5].into_iter().for_each(|count| check_texels(&scaled(per_texel.clone(), count)));
    [3, 12].into_iter().for_each(|count| check_examples(&scaled(flat.clone(), count)));
    assert_mentions(scaled(per_texel, 5 * 3 * 4).to_wgsl("f").unwrap_err(), &["each pixel"]);
}

#[test]
fn a_tables_categories_get_their_chances() {
    let folder = Folder::new();
    let rows = (0..40).map(|row| format!("{}.5,{},{}.25\n", row * 7 % 11, ["oak", "ash", "elm"][row % 3], row % 13));
    folder.write("trees.csv", format!("height,kind,girth\n{}", String::from_iter(rows)));
    folder.succeeds("train recipe.toml --data trees.csv --out m.safetensors --set epochs=1");
    let model = Model::load(folder.path("m.safetensors")).unwrap();
    assert_eq!(model.architecture().columns, [None, Some(3), None]);
    check_examples(&model);
}

#[test]
fn two_decoders_share_a_shader() {
    let model = of_halves("{ type = 'conv', channels = 3, kernel = 1, activation = 'mish' }");
    let [brick, moss] = ["brick", "moss"].map(|name| model.to_wgsl(name).unwrap());
    let host = "@fragment fn main(@location(0) x: vec4f) -> @location(0) vec4f { return brick(array(x, x))[0] + moss(array(x, x))[0]; }";
    let module = translate(&format!("{brick}{moss}{host}"), Capabilities::empty()).unwrap();
    let names = Vec::from_iter(module.functions.iter().map(|(_, function)| function.name.clone().unwrap()));
    assert!(names.iter().all(|name| name.starts_with("brick") || name.starts_with("moss")), "{names:?}");
    assert!(names.contains(&"moss_softplus".into()) && !names.contains(&"moss_sigmoid".into()), "{names:?}");
    assert!(module.global_variables.is_empty() && module.constants.is_empty());
}

#[test]
fn numbers_stay_within_the_range_of_f32() {
    let source = of_halves("{ type = 'clamp', min = -1e300, max = 1e300 }").to_wgsl("f").unwrap();
    let numbers = Vec::from_iter(source.split(['(', ')']).filter_map(|text| text.parse::<f64>().ok()));
    assert!(!numbers.is_empty() && numbers.iter().all(|number| number.abs() == f64::from(f32::MAX)), "{source}");
    // As a constant expression, this would overflow.
    let huge = Formula(|scope, x| x.min(scope.parameter("power", [1], Initial::Constant(100.0)).exp()));
    check_texels(&custom("huge", huge));
}

#[test]
fn a_name_must_be_a_free_identifier() {
    let model = of_halves("{ type = 'conv', channels = 3, kernel = 1, activation = 'relu' }");
    for name in ["", "_", "__x", "2d", "my-decoder", "f() {} fn g", "café", &"x".repeat(65)] {
        assert_mentions(model.to_wgsl(name).unwrap_err(), &["cannot name a function", "letters"]);
    }
    for name in ["fn", "filter", "select", "f32", "vec4", "vec4f", "mat4x4f", "textureSample"] {
        assert_mentions(model.to_wgsl(name).unwrap_err(), &[name, "has that word"]);
    }
    for name in ["code", "v0", "relu", "Value", "math", "material_2"] {
        let host = format!("@fragment fn main() {{ _ = {name}(array<vec4f, 2>()); }}");
        translate(&(model.to_wgsl(name).unwrap() + &host), Capabilities::empty()).unwrap();
    }
}

#[test]
fn a_decoder_that_needs_more_than_its_texel_is_refused_by_layer() {
    for (layer, fault) in [
        ("{ type = 'conv', channels = 3, kernel = 3, padding = 1 }", "(conv): it needs other texels"),
        ("{ type = 'conv', channels = 3, kernel = 1, padding = 1 }", "(conv): it needs other texels"),
        ("{ type = 'conv', channels = 3, kernel = 1, stride = 2 }", "(conv): it needs other texels"),
        ("{ type = 'deconv', channels = 3, kernel = 4, stride = 2, padding = 1 }", "(deconv): it needs other texels"),
        ("{ type = 'max_pool', size = 2 }", "(max_pool): it needs other texels"),
        ("{ type = 'pad', padding = 1 }", "(pad): it needs other texels"),
        ("{ type = 'group_norm', groups = 2 }", "(group_norm): it needs other texels"),
        ("{ type = 'attention' }", "(attention): it needs other texels"),
        ("{ type = 'dense', units = 3 }", "(dense): it needs other texels"),
        ("{ type = 'upsample', scale = 2, mode = 'bicubic' }", "(upsample): it needs other texels"),
        ("{ type = 'upsample', scale = 2, mode = 'bilinear' }", "(upsample): it blends texels"),
    ] {
        let model = of_halves(&format!("{{ type = 'conv', channels = 4, kernel = 1 }}, {layer}"));
        assert_mentions(model.to_wgsl("f").unwrap_err(), &[&format!("decoder.1 {fault}")]);
    }
    let skipping = of_halves("{ type = 'upsample', scale = 2 }, { type = 'concat', from = 'input' }");
    assert_mentions(skipping.to_wgsl("f").unwrap_err(), &["decoder.1 (concat)", "skip connection"]);
    let placed = Formula(|scope, x| x + scope.parameter("place", [4, 4], Initial::Constant(0.0)));
    for (formula, fault) in [(Formula(|_, x| x.transpose()), "moves texels"), (placed, "from texel to texel")] {
        assert_mentions(custom("odd", formula).to_wgsl("f").unwrap_err(), &["decoder.0 (odd)", fault]);
    }
}

#[test]
fn a_large_decoder_is_refused_by_layer() {
    let dense = |widths: &[usize]| {
        let layers = widths.iter().map(|units| format!("{{ type = 'dense', units = {units}, bias = false }}"));
        decoder("[4]", "{ type = 'dense', units = 4 }", &format!("[{}]", Vec::from_iter(layers).join(", ")))
    };
    for (widths, parts) in [
        (&[8, 513][..], ["decoder.1 (dense)", "513 values", "limit of 512"]),
        (&[256, 256], ["decoder.1 (dense)", "65536 weights", "limit of 32768"]),
        (&[128, 128, 128], ["decoder.2 (dense)", "33280 multiply-adds", "limit of 32768"]),
        (&[1; 400], ["the decoder", "1200 operations", "limit of 1024"]),
    ] {
        assert_mentions(dense(widths).to_wgsl("f").unwrap_err(), &parts);
    }
    check_examples(&dense(&[512, 2]));
}

#[test]
fn the_command_writes_wgsl_by_flag_or_extension() {
    let (folder, model) = (Folder::new(), decoder("[6]", "{ type = 'dense', units = 2 }", "'mirror'"));
    folder.write("m.safetensors", model.to_bytes());
    assert_has(&folder.succeeds("export m.safetensors --out a.WGSL"), &["`decode`", "a.WGSL"]);
    folder.succeeds("export m.safetensors --format wgsl --part decoder --name brick --out b.txt");
    folder.succeeds("export m.safetensors --format onnx --out c.wgsl");
    assert_eq!(folder.text("a.WGSL"), model.to_wgsl("decode").unwrap());
    assert_eq!(folder.text("b.txt"), model.to_wgsl("brick").unwrap());
    assert_eq!(folder.read("c.wgsl"), model.to_onnx(Entry::Reconstruct).unwrap());

    folder.fails("export m.safetensors --out a.WGSL", 1, &["already exists"]);
    folder.fails("export m.safetensors --format wgsl --out m.safetensors --force", 1, &["one of the inputs"]);
    folder.fails("export m.safetensors --out d.wgsl --name loop", 1, &["\"loop\""]);
    folder.fails("export m.safetensors --out d.wgsl --part encoder", 2, &["only the decoder"]);
    folder.fails("export m.safetensors --out d.onnx --name brick", 2, &["--name"]);
}
