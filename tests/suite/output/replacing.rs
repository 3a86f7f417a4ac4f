//! An input is never replaced, and any other file only with `--force`.

use std::fs;

use autoenc::Shape;
use autoenc::data::{Destination, Transform};

use super::{TABLE, TRAIN, assert_keeps, hidden, with_models};
use crate::data::files::{assert_refused, npy};
use crate::run::folder::{Folder, ROWS};

const INPUT: &str = "is one of the inputs";

#[test]
fn no_spelling_of_an_input_s_path_gets_it_replaced() {
    let folder = with_models();
    folder.succeeds("index p photos --out i");
    let photo = "photos/dark/10.png";
    for (name, line) in [
        ("t.csv", "encode m t.csv --out"),
        ("t.csv", "reconstruct m t.csv --out"),
        ("t.csv", "decode m t.csv --out"),
        ("t.csv", "score m t.csv --out"),
        ("t.csv", "score m data.npy --reference t.csv --out"),
        ("t.csv", "score m data.npy --baseline t.csv --out"),
        ("t.csv", "index m t.csv --out"),
        ("t.csv", "classify m data.npy --examples t.csv --out"),
        ("t.csv", "train --data t.csv --out"),
        ("t.csv", "train --data data.npy --validation t.csv --out"),
        ("m", "export m --out"),
        ("m", "stream m t.csv --out"),
        ("m", "finetune m --data t.csv --out"),
        ("recipe.toml", "train recipe.toml --data t.csv --out"),
        (photo, "score p photos --sheet"),
        (photo, "search i --like 0 --sheet"),
        (photo, "search i photos/light --evaluate --plot"),
    ] {
        assert_keeps(&folder, name, &format!("{line} new/../{name} --force"), INPUT);
    }
    assert_keeps(&folder, photo, "reconstruct p photos --out new/../photos --force", INPUT);
}

#[test]
fn inputs_that_no_flag_names_are_kept_too() {
    let folder = with_models();
    folder.write("images.npy", folder.read("data.npy"));
    folder.write("labels.npy", npy("|u1", false, &[ROWS], &[1; ROWS]));
    for line in ["encode m images.npy", "index m images.npy", "train --data images.npy"] {
        assert_keeps(&folder, "labels.npy", &format!("{line} --out labels.npy --force"), INPUT);
    }

    folder.write("text.npy", folder.read("m"));
    let zero_shot = "classify m t.csv --examples t.csv --descriptions t.csv --text-model text.npy";
    assert_keeps(&folder, "text.npy", &format!("{zero_shot} --out text.npy --force"), INPUT);

    folder.write("a.recipe.toml", "[[task]]\nname = 'a'\ndata = 't.csv'\n[[task]]\nname = 'b'\ndata = 't.csv'\n");
    assert_keeps(&folder, "a.recipe.toml", "multitask a.recipe.toml --out . --force", INPUT);

    folder.succeeds("index m t.csv --out i");
    assert_keeps(&folder, "t.csv", "search i data.npy --out t.csv --force", INPUT);
}

#[test]
fn every_output_needs_force_to_replace_a_file() {
    let folder = with_models();
    folder.succeeds("index p photos --out i");
    folder.succeeds("encode m t.csv --out codes.npy");
    folder.succeeds("finetune m --data t.csv --set epochs=0 --no-reports --out c");
    folder.succeeds("train variational --data photos --set epochs=0 --no-reports --out v");
    for (line, name) in [
        ("encode m t.csv --out", "old.csv"),
        ("decode m codes.npy --out", "old.npy"),
        ("reconstruct p photos/dark/10.png --out", "old.png"),
        ("sample v --count 4 --out", "old.png"),
        ("classify c t.csv --out", "old.npy"),
        ("classify c t.csv --probabilities --out", "old.csv"),
        ("classify m t.csv --examples t.csv --out", "old.csv"),
        ("score m t.csv --out", "old.csv"),
        ("score p photos --sheet", "old.png"),
        ("search i photos --out", "old.csv"),
        ("search i photos --sheet", "old.png"),
        ("search i photos --evaluate --plot", "old.png"),
        ("export m --out", "old.onnx"),
        ("index m t.csv --out", "old.index"),
    ] {
        folder.write(name, "somebody's");
        assert_keeps(&folder, name, &format!("{line} {name}"), "already exists");
        folder.succeeds(&format!("{line} {name} --force"));
        assert_ne!(folder.read(name), b"somebody's", "`{line}`");
    }
    assert_eq!(hidden(&folder, "."), [""; 0]);
}

