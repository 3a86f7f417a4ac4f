//! A scratch folder with a tiny recipe and its data, for the tests of runs and commands.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use autoenc::data::{Dataset, Destination, Transform, read_codes};
use autoenc::run::{DataFiles, RecipeSource, Training};
use autoenc::{Random, Shape};
use serde_json::Value;
use tempfile::TempDir;

/// It has every kind of state that a checkpoint must keep: moments, a schedule, statistics and random streams.
pub const RECIPE: &str = r#"
[model]
encoder = [{ type = "dropout", rate = 0.05 }, { type = "dense", units = 2 }, { type = "batch_norm" }]

[train]
learning_rate = 0.05
schedule = "cosine"
batch_size = 10
epochs = 8
"#;
pub const ROWS: usize = 40;
pub const WIDTH: usize = 6;

/// Rows that lie in a plane round `centre`, and so suit a code of two values.
pub fn plane(rows: usize, centre: f32, seed: u64) -> Vec<f32> {
    let mut random = Random::new(seed, 0);
    let row = |_| {
        let (a, b) = (random.normal(), random.normal());
        [a, b, a + b, a - b, -a, 0.5 * b].map(|value| value + centre)
    };
    (0..rows).flat_map(row).collect()
}

pub struct Folder(TempDir);

impl Folder {
    /// Holds `recipe.toml` and `data.npy`.
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("recipe.toml", RECIPE);
        folder.write_rows("data.npy", &plane(ROWS, 1.0, 0));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn write_rows(&self, name: &str, values: &[f32]) {
        let destination = Destination::new(self.path(name)).overwrite(true);
        let mut file =
            destination.examples(values.len() / WIDTH, Shape::Features(WIDTH), &Transform::default()).unwrap();
        file.write(values).unwrap();
        file.finish().unwrap();
    }

    pub fn write_examples(&self, name: &str, examples: &dyn Dataset) {
        let mut file = Destination::new(self.path(name))
            .examples(examples.len(), examples.shape(), &Transform::default())
            .unwrap();
        (0..examples.len()).for_each(|row| file.write(&examples.values(row).unwrap()).unwrap());
        file.finish().unwrap();
    }

    pub fn rows(&self, name: &str, width: usize) -> Vec<f32> {
        read_codes(self.path(name), width).unwrap().into_values()
    }

    /// The sorted names in one of its folders, hidden ones included.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A run of its recipe on its data, to `{out}.safetensors`, without reports.
    pub fn training(&self, out: &str, overrides: &[&str]) -> Training {
        Training {
            recipe: RecipeSource::Named(self.path("recipe.toml")),
            overrides: overrides.iter().map(|&text| text.into()).collect(),
            data: Some(DataFiles::new(self.path("data.npy"))),
            out: Some(self.path(&format!("{out}.safetensors"))),
            reports: false,
            ..Training::default()
        }
    }

    pub fn assert_same_run(&self, a: &str, b: &str) {
        for table in ["metrics", "steps"] {
            assert_eq!(self.text(&format!("{a}.{table}.csv")), self.text(&format!("{b}.{table}.csv")));
        }
        assert!(self.read(&format!("{a}.safetensors")) == self.read(&format!("{b}.safetensors")), "the models differ");
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_autoenc"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn succeeds(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("{line} --json"))).unwrap()
    }

    /// Checks that a command exits with `code`, mentions `parts`, and leaves no file behind.
    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, parts: &[&str]) {
        let (before, output) = (self.list("."), self.command(line).output().unwrap());
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), &[][..]), "`{line}`");
        assert_has(&String::from_utf8_lossy(&output.stderr), parts);
        assert_eq!(self.list("."), before, "`{line}`");
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}

#[track_caller]
pub fn assert_close(got: &[f32], wanted: &[f32], tolerance: f32) {
    assert_eq!(got.len(), wanted.len());
    for (at, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        assert!((got - wanted).abs() <= tolerance, "value {at} is {got}, not {wanted}");
    }
}
