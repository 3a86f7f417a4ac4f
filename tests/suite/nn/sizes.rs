//! Images of other sizes than a model's own: tiles where it is local, and split tensors where it is not.

use autoenc::embed::{Budget, Frame};
use autoenc::nn::Entry;
use autoenc::{Autoencoder, Examples, Model, Shape};

use super::layers::BRANCHES;
use super::{random_examples, reconstruction, stirred};
use crate::data::files::all_values;
use crate::device::gpu;
use crate::embed::buffer;
use crate::recipe::text::assert_mentions;
use crate::run::folder::Folder;
use crate::train::{assert_close, model};

fn around(layers: &str) -> Model {
    let encoder = "[{ type = 'conv', channels = 4, kernel = 3, stride = 2, padding = 1 }]";
    let last = "{ type = 'conv', channels = 2, kernel = 3, padding = 1 }";
    stirred(model(&format!("model = {{ input = [2, 8, 8], encoder = {encoder}, decoder = [{layers}, {last}] }}")))
}

#[test]
fn only_a_local_model_is_tiled_and_either_gives_the_whole_images_result() {
    let (gpu, shape) = (gpu(), Shape::image(2, 37, 50));
    let examples = random_examples(shape, 1);
    for (layers, is_local) in [
        ("{ type = 'pixel_shuffle', scale = 2 }, { type = 'layer_norm' }", true),
        ("{ type = 'upsample', scale = 2, mode = 'bilinear' }", true),
        ("{ type = 'upsample', scale = 4, mode = 'bicubic' }, { type = 'pixel_unshuffle', scale = 2 }", true),
        (
            "{ type = 'upsample', scale = 2 }, { type = 'conv', channels = 4, kernel = 5, padding = 2, padding_mode = 'reflect', groups = 2 }",
            true,
        ),
        (
            "{ type = 'upsample', scale = 2 }, { type = 'conv', channels = 4, kernel = 3, padding = 1, padding_mode = 'circular' }",
            false,
        ),
        ("{ type = 'group_norm', groups = 2 }, { type = 'upsample', scale = 2 }", false),
        ("{ type = 'attention' }, { type = 'upsample', scale = 2 }", false),
    ] {
        let model = around(layers);
        let whole = reconstruction(&gpu, &model, &examples);
        assert_eq!(whole.dims(), [1, 2, 37, 50]);
        assert_close(
            layers,
            reconstruction(&gpu.with_buffer_limit(6000), &model, &examples).values(),
            whole.values(),
            2e-5,
        );

        let [input, output] = [(); 2].map(|()| Frame::buffer(&buffer(&gpu, &all_values(&examples)), shape));
        let small = Budget { memory_bytes: 40_000, ..Budget::default() };
        let bound = Autoencoder::new(&gpu, &model).unwrap().bind_reconstruct(input, output, small);
        assert_eq!(bound.map(|bound| bound.pieces() > 1).ok(), is_local.then_some(true), "{layers}");
    }
}

#[test]
fn a_whole_image_has_one_code_which_decodes_to_it() {
    let (model, examples) = (stirred(model(BRANCHES)), random_examples(Shape::image(2, 10, 14), 3));
    let network = Autoencoder::new(&gpu(), &model).unwrap();
    let codes = network.encode(&examples).unwrap();
    assert_eq!(codes.dims(), [3, 16, 5, 7]);
    let decoded = network.decode(&Examples::from_array(codes).unwrap()).unwrap();
    assert_close("decoded", decoded.values(), network.reconstruct(&examples).unwrap().values(), 1e-5);
    assert_eq!(network.encode(&random_examples(Shape::image(2, 4, 6), 3)).unwrap().dims(), [3, 16 * 2 * 3]);
    assert_mentions(network.decode(&examples).unwrap_err(), &["[2, 10, 14]", "[16, 2, 3]"]);
}

#[test]
fn every_command_takes_an_array_of_another_size() {
    let (folder, model) =
        (Folder::new(), around("{ type = 'group_norm', groups = 2 }, { type = 'upsample', scale = 2 }"));
    let (odd, even) = (random_examples(Shape::image(2, 9, 13), 12), random_examples(Shape::image(2, 6, 12), 2));
    folder.write("m.safetensors", model.to_bytes());
    folder.write_examples("odd.npy", &odd);
    folder.write_examples("even.npy", &even);

    folder.succeeds("reconstruct m.safetensors odd.npy --out output.npy");
    let wanted = reconstruction(&gpu(), &model, &odd);
    assert_eq!(folder.rows("output.npy", 2 * 9 * 13), wanted.values());
    let squares: f32 = wanted.values().iter().zip(all_values(&odd)).map(|(a, b)| (a - b).powi(2)).sum();
    let error = |name| folder.json(&format!("evaluate {name}.safetensors odd.npy"))["squared_error"].as_f64().unwrap();
    assert_close("the error", &[squares / 12.0], &[error("m")], 1e-5);

    folder.succeeds("encode m.safetensors even.npy --out codes.npy");
    folder.succeeds("decode m.safetensors codes.npy --out decoded.npy");
    assert_close(
        "decoded",
        &folder.rows("decoded.npy", 2 * 6 * 12),
        reconstruction(&gpu(), &model, &even).values(),
        1e-5,
    );

    assert_eq!(folder.json("score m.safetensors odd.npy")["scores"].as_array().unwrap().len(), 12);
    folder.succeeds("index m.safetensors odd.npy --out odd.index");
    assert_eq!(folder.json("search odd.index odd.npy --top 1")["results"][7][0]["row"], 7);
    folder.succeeds(
        "train --init m.safetensors --data odd.npy --out more.safetensors --set learning_rate=0.02 --set epochs=20",
    );
    assert!(error("more") < 0.5 * error("m"));
}

