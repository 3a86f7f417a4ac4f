//! What a run checks, decides and draws for the recipe's `[pretrain]` table.

use super::history::History;
use crate::Result;
use crate::model::Model;
use crate::network::check_visible;
use crate::recipe::{ClassifierSettings, Recipe};
use crate::report::{LinePlot, Picture};
use crate::stack::LayerTraining;
use crate::train::Rows;

/// Refuses data that a layer cannot learn from, and gives the sentences on what pre-training decided unasked.
pub(super) fn prepare<'a>(model: &Model, data: impl Iterator<Item = &'a Rows>) -> Result<Vec<String>> {
    let layers = LayerTraining::of_recipe(model)?;
    let generated = model.recipe().classifier.as_ref().and_then(ClassifierSettings::generated_units);
    for rows in data {
        generated.map_or(Ok(()), |visible| check_visible(visible, rows.inputs.as_ref()))?;
        layers.iter().try_for_each(|each| each.learner.check(&each.layer, rows.inputs.as_ref()))?;
    }
    Ok(model.recipe().pretraining(model.architecture())?.into_iter().filter_map(|(_, plan)| plan.note).collect())
}

/// A run that goes on from a model with its own recipe must not undo that model's fine-tuning, or start it afresh.
/// Only one that does nothing but pre-train goes on pre-training.
pub(super) fn skip_if_done(recipe: &mut Recipe, continued: &Model) -> Option<String> {
    let is_done = recipe.train.epochs > 0 && recipe.pretrain == continued.recipe().pretrain;
    recipe.pretrain.take_if(|_| is_done).map(|_| "The starting model is pre-trained, so that is not repeated.".into())
}

/// A line for each layer. Layers differ in their input and may differ in their loss, so only the slopes compare.
pub(super) fn curves(model: &Model, history: &History) -> Result<Picture> {
    let mut plot = LinePlot::new("Loss while pre-training", "epoch", "each layer's own training loss");
    for layer in model.recipe().stack(model.architecture())? {
        let points = history.of(layer.number()).iter().map(|epoch| (epoch.number as f64, epoch.training_loss.into()));
        plot = plot.line(&layer.stage().id, points);
    }
    plot.draw()
}
