//! What runs and saved models do with a time series.

mod baseline;
mod findings;
mod plot;

pub(super) use baseline::pca_scores;
pub(super) use findings::Judged;
pub use findings::{AlarmEpisode, SeriesFindings, Stretch};

use std::path::Path;

use crate::apply::series::Usual;
use crate::data::Windows;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::Autoencoder;
use crate::report::Picture;
use crate::{Error, Result};

/// The share of false alarms in the plot of a run.
const FALSE_ALARMS: f64 = 0.01;

/// `model`, remembering what its sensors and its scores are like on normal rows.
pub(super) fn with_usual(gpu: &Gpu, model: &Model, training: &Windows, held_out: Option<&Windows>) -> Result<Model> {
    let Usual { sensors, scores } = Usual::measure(&Autoencoder::new(gpu, model)?, training, held_out)?;
    Ok(model.clone().with_usual_errors(Some(scores)).with_usual_sensors(sensors))
}

/// The plot of the whole series that a run's `training` windows come from, as the model that it `saved` scores it.
pub(super) fn plot_of_run(network: &Autoencoder, training: &Windows, saved: &Path) -> Result<Picture> {
    let usual =
        Usual::of(&Model::load(saved)?).ok_or_else(|| Error::Report("the model holds no usual errors".into()))?;
    Judged::new(network, &training.all(), &usual, FALSE_ALARMS)?.plot()
}
