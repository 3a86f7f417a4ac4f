//! The file that lists a run's several tasks.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::recipe::read_toml;
use crate::train::Sharing;
use crate::{Result, output};

/// Tasks to train at once. Each becomes a model file of its own, and the shared layers are the same in all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskList {
    /// Which end of the encoders is shared.
    #[serde(default)]
    pub shared: Sharing,
    /// How many `dense`, `conv` and `deconv` layers are.
    pub layers: Option<usize>,
    /// The tasks. The first one's optimiser, schedule, batch size and epochs hold for all.
    #[serde(rename = "task")]
    pub tasks: Vec<Task>,
    /// The file that it was read from, which the run will not write over.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

/// One of several tasks.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// The name of its model file, without the extension.
    pub name: String,
    /// Its examples.
    pub data: PathBuf,
    /// What its decoder should give, if not the examples.
    pub targets: Option<PathBuf>,
    /// Its labels file.
    pub labels: Option<PathBuf>,
    /// Its recipe file or built-in recipe, if not the run's.
    pub recipe: Option<PathBuf>,
    /// Changes to that recipe, after the run's.
    #[serde(default)]
    pub set: Vec<String>,
    /// Times its cost; 1 by default.
    pub weight: Option<f32>,
}

impl TaskList {
    /// Reads a TOML file. Its paths count from its own folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (mut list, folder): (Self, _) = (read_toml(path.as_ref())?, output::parent(path.as_ref()));
        for task in &mut list.tasks {
            let recipe = task.recipe.as_mut().filter(|recipe| recipe.extension().is_some());
            let paths = [&mut task.data].into_iter().chain(&mut task.targets).chain(&mut task.labels).chain(recipe);
            paths.for_each(|path| *path = folder.join(&path));
        }
        Ok(Self { file: Some(path.as_ref().into()), ..list })
    }
}
