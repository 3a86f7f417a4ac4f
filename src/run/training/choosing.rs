//! The recipe of a run that names none, and what a built-in one makes of its data.

use super::Training;
use super::opening::Opened;
use crate::Result;
use crate::data::{DataKind, DataSettings, DataSource, Fitting, Scaling};
use crate::recipe::{Layer, Loss, Recipe};
use crate::run::DataFiles;
use crate::train::Rows;

/// Who wrote a run's recipe.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    /// The user, whose recipe is followed to the letter.
    User,
    BuiltIn,
    /// The run itself, once it has seen the data.
    Chosen,
}

/// A stand-in that holds the overrides which matter before the data is read, and so before layers can be chosen.
pub(super) fn draft(overrides: &[String]) -> Result<Recipe> {
    let layers = ["encoder", "decoder", "unpooling", "output", "pretrain.layers", "layers"];
    let mut recipe = Recipe::new([Layer::dense(1)]);
    recipe.set_all(overrides.iter().filter(|assignment| !sets_any(assignment, &layers)))?;
    Ok(recipe)
}

fn sets_any(assignment: &str, keys: &[&str]) -> bool {
    keys.iter().any(|key| assignment.trim_start().trim_start_matches("model.").starts_with(key))
}

/// How the data of `job` is to be scaled for `recipe`, and on which rows.
pub(super) fn fitting(job: &Training, recipe: &Recipe, author: Author) -> Fitting {
    let train = &recipe.train;
    let adapts = author != Author::User && recipe.data.scaling.is_none();
    let mut needs = recipe.needs(adapts);
    // A sigmoid that the user asks for cannot be given up.
    needs.unit_range |= job.overrides.iter().any(|it| sets_any(it, &["output", "decoder"]) && it.contains("sigmoid"));
    // Noise and penalties are given for data as it is, so that is left alone where it can be.
    let is_plain = train.regularisers == Default::default() && train.loss != Loss::Bce && recipe.pretrain.is_none();
    needs.keeps_unit_data &= !(author == Author::Chosen && is_plain);
    Fitting {
        only: job.only.clone(),
        validation_split: if job.validation.is_some() { 0.0 } else { train.validation_split },
        seed: train.seed,
        keeps_classes: recipe.classifier.is_some(),
        // Counts must stay counts.
        scaling: (adapts && train.loss != Loss::CrossEntropy).then_some(Scaling::Auto),
        needs,
    }
}

/// A recipe that suits the `training` rows of `data`.
pub(super) fn choose(data: &Opened, training: &Rows, overrides: &[String]) -> Result<Recipe> {
    let mut recipe = Recipe::for_data(training.inputs.as_ref(), training.targets.as_deref(), &data.preprocessing)?;
    note_scaling(&mut recipe, data);
    recipe.set_all(overrides)?;
    // The warm-up was chosen for the whole run, and must not swallow a shortened one. Its own override still wins.
    let train = &mut recipe.train;
    let steps = training.len().div_ceil(train.batch_size).saturating_mul(train.epochs);
    train.warmup_steps = (steps / 20).min(train.warmup_steps as usize) as u32;
    recipe.set_all(overrides)?;
    Ok(recipe)
}

/// Drops a built-in `recipe`'s keys for image files and text, if the data of `job` is an array.
pub(super) fn drop_idle_keys(job: &Training, recipe: &mut Recipe) {
    let bare = DataSettings { scaling: recipe.data.scaling, ..DataSettings::default() };
    // Telling the kind of a folder lists it, so that is asked only where there are such keys.
    let is_array = |files: &DataFiles| DataSource::new(&files.inputs).kind().is_ok_and(|kind| kind == DataKind::Array);
    if recipe.data != bare && job.data.as_ref().is_some_and(is_array) {
        recipe.data = bare;
    }
}

/// A built-in `recipe` with the scaling that `data` got, and an output that can reach its `training` rows.
pub(super) fn adapt(mut recipe: Recipe, data: &Opened, training: &Rows, overrides: &[String]) -> Result<Recipe> {
    if note_scaling(&mut recipe, data) {
        recipe.adapt_output(training.wanted())?;
        recipe.set_all(overrides)?;
    }
    Ok(recipe)
}

/// Writes into `recipe` that its data is scaled automatically, if it is.
fn note_scaling(recipe: &mut Recipe, data: &Opened) -> bool {
    let is_automatic = [&data.preprocessing.input, data.preprocessing.output()].map(|side| side.scaling);
    let is_automatic = recipe.data.scaling.is_none() && is_automatic.contains(&Some(Scaling::Auto));
    recipe.data.scaling = recipe.data.scaling.or(is_automatic.then_some(Scaling::Auto));
    is_automatic
}
