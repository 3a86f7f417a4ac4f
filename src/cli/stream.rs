//! `autoenc stream`.

use std::path::PathBuf;

use crate::Result;
use crate::run::{Drift, Streaming};
use clap::Args;

use super::console::Console;
use super::options::{Globals, Overrides};
use super::text::{counted, number};

#[derive(Args)]
pub struct Stream {
    /// The model to start from
    model: PathBuf,
    /// New rows, oldest first
    data: PathBuf,
    /// The rows in a window, which is first measured and then learnt from
    #[arg(long, value_name = "ROWS", default_value_t = 256)]
    window: usize,
    #[command(flatten)]
    overrides: Overrides,
    /// The updated model's file; the drift report goes beside it [default: a new folder in runs/]
    #[arg(long, short, value_name = "MODEL")]
    out: Option<PathBuf>,
    /// Replace an existing model and its report
    #[arg(long)]
    force: bool,
}

impl Stream {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let Self { model, data, window, overrides, out, force } = self;
        let job = Streaming { model, data, window, overrides: overrides.assignments(), out, force };
        let drift = job.run(&globals.gpu()?, console)?;
        console.answer(&drift, &describe(&drift))
    }
}

fn describe(drift: &Drift) -> String {
    let shifts =
        Vec::from_iter(drift.windows.iter().filter(|it| it.shift.is_some()).map(|it| it.rows.start.to_string()));
    let mut lines = vec![match shifts.len() {
        0 => format!("The error did not shift in {}.", counted(drift.windows.len(), "window")),
        _ => format!("The error shifted in the windows from row {}.", shifts.join(", ")),
    }];
    lines.extend(drift.windows.last().map(|last| {
        let (with, without) = (number(last.error), number(last.error_without_learning));
        format!("In the last window it is {with}, and would be {without} without learning.")
    }));
    lines.push(format!("\nSaved {}, and beside it:", drift.model.display()));
    lines.extend(drift.files.iter().map(|path| format!("  {}", path.display())));
    lines.join("\n")
}
