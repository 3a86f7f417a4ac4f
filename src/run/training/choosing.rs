//! How a run's data is read for its recipe.

use super::Training;
use crate::data::{DataKind, Fitting};
use crate::recipe::{Author, Recipe};
use crate::run::DataFiles;

/// How the data of `job` is to be scaled for `recipe`, and on which rows.
pub(super) fn fitting(job: &Training, recipe: &Recipe, author: Author) -> Fitting {
    let (train, (scaling, needs)) = (&recipe.train, recipe.scaling_by(author, &job.overrides));
    Fitting {
        only: job.only.clone(),
        validation_split: if job.validation.is_some() { 0.0 } else { train.validation_split },
        seed: train.seed,
        keeps_classes: recipe.classifier.is_some(),
        scaling,
        needs,
        takes_dates: author == Author::Chosen
            && job.data.as_ref().is_some_and(|files| files.targets.is_none())
            && recipe.model.input.is_none()
            && recipe.data.series.is_none(),
        keeps_resolution: recipe.is_residual() || needs.keeps_photographs,
    }
}

/// Drops a built-in `recipe`'s keys for image files and text, if the data of `job` is an array.
pub(super) fn drop_idle_keys(job: &Training, recipe: &mut Recipe) {
    let bare = recipe.data.for_arrays();
    // Telling the kind of a folder lists it, so that is asked only where there are such keys.
    let is_array = |files: &DataFiles| files.source().kind().is_ok_and(|kind| kind == DataKind::Array);
    if recipe.data != bare && job.data.as_ref().is_some_and(is_array) {
        recipe.data = bare;
    }
}
