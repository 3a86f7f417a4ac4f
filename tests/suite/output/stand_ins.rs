//! A checkpoint in a model's place, and a document that says nothing in an example's.

use autoenc::model::Model;
use autoenc::run::{DataFiles, Training};
use serde_json::{Value, json};

use crate::device::gpu;
use crate::run::folder::{Folder, plane};
use crate::run::training::run_for;

#[test]
fn a_checkpoint_works_as_its_model() {
    let folder = Folder::new();
    folder.training("a", &[]).run(&gpu(), &()).unwrap();
    folder.succeeds("encode a.safetensors data.npy --out model.npy");
    folder.succeeds("encode a.checkpoint data.npy --out checkpoint.npy");
    assert_eq!(folder.rows("checkpoint.npy", 2), folder.rows("model.npy", 2));
    assert_eq!(folder.json("inspect a.checkpoint"), folder.json("inspect a.safetensors"));
    let old = Model::from_bytes(include_bytes!("../../fixtures/checkpoint-v1.checkpoint")).unwrap();
    assert_eq!(old.recipe().train.epochs, 200);
}

#[test]
fn under_early_stopping_a_checkpoint_is_the_model_of_its_best_epoch() {
    let folder = Folder::new();
    folder.write_rows("elsewhere.npy", &plane(4, -3.0, 1));
    let validation = Some(DataFiles::new(folder.path("elsewhere.npy")));
    let training = Training { validation, ..folder.training("a", &["patience=3", "epochs=30"]) };
    let summary = training.run(&gpu(), &()).unwrap();
    assert!(summary.best_epoch.unwrap() + 1 < summary.epochs.len());
    // An epoch has four steps, and this run stops one short of the end.
    run_for(&Training { out: Some(folder.path("b")), ..training }, 4 * summary.epochs.len() as u64 - 1).unwrap_err();
    let [finished, broken] = ["a.safetensors", "b.checkpoint"].map(|name| Model::load(folder.path(name)).unwrap());
    assert_eq!(broken.weights(), finished.weights());
}

#[test]
fn a_document_with_no_known_word_has_no_class_and_is_not_judged() {
    let folder = Folder::new();
    let lines = |documents: &[(&str, &str)]| {
        String::from_iter(
            documents.iter().map(|(label, text)| format!("{}\n", json!({ "label": label, "text": text }))),
        )
    };
    let known = [("food", "oven flour"), ("sea", "keel mast"), ("food", "flour butter"), ("sea", "mast tide")];
    folder.write("known.jsonl", lines(&known.repeat(3)));
    folder.write("mixed.jsonl", lines(&known.repeat(3)) + &lines(&[("food", "zebra"), ("sea", "giraffe")]));
    folder.write("linear.toml", "model.encoder = [{ type = 'dense', units = 3 }]\ntrain.epochs = 0");
    folder.succeeds("train linear.toml --data known.jsonl --no-reports --out m");
    folder.succeeds("finetune m --data known.jsonl --set epochs=1 --no-reports --out c");

    for how in ["c DATA", "m DATA --examples DATA"] {
        let found = &folder.json(&format!("classify {}", how.replace("DATA", "mixed.jsonl")))["predictions"];
        assert_eq!([11, 12, 13].map(|row| found[row]["class"] == Value::Null), [false, true, true], "{how}");
    }
    for how in ["evaluate c DATA", "few-shot m DATA --examples DATA", "few-shot m DATA --shots 1 --ways 2 --episodes 3"]
    {
        let evaluate = |data| folder.json(&how.replace("DATA", data));
        assert_eq!(evaluate("mixed.jsonl"), evaluate("known.jsonl"), "{how}");
    }
    let summary = folder.json("finetune m --data known.jsonl --validation mixed.jsonl --set epochs=1 --out d");
    assert_eq!(summary["classification"]["examples"], 12);
    folder.succeeds("classify c mixed.jsonl --out classes.npy");
    assert_eq!(autoenc::data::read_labels(folder.path("classes.npy")).unwrap().classes[12..], [-1, -1]);
    folder.succeeds("classify c mixed.jsonl --probabilities --out chances.npy");
    assert_eq!(folder.rows("chances.npy", 2)[24..], [0.0; 4]);

    folder.write("mixed.jsonl", lines(&known) + &lines(&[("zoo", "zebra")]));
    folder.fails("classify m known.jsonl --examples mixed.jsonl", 1, &["\"zoo\" have no word"]);
}
