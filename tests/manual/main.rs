//! Runs the manual's commands and code. It is a binary of its own because it takes minutes, and needs PyTorch.

mod snippets;
mod stand_ins;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use autoenc::recipe::Recipe;

/// Stands before each block of commands. Loops take one turn, and training is cut to two epochs on few rows.
const SHORT_RUNS: &str = r#"
set -e
seq() { echo "$1"; }
autoenc() {
  local more=()
  if [[ $1 == train || $1 == finetune || $1 == multitask ]]; then
    [[ " $* " == *" --data "* || $1 == multitask ]] || more+=(--data images.npy --labels labels.npy)
    [[ $STACKS == *" $2 "* ]] || more+=(--set epochs=2)
    more+=(--force)
  fi
  "$AUTOENC" "$@" "${more[@]}"
}
"#;

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut pages = Vec::from_iter(
        docs.filter(|path| path.is_file()).chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name))),
    );
    pages.sort();
    pages
}

/// The language and the text of each fenced block.
fn blocks(page: &Path) -> Vec<(String, String)> {
    let text = fs::read_to_string(page).unwrap();
    let block = |block: &str| block.split_once('\n').map(|(language, code)| (language.into(), code.into()));
    text.split("```").skip(1).step_by(2).filter_map(block).collect()
}

fn run(mut command: Command, folder: &Path, code: &str) {
    let output = command.current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{code}\nfailed with:\n{}", String::from_utf8_lossy(&output.stderr));
}

/// A page's blocks run in order in one folder, so each page must stand by itself.
fn run_page(page: &Path) {
    let only_pretrains = |name: &&str| Recipe::built_in(name).unwrap().train.epochs == 0;
    let stacks = Vec::from_iter(Recipe::built_ins().map(|(name, _)| name).filter(only_pretrains));
    let folder = tempfile::tempdir().unwrap();
    stand_ins::write(folder.path());
    for (language, code) in blocks(page) {
        match language.as_str() {
            // These build the project and run its tests.
            "sh" if code.starts_with("scripts/") => {}
            "sh" => {
                let mut bash = Command::new("bash");
                bash.args(["-c", &format!("{SHORT_RUNS}{code}")]).env("AUTOENC", env!("CARGO_BIN_EXE_autoenc"));
                bash.env("STACKS", format!(" {} ", stacks.join(" ")));
                run(bash, folder.path(), &code);
            }
            // `python/check` runs these with the package.
            "python" if page.ends_with("python.md") || page.ends_with("README.md") => {}
            "python" => {
                let mut python = Command::new("python3");
                python.args(["-c", &code]);
                run(python, folder.path(), &code);
            }
            "toml" => match code.strip_prefix("# ").and_then(|rest| rest.lines().next()) {
                Some(name) => fs::write(folder.path().join(name), &code).unwrap(),
                None if code.starts_with("[dependencies]") => drop(code.parse::<toml::Table>().unwrap()),
                None => drop(Recipe::from_toml(&code).unwrap().architecture(autoenc::Shape::image(1, 28, 28)).unwrap()),
            },
            // `web/check` runs these in a browser.
            "ts" if page.ends_with("browser.md") => {}
            "rust" => snippets::assert_is_run(&code),
            other => assert_eq!(other, "text", "{} has a block that nothing checks", page.display()),
        }
    }
}

/// One test for each page, so that they run side by side.
macro_rules! pages {
    ($($test:ident: $path:literal),* $(,)?) => {
        const RUN: &[&str] = &[$($path),*];
        $(#[test]
        fn $test() {
            run_page(&Path::new(env!("CARGO_MANIFEST_DIR")).join($path));
        })*
    };
}

pages! {
    readme: "README.md",
    anomalies: "docs/anomalies.md",
    architecture: "docs/architecture.md",
    browser: "docs/browser.md",
    classifiers: "docs/classifiers.md",
    contributing: "docs/contributing.md",
    data: "docs/data.md",
    defects: "docs/defects.md",
    dictionaries: "docs/dictionaries.md",
    discrete_codes: "docs/discrete-codes.md",
    embedding: "docs/embedding.md",
    filling: "docs/filling.md",
    formats: "docs/formats.md",
    getting_started: "docs/getting-started.md",
    images: "docs/images.md",
    importing: "docs/importing.md",
    layers: "docs/layers.md",
    methods: "docs/methods.md",
    outputs: "docs/outputs.md",
    photographs: "docs/photographs.md",
    python: "docs/python.md",
    recipes: "docs/recipes.md",
    renders: "docs/renders.md",
    results: "docs/results.md",
    search: "docs/search.md",
    series: "docs/series.md",
    shaders: "docs/shaders.md",
    stacks: "docs/stacks.md",
    tables: "docs/tables.md",
    text: "docs/text.md",
    training: "docs/training.md",
    transfer: "docs/transfer.md",
    watching: "docs/watching.md",
}

#[test]
fn every_page_with_a_block_is_run() {
    for page in pages().into_iter().filter(|page| !blocks(page).is_empty()) {
        assert!(RUN.iter().any(|path| page.ends_with(path)), "{} is not among the pages", page.display());
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|&letter| letter.is_alphanumeric() || " -_".contains(letter));
        String::from_iter(kept).trim().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        let text = String::from_iter(fs::read_to_string(&page).unwrap().split("```").step_by(2));
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            let is_there =
                if heading.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_heading) };
            assert!(is_there, "{} links to {link}", page.display());
        }
    }
}

#[test]
fn every_flag_and_built_in_recipe_is_in_the_manual() {
    let manual = String::from_iter(pages().iter().map(|page| fs::read_to_string(page).unwrap()));
    let help = |command: &str| {
        let output =
            Command::new(env!("CARGO_BIN_EXE_autoenc")).args(command.split_whitespace()).arg("--help").output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    let all = help("");
    let commands =
        all.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let helps = Vec::from_iter(commands.filter(|&command| command != "help").map(help));
    let flags =
        helps.iter().flat_map(|help| help.split([' ', ',', '\n', ';', ']'])).filter(|word| word.starts_with("--"));
    let names = flags.map(String::from).chain(Recipe::built_ins().map(|(name, _)| format!("`{name}`")));
    assert!(helps.len() > 10);
    assert_eq!(Vec::from_iter(names.filter(|name| !manual.contains(name))), [""; 0]);
}
