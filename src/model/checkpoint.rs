//! The model within a checkpoint.

use serde::Deserialize;

use super::Model;
use super::container::Container;
use crate::{Error, Result, Weights};

pub(crate) const KIND: &str = "checkpoint";
/// The model's tensors have their usual names, and all others begin with this.
const RUN: &str = "run/";
/// The current phase's weights at its best epoch, under early stopping.
pub(crate) const BEST: &str = "run/best/";
/// The key of the run's position in the metadata.
pub(crate) const PROGRESS: &str = "progress";

#[derive(Deserialize)]
struct Progress {
    /// The phases that are finished.
    phase: usize,
}

impl Model {
    /// The model that the run would save if it ended here: under early stopping, that of its best epoch.
    pub(super) fn from_checkpoint(mut file: Container) -> Result<Self> {
        let Progress { phase } = serde_json::from_str(file.text(PROGRESS)?)
            .map_err(|_| Error::Model("the checkpoint is damaged: its progress cannot be read".into()))?;
        let of_run = file.tensors.extract_if(.., |name, _| name.starts_with(RUN));
        let best: Weights = of_run.filter_map(|(name, array)| Some((name.strip_prefix(BEST)?.into(), array))).collect();
        let latest = Self::from_container(file)?;
        // In pre-training the best weights are one layer's learner's, in a form of its own.
        if best.is_empty() || phase < latest.recipe.pretraining(&latest.architecture)?.len() {
            return Ok(latest);
        }
        latest.updated_from(&best)
    }
}
