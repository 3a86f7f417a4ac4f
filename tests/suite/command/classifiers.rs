//! `finetune`, `classify` and `evaluate`, with labels from a column, a file and sub-folders.

use autoenc::data::{Destination, read_labels};
use autoenc::model::Model;
use autoenc::run::{DataFiles, RecipeSource, Training};
use image::GrayImage;
use serde_json::json;

use crate::device::gpu;
use crate::recipe::text::assert_mentions;
use crate::run::folder::{Folder, ROWS, WIDTH, assert_has, plane};
use crate::run::training::run_for;

const QUICK: &str = "--set epochs=15 --set batch_size=8 --set learning_rate=0.1 --no-reports";

/// Two clusters, which alternate row by row.
fn clusters() -> Vec<f32> {
    let values = plane(ROWS, 0.0, 0).into_iter().enumerate();
    values.map(|(at, value)| 0.1 * value + (at / WIDTH % 2) as f32).collect()
}

/// A folder whose `m.safetensors` is an autoencoder of the data that `write` leaves in `data`.
fn with_model(data: &str, write: impl FnOnce(&Folder)) -> Folder {
    let folder = Folder::new();
    folder.write(
        "recipe.toml",
        "model.encoder = [{ type = 'dense', units = 2 }]\n[train]\nbatch_size = 8\nvalidation_split = 0",
    );
    write(&folder);
    Training { data: Some(DataFiles::new(folder.path(data))), ..folder.training("m", &[]) }.run(&gpu(), &()).unwrap();
    folder
}

fn table(label: impl Fn(usize) -> &'static str) -> String {
    let line = |(row, values): (usize, &[f32])| {
        format!("r{row},{},{}\n", Vec::from_iter(values.iter().map(f32::to_string)).join(","), label(row))
    };
    format!("id,a,b,c,d,e,f,label\n{}", String::from_iter(clusters().chunks(WIDTH).enumerate().map(line)))
}

#[test]
fn a_column_with_few_labels_makes_a_classifier() {
    let name = |row: usize| ["=low", "high"][row % 2];
    let folder =
        with_model("few.csv", |folder| folder.write("few.csv", table(|row| if row < 4 { name(row) } else { "" })));
    folder.write("all.csv", table(name));
    let summary = folder.succeeds(&format!("finetune m.safetensors --data few.csv --out c.safetensors {QUICK}"));
    assert_has(&summary, &["4 of the 40 training rows have a label", "takes them 3 times", "none are held out"]);

    let found = folder.json("evaluate c.safetensors all.csv");
    assert_eq!((&found["examples"], &found["accuracy"]), (&json!(40), &json!(1.0)));
    assert_eq!((&found["classes"], &found["confusion"]), (&json!(["=low", "high"]), &json!([[20, 0], [0, 20]])));
    assert_has(&folder.succeeds("evaluate c.safetensors few.csv"), &["100.00%", "want of a label  36", "high"]);

    let last = &folder.json("classify c.safetensors few.csv")["predictions"][39];
    assert_eq!([&last["row"], &last["name"], &last["class"]], [&json!(39), &json!("r39"), &json!("high")]);
    folder.succeeds("classify c.safetensors few.csv --out classes.csv");
    assert_has(&folder.text("classes.csv"), &["\"predicted\",\"probability\"", "\"r38\",\"\",\"'=low\","]);
    folder.succeeds("classify c.safetensors few.csv --out chances.npy --probabilities");
    assert!(folder.rows("chances.npy", 2).chunks(2).all(|row| (row[0] + row[1] - 1.0).abs() < 1e-5));

    folder.write("kinds.csv", table(name).replace(",label", ",kind"));
    folder.fails("evaluate c.safetensors kinds.csv", 1, &["--set data.label=NAME"]);
    assert_eq!(folder.json("evaluate c.safetensors kinds.csv --set data.label=kind"), found);
    folder.fails("evaluate c.safetensors all.csv --set data.label=kind", 1, &["has none"]);

    folder.write("new.csv", table(|row| ["=low", "high", "middle"][row % 3]));
    folder.fails("evaluate c.safetensors new.csv", 1, &["row 2", "middle"]);
    folder.fails("reconstruct c.safetensors few.csv --out r.npy", 1, &["without a decoder"]);
    folder.fails("classify m.safetensors few.csv", 1, &["no classifier", "finetune"]);
    let finetune = "finetune m.safetensors --data few.csv --out d.safetensors";
    folder.fails(&format!("{finetune} --set data.label=F"), 1, &["one of the model's inputs"]);
    folder.fails(&format!("{finetune} --set scaling=min_max"), 1, &["data.scaling", "settled"]);
    folder.fails("finetune m.safetensors --data few.csv --out m.safetensors --force", 1, &["one of the inputs"]);
}

fn write_labels(folder: &Folder, name: &str, class: impl Fn(usize) -> usize) {
    let rows = Vec::from_iter((0..ROWS).map(|row| (class(row), 1.0)));
    Destination::new(folder.path(name)).predictions(&["0", "1", "-1"].map(String::from), &rows).unwrap();
}

