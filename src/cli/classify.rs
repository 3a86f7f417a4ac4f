//! `autoenc finetune` and `autoenc classify`, and accuracy as text.

use std::path::PathBuf;

use crate::Result;
use crate::network::Accuracy;
use crate::run::{Output, RecipeSource, Recognition, SavedModel, Training};
use clap::Args;

use super::apply::tell;
use super::console::Console;
use super::options::{Globals, Overrides};
use super::recognise::Prototypes;
use super::text::{columns, count, counted, number, percent, printable};
use super::train::{DataOptions, RunOptions};

/// The largest confusion matrix that fits a terminal.
const CLASSES_SHOWN: usize = 20;

#[derive(Args)]
pub struct Finetune {
    /// A model file, whose encoder gets a softmax head
    model: PathBuf,
    /// Start from random weights instead, to see what the model's training was worth
    #[arg(long)]
    from_scratch: bool,
    #[command(flatten)]
    data: DataOptions,
    #[command(flatten)]
    run: RunOptions,
}

impl Finetune {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let recipe = RecipeSource::FineTuning { model: self.model, from_scratch: self.from_scratch };
        self.run.run(Training { recipe, ..self.data.into() }, globals, console)
    }
}

#[derive(Args)]
pub struct Classify {
    /// A classifier's model file; with --examples, any model
    classifier: PathBuf,
    /// An array, a table, a corpus, an image, or a folder of images or documents
    data: PathBuf,
    /// A .npy, .csv or .tsv file [default: print the classes]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the probability of every class instead
    #[arg(long, requires = "out", conflicts_with = "examples")]
    probabilities: bool,
    /// Replace an existing file
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    prototypes: Prototypes,
}

impl Classify {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let model = SavedModel::load(self.classifier, console)?.with_overrides(&self.overrides.assignments())?;
        let (gpu, data) = (&globals.gpu()?, &self.data);
        let (out, how) = (self.out.map(|path| Output { path, force: self.force }), Recognition::from(self.prototypes));
        if how.examples.is_some() {
            let rows = model.recognise(gpu, data, &how, out.as_ref())?;
            let text = match out {
                Some(out) => format!("Wrote {} to {}.", counted(rows.len(), "prediction"), out.path.display()),
                None => {
                    columns(&Vec::from_iter(rows.iter().map(|it| line(it.row, &it.name, &it.class, number(it.score)))))
                }
            };
            return console.answer(&serde_json::json!({ "predictions": rows }), &text);
        }
        match out {
            Some(out) if self.probabilities => {
                tell(&model.write_probabilities(gpu, data, &out)?, "prediction", console)
            }
            Some(out) => tell(&model.write_classes(gpu, data, &out)?, "prediction", console),
            None => {
                let rows = model.classify(gpu, data)?;
                let text = columns(&Vec::from_iter(
                    rows.iter().map(|it| line(it.row, &it.name, &it.class, percent(it.probability))),
                ));
                console.answer(&serde_json::json!({ "predictions": rows }), &text)
            }
        }
    }
}

fn line(row: usize, name: &Option<String>, class: &Option<String>, measure: String) -> [String; 3] {
    [name.as_deref().map_or_else(|| row.to_string(), printable), printable(class.as_deref().unwrap_or("-")), measure]
}

/// The figures, and the confusion matrix.
pub fn describe(found: &Accuracy) -> String {
    let mut rows = vec![
        ["examples".into(), count(found.examples)],
        ["accuracy".into(), percent(found.accuracy)],
        ["cross-entropy".into(), number(found.loss)],
    ];
    if found.unlabelled > 0 {
        rows.push(["left out for want of a label".into(), count(found.unlabelled)]);
    }
    let matrix = match found.classes.len() {
        classes @ ..=CLASSES_SHOWN => {
            format!("Each true class, and how often it is taken for each of the {classes}:\n{}", confusion(found))
        }
        classes => format!("`--json` gives the confusion matrix of the {classes} classes."),
    };
    format!("{}\n\n{matrix}", columns(&rows))
}

fn confusion(found: &Accuracy) -> String {
    let width = found.confusion.iter().flatten().max().map_or(0, |most| most.to_string().len()).max(2) + 1;
    let cells = |numbers: &[u32]| numbers.iter().map(|number| format!("{number:width$}")).collect::<String>();
    let numbers = Vec::from_iter((0..).take(found.classes.len()));
    let mut lines = vec![[String::new(), String::new(), cells(&numbers), "right".into()]];
    for (class, (name, row)) in found.classes.iter().zip(&found.confusion).enumerate() {
        let (total, name) = (row.iter().sum::<u32>(), if *name == class.to_string() { "" } else { name });
        let right = if total > 0 { percent(f64::from(row[class]) / f64::from(total)) } else { String::new() };
        lines.push([class.to_string(), printable(name), cells(row), right]);
    }
    columns(&lines)
}
