//! `.tza` files, with small networks of the published layout.

use autoenc::{Array, Autoencoder, Examples, Model, Random, Shape, Weights};
use image::{Rgb, Rgb32FImage, RgbImage};

use super::check_damage;
use crate::data::files::all_values;
use crate::device::gpu;
use crate::nn::{random_examples, reconstruction};
use crate::run::folder::Folder;
use crate::train::assert_close;

/// A network of three channels a layer. `weight` gives each of a layer's weights, by its name and its four indices.
fn network(inputs: usize, mut weight: impl FnMut(&str, [usize; 4]) -> f32) -> Weights {
    let encoder = ["0", "1", "2", "3", "4", "5a", "5b"].map(|part| format!("enc_conv{part}"));
    let decoder = ["4a", "4b", "3a", "3b", "2a", "2b", "1a", "1b", "0"].map(|part| format!("dec_conv{part}"));
    let mut weights = Weights::new();
    for name in encoder.into_iter().chain(decoder) {
        let from = match name.as_str() {
            "enc_conv0" => inputs,
            "dec_conv1a" => 3 + inputs,
            "dec_conv2a" | "dec_conv3a" | "dec_conv4a" => 6,
            _ => 3,
        };
        let values =
            (0..27 * from).map(|at| weight(&name, [at / 9 / from, at / 9 % from, at / 3 % 3, at % 3])).collect();
        weights.insert(format!("{name}.weight"), Array::new([3, from, 3, 3], values).unwrap());
        weights.insert(format!("{name}.bias"), Array::from_fn([3], || 0.0));
    }
    weights
}

/// One that passes the channels from `first` on of its input through its last skip, plus `bias`.
pub fn passing(inputs: usize, first: usize, bias: f32) -> Weights {
    let mut weights = network(inputs, |name, [to, from, y, x]| {
        f32::from([y, x] == [1, 1] && from == to + if name == "dec_conv1a" { 3 + first } else { 0 })
    });
    weights.insert("dec_conv0.bias".into(), Array::from_fn([3], || bias));
    weights
}

pub fn random(inputs: usize) -> Weights {
    let mut random = Random::new(0, 0);
    network(inputs, |_, _| 0.1 * random.uniform() - 0.02)
}

/// The file, and where its table starts.
fn tza(weights: &Weights) -> (Vec<u8>, usize) {
    let (mut data, mut table) = (Vec::new(), (weights.len() as u32).to_le_bytes().to_vec());
    for (name, array) in weights {
        table.extend(
            (name.len() as u16).to_le_bytes().into_iter().chain(name.bytes()).chain([array.dims().len() as u8]),
        );
        table.extend(array.dims().iter().flat_map(|&dim| (dim as u32).to_le_bytes()));
        table.extend(
            if array.dims().len() == 4 { "oihwf" } else { "xf" }.bytes().chain((12 + data.len() as u64).to_le_bytes()),
        );
        data.extend(array.values().iter().flat_map(|value| value.to_le_bytes()));
    }
    let start = 12 + data.len();
    ([&[0xd7, 0x41, 2, 0], &(start as u64).to_le_bytes()[..], &data, &table].concat(), start)
}

pub fn import(name: &str, weights: &Weights) -> Model {
    let folder = Folder::new();
    folder.write(name, tza(weights).0);
    Model::from_bytes(&Model::import(folder.path(name)).unwrap().to_bytes()).unwrap()
}

#[test]
fn each_curve_is_undone_at_any_size() {
    let shape = Shape::image(3, 5, 19);
    for (name, spread) in
        [("rt_hdr.tza", 12.0), ("rtlightmap_hdr.tza", 3.0), ("rt_alb.tza", 0.0), ("RT_LDR_small.TZA", 0.0)]
    {
        let given = Vec::from_iter(
            all_values(&random_examples(shape, 2)).iter().map(|x| x.powi(3) * (spread * (x - 0.5)).exp()),
        );
        let output = reconstruction(
            &gpu(),
            &import(name, &passing(3, 0, 0.0)),
            &Examples::from_floats(shape, given.clone()).unwrap(),
        );
        assert_close(name, output.values(), &given, 1e-4);
    }
}

#[test]
fn a_grey_image_is_exposed_to_middle_grey_whatever_its_brightness() {
    // The curve takes 0.18 to 0.67484 of 3.13512. A tenth more than that stands for 0.9419.
    let (model, shape) = (import("rt_hdr.tza", &passing(3, 0, 0.1)), Shape::image(3, 20, 33));
    for brightness in [1e-4, 1.0, 1e4] {
        let output =
            reconstruction(&gpu(), &model, &Examples::from_floats(shape, vec![brightness; shape.values()]).unwrap());
        assert_close("the gain", &[output.values()[100] / brightness], &[0.9419 / 0.18], 1e-3);
    }
}

