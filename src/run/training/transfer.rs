//! Taking the first layers of a trained encoder into a new model.

use crate::data::{DataSettings, Transform};
use crate::model::Model;
use crate::nn::Stage;
use crate::recipe::Recipe;
use crate::run::sources::{settled_differences, whole_images};
use crate::{Error, Result};

/// `fresh` with the weights of `source` in its first `count` `dense`, `conv` and `deconv` layers, and in any
/// `batch_norm` after them.
pub(super) fn keep_layers(fresh: &Model, source: &Model, count: usize) -> Result<Model> {
    let [new, old] = [fresh, source].map(|model| model.architecture().encoder_layers());
    let most = new.len().min(old.len());
    if !(1..=most).contains(&count) {
        return Err(Error::Recipe(format!(
            "`--keep` must be from 1 to the {most} layers that both encoders have, not {count}"
        )));
    }
    let weighted = |stages: &[Stage]| Vec::from_iter(stages.iter().filter(|stage| !stage.tensors.is_empty()).cloned());
    let mut weights = fresh.weights().clone();
    for (new, old) in
        new.into_iter().zip(old).take(count).flat_map(|(new, old)| weighted(new).into_iter().zip(weighted(old)))
    {
        let forms = [(source, &old), (fresh, &new)]
            .map(|(model, stage)| format!("{} of {:?}", stage.kind, model.weights()[&stage.tensors[0]].dims()));
        if let [was, wanted] = &forms
            && was != wanted
        {
            return Err(Error::Model(format!("{} cannot be kept: it was a {was}, and is to be a {wanted}", old.id)));
        }
        for (name, trained) in new.tensors.iter().zip(&old.tensors) {
            weights.insert(name.clone(), source.weights()[trained].clone());
        }
    }
    fresh.with_weights(weights)
}

/// How the inputs of `recipe` must be read for layers of `lender` to understand them.
pub(super) fn inputs_of(lender: &Model, recipe: &Recipe) -> Result<Transform> {
    let (inputs, settings) = (&lender.preprocessing().input, &recipe.data);
    check_label_is_unseen(inputs, settings)?;
    let unit = inputs.vocabulary.as_ref().map(|known| known.unit);
    let fit = if inputs.patches { settings.fit } else { lender.recipe().data.fit };
    let settled = Recipe { data: DataSettings { unit, fit, ..lender.recipe().data.clone() }, ..recipe.clone() };
    if let Some(key) = settled_differences(&settled, recipe).find(|difference| difference.new.is_some()) {
        return Err(Error::Recipe(format!(
            "{key} was settled when the model was trained, and its encoder depends on it"
        )));
    }
    Ok(if recipe.classifier.is_some() { whole_images(inputs, settings) } else { inputs.clone() })
}

/// Refuses a label column that the borrowed layers take as an input.
fn check_label_is_unseen(inputs: &Transform, settings: &DataSettings) -> Result<()> {
    let mut seen = inputs.table.iter().flat_map(|schema| &schema.columns);
    let is_label = |name: &str| {
        settings.label.as_ref().is_some_and(|label| label.trim().to_lowercase() == name.trim().to_lowercase())
    };
    match seen.find(|column| is_label(&column.name)) {
        Some(column) => Err(Error::Data(format!(
            "the column {:?} is one of the model's inputs, so a classifier would just read the answer from it; train \
             the model again with `--set data.label=...` or `data.ignore`, which keep that column from it",
            column.name
        ))),
        None => Ok(()),
    }
}
