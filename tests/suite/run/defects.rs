//! Scores by the worst patch, their threshold, and heat maps.

use autoenc::Random;
use autoenc::model::Model;
use image::{GrayImage, Luma};
use serde_json::Value;

use super::folder::{Folder, assert_has};
use super::photographs::{number, save};

/// Its output is black, so an image's errors are its own squares.
const BLIND: &str = "[model]
encoder = [{ type = 'conv', channels = 1, kernel = 1 }]
decoder = [{ type = 'conv', channels = 1, kernel = 1, init = 'zeros' }]
[train]
epochs = 0
validation_split = 0.5";

fn weave([width, height]: [u32; 2], seed: u64) -> GrayImage {
    let mut random = Random::new(seed, 0);
    let [across, down] = [(); 2].map(|()| 6.0 * random.uniform());
    GrayImage::from_fn(width, height, |x, y| {
        let level = (0.7 * x as f32 + across).sin() * (0.5 * y as f32 + down).sin();
        Luma([(128.0 + 50.0 * level + 4.0 * random.normal()) as u8])
    })
}

/// Black, with a square of 4x4 at this `level` whose top left corner is 5 from the right and 7 from the bottom.
fn spot([width, height]: [u32; 2], level: u8) -> GrayImage {
    let is_inside = |x, y| (width - 5..width - 1).contains(&x) && (height - 7..height - 3).contains(&y);
    GrayImage::from_fn(width, height, |x, y| Luma([if is_inside(x, y) { level } else { 0 }]))
}

fn scores(found: &Value) -> Vec<f64> {
    found["scores"].as_array().unwrap().iter().map(|score| score.as_f64().unwrap()).collect()
}

/// A heat map's size, and its first hottest pixel.
fn hottest(folder: &Folder, name: &str) -> ([u32; 2], [u32; 2]) {
    let map = image::open(folder.path(name)).unwrap().into_rgb8();
    let (x, y, _) =
        map.enumerate_pixels().min_by_key(|it| -it.2.0.iter().map(|&it| i32::from(it)).sum::<i32>()).unwrap();
    (map.dimensions().into(), [x, y])
}

#[test]
fn the_recipe_flags_thin_scratches_on_images_of_other_sizes() {
    let folder = Folder::new();
    (0..40).for_each(|seed| save(&folder, &format!("good/{seed}.png"), &weave([48, 48], seed)));
    for (seed, size) in (100..110).zip([[48, 48], [71, 40]].into_iter().cycle()) {
        let mut image = weave(size, seed);
        save(&folder, &format!("new/good/{seed}.png"), &image);
        (10..30).for_each(|at| image[(at + 5, at)].0[0] += 40);
        save(&folder, &format!("new/scratched/{seed}.png"), &image);
    }
    let summary = folder.succeeds("train defects --data good --set epochs=3 --out m.safetensors");
    assert_has(&summary, &["AUROC for random scratches", "PCA of small patches"]);
    let found = folder.json("score m.safetensors new --baseline good --maps maps --sheet worst.png --out ranked.csv");
    let flags = Vec::from_iter(scores(&found).into_iter().map(|score| score > number(&found, "threshold")));
    let flagged = |flags: &[bool]| flags.iter().filter(|&&flag| flag).count();
    assert!(flags.len() == 20 && flagged(&flags[..10]) <= 4 && flagged(&flags[10..]) == 10, "{found}");
    assert!(number(&found, "auroc") > 0.99 && number(&found, "auroc_of_pca") > 0.5, "{found}");
    let (size, [x, y]) = hottest(&folder, "maps/scratched/101.png");
    assert!(size == [71, 40] && (15..35).contains(&x) && x.abs_diff(y + 5) < 8, "{x} {y}");
    assert!(folder.text("ranked.csv").replace('"', "").starts_with("row,id,label,score,anomaly,fault_1\n"));
}

