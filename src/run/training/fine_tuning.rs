//! From a trained model to the classifier that fine-tuning starts with.

use std::path::Path;

use super::opening::{Opened, open_sample};
use super::start::Context;
use super::supervision::{labels_of, settle_classes};
use super::{Training, transfer};
use crate::data::{DataSettings, Labels, Preprocessing};
use crate::model::Model;
use crate::recipe::{ClassifierSettings, Recipe, Schedule, TrainSettings};
use crate::run::Monitor;
use crate::run::sources::whole_images;
use crate::train::epoch_rows;
use crate::{Error, Result};

/// Training goes over the labelled rows this often, and over at least this many rows in all.
const PASSES: usize = 10;
const LEAST_ROWS: usize = 64_000;
const MOST_EPOCHS: usize = 500;
/// The share of the learning rate for layers that are trained already.
const TRAINED_RATE: f32 = 0.3;
/// Fewer labels than this are too precious to hold out.
const LABELS_TO_SPARE: usize = 2000;

/// The classifier on the encoder in the file `source`, and its data.
pub(super) fn start(job: &Training, source: &Path, from_scratch: bool, context: Context) -> Result<(Model, Opened)> {
    if from_scratch && job.keep.is_some() {
        return Err(Error::Recipe("a start from scratch keeps no layers".into()));
    }
    if job.init.is_some() || context.init.is_some() {
        return Err(Error::Recipe("fine-tuning starts from its model, so it takes no other starting weights".into()));
    }
    let mut source = Model::load(source)?;
    if let Some(files) = &job.data {
        source = files.fit(&source, &overridden(&default_recipe(&source, false), job)?.data, false)?;
    }
    let mut recipe = default_recipe(&source, from_scratch || job.keep.is_some());
    let draft = overridden(&recipe, job)?;
    let mut opened = open(job, &source, &draft, context.monitor)?;
    opened.keep_only(&job.only)?;
    let labels = labels_of(&opened.rows)?;
    fit_to_labels(&mut recipe.train, draft.classifier.as_ref(), labels)?;
    let mut recipe = overridden(&recipe, job)?;
    if recipe.train.patience.is_some() {
        recipe.train.validation_split = draft.train.validation_split;
    }
    if job.data.is_some() && job.validation.is_none() && recipe.train.validation_split < draft.train.validation_split {
        opened.notes.push("Labels are few, so none are held out; `--set validation_split=0.1` would do so.".into());
    }
    settle_classes(&mut recipe, &mut opened.preprocessing, &opened.rows)?;
    let layers = recipe.architecture(opened.rows.inputs.shape())?.encoder_layers().len();
    if let Some((kept, settings)) = job.keep.zip(recipe.classifier.as_mut()).filter(|(_, it)| it.layer_rates.is_empty())
    {
        settings.layer_rates = (0..layers).map(|layer| if layer < kept { TRAINED_RATE } else { 1.0 }).collect();
    }

    let fresh = context.new_model(recipe, opened.rows.inputs.shape(), &opened.preprocessing)?;
    if from_scratch {
        opened.notes.push("The encoder starts from random weights.".into());
        return Ok((fresh, opened));
    }
    if let Some(count) = job.keep {
        return Ok((transfer::keep_layers(&fresh, &source, count)?, opened));
    }
    let (model, untrained) = take_over(&fresh, &source)?;
    if !untrained.is_empty() {
        opened.notes.push(format!("The model has nothing that fits {}, which start afresh.", untrained.join(", ")));
    }
    Ok((model, opened))
}

/// The model's layers and way of reading data, with a softmax head and gentle training.
fn default_recipe(source: &Model, from_scratch: bool) -> Recipe {
    let mut recipe = Recipe::new([]);
    (recipe.model, recipe.data) = (source.recipe().model.clone(), without_patches(source));
    recipe.train = TrainSettings {
        loss: source.recipe().train.loss,
        learning_rate: 3e-3,
        schedule: Schedule::Cosine,
        warmup_steps: 20,
        batch_size: 64,
        ..TrainSettings::default()
    };
    let encoder_rate = if from_scratch { 1.0 } else { TRAINED_RATE };
    recipe.classifier = Some(ClassifierSettings { encoder_rate, ..ClassifierSettings::default() });
    recipe
}

fn without_patches(source: &Model) -> DataSettings {
    DataSettings { patch: None, patches_per_image: None, ..source.recipe().data.clone() }
}

fn overridden(recipe: &Recipe, job: &Training) -> Result<Recipe> {
    let mut recipe = recipe.clone();
    recipe.set_all(&job.overrides)?;
    Ok(recipe)
}

fn fit_to_labels(train: &mut TrainSettings, settings: Option<&ClassifierSettings>, labels: &Labels) -> Result<()> {
    let settings = settings.ok_or_else(|| Error::Recipe("fine-tuning needs its [classifier] table".into()))?;
    if labels.labelled_rows()?.len() < LABELS_TO_SPARE {
        train.validation_split = 0.0;
    }
    let labels = labels.clone().at_most(settings.max_labels, 0);
    let wanted = LEAST_ROWS.max(PASSES * labels.labelled_rows()?.len());
    let labelled_in_epoch = epoch_rows(&labels, settings)?.iter().filter(|&&row| labels.classes[row] >= 0).count();
    train.epochs = wanted.div_ceil(labelled_in_epoch).min(MOST_EPOCHS);
    Ok(())
}

/// Reads the data as the model's own was, since its encoder understands nothing else. The classes are the new data's.
fn open(job: &Training, source: &Model, recipe: &Recipe, monitor: &dyn Monitor) -> Result<Opened> {
    let Some(files) = &job.data else { return open_sample(recipe) };
    let (layers, stored) = (source.architecture(), source.preprocessing());
    let target = stored.target.as_ref().filter(|_| files.targets.is_some());
    let target = target.map(|stored| whole_images(stored, &recipe.data));
    let preprocessing = Preprocessing { input: transfer::inputs_of(source, recipe)?, target, classes: Vec::new() };
    let data = files.open(&recipe.data, monitor, |data| data.open_as(&preprocessing, layers.input, layers.output()))?;
    Ok(data.into())
}

/// `fresh` with each tensor of `source` that fits, and the names of the layers' tensors that none fits.
fn take_over(fresh: &Model, source: &Model) -> Result<(Model, Vec<String>)> {
    let same_head = fresh.architecture().head == source.architecture().head && fresh.classes() == source.classes();
    let (mut weights, mut untrained) = (fresh.weights().clone(), Vec::new());
    for (name, array) in weights.iter_mut().filter(|(name, _)| same_head || !name.starts_with("head.")) {
        match source.weights().get(name).filter(|trained| trained.dims() == array.dims()) {
            Some(trained) => array.clone_from(trained),
            None => untrained.push(name.clone()),
        }
    }
    Ok((fresh.with_weights(weights)?, untrained))
}
