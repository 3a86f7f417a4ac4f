//! Which rows a reader works out scales and words from.

use std::collections::HashSet;
use std::path::Path;
use std::sync::OnceLock;

use super::listing::Origins;
use super::{fault, read_labels};
use crate::Result;
use crate::data::fitting::Needs;
use crate::data::holdout::{groups_of, hold_out};
use crate::data::{Labels, Scaling};

/// What a training run will do with its data, as far as that decides the preprocessing. By default it uses every row.
#[derive(Clone, Default)]
pub(crate) struct Fitting {
    /// The classes that are trained on, if not all.
    pub only: Vec<String>,
    /// The share of those rows that is held out, and the seed that picks them.
    pub validation_split: f64,
    pub seed: u64,
    /// Whether each class keeps a row to train on.
    pub keeps_classes: bool,
    /// The scaling where the settings have none.
    pub scaling: Option<Scaling>,
    pub needs: Needs,
    /// Whether a table's dates give numbers, where the settings do not say.
    pub takes_dates: bool,
    /// Whether large images are cut into patches however many there are, since shrinking would remove what is to be learnt.
    pub keeps_resolution: bool,
}

/// What a reader knows of its rows before it scales them.
#[derive(Clone, Copy, Default)]
pub struct RowFacts<'a> {
    pub len: usize,
    pub labels: Option<&'a Labels>,
    pub names: Option<&'a [String]>,
    pub groups: Option<&'a [usize]>,
    pub origins: Option<&'a Origins>,
}

/// Picks the training rows among the inputs, and then the same among the targets.
pub struct Fitter<'a> {
    pub plan: &'a Fitting,
    labels: Option<&'a Path>,
    inputs: OnceLock<Chosen>,
}

struct Chosen {
    rows: Vec<usize>,
    len: usize,
    names: Option<Vec<String>>,
}

impl<'a> Fitter<'a> {
    /// `labels` is a file that replaces the data's own labels.
    pub fn new(plan: &'a Fitting, labels: Option<&'a Path>) -> Self {
        Self { plan, labels, inputs: OnceLock::new() }
    }

    /// One for a file of `len` rows, whose training `rows` are settled.
    pub fn of_rows(plan: &'a Fitting, rows: Vec<usize>, len: usize) -> Self {
        Self { plan, labels: None, inputs: Chosen { rows, len, names: None }.into() }
    }

    /// The file that replaces the data's own labels.
    pub fn labels_file(&self) -> Option<&Path> {
        self.labels
    }

    /// The rows that will be trained on. The first call is for the inputs.
    pub fn training_rows(&self, facts: RowFacts) -> Result<Vec<usize>> {
        let Fitting { only, validation_split, seed, keeps_classes, .. } = self.plan;
        if only.is_empty() && *validation_split == 0.0 {
            return Ok((0..facts.len).collect());
        }
        if let Some(inputs) = self.inputs.get() {
            return Ok(inputs.among_targets(facts));
        }
        let of_file = self.labels.map(|path| labels_from(path, facts)).transpose()?;
        let labels = of_file.as_ref().or(facts.labels);
        let used = match labels.filter(|_| !only.is_empty()) {
            Some(labels) => labels.rows_in(only)?,
            None => (0..facts.len).collect(),
        };
        let groups = facts.groups.map(|groups| groups_of(groups, &used));
        let labels = labels.filter(|_| *keeps_classes).map(|labels| labels.of_rows(&used));
        let (training, _) = hold_out(used.len(), groups.as_deref(), labels.as_ref(), *validation_split, *seed);
        let rows = training.into_iter().map(|place| used[place]).collect();
        Ok(self.inputs.get_or_init(|| Chosen { rows, len: facts.len, names: facts.names.map(Vec::from) }).rows.clone())
    }
}

impl Chosen {
    /// Targets in another order are found by name.
    fn among_targets(&self, targets: RowFacts) -> Vec<usize> {
        if let Some((own, theirs)) = self.names.as_deref().zip(targets.names).filter(|(own, theirs)| own != theirs) {
            let wanted = HashSet::<_>::from_iter(self.rows.iter().map(|&row| &own[row]));
            let rows = Vec::from_iter((0..targets.len).filter(|&row| wanted.contains(&theirs[row])));
            if rows.len() == self.rows.len() {
                return rows;
            }
        }
        if targets.len == self.len { self.rows.clone() } else { (0..targets.len).collect() }
    }
}

/// The labels in the file at `path`. Patches take the label of their image. With a label for each file, pages take
/// theirs and skipped files lose it.
pub fn labels_from(path: &Path, rows: RowFacts) -> Result<Labels> {
    let mut labels = read_labels(path)?;
    if let Some(origins) = rows.origins.filter(|origins| origins.listed == labels.classes.len()) {
        return Ok(Labels { classes: origins.select(&labels.classes), ..labels });
    }
    let items = rows.groups.and_then(|groups| groups.last()).map_or(rows.len, |last| last + 1);
    if labels.classes.len() != items {
        return Err(fault(path, format_args!("there are {} labels for {items} examples", labels.classes.len())));
    }
    if let Some(groups) = rows.groups {
        labels.classes = groups.iter().map(|&image| labels.classes[image]).collect();
    }
    Ok(labels)
}
