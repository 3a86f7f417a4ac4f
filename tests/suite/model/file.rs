//! Models, their initial weights and their files.

use std::collections::HashMap;

use autoenc::data::{Preprocessing, Scale};
use autoenc::import::load_weights;
use autoenc::model::{Model, weights_from_bytes};
use autoenc::recipe::{Activation, Layer, Recipe};
use autoenc::{Array, Random, Shape};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::allocation::largest_allocation;
use crate::nn::layers::BRANCHES;
use crate::recipe::text::{EVERY_LAYER, assert_mentions};

pub const VERSION_1: &[u8] = include_bytes!("../../fixtures/model-v1.safetensors");

fn model() -> Model {
    Model::new(Recipe::from_toml(EVERY_LAYER).unwrap(), Shape::image(2, 6, 8)).unwrap()
}

/// The file with one piece of metadata changed, as the safetensors crate writes it, and without its checksum.
fn with_metadata(bytes: &[u8], key: &str, change: impl Fn(&str) -> String) -> Vec<u8> {
    let mut metadata = SafeTensors::read_metadata(bytes).unwrap().1.metadata().clone().unwrap();
    metadata.remove("checksum");
    metadata.insert(key.into(), change(&metadata[key]));
    safetensors::serialize(SafeTensors::deserialize(bytes).unwrap().tensors(), Some(metadata)).unwrap()
}

#[test]
fn the_seed_decides_the_initial_weights() {
    let mut recipe = model().recipe().clone();
    recipe.train.seed += 1;
    assert_eq!(model().to_bytes(), model().to_bytes());
    assert_ne!(Model::new(recipe, Shape::image(2, 6, 8)).unwrap().weights(), model().weights());
}

#[test]
fn initial_weights_keep_the_signals_size() {
    let mean_square = |values: &[f32]| values.iter().map(|value| value * value).sum::<f32>() / values.len() as f32;
    let recipe = Recipe::new(vec![Layer::dense(256).activation(Activation::Relu); 12]);
    let deep = Model::new(recipe, Shape::Features(256)).unwrap();
    let output = (0..12).fold(vec![1.0; 256], |signal: Vec<f32>, layer| {
        let rows = deep.weights()[&format!("encoder.{layer}.weight")].rows();
        rows.map(|row| row.iter().zip(&signal).map(|(w, x)| w * x).sum::<f32>().max(0.0)).collect()
    });
    assert!((0.2..5.0).contains(&mean_square(&output)), "{}", mean_square(&output));

    // At stride 2, an output pixel sees a quarter of a 4x4 kernel.
    let strided = Model::new(Recipe::new([Layer::conv(64, 4).stride(2)]), Shape::image(8, 8, 8)).unwrap();
    let gain = mean_square(strided.weights()["decoder.0.weight"].values()) * (64 * 4) as f32;
    assert!((gain - 1.0).abs() < 0.05, "{gain}");
}

