//! Defaults that learn, whatever the data's brightness, offset or unit.

use autoenc::data::Dataset;
use autoenc::model::Model;
use autoenc::{Random, sample};
use serde_json::Value;

use super::folder::{Folder, assert_close, assert_has, plane};
use crate::data::files::{floats, npy};

const IMAGES: usize = 400;

/// Sample images of 14x14, with levels from 0 to 255.
fn levels() -> Vec<u8> {
    let (images, _) = sample::training().unwrap();
    let halved = |row| {
        let image = images.values(row).unwrap();
        (0..14 * 14).map(move |at| (image[at / 14 * 56 + at % 14 * 2] * 255.0).round() as u8)
    };
    (0..IMAGES).flat_map(halved).collect()
}

/// The model's held-out error as a share of the mean's.
fn relative_error(summary: &Value) -> f64 {
    let [model, mean] = ["squared_error", "squared_error_of_mean"].map(|key| summary["quality"][key].as_f64().unwrap());
    model / mean
}

fn train(folder: &Folder, data: &[u8], flags: &str) -> Value {
    folder.write("x.npy", data);
    folder.json(&format!("train {flags} --data x.npy --out m.safetensors --force"))
}

#[test]
fn dim_and_deep_images_are_learnt_as_bright_ones_are() {
    let (folder, levels, dims) = (Folder::new(), levels(), [IMAGES, 14, 14]);
    let dimmed = |divisor| npy("|u1", false, &dims, &Vec::from_iter(levels.iter().map(|level| level / divisor)));
    let twelve_bits = Vec::from_iter(levels.iter().flat_map(|&level| (u16::from(level) * 16).to_le_bytes()));
    let full = relative_error(&train(&folder, &dimmed(1), "--set epochs=6"));
    assert!(full < 0.5, "{full}");
    for data in [dimmed(2), dimmed(4), npy("<u2", false, &dims, &twelve_bits)] {
        let summary = train(&folder, &data, "--set epochs=6");
        assert!((relative_error(&summary) / full - 1.0).abs() < 0.05, "{} against {full}", relative_error(&summary));
    }
    let named = relative_error(&train(&folder, &dimmed(4), "default --set warmup_steps=5"));
    assert!(named < 0.5, "{named}");
}

#[test]
fn scaling_and_shifting_leave_the_relative_error_as_it_is() {
    let (folder, mut random) = (Folder::new(), Random::new(1, 0));
    let grainy = Vec::from_iter(levels().iter().map(|&level| f32::from(level) / 255.0 + 0.02 * random.normal()));
    // Images have one unit, and each of a few features has its own.
    for (values, dims, units) in [(grainy, vec![IMAGES, 14, 14], 1), (plane(300, 0.0, 2), vec![300, 6], 6)] {
        let plain = relative_error(&train(&folder, &floats(&dims, &values), "--set epochs=6"));
        assert!(plain < 0.5, "{plain}");
        for _ in 0..3 {
            let mut change = || (10f64.powf(4.0 * f64::from(random.normal())), 1e3 * f64::from(random.normal()));
            let changes = Vec::from_iter((0..units).map(|_| change()));
            let changed =
                values.iter().zip(changes.iter().cycle()).map(|(&x, (gain, shift))| (f64::from(x) + shift) * gain);
            let data = npy("<f8", false, &dims, &Vec::from_iter(changed.flat_map(f64::to_le_bytes)));
            let found = relative_error(&train(&folder, &data, "--set epochs=6"));
            assert!((found / plain - 1.0).abs() < 0.05, "{found} against {plain} under {changes:?}");
        }
    }
}

#[test]
fn errors_are_stated_in_the_data_s_units() {
    let (folder, mut values) = (Folder::new(), plane(200, 0.0, 3));
    values.iter_mut().enumerate().for_each(|(at, value)| *value = 50.0 + *value * (1 + at % 6 * 20) as f32);
    let images = Vec::from_iter(levels().iter().map(|&level| f32::from(level) * 3.0));
    for (values, dims) in [(values, vec![200, 6]), (images, vec![IMAGES, 14, 14])] {
        train(&folder, &floats(&dims, &values), "--set epochs=1 --no-reports");
        folder.succeeds("reconstruct m.safetensors x.npy --out y.npy --force");
        let outputs = folder.rows("y.npy", values.len() / dims[0]);
        let total: f64 = outputs.iter().zip(&values).map(|(a, b)| f64::from(a - b).powi(2)).sum();
        let stated = folder.json("evaluate m.safetensors x.npy")["mse"].as_f64().unwrap();
        assert!((stated * values.len() as f64 / total - 1.0).abs() < 1e-3, "{stated}");
    }
}

