//! What reaches the terminal.

use autoenc::recipe::Recipe;

use super::{TABLE, with_models};
use crate::run::folder::{Folder, assert_has};

/// Clears the screen twice: by an escape, and by the one character that stands for that and the bracket.
const SEQUENCES: &str = "\u{1b}[2J\u{9b}2J";
const SHOWN: &str = "\\u001b[2J\\u009b2J";

/// Both streams of a command, which are checked to hold no control character but line feeds.
#[track_caller]
fn printed(folder: &Folder, line: &str) -> String {
    let output = folder.command(line).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(text.chars().all(|letter| letter == '\n' || !letter.is_control()), "{text:?}");
    text
}

#[test]
fn an_escape_sequence_is_shown_as_text() {
    let folder = with_models();
    let class = format!("x{SEQUENCES}");
    folder.write("t.csv", TABLE.replace('x', &class));
    folder.write("key.toml", format!("{}\"{SHOWN}\" = 1", folder.text("recipe.toml")));
    folder.write("value.toml", format!("{}[data]\nlabel = \"{SHOWN}\"", folder.text("recipe.toml")));
    printed(&folder, "finetune m --data t.csv --set epochs=1 --no-reports --out c");
    for line in [
        "evaluate c t.csv",
        "classify m t.csv --examples t.csv",
        "score m t.csv",
        &format!("encode m {SEQUENCES}.npy --out codes.npy"),
        "inspect key.toml",
        &format!("inspect default --set loss={SEQUENCES}"),
        &format!("encode --{SEQUENCES}"),
        &format!("sample m --count {SEQUENCES}"),
    ] {
        assert_has(&printed(&folder, line), &[SHOWN]);
    }

    let found: serde_json::Value = serde_json::from_str(&printed(&folder, "evaluate c t.csv --json -q")).unwrap();
    assert_eq!(found["classes"][0], class);
    let recipe = Recipe::from_toml(&printed(&folder, "inspect value.toml --toml")).unwrap();
    assert_eq!(recipe.data.label.as_deref(), Some(SEQUENCES));
}

#[test]
fn help_and_version_go_to_standard_output() {
    let folder = Folder::new();
    assert_has(&folder.succeeds("classify --help"), &["Usage: autoenc", "--force"]);
    assert_eq!(folder.succeeds("--version"), format!("autoenc {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_wrong_override_is_blamed_alone_and_briefly() {
    let fault = |all: &[&str]| Recipe::built_in("default").unwrap().set_all(all).unwrap_err().to_string();
    for all in [&["epochs=1", "seed=-1"][..], &["seed=-1", "epochs=1", "loss=mse"], &["seed=-1", "seed=-1"]] {
        assert!(fault(all).starts_with("cannot set `seed=-1`: train.seed: "), "{}", fault(all));
    }
    let unknown = fault(&["epochs=1", "top_k=3"]);
    assert!(unknown.starts_with("cannot set `top_k=3`: unknown key") && unknown.len() < 100, "{unknown}");
}
