//! Any autoencoder as the learner of one layer.

use super::{LayerLearner, LearnerTensor};
use crate::data::{Dataset, check_unit_range};
use crate::model::Model;
use crate::network::{Batch, Pass};
use crate::recipe::{AutoencoderSettings, Loss, Regularisers, StackLayer};
use crate::train::{Cost, Objective, Reconstruction};
use crate::{Random, Result};

/// Held-out rows are judged without noise, as a whole model's are.
impl LayerLearner for AutoencoderSettings {
    fn cost<'g>(&self, layer: &StackLayer, pass: &mut Pass<'g>, input: Batch<'g>) -> Result<Cost<'g>> {
        let regularisers = if pass.is_training() { self.regularisers } else { Regularisers::default() };
        Reconstruction { architecture: self.architecture(layer), loss: self.loss, regularisers }.cost(pass, &[input])
    }

    fn check(&self, layer: &StackLayer, data: &dyn Dataset) -> Result<()> {
        self.check_layer(layer)?;
        if self.loss == Loss::Bce && layer.number() == 0 {
            check_unit_range(data, "the `bce` loss")?;
        }
        Ok(())
    }

    /// A variational layer's variances, unless the model is variational there too.
    fn tensors(&self, layer: &StackLayer, model: &Model, _: usize) -> Result<Vec<LearnerTensor>> {
        let (plain, mut random) = (layer.autoencoder(layer.input_activation()).tensors(), Random::new(0, 0));
        let further = self.architecture(layer).tensors().split_off(plain.len()).into_iter();
        let own = further.filter(|tensor| !model.weights().contains_key(&tensor.name));
        Ok(own.map(|spec| LearnerTensor { values: spec.draw(&mut random), name: spec.name, trainable: true }).collect())
    }
}
