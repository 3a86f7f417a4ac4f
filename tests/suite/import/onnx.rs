//! ONNX files, as this crate's own export writes them, and PyTorch's weights beside a recipe.

use autoenc::import::ImportOptions;
use autoenc::nn::Entry;
use autoenc::{Model, Shape};

use super::check_damage;
use crate::device::gpu;
use crate::nn::layers::BRANCHES;
use crate::nn::{random_examples, reconstruction, stirred};
use crate::recipe::text::assert_mentions;
use crate::run::folder::Folder;
use crate::train::{assert_close, model};

const MIRRORED: &str = r#"model.input = [2, 9, 8]
    model.encoder = [
        { type = "conv", channels = 4, kernel = 3, stride = 2, padding = 1, activation = "leaky_relu" },
        { type = "batch_norm" },
        { type = "max_pool", size = 2, ceil = true },
        { type = "dense", units = 5, activation = "gelu" },
    ]"#;

fn export(recipe: &str) -> (Model, Vec<u8>) {
    let model = stirred(model(recipe));
    let file = model.to_onnx(Entry::Reconstruct).unwrap();
    (model, file)
}

/// `file` with each `old` name replaced by a `new` one of its length.
fn renamed(file: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut file = file.to_vec();
    while let Some(at) = file.windows(old.len()).position(|window| window == old.as_bytes()) {
        file[at..][..old.len()].copy_from_slice(new.as_bytes());
    }
    file
}

#[test]
fn an_export_comes_back_with_its_results_its_code_and_its_free_size() {
    let folder = Folder::new();
    for (recipe, shape) in [(MIRRORED, Shape::image(2, 9, 8)), (BRANCHES, Shape::image(2, 6, 10))] {
        let (own, file) = export(recipe);
        folder.write("model.onnx", file);
        let (back, examples) = (Model::import(folder.path("model.onnx")).unwrap(), random_examples(shape, 5));
        assert_close(
            recipe,
            reconstruction(&gpu(), &back, &examples).values(),
            reconstruction(&gpu(), &own, &examples).values(),
            1e-5,
        );
        assert_eq!(back.architecture().takes_any_size(), recipe == BRANCHES);
        assert!(recipe == BRANCHES || back.architecture().code() == Shape::Features(5));
    }
}

#[test]
fn all_unsupported_operators_are_named_at_once() {
    let folder = Folder::new();
    folder.write("model.onnx", renamed(&renamed(&export(MIRRORED).1, "LeakyRelu", "NonZeroes"), "MaxPool", "RoiPool"));
    folder.fails("import model.onnx --out m.safetensors", 1, &["model.onnx", "not supported: NonZeroes, RoiPool"]);
    folder.write("model.onnx", renamed(&export(MIRRORED).1, "epsilon", "upsilon"));
    folder.fails("import model.onnx --out m.safetensors", 1, &["BatchNormalization", "upsilon"]);
    folder.fails("import model.onnx --recipe recipe.toml --out m.safetensors", 1, &["layers of its own"]);
}

#[test]
fn an_imported_model_is_timed_and_never_replaces_its_source() {
    let folder = Folder::new();
    folder.write("model.onnx", export(BRANCHES).1);
    folder.fails("import model.onnx --out model.onnx --force", 1, &["one of the inputs"]);
    folder.succeeds("import model.onnx --out m.safetensors");
    assert!(folder.json("bench m.safetensors --inference --size 12x8 --steps 1")["step_ms"].as_f64().unwrap() > 0.0);
}

#[test]
fn damaged_files_neither_panic_nor_allocate_much() {
    for recipe in [MIRRORED, BRANCHES] {
        let file = export(recipe).1;
        check_damage("model.onnx", &file, 0..file.len());
    }
}

#[test]
fn bare_weights_need_their_recipe_and_its_input() {
    let (folder, own) = (Folder::new(), stirred(model(MIRRORED)));
    let file = own.to_bytes();
    folder.write(
        "w.safetensors",
        safetensors::serialize(safetensors::SafeTensors::deserialize(&file).unwrap().tensors(), None).unwrap(),
    );
    let mut options = ImportOptions::default();
    let import = |options: &_| Model::import_with(folder.path("w.safetensors"), options);
    assert_mentions(import(&options).unwrap_err(), &["need a recipe"]);
    options.recipe.insert(own.recipe().clone()).model.input = None;
    assert_mentions(import(&options).unwrap_err(), &["needs `input`"]);
    options.input = Some(own.architecture().input);
    assert_eq!(import(&options).unwrap(), own);
}
