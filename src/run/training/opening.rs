//! Opening a run's data: afresh, or as the model that it starts from reads its own.

use super::{Training, transfer};
use crate::data::{ColumnRole, Data, DataSettings, DataSource, Fitting, Needs, Preprocessing, Transform, groups_of};
use crate::model::Model;
use crate::recipe::Recipe;
use crate::run::Monitor;
use crate::run::sources::reading;
use crate::train::Rows;
use crate::{Error, Result, sample};

/// The training data, before any of it is held out.
pub(in crate::run) struct Opened {
    pub rows: Rows,
    pub groups: Option<Vec<usize>>,
    pub preprocessing: Preprocessing,
    pub notes: Vec<String>,
    pub columns: Vec<ColumnRole>,
}

impl From<Data> for Opened {
    fn from(Data { examples, targets, labels, groups, preprocessing, notes, columns, .. }: Data) -> Self {
        Self { rows: Rows { inputs: examples, targets, labels }, groups, preprocessing, notes, columns }
    }
}

impl Opened {
    /// Keeps the rows of these `classes`, if any are named.
    pub fn keep_only(&mut self, classes: &[String]) -> Result<()> {
        if classes.is_empty() {
            return Ok(());
        }
        let (rows, places) = self.rows.of_classes(classes)?;
        self.notes.push(format!("Only the {} rows of {} are used.", rows.len(), classes.join(", ")));
        self.groups = self.groups.as_ref().map(|groups| groups_of(groups, &places));
        self.rows = rows;
        Ok(())
    }

    /// Brings the targets to the inputs' scales, which the preprocessing now gives them in place of their own.
    pub fn rescale_targets(&mut self) {
        self.rows.targets = self.rows.targets.take().map(|targets| self.preprocessing.output().shared(targets));
        self.notes
            .retain(|note| !["Targets: The model sees", "Targets: Each channel"].iter().any(|it| note.starts_with(it)));
        self.notes.push("The targets are scaled as the inputs are.".into());
    }

    /// Fits anew those automatic scales, taken from another model, under which `recipe` could not learn its `training`
    /// rows.
    pub fn refit(&mut self, recipe: &Recipe, training: &Rows) -> Result<()> {
        let Preprocessing { input, target, .. } = &mut self.preprocessing;
        let mut sides = Vec::new();
        if let Some((rows, training)) = self.rows.targets.as_mut().zip(training.targets.as_deref()) {
            let stored = target.as_ref().unwrap_or(input);
            if let Some(refitted) = stored.refitted(training, recipe.needs(false))? {
                *rows = target.insert(refitted).shared(rows.clone());
                sides.push("targets");
            }
        }
        // A final sigmoid does not bound inputs that have separate targets.
        let needs = Needs { unit_range: recipe.needs(training.targets.is_some()).unit_range, ..Needs::default() };
        if let Some(refitted) = input.refitted(training.inputs.as_ref(), needs)? {
            if self.rows.targets.is_some() {
                target.get_or_insert_with(|| input.clone());
            }
            (self.rows.inputs, *input) = (refitted.shared(self.rows.inputs.clone()), refitted);
            sides.push("inputs");
        }
        let note =
            |side| format!("The {side} lie far from those of the starting model, so they get scales of their own.");
        self.notes.extend(sides.into_iter().map(note));
        Ok(())
    }
}

/// What settles how a run reads its data. Weights mean nothing under other columns, words or scales.
#[derive(Clone, Copy)]
pub(super) enum Precedent<'a> {
    /// Nothing: the training rows do.
    None,
    /// The run goes on with this model, and reads data exactly as it does.
    Whole(&'a Model),
    /// The inputs are read as this model's are, and under `targets` the targets too.
    Inputs { of: &'a Model, targets: bool },
    /// Values are scaled as this model's are, but sizes and patches are the recipe's.
    Scales(&'a Model),
}

pub(super) fn open(
    job: &Training,
    recipe: &Recipe,
    precedent: Precedent,
    fitting: Fitting,
    monitor: &dyn Monitor,
) -> Result<Opened> {
    let Some(files) = &job.data else { return open_sample(recipe) };
    let open = |source: &DataSource| {
        let source = source.clone().fitting(fitting);
        match precedent {
            Precedent::Inputs { of, targets } => {
                let target = of.preprocessing().target.as_ref().filter(|_| targets);
                source.open_like(&transfer::inputs_of(of, recipe)?, target, of.architecture().input)
            }
            Precedent::Scales(model) => source.open_scaled_like(model.preprocessing(), recipe.model.input),
            Precedent::None | Precedent::Whole(_) => source.open(recipe.model.input),
        }
    };
    match precedent {
        Precedent::Whole(model) => files.open_for(model, &recipe.data, monitor),
        // `white` is then for those further files, as the training data needs none.
        Precedent::None if job.validation.is_some() || job.adaptation.is_some() => {
            files.open(&DataSettings { white: None, ..reading(recipe) }, monitor, open)
        }
        _ => files.open(&reading(recipe), monitor, open),
    }
    .map(Opened::from)
}

pub(super) fn open_sample(recipe: &Recipe) -> Result<Opened> {
    if recipe.data != DataSettings::default() {
        return Err(Error::Recipe(
            "the `[data]` keys are for files, not for the built-in sample; give `--data`".into(),
        ));
    }
    let rows = Rows::from(sample::training()?);
    let input = Transform { pixels: true, image: Some(rows.inputs.shape()), ..Transform::default() };
    let preprocessing = Preprocessing { input, target: None, classes: sample::CLASS_NAMES.map(String::from).into() };
    let note = "The data is the built-in Fashion-MNIST sample. Its 8-bit pixels are scaled to [0, 1].";
    Ok(Opened { rows, groups: None, preprocessing, notes: vec![note.into()], columns: Vec::new() })
}