#[test]
fn a_code_of_another_size_decodes_to_the_size_that_the_strides_divide_or_to_the_one_asked_for() {
    let halving = "{ type = 'conv', channels = 2, kernel = 3, stride = 2, padding = 1 }";
    let model = stirred(model(&format!("model = {{ input = [1, 7, 7], encoder = [{halving}, {halving}] }}")));
    for ([height, width], flag) in [([8, 16], ""), ([7, 7], ""), ([8, 8], "--size 8x8"), ([9, 14], "--size 14x9")] {
        let (folder, examples) = (Folder::new(), random_examples(Shape::image(1, height, width), 2));
        folder.write("m.safetensors", model.to_bytes());
        folder.write_examples("x.npy", &examples);
        folder.succeeds("encode m.safetensors x.npy --out codes.npy");
        folder.succeeds(&format!("decode m.safetensors codes.npy --out y.npy {flag}"));
        let wanted = reconstruction(&gpu(), &model, &examples);
        assert_close(flag, &folder.rows("y.npy", height * width), wanted.values(), 1e-5);
        folder.fails("decode m.safetensors codes.npy --out z.npy --size 9x14", 1, &["codes"]);
    }
}

#[test]
fn layers_are_kept_and_a_classifier_is_made_at_an_arrays_size() {
    let folder = Folder::new();
    folder.write("m.safetensors", around("{ type = 'upsample', scale = 2 }").to_bytes());
    folder.write_examples("odd.npy", &random_examples(Shape::image(2, 9, 13), 12));
    folder.write_examples("labels.npy", &Examples::from_floats(Shape::Features(1), [0.0, 1.0].repeat(6)).unwrap());
    folder.succeeds("train --init m.safetensors --keep 1 --data odd.npy --out kept.safetensors --set epochs=1");
    folder.succeeds("finetune m.safetensors --data odd.npy --labels labels.npy --out c.safetensors --set epochs=100");
    assert_eq!(folder.json("evaluate c.safetensors odd.npy --labels labels.npy")["accuracy"], 1.0);
    folder.succeeds("export c.safetensors --out c.onnx --part encoder");
    folder.succeeds("import c.onnx --out encoder.safetensors");
    folder.succeeds("reconstruct encoder.safetensors odd.npy --out exported.npy");
    folder.succeeds("encode c.safetensors odd.npy --out codes.npy");
    let [exported, own] = ["exported.npy", "codes.npy"].map(|name| folder.rows(name, 4 * 5 * 7));
    assert_close("the export pads as the model does", &exported, &own, 1e-5);
    assert_eq!(Model::load(folder.path("kept.safetensors")).unwrap().architecture().output(), Shape::image(2, 9, 13));
}

/// Its encoder rounds sizes down, so that unpadded it has no code for the last pixels.
const POOLED: &str = "[model]
    encoder = [{ type = 'conv', channels = 3, kernel = 3, padding = 1 }, { type = 'max_pool', size = 4 }]
    decoder = [{ type = 'upsample', scale = 4 }, { type = 'conv', channels = 2, kernel = 3, padding = 1 }]";

/// `m.safetensors` is that model at 8x8, and `padded.safetensors` the same after training on `odd.npy`.
fn pooled_models() -> Folder {
    let folder = Folder::new();
    folder.write("m.toml", POOLED);
    folder.write("m.safetensors", stirred(model(&format!("{POOLED}\ninput = [2, 8, 8]"))).to_bytes());
    folder.write_examples("odd.npy", &random_examples(Shape::image(2, 9, 13), 12));
    folder.succeeds("train --init m.safetensors --data odd.npy --out padded.safetensors --set epochs=1");
    folder
}

#[test]
fn an_encoder_pads_as_the_whole_model_does() {
    let folder = pooled_models();
    folder.succeeds("export m.safetensors --out m.onnx");
    folder.succeeds("import m.onnx --out imported.safetensors");
    for (name, flag) in [("m", "--size 13x9"), ("padded", "")] {
        folder.succeeds(&format!("encode {name}.safetensors odd.npy --out codes.npy --force"));
        folder.succeeds(&format!("decode {name}.safetensors codes.npy --out decoded.npy --force {flag}"));
        folder.succeeds(&format!("reconstruct {name}.safetensors odd.npy --out {name}.npy"));
        let [decoded, whole] = ["decoded", name].map(|name| folder.rows(&format!("{name}.npy"), 2 * 9 * 13));
        assert_close(name, &decoded, &whole, 1e-5);
    }
    folder.succeeds("reconstruct imported.safetensors odd.npy --out imported.npy");
    let [exported, own] = ["imported.npy", "m.npy"].map(|name| folder.rows(name, 2 * 9 * 13));
    assert_close("the export", &exported, &own, 1e-5);
}