#[test]
fn fine_tuning_on_a_labels_file_resumes_and_keeps_frozen_layers() {
    let folder = with_model("data.npy", |folder| folder.write_rows("data.npy", &clusters()));
    write_labels(&folder, "labels.npy", |row| row % 2);
    let job = |out: &str, labels: &str, from_scratch| Training {
        recipe: RecipeSource::FineTuning { model: folder.path("m.safetensors"), from_scratch },
        data: Some(DataFiles { labels: Some(folder.path(labels)), ..DataFiles::new(folder.path("data.npy")) }),
        ..folder.training(out, &["epochs=6", "batch_size=8", "learning_rate=0.3", "validation_split=0.2", "freeze=1"])
    };
    let summary = job("a", "labels.npy", false).run(&gpu(), &()).unwrap();
    assert_eq!(summary.epochs[5].held_out_accuracy, Some(1.0));
    run_for(&job("b", "labels.npy", false), 5).unwrap_err();
    write_labels(&folder, "other.npy", |row| row / 20);
    assert_mentions(run_for(&job("b", "other.npy", false), 99).unwrap_err(), &["in: the training labels."]);
    run_for(&job("b", "labels.npy", false), 99).unwrap();
    folder.assert_same_run("a", "b");

    job("s", "labels.npy", true).run(&gpu(), &()).unwrap();
    let weights = |name: &str| Model::load(folder.path(&format!("{name}.safetensors"))).unwrap().weights().clone();
    let [source, tuned, scratch] = ["m", "a", "s"].map(|name| weights(name)["encoder.0.weight"].clone());
    assert!(source == tuned && source != scratch);
    assert!(weights("a").keys().eq(["encoder.0.bias", "encoder.0.weight", "head.bias", "head.weight"]));

    folder.succeeds("classify a.safetensors data.npy --out found.npy");
    assert_eq!(read_labels(folder.path("found.npy")).unwrap(), read_labels(folder.path("labels.npy")).unwrap());
    assert_eq!(folder.json("evaluate a.safetensors data.npy --labels other.npy")["accuracy"], 0.5);
    folder.fails("evaluate a.safetensors data.npy", 1, &["--labels"]);
    write_labels(&folder, "none.npy", |_| 2);
    write_labels(&folder, "one.npy", |_| 1);
    let finetune = "finetune m.safetensors --data data.npy --out d.safetensors";
    folder.fails(finetune, 1, &["needs labels"]);
    folder.fails(&format!("{finetune} --labels none.npy"), 1, &["no row has a label"]);
    folder.fails(&format!("{finetune} --labels one.npy"), 1, &["one class"]);
}

#[test]
fn a_hybrid_learns_from_sub_folders_and_from_the_images_beside_them() {
    let folder = with_model("images", |folder| {
        for (row, values) in clusters().chunks(WIDTH).enumerate() {
            let place = folder.path("images").join(if row < 8 { ["dark", "light"][row % 2] } else { "unlabelled" });
            std::fs::create_dir_all(&place).unwrap();
            let pixels = values.iter().map(|value| (64.0 + 128.0 * value) as u8).collect();
            GrayImage::from_raw(3, 2, pixels).unwrap().save(place.join(format!("{row:02}.png"))).unwrap();
        }
    });
    let train = "train recipe.toml --data images --set reconstruction=1 --out h.safetensors";
    assert_has(
        &folder.succeeds(&format!("{train} {QUICK}")),
        &["8 of the 40 training rows have a label, of 2 classes"],
    );
    let found = folder.json("evaluate h.safetensors images");
    assert_eq!((&found["accuracy"], &found["reconstruction"]["examples"]), (&json!(1.0), &json!(40)));
    let lines = folder.succeeds("classify h.safetensors images/unlabelled");
    assert_has(&lines, &["38.png  dark", "39.png  light"]);
}

#[test]
fn a_classifier_takes_large_images_whole() {
    let folder = with_model("photos", |folder| {
        for (name, level) in [("a/0", 10), ("a/1", 30), ("b/0", 200), ("b/1", 220)] {
            let place = folder.path(&format!("photos/{name}.png"));
            std::fs::create_dir_all(place.parent().unwrap()).unwrap();
            GrayImage::from_pixel(130, 64, [level].into()).save(place).unwrap();
        }
        folder.write("recipe.toml", format!("{}\nepochs = 0", folder.text("recipe.toml")));
    });
    assert!(Model::load(folder.path("m.safetensors")).unwrap().preprocessing().input.patches);
    for (out, start) in
        [("a", "finetune m.safetensors --set fit=pad"), ("b", "train recipe.toml --set classifier.dropout=0")]
    {
        let summary =
            folder.json(&format!("{start} --data photos --set epochs=0 --no-reports --out {out}.safetensors"));
        assert_eq!(summary["training_examples"], 4, "{start}");
        assert!(!Model::load(folder.path(&format!("{out}.safetensors"))).unwrap().preprocessing().input.patches);
    }
    let found = folder.json("classify a.safetensors photos");
    let names = found["predictions"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap());
    assert_eq!(Vec::from_iter(names), ["a/0.png", "a/1.png", "b/0.png", "b/1.png"]);
    let patched = "train recipe.toml --data photos --set classifier.dropout=0 --set patch=8 --out d.safetensors";
    folder.fails(patched, 1, &["data.patch", "whole image"]);
}
