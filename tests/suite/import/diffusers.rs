//! A diffusers folder, with an `AutoencoderTiny` whose result is known.

use autoenc::{Autoencoder, Examples, Model, Shape};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::device::gpu;
use crate::nn::random_examples;
use crate::run::folder::Folder;
use crate::train::assert_close;

const CONFIG: &str = r#"{"_class_name": "AutoencoderTiny", "in_channels": 1, "out_channels": 1, "latent_channels": 1,
    "encoder_block_out_channels": [1, 1], "decoder_block_out_channels": [1, 1], "scaling_factor": 0.5,
    "num_encoder_blocks": [0, 0], "num_decoder_blocks": [0, 0]}"#;

/// Each convolution copies its middle tap.
fn folder() -> Folder {
    let (folder, middle) = (Folder::new(), [0f32, 0., 0., 0., 1., 0., 0., 0., 0.]);
    let weights = [
        "encoder.layers.0",
        "encoder.layers.1",
        "encoder.layers.2",
        "decoder.layers.0",
        "decoder.layers.3",
        "decoder.layers.4",
    ];
    let view = |dims: &[usize]| {
        TensorView::new(Dtype::F32, dims.into(), bytemuck::cast_slice(&middle[..dims.iter().product()])).unwrap()
    };
    let biases = [0, 2, 3, 5].map(|layer| (format!("{}.bias", weights[layer]), view(&[1])));
    let tensors = weights.map(|layer| (format!("{layer}.weight"), view(&[1, 1, 3, 3]))).into_iter().chain(biases);
    std::fs::create_dir(folder.path("vae")).unwrap();
    folder.write("vae/diffusion_pytorch_model.safetensors", safetensors::serialize(tensors, None).unwrap());
    folder.write("vae/config.json", CONFIG);
    folder
}

#[test]
fn it_takes_pixels_and_gives_unscaled_codes_that_keep_their_shape() {
    let network = Autoencoder::new(&gpu(), &Model::import(folder().path("vae")).unwrap()).unwrap();
    let codes =
        network.encode(&Examples::from_floats(Shape::image(1, 1, 4), vec![0.25, 0.0, 1.0, 0.0]).unwrap()).unwrap();
    assert_eq!((codes.dims(), codes.values()), (&[1, 1, 1, 2][..], &[0.25, 1.0][..]));
    let wanted = [0.25f32, 0.25, 1.0, 1.0].map(|code| 3.0 * (code / 3.0).tanh()).repeat(2);
    assert_close("decoded", network.decode(&Examples::from_array(codes).unwrap()).unwrap().values(), &wanted, 1e-6);
}

#[test]
fn image_files_are_taken_whole_and_train_it_in_patches() {
    let folder = folder();
    image::GrayImage::from_fn(150, 140, |x, y| image::Luma([(x / 2 + y / 2) as u8]))
        .save(folder.path("photo.png"))
        .unwrap();
    folder.succeeds("import vae --out m.safetensors");
    assert_eq!(folder.json("encode m.safetensors photo.png --out code.npy")["examples"], 1);
    folder.succeeds("decode m.safetensors code.npy --out back.png");
    assert_eq!(image::image_dimensions(folder.path("back.png")).unwrap(), (150, 140));
    assert_eq!(folder.json("evaluate m.safetensors photo.png")["examples"], 1);
    folder.succeeds("train --init m.safetensors --data photo.png --out more.safetensors --set data.patch=16 --set epochs=1 --set validation_split=0");
    assert_eq!(Model::load(folder.path("more.safetensors")).unwrap().architecture().input, Shape::image(1, 16, 16));
    folder.write_examples("rows.npy", &random_examples(Shape::image(1, 6, 10), 4));
    folder.succeeds("train --init more.safetensors --data rows.npy --out most.safetensors");
}

#[test]
fn a_recipe_file_trains_it_in_patches_too() {
    let folder = folder();
    image::GrayImage::from_fn(150, 140, |x, y| image::Luma([(x + y) as u8])).save(folder.path("photo.png")).unwrap();
    folder.succeeds("import vae --out m.safetensors");
    let recipe = folder.succeeds("inspect m.safetensors --toml");
    for (keys, side) in [("", 128), ("[data]\npatch = 24", 24), ("[data]\nscaling = 'standardize'", 128)] {
        folder.write("r.toml", format!("{recipe}\n{keys}"));
        folder.succeeds("train r.toml --init m.safetensors --data photo.png --out more.safetensors --force --set epochs=1 --set validation_split=0");
        let trained = Model::load(folder.path("more.safetensors")).unwrap();
        assert!(trained.preprocessing().input.patches, "{keys}");
        assert_eq!(trained.architecture().input, Shape::image(1, side, side));
    }
}

#[test]
fn a_model_file_without_an_extension_is_replaced_on_request() {
    let folder = folder();
    folder.succeeds("import vae --out model");
    folder.fails("import vae --out model", 1, &["--force"]);
    folder.succeeds("import vae --out model --force");
}

#[test]
fn small_images_are_scored_if_they_have_one_size() {
    let folder = folder();
    folder.succeeds("import vae --out m.safetensors");
    std::fs::create_dir(folder.path("small")).unwrap();
    let add = |name: &str, width| image::GrayImage::new(width, 10).save(folder.path(name)).unwrap();
    add("small/a.png", 12);
    add("small/b.png", 12);
    assert_eq!(folder.json("score m.safetensors small")["scores"].as_array().unwrap().len(), 2);
    add("small/c.png", 14);
    folder.fails("score m.safetensors small", 1, &["differ in size", "128x128"]);
}

#[test]
fn a_pipelines_weights_are_never_replaced() {
    let folder = folder();
    folder.write("model_index.json", "{}");
    folder.fails("import . --out vae/diffusion_pytorch_model.safetensors --force", 1, &["one of the inputs"]);
    folder.succeeds("import . --out vae/m.safetensors");
}

#[test]
fn what_is_not_supported_or_does_not_fit_is_named() {
    let folder = folder();
    for (right, wrong, part) in [
        ("AutoencoderTiny", "VQModel", "\"VQModel\""),
        ("\"in_channels\": 1", "\"act_fn\": \"prelu\"", "\"prelu\""),
        ("\"latent_channels\": 1", "\"latent_channels\": 2", "encoder.layers.2.weight"),
        ("\"num_encoder_blocks\": [0, 0]", "\"num_encoder_blocks\": [99999999999, 0]", "limit"),
        ("{", "[", "config.json"),
    ] {
        folder.write("vae/config.json", CONFIG.replace(right, wrong));
        folder.fails("import vae --out m.safetensors", 1, &["vae", part]);
    }
}