#[test]
fn every_category_survives_and_an_unseen_one_is_flagged() {
    let (folder, mut random) = (Folder::new(), Random::new(0, 0));
    let name = |product: usize| format!("item {}", char::from(b'a' + product as u8));
    // Some products are rare.
    let products = Vec::from_iter((0..2000).map(|_| random.below(12).min(random.below(12))));
    let lines = products.iter().map(|&product| format!("{},{}\n", name(product), 5 + 7 * product));
    folder.write("t.csv", format!("product,price\n{}", String::from_iter(lines)));
    folder.succeeds("train --data t.csv --out m.safetensors --set epochs=15 --no-reports");
    folder.succeeds("reconstruct m.safetensors t.csv --out back.csv");
    let back = folder.text("back.csv");
    assert_eq!(back.lines().count(), 2001);
    assert!(back.lines().skip(1).zip(&products).all(|(line, &product)| line.contains(&name(product))));

    folder.write("new.csv", "product,price\nitem a,5\nitem z,40\nitem f,40\n");
    let found = folder.json("score m.safetensors new.csv");
    assert!(found["scores"][1].as_f64() > found["threshold"].as_f64());
    assert_eq!(
        [&found["worst"][0]["row"], &found["worst"][0]["faults"][0]["part"]],
        [&Value::from(1), &"product".into()]
    );
}

#[test]
fn a_denoiser_is_judged_and_stopped_by_noisy_input() {
    let folder = Folder::new();
    let colour = Vec::from_iter(levels().chunks(196).take(200).flat_map(|image| image.repeat(3)));
    let flags = "photo-denoising --set epochs=6 --set patience=2 --set batch_size=2";
    let summary = train(&folder, &npy("|u1", false, &[200, 3, 14, 14], &colour), flags);
    let (noise, found) = (0.01 * 3.0 * 196.0, &summary["quality"]["denoising"]);
    let best = summary["best_epoch"].as_u64().unwrap() as usize;
    assert!(best > 3 && found["gain_db"].as_f64().unwrap() > 1.0, "{summary}");
    assert!((found["squared_error_of_input"].as_f64().unwrap() / noise - 1.0).abs() < 0.05, "{found}");
    let [loss, error] = [&summary["epochs"][best - 1]["held_out_loss"], &found["squared_error"]].map(Value::as_f64);
    assert!((loss.unwrap() / error.unwrap() - 1.0).abs() < 1e-3, "{summary}");
    assert_has(
        &folder.succeeds(&format!("train {flags} --data x.npy --out m.safetensors --resume")),
        &["gain of", "dB"],
    );
}

/// Rows of length 1 that are each one of eight directions, with a little noise.
fn unit_vectors() -> Vec<u8> {
    let mut random = Random::new(4, 0);
    let directions = Vec::from_iter((0..8).map(|_| [(); 32].map(|()| random.normal())));
    let row = |row: usize| {
        let values = directions[row % 8].map(|value| value + 0.1 * random.normal());
        let length = values.iter().map(|value| value * value).sum::<f32>().sqrt();
        values.map(|value| value / length)
    };
    floats(&[600, 32], &Vec::from_iter((0..600).flat_map(row)))
}

#[test]
fn built_in_recipes_adapt_to_the_data_s_range() {
    let folder = Folder::new();
    for recipe in ["sparse", "sparse-coding --set pretrain.epochs=10", "variational --set beta=0.01"] {
        let found = relative_error(&train(&folder, &unit_vectors(), recipe));
        assert!(found < 0.5, "{recipe}: {found}");
    }
}

#[test]
fn a_failure_s_advice_names_the_key_that_helps() {
    let folder = Folder::new();
    folder.write("own.toml", "[model]\nencoder = [{ type = 'dense', units = 2, activation = 'relu' }]");
    let far = floats(&[200, 6], &plane(200, -5.0, 0));
    let tiny = floats(&[200, 6], &Vec::from_iter(plane(200, 0.0, 0).iter().map(|value| value * 1e-6)));
    let cases = [
        (&far, "--set output=sigmoid", "`model.output = \"linear\"`"),
        (&tiny, "--set learning_rate=0.1", "`data.scaling = \"auto\"`"),
        (&far, "--set l1=1000 --set learning_rate=0.1 --set epochs=100", "lower `l1`"),
    ];
    for (data, flags, key) in cases {
        let summary = train(&folder, data, &format!("own.toml {flags}"));
        assert_has(summary["quality"]["advice"].as_str().unwrap_or_default(), &[key]);
    }
}

