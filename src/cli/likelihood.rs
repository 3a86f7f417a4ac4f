//! `autoenc likelihood`.

use std::path::PathBuf;

use crate::Result;
use crate::run::{LikelihoodReport, SavedModel};
use crate::stack::Annealing;
use clap::Args;

use super::console::Console;
use super::options::{Globals, Overrides};
use super::text::{columns, count};

#[derive(Args)]
pub struct Likelihood {
    /// The model file of an RBM or a deep belief network
    model: PathBuf,
    /// The examples whose likelihood is wanted
    data: PathBuf,
    /// The independent runs of annealed importance sampling
    #[arg(long, value_name = "N", default_value_t = Annealing::default().chains)]
    chains: usize,
    /// The temperatures in each run
    #[arg(long, value_name = "N", default_value_t = Annealing::default().steps)]
    steps: usize,
    /// Decides their random draws
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    overrides: Overrides,
}

impl Likelihood {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let model = SavedModel::load(self.model, console)?.with_overrides(&self.overrides.assignments())?;
        let annealing = Annealing { chains: self.chains, steps: self.steps, seed: self.seed };
        let found = model.likelihood(&globals.gpu()?, &self.data, annealing)?;
        console.answer(&found, &describe(&found))
    }
}

fn describe(found: &LikelihoodReport) -> String {
    let (likelihood, partition) = (found.likelihood, found.likelihood.partition);
    let bound = if likelihood.is_lower_bound { ", at least" } else { "" };
    let table = columns(&[
        ["examples".into(), count(found.examples)],
        [format!("log-likelihood of an example{bound}"), format!("{:.2}", likelihood.log_likelihood)],
        ["free energy of an example".into(), format!("{:.2}", found.free_energy)],
        ["log partition function".into(), format!("{:.2}", partition.log_partition)],
        ["its standard error".into(), format!("{:.2}", partition.standard_error)],
    ]);
    match partition.is_reliable() {
        true => table,
        false => table + "\nA few chains outweigh the others, so the likelihood may be far too high. Raise `--steps`.",
    }
}