#[test]
fn a_first_run_keeps_what_lies_beside_its_model() {
    let folder = with_models();
    let (train, stream) = ("train --data data.npy --set epochs=2", "stream m data.npy --window 20");
    for (line, name) in [
        (train, "a.samples.png"),
        (train, "b.metrics.csv"),
        (train, "c.recipe.toml"),
        (stream, "d.drift.csv"),
        (stream, "e.loss.png"),
    ] {
        let line = format!("{line} --out {}.safetensors", &name[..1]);
        folder.write(name, "somebody's");
        assert_keeps(&folder, name, &line, &format!("{name} already exists"));
        if line.starts_with(train) {
            assert_keeps(&folder, name, &format!("{line} --resume"), &format!("{name} already exists"));
        }
        folder.succeeds(&format!("{line} --force"));
        assert!(fs::read(folder.path(name)).ok().is_none_or(|now| now != b"somebody's"), "{name}");
    }
}

#[test]
fn a_resumed_run_replaces_its_own_files() {
    let folder = Folder::new();
    let train = format!("{TRAIN} --out m.safetensors --resume");
    folder.succeeds(&train);
    let files = folder.list(".");
    assert!(files.contains(&"m.loss.png".into()));
    folder.succeeds(&train);
    assert_eq!(folder.list("."), files);
}

#[test]
fn an_output_is_refused_before_the_data_is_read() {
    let folder = with_models();
    folder.succeeds("index m data.npy --out i");
    for line in ["encode m", "reconstruct m", "score m", "index m", "search i", "classify m --examples data.npy"] {
        folder.fails(&format!("{line} absent.npy --out t.csv"), 1, &["t.csv already exists"]);
    }
}

#[test]
fn a_failure_leaves_no_new_folder_and_neither_of_two_outputs() {
    let folder = with_models();
    folder.fails("encode m absent.npy --out new/deeper/codes.npy", 1, &["absent.npy"]);
    folder.fails("reconstruct m t.csv --out new/deeper/", 1, &["no image"]);
    folder.fails("score m t.csv --out new/scores.csv --sheet new/worst.png", 1, &["images"]);
    folder.fails("export m --part classifier --out new/m.onnx", 1, &["classifier"]);

    let before = folder.list(".");
    let mut images = Destination::new(folder.path("new/deeper")).images(&Transform::default()).unwrap();
    images.write("a/b", Shape::image(1, 1, 1), &[1.0]).unwrap();
    drop(images);
    assert_eq!(folder.list("."), before);
}

#[test]
fn a_path_through_a_missing_folder_means_the_same_to_every_check() {
    let folder = with_models();
    let before = folder.list(".").len();
    folder.succeeds("encode m t.csv --out new/../codes.csv");
    assert_eq!(folder.list(".").len(), before + 1);
    assert_keeps(&folder, "codes.csv", "encode m t.csv --out new/../codes.csv", "already exists");
    let train = format!("{TRAIN} --no-reports --resume --out new/../a.safetensors");
    folder.succeeds(&train);
    assert!(folder.succeeds(&train).contains("already finished") && !folder.path("new").exists());
}

#[test]
fn a_file_is_locked_while_it_is_written_and_one_that_appears_meanwhile_is_kept() {
    let folder = Folder::new();
    let name = "c".repeat(240) + ".csv";
    let destination = Destination::new(folder.path(&name));
    let mut writer = destination.codes(1, 1).unwrap();
    assert_refused(destination.clone().overwrite(true).codes(1, 1), &["another run is writing"]);
    writer.write(&[1.0]).unwrap();
    folder.write(&name, TABLE);
    assert_refused(writer.finish(), &["already exists"]);
    assert_eq!((folder.text(&name), hidden(&folder, ".")), (TABLE.into(), vec![]));
}
