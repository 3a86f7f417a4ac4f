//! The methods in recipes, in runs and in commands.

use autoenc::Shape;
use autoenc::model::Model;
use autoenc::nn::Entry;
use autoenc::recipe::{Noise, Recipe};

use super::folder::{Folder, WIDTH};
use super::training::run_for;
use crate::device::gpu;
use crate::recipe::text::assert_mentions;

const LAYERS: &str = "[model]\nencoder = [{ type = 'dense', units = 2 }]\n";

#[test]
fn mistaken_settings_name_the_line_and_the_mend() {
    for (setting, parts) in [
        ("noise = { type = 'masking', rate = 0.3 }", &["line 4", "did you mean `mask`"][..]),
        ("noise = { type = 'gaussian', rate = 0.3 }", &["line 4", "`rate`", "`std`"]),
        ("noise = { type = 'mask', rate = 30 }", &["line 4", "train.noise.rate", "under 1"]),
        ("noise = 0.3", &["line 4", "{ type = \"mask\", rate = 0.3 }"]),
        ("contractiv = 1", &["line 4", "did you mean `contractive`"]),
        ("l1 = -1", &["line 4", "train.l1", "not negative"]),
        ("beta = 4", &["line 4", "variational = true"]),
        ("sparsity = { target = 0.05, weight = 1 }", &["encoder.0", "sigmoid"]),
        ("optimizer = 'muon'\nweight_l1 = 1", &["line 5", "adam"]),
        ("[classifier]\nfreeze = 2", &["classifier.freeze", "are 1"]),
        ("[classifier]\nlayer_rates = [1, 1]", &["classifier.layer_rates", "are 1"]),
        ("[classifier]\npseudo_labels = { threshold = 0.2 }", &["line 5", "at least 0.5"]),
        ("[classifier]", &["needs labels"]),
    ] {
        let recipe = Recipe::from_toml(&format!("{LAYERS}[train]\n{setting}"));
        assert_mentions(recipe.and_then(|recipe| Model::new(recipe, Shape::Features(4))).unwrap_err(), parts);
    }
}

#[test]
fn overrides_reach_into_the_noise() {
    let mut recipe = Recipe::built_in("denoising").unwrap();
    recipe.set("noise.std=0.25").unwrap();
    assert_eq!(recipe.train.regularisers.noise, Some(Noise::Gaussian { std: 0.25 }));
    assert_eq!(recipe.differences(&Recipe::built_in("denoising").unwrap()), ["train.noise.std (0.25 against 0.4)"]);
    recipe.set("noise=none").unwrap();
    assert_eq!(recipe.train.regularisers.noise, None);
}

#[test]
fn a_variational_export_is_the_plain_model_of_the_means() {
    let recipe = |settings| Recipe::from_toml(&format!("{LAYERS}[train]\n{settings}")).unwrap();
    let [variational, plain] =
        ["variational = true", ""].map(|settings| Model::new(recipe(settings), Shape::Features(4)).unwrap());
    assert_eq!(Model::from_bytes(&variational.to_bytes()).unwrap(), variational);
    assert_eq!(variational.weights().len(), plain.weights().len() + 2);
    // Only the recipe, which comes last, differs.
    let [ours, theirs] = [variational, plain].map(|model| model.to_onnx(Entry::Reconstruct).unwrap());
    let graph = theirs.windows(7).position(|bytes| bytes == b"[model]").unwrap() - 20;
    assert_eq!(ours[..graph], theirs[..graph]);
}

#[test]
fn a_run_with_noise_penalties_and_muon_resumes_to_the_bit() {
    let folder = Folder::new();
    folder.write(
        "recipe.toml",
        format!(
            "{LAYERS}[train]\noptimizer = 'muon'\nbatch_size = 10\nepochs = 2\nvalidation_split = 0\nvariational = true\n\
             noise = {{ type = 'gaussian', std = 0.1 }}\ncode_noise = {{ type = 'mask', rate = 0.1 }}\ndecorrelation = 0.1"
        ),
    );
    folder.training("a", &[]).run(&gpu(), &()).unwrap();
    let stops = (0..9).take_while(|_| run_for(&folder.training("b", &[]), 3).is_err()).count();
    assert_eq!(stops, 2);
    folder.assert_same_run("a", "b");

    assert_eq!(folder.json("sample a.safetensors --count 5 --out drawn.npy")["examples"], 5);
    folder.succeeds("sample a.safetensors --count 5 --seed 1 --out other.csv");
    let [drawn, other] = ["drawn.npy", "other.csv"].map(|name| folder.rows(name, WIDTH));
    assert!(drawn.len() == 5 * WIDTH && other.len() == drawn.len() && drawn != other);
}

#[test]
fn a_model_of_images_gets_the_pictures_of_its_methods() {
    let folder = Folder::new();
    let recipe = "[model]\ninput = [1, 2, 3]\nencoder = [{ type = 'dense', units = 2 }]\n[train]\nepochs = 0\n";
    let pictures = |settings: &str, name: &str| {
        folder.write("recipe.toml", format!("{recipe}{settings}"));
        folder.succeeds(&format!("train recipe.toml --data data.npy --out {name}/"));
        let has = |picture| image::open(folder.path(&format!("{name}/model.{picture}.png"))).is_ok();
        ["filters", "walks", "denoising", "samples"].map(has)
    };
    assert_eq!(pictures("", "plain"), [true, true, false, false]);
    assert_eq!(pictures("variational = true\nnoise = { type = 'mask', rate = 0.5 }", "both"), [true; 4]);

    folder.succeeds("sample both/model.safetensors --count 40 --out sheet.png");
    assert!(image::open(folder.path("sheet.png")).unwrap().height() > 3 * 64);
    folder.fails("sample both/model.safetensors --out sheet.png", 1, &["already exists"]);
    folder.fails("sample plain/model.safetensors --out new/drawn.npy", 1, &["variational = true"]);
}
