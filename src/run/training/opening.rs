//! Opening a run's data: afresh, or as the model that it starts from reads its own.

use super::{Training, transfer};
use crate::data::{ColumnRole, Data, DataSettings, DataSource, Fitting, Preprocessing, Transform, groups_of};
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
    fn from(data: Data) -> Self {
        let Data { groups, preprocessing, notes, columns, .. } = data.clone();
        Self { rows: data.into(), groups, preprocessing, notes, columns }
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
