//! `autoenc score`.

use std::path::PathBuf;

use crate::Result;
use crate::run::{DataFiles, Fault, Output, SavedModel, Scored, Scores, Scoring};
use clap::Args;
use serde_json::Value;

use super::console::Console;
use super::options::{Globals, Overrides};
use super::text::{columns, count, counted, entry_cells, number, percent, printable};

#[derive(Args)]
pub struct Score {
    /// A model file
    model: PathBuf,
    /// An array, a table, a corpus, or a folder of images or documents
    data: PathBuf,
    /// What the model should give for the data, if not the data itself
    #[arg(long, value_name = "DATA", conflicts_with = "reference")]
    targets: Option<PathBuf>,
    /// How many of the worst rows to show
    #[arg(long, short = 'k', value_name = "K", default_value_t = 10)]
    top: usize,
    /// The share of normal rows that may pass the threshold
    #[arg(long, value_name = "SHARE", default_value_t = 0.01)]
    false_alarms: f64,
    /// Normal data that the model has not seen, to set the threshold by [default: its run's held-out rows]
    #[arg(long, value_name = "DATA")]
    reference: Option<PathBuf>,
    /// An IDX or .npy file with the class of each row, for the AUROC [default: sub-folders, or a column]
    #[arg(long)]
    labels: Option<PathBuf>,
    /// The classes that are normal [default: one named normal, ok, good, benign, no or false, or 0 of two]
    #[arg(long, value_name = "CLASSES", value_delimiter = ',')]
    normal: Vec<String>,
    /// The model's training data, to give the AUROC of PCA too
    #[arg(long, value_name = "DATA")]
    baseline: Option<PathBuf>,
    /// Write all rows to a .csv or .tsv file from the worst, or their scores to a .npy file
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Draw the worst images, a table's cells at fault, or a time series and its alarms, to a .png file
    #[arg(long, visible_alias = "plot", value_name = "FILE")]
    sheet: Option<PathBuf>,
    /// Draw a heat map of each image's errors, at the image's size, to .png files in this folder
    #[arg(long, value_name = "FOLDER")]
    maps: Option<PathBuf>,
    /// Replace existing files
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    overrides: Overrides,
}

impl Score {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let model = SavedModel::load(self.model, console)?.with_overrides(&self.overrides.assignments())?;
        let [out, sheet] = [self.out, self.sheet].map(|path| path.map(|path| Output { path, force: self.force }));
        let job = Scoring {
            data: DataFiles { targets: self.targets, labels: self.labels, ..DataFiles::new(self.data) },
            reference: self.reference.map(DataFiles::new),
            false_alarms: self.false_alarms,
            normal: self.normal,
            baseline: self.baseline,
            top: self.top,
            auroc: true,
            out,
            sheet,
            maps: self.maps.map(|path| Output { path, force: self.force }),
        };
        let found = model.score(&globals.gpu()?, &job)?;
        let episodes = found.series.as_ref().map(|series| super::episodes::describe(&found, series, job.top));
        console.answer(&found, &episodes.unwrap_or_else(|| describe(&found)))
    }
}

fn describe(found: &Scores) -> String {
    let line = |scored: &Scored| {
        let [name, label, _] = entry_cells(scored.row, &scored.entry);
        let mark = if found.threshold.is_some_and(|threshold| scored.score > threshold) { "*" } else { " " };
        [
            format!("{mark} {}", number(scored.score)),
            name,
            label,
            Vec::from_iter(scored.faults.iter().map(fault)).join(", "),
        ]
    };
    let mut lines = vec![format!("The worst of {}:", counted(found.scores.len(), "row"))];
    lines.push(columns(&Vec::from_iter(found.worst.iter().map(line))));
    if let Some(((threshold, share), anomalies)) = found.threshold.zip(found.false_alarms).zip(found.anomalies) {
        let (threshold, share) = (number(threshold), percent(share));
        lines.push(format!("* Above {threshold}: {}. About {share} of normal rows would be.", count(anomalies)));
    }
    lines.extend(found.auroc.map(|auroc| format!("AUROC {auroc:.4}")));
    lines.extend(found.auroc_of_pca.map(|auroc| format!("AUROC of PCA {auroc:.4}")));
    lines.extend(
        found.auroc_of_neighbours.map(|auroc| format!("AUROC of the distance to the 5th nearest row {auroc:.4}")),
    );
    if [found.auroc_of_pca, found.auroc_of_neighbours].into_iter().any(|baseline| baseline > found.auroc) {
        lines.push("The plain baseline ranks these rows better than the model does.".into());
    }
    lines.join("\n")
}

fn fault(fault: &Fault) -> String {
    let shown = |value: &Value| value.as_f64().map(number).or(value.as_str().map(printable));
    match shown(&fault.value).zip(shown(&fault.expected)) {
        Some((value, expected)) => format!("{} is {value} (not {expected})", printable(&fault.part)),
        None => printable(&fault.part),
    }
}
