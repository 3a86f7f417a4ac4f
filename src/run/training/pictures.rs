//! The pictures that only some models have: filters, restored images, samples and walks.

use crate::model::Model;
use crate::network::Autoencoder;
use crate::recipe::{Loss, Noise};
use crate::report::{Levels, Picture, filters, image_grid, image_rows};
use crate::run::files::Beside;
use crate::run::images::{corrupted, in_own_units, values};
use crate::stack::{BeliefNetwork, Gibbs};
use crate::train::Rows;
use crate::{Array, Result, Shape};

const ACROSS: usize = 12;
const WALKS: usize = 4;
const SAMPLES: usize = 64;
/// Fewer than `autoenc sample` takes, so that the picture costs little beside the training.
const GIBBS_STEPS: usize = 200;

/// Those that suit `model`, each with its name in a message and its file.
pub(super) fn of_images(
    network: &Autoencoder,
    model: &Model,
    rows: &Rows,
) -> Vec<(&'static str, Beside, Result<Picture>)> {
    let (layers, settings, preprocessing) = (model.architecture(), &model.recipe().train, model.preprocessing());
    let Some(input) = preprocessing.input.image_shape(layers.input) else { return Vec::new() };
    let mut pictures = vec![("The picture of filters", Beside::Filters, filters(model))];
    let gives_images = model.recipe().has_decoder() && settings.loss != Loss::CrossEntropy;
    let Some(output) = preprocessing.output().image_shape(layers.output()).filter(|_| gives_images) else {
        return pictures;
    };
    let painter = Painter { network, model, input, output };
    if let Some(noise) = settings.regularisers.noise {
        pictures.push(("The picture of denoising", Beside::Denoising, painter.denoising(noise, rows)));
    }
    if layers.bypasses().is_empty() {
        if rows.len() > 1 {
            pictures.push(("The picture of walks", Beside::Walks, painter.walks(rows)));
        }
        if layers.is_variational() {
            pictures.push(("The picture of samples", Beside::Samples, painter.samples()));
        } else if let Ok(beliefs) = BeliefNetwork::new(network.weights().gpu(), model) {
            pictures.push(("The picture of samples", Beside::Samples, painter.fantasies(&beliefs.in_model_units())));
        }
    }
    pictures
}

/// A model that takes and gives images of these shapes.
struct Painter<'a> {
    network: &'a Autoencoder,
    model: &'a Model,
    input: Shape,
    output: Shape,
}

impl Painter<'_> {
    fn outputs(&self, values: Vec<f32>) -> Result<Array> {
        in_own_units(values, self.output, self.model.preprocessing().output())
    }

    fn denoising(&self, noise: Noise, rows: &Rows) -> Result<Picture> {
        let rows = rows.spread(ACROSS)?;
        let noisy = corrupted(self.network, rows.inputs.as_ref(), noise, self.model.recipe().train.seed)?;
        let restored = self.outputs(self.network.reconstruct(&noisy)?.into_values())?;
        let noisy = in_own_units(values(&noisy)?, self.input, &self.model.preprocessing().input)?;
        let lines = [("clean", &self.outputs(values(rows.wanted())?)?), ("noisy", &noisy), ("restored", &restored)];
        image_rows("Clean, noisy and restored", &lines, Levels::FirstRow)
    }

    fn walks(&self, rows: &Rows) -> Result<Picture> {
        let ends = rows.spread(2 * WALKS)?.inputs;
        let walk =
            |index| self.outputs(self.network.walk(ends.as_ref(), [2 * index, 2 * index + 1], ACROSS)?.into_values());
        let walks = (0..ends.len() / 2).map(walk).collect::<Result<Vec<_>>>()?;
        let lines = Vec::from_iter(walks.iter().map(|walk| ("", walk)));
        image_rows("Walks from one example's code to another's", &lines, Levels::FirstRow)
    }

    fn fantasies(&self, beliefs: &BeliefNetwork) -> Result<Picture> {
        let samples = beliefs.sample(SAMPLES, Gibbs { steps: GIBBS_STEPS, seed: self.model.recipe().train.seed })?;
        image_grid("Samples", &self.outputs(samples.into_values())?, Levels::FirstRow)
    }

    fn samples(&self) -> Result<Picture> {
        let samples = self.network.sample(SAMPLES, self.model.recipe().train.seed)?;
        image_grid("Samples", &self.outputs(samples.into_values())?, Levels::FirstRow)
    }
}