#[test]
fn a_saved_model_comes_back_equal() {
    let mut preprocessing = Preprocessing { classes: vec!["café".into()], ..Preprocessing::default() };
    preprocessing.input.scales = vec![Scale { offset: 0.1 + 0.2, spread: 1e-7 }; 2];
    let tied = Recipe::from_toml("model = { encoder = [{ type = 'dense', units = 1 }], decoder = 'tied' }").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    for model in [model().with_preprocessing(preprocessing).unwrap(), Model::new(tied, Shape::Features(3)).unwrap()] {
        model.save(&path).unwrap();
        assert_eq!(Model::load(&path).unwrap(), model);
        assert_eq!(&load_weights(&path).unwrap(), model.weights());
        assert_eq!(SafeTensors::deserialize(&model.to_bytes()).unwrap().len(), model.weights().len());
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert_mentions(model().save(folder.path().join("absent/model")).unwrap_err(), &["absent"]);
}

#[test]
fn format_version_1_still_opens() {
    let stored = Model::from_bytes(VERSION_1).unwrap();
    assert_eq!(stored.architecture().stages, model().architecture().stages);
    assert_eq!(stored.preprocessing(), &Preprocessing::default());
    let reference = SafeTensors::deserialize(VERSION_1).unwrap();
    for (name, array) in stored.weights() {
        assert_eq!(bytemuck::cast_slice::<_, u8>(array.values()), reference.tensor(name).unwrap().data());
    }
    let header = String::from_utf8_lossy(&model().to_bytes()).into_owned();
    assert!(["dilation = 1", "bias = true", "momentum = 0.0"].iter().all(|default| header.contains(default)));
}

#[test]
fn a_stored_graph_decides_whatever_its_recipe_now_means() {
    let bytes = with_metadata(&model().to_bytes(), "recipe", |text| text.replace("\"relu\"", "\"tanh\""));
    let stored = Model::from_bytes(&bytes).unwrap();
    assert_eq!(stored.architecture(), model().architecture());
    assert_ne!(&stored.recipe().architecture(stored.architecture().input).unwrap(), model().architecture());
}

#[test]
fn damaged_graphs_neither_panic_nor_allocate_much() {
    let (bytes, mut random, mut accepted) = (crate::train::model(BRANCHES).to_bytes(), Random::new(4, 0), 0);
    let graph = SafeTensors::read_metadata(&bytes).unwrap().1.metadata().as_ref().unwrap()["graph"].clone();
    for case in 0..3000 {
        let text = String::from_utf8_lossy(&damaged(graph.as_bytes(), &mut random)).into_owned();
        let file = with_metadata(&bytes, "graph", |_| text.clone());
        let (result, largest) =
            largest_allocation(|| Model::from_bytes(&file).and_then(|model| model.to_onnx(Default::default())));
        assert!(largest < 1 << 20, "case {case} allocated {largest} bytes");
        accepted += usize::from(result.is_ok());
    }
    assert!((1..1500).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn wrong_files_name_the_cause() {
    let bytes = model().to_bytes();
    let bare = safetensors::serialize(SafeTensors::deserialize(&bytes).unwrap().tensors(), None).unwrap();
    assert_eq!(&weights_from_bytes(&bare).unwrap(), model().weights());
    for (file, part) in [
        (vec![], "empty"),
        (bytes[..5].to_vec(), "truncated"),
        (bytes[..100].to_vec(), "truncated"),
        (bytes[..bytes.len() - 1].to_vec(), "truncated"),
        ([&bytes[..], b"more"].concat(), "damaged"),
        (b"\x93NUMPY\x01\x00v\x00{'descr'".to_vec(), "no safetensors file"),
        (b"PK\x03\x04\0\0\0\0\0\0".to_vec(), "torch.save"),
        ([&u64::MAX.to_le_bytes()[..], b"{}"].concat(), "limit"),
        (bare, "need a recipe"),
        (with_metadata(&bytes, "format_version", |_| "3".into()), "format version 3"),
        (with_metadata(&bytes, "kind", |_| "index".into()), "a model is needed"),
        (with_metadata(&bytes, "preprocessing", |text| text[1..].into()), "preprocessing"),
        (with_metadata(VERSION_1, "recipe", |text| text.replace("units = 4", "units = 4000000")), "encoder.5.weight"),
        (with_metadata(&bytes, "graph", |text| text.replace("\"conv\":", "\"convolve\":")), "newer release"),
    ] {
        let (result, largest) = largest_allocation(|| Model::from_bytes(&file));
        assert_mentions(result.unwrap_err(), &[part]);
        assert!(largest < 1 << 20, "{part}: {largest} bytes");
    }
}

#[test]
fn wrong_weights_name_the_tensor() {
    let with = |name: &str, array: Option<Array>| {
        let mut weights = model().weights().clone();
        match array {
            Some(array) => weights.insert(name.into(), array),
            None => weights.remove(name),
        };
        model().with_weights(weights)
    };
    let filled = |dims: &[usize], value: f32| Some(Array::from_fn(dims, || value));
    assert_mentions(with("encoder.0.bias", None).unwrap_err(), &["encoder.0.bias", "missing"]);
    assert_mentions(with("encoder.0.bias", filled(&[3, 1], 0.0)).unwrap_err(), &["encoder.0.bias", "[3, 1]", "[3]"]);
    assert_mentions(with("encoder.0.bias", filled(&[3], f32::NAN)).unwrap_err(), &["encoder.0.bias", "NaN"]);
    assert_mentions(with("encoder.2.running_var", filled(&[3], -1.0)).unwrap_err(), &["running_var", "-1"]);
    assert_mentions(with("decoder.0.bias", filled(&[12], 0.0)).unwrap_err(), &["no place", "decoder.0.bias"]);
    assert_eq!(with("encoder.2.num_batches_tracked", filled(&[], 7.0)).unwrap(), model());
}

#[test]
fn other_float_types_are_converted() {
    let file = |name: &str, dtype, bytes: &[u8]| {
        let tensors = HashMap::from([(name, TensorView::new(dtype, vec![1], bytes).unwrap())]);
        weights_from_bytes(&safetensors::serialize(tensors, None).unwrap())
    };
    for (dtype, bytes) in
        [(Dtype::F16, &[0, 0xbe][..]), (Dtype::BF16, &[0xc0, 0xbf]), (Dtype::F64, &(-1.5f64).to_le_bytes())]
    {
        assert_eq!(file("w", dtype, bytes).unwrap()["w"].values(), [-1.5]);
    }
    assert!(file("encoder.1.num_batches_tracked", Dtype::I64, &[0; 8]).unwrap().is_empty());
    assert_mentions(file("w", Dtype::I64, &[0; 8]).unwrap_err(), &["`w`", "I64"]);
}

/// `text` with a few bytes changed, numbers made extreme, or a stretch cut out or doubled.
fn damaged(text: &[u8], random: &mut Random) -> Vec<u8> {
    let extremes = ["0", "1", "-1", "16384", "2147483647", "4294967296", "9223372036854775807", "18446744073709551615"];
    let mut bytes = text.to_vec();
    for _ in 0..1 + random.below(3) {
        let at = random.below(bytes.len());
        let end = (at + random.below(40)).min(bytes.len());
        let digit = bytes[at..].iter().position(u8::is_ascii_digit).map_or(at, |offset| at + offset);
        match random.below(6) {
            0 => bytes[at] = random.bits() as u8,
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            _ => drop(bytes.splice(digit..=digit, extremes[random.below(extremes.len())].bytes())),
        }
    }
    bytes
}

#[test]
fn damaged_model_files_neither_panic_nor_allocate_much() {
    let bytes = model().to_bytes();
    assert!((0..bytes.len()).all(|length| Model::from_bytes(&bytes[..length]).is_err()));
    let (header, data) = bytes[8..].split_at(SafeTensors::read_metadata(&bytes).unwrap().0);
    let mut random = Random::new(1, 0);
    for case in 0..2000 {
        let header = damaged(header, &mut random);
        let length = if case % 10 == 0 { random.bits() >> random.below(64) } else { header.len() as u64 };
        let file = [&length.to_le_bytes(), &header[..], data].concat();
        let (result, largest) = largest_allocation(|| Model::from_bytes(&file));
        assert!(largest < 1 << 20, "case {case} allocated {largest} bytes");
        if let Ok(model) = result {
            assert_eq!(Model::from_bytes(&model.to_bytes()).unwrap(), model, "case {case}");
        }
    }
}

#[test]
fn damaged_recipes_neither_panic_nor_allocate_much() {
    let mirrored = format!("{}\n", EVERY_LAYER.split("decoder = ").next().unwrap());
    let mut random = Random::new(2, 0);
    let mut accepted = 0;
    for case in 0..4000 {
        let mut bytes = damaged([EVERY_LAYER, &mirrored][case % 2].as_bytes(), &mut random);
        bytes.truncate(if case % 7 == 0 { random.below(bytes.len()) } else { bytes.len() });
        let ((), largest) = largest_allocation(|| {
            let Ok(recipe) = Recipe::from_toml(&String::from_utf8_lossy(&bytes)) else { return };
            assert_eq!(Recipe::from_toml(&recipe.to_toml()).unwrap(), recipe, "case {case}");
            if let Ok(architecture) = recipe.architecture(recipe.model.input.unwrap_or(Shape::image(2, 6, 8))) {
                assert!(architecture.parameter_count() <= 1 << 30 && architecture.size_multiple()[0] > 0);
                accepted += 1;
            }
        });
        assert!(largest < 1 << 20, "case {case} allocated {largest} bytes");
    }
    assert!(accepted > 50, "only {accepted} cases got as far as shape inference");
    assert!(Recipe::from_toml(&format!("a = {}", "[".repeat(100_000))).is_err());
    assert_mentions(Recipe::from_toml(&"#".repeat(2 << 20)).unwrap_err(), &["limit"]);
}
