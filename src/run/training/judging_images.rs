//! What a run measures on images: its threshold for defects, how well it finds those, and PSNR and SSIM.

use serde::Serialize;

use super::Training;
use super::rows::within;
use super::setup::Setup;
use crate::apply::{anomalies, auroc, image_shapes};
use crate::data::{Dataset, hold_out};
use crate::model::{Model, UsualErrors};
use crate::network::Autoencoder;
use crate::recipe::Noise;
use crate::run::images::corrupted;
use crate::run::judged_images::JudgedImages;
use crate::run::patch_pca::PatchPca;
use crate::run::{DataFiles, Fidelity};
use crate::{Error, Result};

/// The most images that a threshold is taken from.
const USUAL_IMAGES: usize = 2000;
/// The most whole images that a summary measures, and the most other rows and values.
const WHOLE_IMAGES: usize = 16;
const JUDGED: (usize, usize) = (500, 1 << 22);

/// Where a run's held-out images are, should they be wanted whole.
pub(super) struct ImageOrigin {
    files: Option<DataFiles>,
    /// Whether the files are the training data, of which only some are held out.
    is_split: bool,
    only: Vec<String>,
}

impl ImageOrigin {
    pub fn new(job: &Training) -> Self {
        let files = job.validation.as_ref().or(job.data.as_ref()).cloned();
        Self { files, is_split: job.validation.is_none(), only: job.only.clone() }
    }

    /// The held-out images at their own sizes, if the run cut them up. If it held none out, they are the training images.
    fn whole(&self, model: &Model) -> Result<Option<JudgedImages>> {
        let (Some(files), recipe) = (&self.files, model.recipe()) else { return Ok(None) };
        let Some(images) = JudgedImages::whole(files, model, &recipe.data)? else { return Ok(None) };
        let mut images = images.of_classes(&self.only)?;
        // An image's patches stay together, so the run's split is the same as this one of the images.
        let held = hold_out(images.chosen.len(), None, None, recipe.train.validation_split, recipe.train.seed).1;
        if self.is_split && !held.is_empty() {
            images.chosen = held.into_iter().map(|at| images.chosen[at]).collect();
        }
        Ok(Some(images))
    }
}

/// The scores of the held-out images, if the model scores the worst patch of images that training cut up.
pub(super) fn usual_worst_patches(network: &Autoencoder, setup: &Setup) -> Result<Option<UsualErrors>> {
    if network.model().recipe().train.score_patch.is_none() {
        return Ok(None);
    }
    setup.images.whole(network.model())?.map(|images| images.spread(USUAL_IMAGES).usual_errors(network)).transpose()
}

pub(super) fn fidelity(network: &Autoencoder, setup: &Setup) -> Result<Option<Fidelity>> {
    if !Fidelity::suits(network.model()) {
        return Ok(None);
    }
    let rows = setup.held_out.as_ref().unwrap_or(&setup.training);
    let images = match setup.images.whole(network.model())? {
        Some(images) => images.spread(WHOLE_IMAGES),
        None => rows.spread(within(JUDGED, rows.wanted().shape().values()))?.into(),
    };
    Fidelity::measure(network, &images)
}

/// How well the scores tell examples with the recipe's `scratches` from the same ones without.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Detection {
    /// The number of examples.
    pub examples: usize,
    /// The chance that a scratched one scores above a clean one.
    pub auroc: f64,
    /// The same for the worst patch under PCA of small patches.
    pub auroc_of_pca: f64,
}

impl Detection {
    pub(super) fn measure(network: &Autoencoder, setup: &Setup) -> Result<Option<Self>> {
        let (settings, rows) = (&network.model().recipe().train, setup.held_out.as_ref().unwrap_or(&setup.training));
        let (Some(noise @ Noise::Scratches { .. }), None) = (settings.regularisers.noise, &rows.targets) else {
            return Ok(None);
        };
        let clean = rows.spread(within(JUDGED, rows.inputs.shape().values()))?.inputs;
        let scratched = corrupted(network, clean.as_ref(), noise, settings.seed)?;
        let pca = PatchPca::fit(setup.training.clone().into(), image_shapes(network.model())[0])?;
        let separation = |scores: &dyn Fn(&dyn Dataset) -> Result<Vec<f32>>| {
            let found = auroc(&scores(clean.as_ref())?, &scores(&scratched)?);
            found.ok_or_else(|| Error::Report("there are no examples".into()))
        };
        Ok(Some(Self {
            examples: clean.len(),
            auroc: separation(&|images| Ok(anomalies(network, images, None)?.iter().map(|it| it.score).collect()))?,
            auroc_of_pca: separation(&|images| pca.scores(images))?,
        }))
    }
}
