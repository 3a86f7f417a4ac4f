//! `autoenc multitask`.

use std::path::PathBuf;

use crate::Result;
use crate::run::{RecipeSource, TaskList, Training};
use clap::Args;

use super::console::Console;
use super::options::Globals;
use super::train::RunOptions;

const OUT_HELP: &str = "The folder for the tasks' model files [default: a new folder in runs/]";

#[derive(Args)]
#[command(mut_arg("out", |out| out.value_name("FOLDER").help(OUT_HELP)))]
pub struct Multitask {
    /// A TOML file that names each task's data, and the layers that they share
    tasks: PathBuf,
    /// A recipe file, or the name of a built-in one, for the tasks that name none [default: one that suits the data]
    #[arg(long)]
    recipe: Option<PathBuf>,
    /// Start every task from a model, a checkpoint, or weights saved by PyTorch
    #[arg(long, value_name = "WEIGHTS")]
    init: Option<PathBuf>,
    /// Make a classifier of this model's encoder for every task
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["recipe", "init"])]
    finetune: Option<PathBuf>,
    /// Take that encoder's layers, but start from random weights
    #[arg(long, requires = "finetune", conflicts_with_all = ["recipe", "init"])]
    from_scratch: bool,
    #[command(flatten)]
    run: RunOptions,
}

impl Multitask {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let recipe = match self.finetune {
            Some(model) => RecipeSource::FineTuning { model, from_scratch: self.from_scratch },
            None => self.recipe.map_or(RecipeSource::Chosen, RecipeSource::Named),
        };
        let tasks = Some(TaskList::load(self.tasks)?);
        self.run.run(Training { recipe, init: self.init, tasks, ..Training::default() }, globals, console)
    }
}