#[test]
fn an_export_pads_an_image_that_is_smaller_than_a_window() {
    let text = "model = { input = [2, 9, 8], encoder = [{ type = 'conv', channels = 3, kernel = 5 }] }";
    let (folder, own) = (Folder::new(), stirred(model(text)));
    folder.write("m.onnx", own.to_onnx(Entry::Reconstruct).unwrap());
    let imported = Model::import(folder.path("m.onnx")).unwrap();
    for [height, width] in [[1, 1], [4, 12], [5, 5]] {
        let examples = random_examples(Shape::image(2, height, width), 2);
        // At exactly this size, so that the file's own padding runs.
        assert_eq!(imported.architecture().at([height, width]).unwrap().output(), Shape::image(2, height, width));
        let [found, wanted] = [&imported, &own].map(|model| reconstruction(&gpu(), model, &examples));
        assert_close("the export", found.values(), wanted.values(), 1e-5);
    }
}

#[test]
fn an_index_of_an_odd_size_holds_every_row() {
    let folder = pooled_models();
    folder.succeeds("index m.safetensors odd.npy --out odd.index");
    assert_eq!(folder.json("search odd.index odd.npy --top 1")["results"][11][0]["row"], 11);
}

#[test]
fn a_recipe_takes_over_its_starting_models_padding_while_its_layers_suit_that() {
    let folder = pooled_models();
    let train = |start: &str| format!("train {start} --data odd.npy --out more.safetensors --force --set epochs=1");
    for start in ["padded.recipe.toml --init m.safetensors", "m.toml --init m.safetensors --keep 1"] {
        folder.succeeds(&train(start));
        assert_eq!(
            Model::load(folder.path("more.safetensors")).unwrap().architecture().output(),
            Shape::image(2, 9, 13)
        );
    }
    folder.fails(&train("--init padded.safetensors --set model.encoder.1.size=5"), 1, &["[2, 4, 8]", "[2, 9, 13]"]);
}

#[test]
fn a_table_takes_no_codes_that_would_pass_for_those_of_another_size() {
    let folder = Folder::new();
    folder.write("m.safetensors", around("{ type = 'upsample', scale = 2 }").to_bytes());
    folder.write_examples("wide.npy", &random_examples(Shape::image(2, 4, 16), 2));
    folder.fails("encode m.safetensors wide.npy --out codes.csv", 1, &["[4, 2, 8]", "[4, 4, 4]", ".npy"]);
    folder.write_examples("small.npy", &random_examples(Shape::image(2, 4, 6), 2));
    folder.succeeds("encode m.safetensors small.npy --out codes.csv");
    folder.succeeds("decode m.safetensors codes.csv --out decoded.npy --size 6x4");
}

#[test]
fn a_model_of_one_size_decodes_to_no_other() {
    let folder = Folder::new();
    folder
        .write("m.safetensors", model("model = { input = [4], encoder = [{ type = 'dense', units = 4 }] }").to_bytes());
    folder.write_examples("codes.npy", &random_examples(Shape::Features(4), 2));
    folder.fails("decode m.safetensors codes.npy --out y.npy --size 1x1", 1, &["no other size than [4]"]);
}

#[test]
fn an_exported_decoder_gives_its_own_size_for_its_own_code() {
    let folder = pooled_models();
    folder.succeeds("export padded.safetensors --part decoder --out decoder.onnx");
    folder.succeeds("import decoder.onnx --input 3,3,4 --out own.safetensors");
    folder.succeeds("import decoder.onnx --out free.safetensors");
    for name in ["own.safetensors", "free.safetensors"] {
        let model = Model::load(folder.path(name)).unwrap();
        assert_eq!(model.architecture().at([3, 4]).unwrap().output(), Shape::image(2, 9, 13), "{name}");
    }
}

#[test]
fn an_export_that_enlarges_by_a_fraction_is_not_cropped() {
    let (folder, text) = (
        Folder::new(),
        "[model]
        input = [1, 8, 8]
        encoder = [{ type = 'conv', channels = 1, kernel = 1, name = 'a' }, { type = 'max_pool', size = 2 }]
        decoder = [
          { type = 'upsample', scale = 2 }, { type = 'concat', from = 'a' },
          { type = 'max_pool', size = 2 }, { type = 'upsample', scale = 3 },
        ]",
    );
    folder.write("m.onnx", model(text).to_onnx(Entry::Reconstruct).unwrap());
    folder.succeeds("import m.onnx --input 1,8,8 --out m.safetensors");
    assert_eq!(Model::load(folder.path("m.safetensors")).unwrap().architecture().output(), Shape::image(2, 12, 12));
}