#[test]
fn the_score_is_the_worst_patch_s_and_the_threshold_is_a_held_out_image_s() {
    let (folder, levels) = (Folder::new(), [20, 40, 60, 80, 100, 120, 140, 160]);
    folder.write("blind.toml", format!("{BLIND}\nscore_patch = 5\n[data]\npatch = 8"));
    let size = |level: u8| [9 + u32::from(level) / 10, 30 - u32::from(level) / 20];
    levels.iter().for_each(|&level| save(&folder, &format!("spots/{level:03}.png"), &spot(size(level), level)));
    let summary = folder.json("train blind.toml --data spots --set data.patches_per_image=40 --out m.safetensors");
    let found = folder.json("score m.safetensors spots --maps maps");
    for (score, level) in scores(&found).into_iter().zip(levels) {
        assert!((score / (16.0 / 25.0 * (f64::from(level) / 255.0).powi(2)) - 1.0).abs() < 1e-5, "{found}");
    }
    assert_has(found["worst"][0]["faults"][0]["part"].as_str().unwrap(), &["x=23 y=18"]);
    assert_eq!(hottest(&folder, "maps/160.png"), ([25, 22], [21, 16]));

    // With a patch that is a whole image, the run's own held-out error tells which images it held out.
    levels.iter().for_each(|&level| save(&folder, &format!("alike/{level:03}.png"), &spot([8, 8], level)));
    let alike = folder.json("train blind.toml --data alike --out alike.safetensors");
    let usual = |name: &str| Model::load(folder.path(name)).unwrap().usual_errors().unwrap().scores().to_vec();
    let mean = usual("alike.safetensors").iter().map(|&score| f64::from(score) * 25.0 / 4.0).sum::<f64>();
    assert!((mean / number(&alike["quality"], "squared_error") - 1.0).abs() < 1e-5, "{alike}");
    assert_eq!((usual("m.safetensors"), &summary["held_out_examples"]), (usual("alike.safetensors"), &160.into()));

    save(&folder, "tiny/a.png", &GrayImage::from_pixel(3, 2, Luma([255])));
    assert_eq!(scores(&folder.json("score m.safetensors tiny")), [1.0]);
    folder.fails("score m.safetensors spots --maps maps", 1, &["--force"]);
    folder.fails("score m.safetensors spots --maps spots --force", 1, &["one of the inputs"]);
    folder.fails("score m.safetensors spots --maps one.png", 1, &["folder"]);
}

#[test]
fn any_model_of_images_draws_maps_at_their_own_size_and_keeps_its_sum() {
    let folder = Folder::new();
    (0..2).for_each(|at| save(&folder, &format!("spots/{at}.png"), &spot([24, 20], 255)));
    let dense = "encoder=[{type='dense',units=1}] --set decoder=[{type='dense',units=64,init='zeros'},{type='reshape',shape=[1,8,8]}]";
    folder.write("blind.toml", BLIND);
    for (flags, rows) in [
        ("data.patch=8".into(), 18),
        (format!("{dense} --set data.patch=8"), 18),
        ("data.size=12 --set data.fit=pad".into(), 2),
    ] {
        let flags = format!("--set {flags} --set data.background=[0,0,0] --no-reports --force");
        folder.succeeds(&format!("train blind.toml --data spots {flags} --out m.safetensors"));
        assert_eq!(scores(&folder.json("score m.safetensors spots --maps maps --force")).len(), rows);
        let (size, [x, y]) = hottest(&folder, "maps/1.png");
        assert!(size == [24, 20] && (18..23).contains(&x) && (12..17).contains(&y), "{flags}: {x} {y}");
    }
    folder.succeeds("train recipe.toml --data data.npy --no-reports --out rows.safetensors");
    folder.fails("score rows.safetensors data.npy --maps more", 1, &["a model that gives images"]);
    folder.fails("train recipe.toml --data data.npy --set score_patch=3 --out n.safetensors", 1, &["`score_patch`"]);
}
