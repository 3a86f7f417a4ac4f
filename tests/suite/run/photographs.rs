//! Denoising and enlarging, with PSNR and SSIM.

use std::fs;

use autoenc::Random;
use autoenc::model::Model;
use image::imageops::{FilterType, resize};
use image::{GrayImage, Luma};
use serde_json::Value;

use super::folder::{Folder, assert_has};

/// What scikit-image gives for the pair of the first test, with `gaussian_weights` and without `use_sample_covariance`.
const PSNR: f64 = 15.77642;
const SSIM: f64 = 0.67470;

pub fn save(folder: &Folder, name: &str, image: &GrayImage) {
    fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
    image.save(folder.path(name)).unwrap();
}

pub fn number(found: &Value, key: &str) -> f64 {
    found[key].as_f64().unwrap_or_else(|| panic!("no {key} in {found}"))
}

/// Flat discs with sharp edges.
fn discs([width, height]: [u32; 2], seed: u64) -> GrayImage {
    let mut random = Random::new(seed, 0);
    let discs = [(); 30].map(|()| [width, height, 25, 256].map(|bound| random.below(bound as usize) as u32));
    GrayImage::from_fn(width, height, |x, y| {
        let covers = |disc: &&[u32; 4]| x.abs_diff(disc[0]).pow(2) + y.abs_diff(disc[1]).pow(2) < disc[2].pow(2);
        Luma([discs.iter().find(covers).map_or(128, |disc| disc[3] as u8)])
    })
}

fn is_residual(folder: &Folder) -> bool {
    Model::load(folder.path("m.safetensors")).unwrap().recipe().to_toml().contains("init = \"zeros\"")
}

#[test]
fn psnr_and_ssim_are_those_of_scikit_image() {
    let folder = Folder::new();
    let level = |x: u32, y: u32| (x * x + 3 * x * y + 7 * y) % 200;
    save(&folder, "clean/a.png", &GrayImage::from_fn(21, 16, |x, y| Luma([level(x, y) as u8])));
    save(&folder, "worn/a.png", &GrayImage::from_fn(21, 16, |x, y| Luma([(level(x, y) / 2 + (x * y) % 50) as u8])));
    let pair = "worn --targets clean";
    folder.succeeds(&format!("train photo-denoising --data {pair} --set epochs=0 --set loss=ssim --out m.safetensors"));
    let found = folder.json(&format!("evaluate m.safetensors {pair}"));
    // The model starts by doing nothing.
    for (key, wanted) in [("psnr", PSNR), ("ssim", SSIM)] {
        for key in [key.into(), format!("{key}_of_baseline")] {
            assert!((number(&found, &key) - wanted).abs() < 1e-4, "{key} of {found}");
        }
    }
    assert!((number(&found, "loss") / (11.0 * 6.0) - (1.0 - SSIM)).abs() < 1e-4, "{found}");
    assert_has(&folder.succeeds(&format!("evaluate m.safetensors {pair}")), &["no better than the input"]);

    let flags = "--set epochs=60 --set loss=ssim --set noise=none --set augment=[] --no-reports --force";
    folder.succeeds(&format!("train photo-denoising --data {pair} {flags} --out m.safetensors"));
    assert!(number(&folder.json(&format!("evaluate m.safetensors {pair}")), "ssim") > SSIM + 0.1);
    folder.fails("train recipe.toml --data data.npy --set loss=ssim --out n.safetensors", 1, &["needs an image"]);
}

#[test]
fn noise_on_photographs_gives_the_denoiser_without_a_recipe() {
    let folder = Folder::new();
    (0..3).for_each(|seed| save(&folder, &format!("clean/{seed}.png"), &discs([150, 131], seed)));
    let line = "--data clean --set noise.type=gaussian --set noise.std=0.1 --out m.safetensors --force";
    let summary = folder.json(&format!("train {line} --set epochs=3"));
    let found = &summary["quality"]["fidelity"];
    assert_eq!((&found["images"], &found["baseline"]), (&1.into(), &"noisy input".into()));
    assert!((number(found, "psnr_of_baseline") - 20.0).abs() < 0.2 && number(found, "psnr") > 25.0, "{found}");

    // The noise is in units of white, also on dim images that are too small for patches.
    for seed in 0..3 {
        let dim = GrayImage::from_fn(80, 80, |x, y| Luma([100 + ((x + y + seed) % 9) as u8]));
        save(&folder, &format!("dim/{seed}.png"), &dim);
    }
    let summary = folder.json(&format!("train {} --set epochs=0", line.replace("clean", "dim")));
    assert!((number(&summary["quality"]["fidelity"], "psnr_of_baseline") - 20.0).abs() < 0.3, "{summary}");

    // A penalty asks for a code.
    folder.succeeds(&format!("train {line} --set epochs=0 --set l1=0.1 --no-reports"));
    assert!(!is_residual(&folder));
}

#[test]
fn larger_targets_start_from_bicubic_enlargement_and_improve_on_it() {
    let folder = Folder::new();
    for seed in 0..40 {
        let mut large = discs([32, 32], seed);
        save(&folder, &format!("large/{seed}.png"), &large);
        save(&folder, &format!("small/{seed}.png"), &resize(&large, 16, 16, FilterType::CatmullRom));
        image::imageops::invert(&mut large);
        save(&folder, &format!("negative/{seed}.png"), &large);
    }
    let gain = |epochs: usize| {
        let line = format!("train --data small --targets large --set epochs={epochs} --out m.safetensors --force");
        let found = &folder.json(&line)["quality"]["fidelity"];
        assert_eq!(found["baseline"], "bicubic enlargement");
        number(found, "psnr") - number(found, "psnr_of_baseline")
    };
    let (untrained, trained) = (gain(0), gain(20));
    assert!(untrained.abs() < 1e-3 && trained > 1.0, "{untrained} and {trained}");

    // Adding the input is of no use for targets that are unlike it.
    folder.succeeds("train --data small --targets negative --set epochs=0 --no-reports --out m.safetensors --force");
    assert!(!is_residual(&folder));
}
