//! `autoenc fill`.

use std::path::PathBuf;

use crate::Result;
use crate::report::{FillCheck, FillError};
use crate::run::{Filled, Output, SavedModel};
use clap::Args;

use super::console::Console;
use super::options::{Globals, Overrides};
use super::text::{columns, counted, number, percent, printable};

#[derive(Args)]
pub struct Fill {
    /// A model that was trained on a table
    model: PathBuf,
    /// A table with empty cells
    table: PathBuf,
    /// A .csv or .tsv file
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Replace an existing file
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    overrides: Overrides,
}

impl Fill {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let model = SavedModel::load(self.model, console)?.with_overrides(&self.overrides.assignments())?;
        let found = model.fill(&globals.gpu()?, &self.table, &Output { path: self.out, force: self.force })?;
        console.answer(&found, &describe(&found))
    }
}

fn describe(Filled { out, examples, cells, unfilled, check, .. }: &Filled) -> String {
    let mut lines = vec![format!(
        "Filled {} in {}, and wrote {}.",
        counted(*cells, "cell"),
        counted(*examples, "row"),
        out.display()
    )];
    if !unfilled.is_empty() {
        lines.push(format!(
            "The model does not see these columns, whose holes stay: {}.",
            printable(&unfilled.join(", "))
        ));
    }
    lines.extend(check.iter().map(|check| compare(check, "this table, which flatters a model that was trained on it")));
    lines.join("\n")
}

/// `place` tells where the hidden cells are from.
pub fn compare(check: &FillCheck, place: &str) -> String {
    let line = |name: &str, FillError { rmse, accuracy, .. }| {
        [format!("  {name}"), rmse.map_or_else(String::new, number), accuracy.map_or_else(String::new, percent)]
    };
    let title = |found: Option<f64>, title: &str| found.map_or_else(String::new, |_| title.into());
    let rows = [
        [String::new(), title(check.model.rmse, "error of numbers"), title(check.model.accuracy, "categories right")],
        line("this model", check.model),
        line("the 5 nearest rows", check.neighbours),
        line("the column's mean", check.mean),
    ];
    let verdict = if check.loses { "\nThe nearest rows fill this table better than the model does." } else { "" };
    format!("\nFilling {} hidden in {place}:\n{}{verdict}", counted(check.cells, "cell"), columns(&rows))
}
