//! `autoenc plot`.

use std::path::PathBuf;

use crate::Result;
use crate::run::{Output, PlottedLine, Plotting};
use clap::Args;

use super::console::Console;
use super::text::{columns, count, number, printable};

#[derive(Args)]
pub struct Plot {
    /// Each run's model file or folder
    #[arg(required = true)]
    runs: Vec<PathBuf>,
    /// The .png file to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Columns of the runs' metrics.csv or steps.csv, such as loss_kl or gradient_norm [default: held_out_loss, or loss]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    measure: Vec<String>,
    /// A phase as those files name it, such as "pretrain encoder.0" [default: each run's latest]
    #[arg(long, value_name = "NAME")]
    phase: Option<String>,
    /// Replace an existing file
    #[arg(long)]
    force: bool,
}

impl Plot {
    pub fn run(self, console: &Console) -> Result<()> {
        let plotting = Plotting { runs: self.runs, measures: self.measure, phase: self.phase };
        let done = plotting.run(&Output { path: self.out, force: self.force })?;
        let row = |PlottedLine { run, measure, reached, last, least, .. }: &PlottedLine| {
            [printable(run), printable(measure), count(*reached as usize), number(*last), number(*least)]
        };
        let heading = ["run", "measure", done.against, "last", "least"].map(String::from);
        let table = columns(&Vec::from_iter([heading].into_iter().chain(done.lines.iter().map(row))));
        console.answer(&done, &format!("{table}\n\nWrote the plot to {}.", done.out.display()))
    }
}