#[test]
fn clean_input_comes_back_at_its_own_level_after_heavy_masking() {
    let (folder, mut random) = (Folder::new(), Random::new(5, 0));
    let values = Vec::from_iter((0..1000).flat_map(|_| [random.normal(); 64]));
    folder.write("own.toml", "[model]\nencoder = [{ type = 'dense', units = 4 }]\n[train]\nlearning_rate = 0.01");
    train(&folder, &floats(&[1000, 64], &values), "own.toml --set noise.type=mask --set noise.rate=0.8 --no-reports");
    folder.succeeds("reconstruct m.safetensors x.npy --out y.npy");
    let along = |others: &[f32]| others.iter().zip(&values).map(|(a, b)| a * b).sum::<f32>();
    let level = along(&folder.rows("y.npy", 64)) / along(&values);
    assert!((level - 1.0).abs() < 0.15, "{level}");
}

#[test]
fn a_mirrored_decoder_cannot_grow_to_escape_l1() {
    let folder = Folder::new();
    let layers = [
        ("{ type = 'dense', units = 32, activation = 'relu' }", 1, (196f32 / 32.0).sqrt()),
        ("{ type = 'conv', channels = 4, kernel = 3, activation = 'relu' }", 0, 1.0),
    ];
    for (layer, axis, cap) in layers {
        folder.write("own.toml", format!("[model]\nencoder = [{layer}]\n[train]\nl1 = 0.3\nlearning_rate = 0.03"));
        let data = npy("|u1", false, &[IMAGES, 14, 14], &levels());
        let lengths = |flags: &str| {
            train(&folder, &data, &format!("own.toml --set batch_size=8 --no-reports {flags}"));
            let model = Model::load(folder.path("m.safetensors")).unwrap();
            let weight = &model.weights()["decoder.0.weight"];
            let (mut squares, run) = (vec![0.0; weight.dims()[axis]], weight.dims()[axis + 1..].iter().product());
            for (unit, values) in (0..squares.len()).cycle().zip(weight.values().chunks(run)) {
                squares[unit] += values.iter().map(|value| value * value).sum::<f32>();
            }
            Vec::from_iter(squares.into_iter().map(f32::sqrt))
        };
        let (first, last) = (lengths("--set epochs=0"), lengths(""));
        let growth = last.iter().zip(first).map(|(last, first)| last / first.max(cap)).fold(0.0, f32::max);
        assert!((growth - 1.0).abs() < 1e-3, "{last:?} against {cap}");

        // A decoder that has grown already is not cut down.
        let grown = lengths("--set l1=0 --set learning_rate=0.1");
        assert!(grown.iter().any(|&length| length > 1.2 * cap), "{grown:?}");
        std::fs::rename(folder.path("m.safetensors"), folder.path("grown.safetensors")).unwrap();
        assert_close(&lengths("--init grown.safetensors --set epochs=1 --set learning_rate=1e-6"), &grown, 1e-2);
    }
}

#[test]
fn a_sigmoid_that_is_asked_for_gets_data_within_its_reach() {
    let (folder, data) = (Folder::new(), floats(&[300, 6], &plane(300, 50.0, 0)));
    for recipe in ["--set epochs=20", "sparse --set l1=0.001 --set epochs=60"] {
        let found = relative_error(&train(&folder, &data, &format!("{recipe} --set output=sigmoid")));
        assert!(found < 0.1, "{recipe}: {found}");
    }
}

#[test]
fn a_model_goes_on_to_learn_data_beyond_its_range() {
    let (folder, dims) = (Folder::new(), [IMAGES, 14, 14]);
    let array =
        |gain: f32, shift: f32| floats(&dims, &Vec::from_iter(levels().iter().map(|&it| f32::from(it) * gain + shift)));
    train(&folder, &array(1.0, 0.0), "--set epochs=6 --no-reports");
    std::fs::rename(folder.path("m.safetensors"), folder.path("first.safetensors")).unwrap();
    folder.write("y.npy", array(0.01, 1000.0));
    for (gain, flags) in [(4.0, ""), (4.0, "--keep 1"), (0.01, ""), (1.0, "--targets y.npy")] {
        let found = relative_error(&train(&folder, &array(gain, 0.0), &format!("--init first.safetensors {flags}")));
        assert!(found < 0.5, "{gain} {flags}: {found}");
    }
}