#[test]
fn guides_are_clamped_and_nan_counts_as_zero() {
    let (folder, shape) = (Folder::new(), Shape::image(9, 1, 5));
    folder.write("guides.tza", tza(&passing(9, 6, 0.0)).0);
    folder.fails("import guides.tza --out m.safetensors", 1, &["guides.tza", "hdr or ldr"]);
    folder.succeeds("import guides.tza --kind ldr --out m.safetensors");
    let mut writer =
        autoenc::data::Destination::new(folder.path("frame.npy")).examples(1, shape, &Default::default()).unwrap();
    writer.write(&[-3.0, -0.5, 7.0, 0.25, 9.0].repeat(9)).unwrap();
    writer.finish().unwrap();
    let mut bytes = folder.read("frame.npy");
    let end = bytes.len();
    bytes[end - 8..].copy_from_slice(bytemuck::cast_slice(&[f32::NAN, f32::NEG_INFINITY]));
    folder.write("frame.npy", bytes);
    folder.succeeds("reconstruct m.safetensors frame.npy --out normals.npy");
    assert_close(
        "normals",
        &folder.rows("normals.npy", 15)[5..],
        &[0.0, 0.25, 1.0, 0.625, 1.0, 0.0, 0.25, 1.0, 0.5, 0.0],
        1e-5,
    );
}

#[test]
fn albedo_and_normals_come_from_files_of_their_own() {
    let folder = Folder::new();
    let image =
        |width, seed: u32| RgbImage::from_fn(width, 7, |x, y| Rgb([x * seed, y * 9 + seed, 200].map(|it| it as u8)));
    for (name, width, seed) in
        [("colour.png", 19, 1), ("albedo.png", 19, 5), ("normal.png", 19, 11), ("small.png", 9, 1)]
    {
        image(width, seed).save(folder.path(name)).unwrap();
    }
    let signed = image(19, 11).into_raw().into_iter().map(|level| f32::from(level) / 127.5 - 1.0);
    Rgb32FImage::from_vec(19, 7, signed.collect()).unwrap().save(folder.path("normal.tif")).unwrap();

    // The network sees normals from 0 to 1, as a PNG file has them.
    let line = "reconstruct m.safetensors colour.png --force --out out.png --albedo";
    for (first, normal, seed) in
        [(0, "normal.png", 1), (3, "normal.png", 5), (6, "normal.png", 11), (6, "normal.tif", 11)]
    {
        import("rt_ldr_alb_nrm.tza", &passing(9, first, 0.0)).save(folder.path("m.safetensors")).unwrap();
        folder.succeeds(&format!("{line} albedo.png --normal {normal}"));
        assert_eq!(image::open(folder.path("out.png")).unwrap().into_rgb8(), image(19, seed), "{first} {normal}");
    }
    folder.fails(&format!("{line} albedo.png"), 1, &["takes 9 channels", "give 6"]);
    folder.fails(&format!("{line} albedo.png --normal small.png"), 1, &["small.png differs in size"]);
    folder.fails(&format!("{line} out.png --normal normal.png"), 1, &["out.png"]);
    folder.fails("reconstruct m.safetensors colour.png --out other.png", 1, &["also needs the albedo"]);
}

#[test]
fn tiles_share_the_whole_images_exposure() {
    let (model, shape) = (import("rt_hdr_alb.tza", &random(6)), Shape::image(6, 37, 500));
    let rising =
        all_values(&random_examples(shape, 2)).into_iter().enumerate().map(|(at, x)| x * (at % 500) as f32 / 50.0);
    let examples = Examples::from_floats(shape, rising.collect()).unwrap();
    let whole = reconstruction(&gpu(), &model, &examples);
    assert_close(
        "in tiles",
        reconstruction(&gpu().with_buffer_limit(100_000), &model, &examples).values(),
        whole.values(),
        1e-4,
    );
    assert!(Autoencoder::new(&gpu(), &model).unwrap().decode(&examples).is_err());
}

#[test]
fn training_on_lowers_its_loss() {
    let folder = Folder::new();
    folder.write("rt_hdr.tza", tza(&passing(3, 0, 0.1)).0);
    folder.write_examples("frames.npy", &random_examples(Shape::image(3, 9, 20), 8));
    folder.succeeds("import rt_hdr.tza --out m.safetensors");
    folder.fails("import rt_hdr.tza --out rt_hdr.tza --force", 1, &["input"]);
    folder.succeeds(
        "train --init m.safetensors --data frames.npy --out more.safetensors --set epochs=30 --set learning_rate=1e-3",
    );
    let error = |name| folder.json(&format!("evaluate {name}.safetensors frames.npy"))["mse"].as_f64().unwrap();
    assert!(error("more") < 0.5 * error("m"));
}

#[test]
fn damaged_files_neither_panic_nor_allocate_much() {
    let (file, table) = tza(&random(3));
    check_damage("rt_ldr.tza", &file, table..file.len());
    let folder = Folder::new();
    folder.write("rt_ldr.tza", "version https://git-lfs.github.com/spec/v1\n");
    folder.fails("import rt_ldr.tza --out m.safetensors", 1, &["git lfs pull"]);
}
