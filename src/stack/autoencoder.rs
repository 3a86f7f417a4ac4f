//! Any autoencoder as the learner of one layer.

use super::{InitContext, LayerLearner, LearnerTensor};
use crate::data::{Dataset, check_unit_range};
use crate::network::{Batch, Pass};
use crate::recipe::{AutoencoderSettings, Loss, StackLayer};
use crate::train::{Cost, Objective, Reconstruction};
use crate::{Random, Result};

impl LayerLearner for AutoencoderSettings {
    fn cost<'g>(&self, layer: &StackLayer, pass: &mut Pass<'g>, input: Batch<'g>) -> Result<Cost<'g>> {
        let Self { loss, regularisers } = *self;
        Reconstruction { architecture: self.architecture(layer)?, loss, regularisers }.cost(pass, &[input])
    }

    fn check(&self, layer: &StackLayer, data: &dyn Dataset) -> Result<()> {
        self.check_layer(layer)?;
        if self.loss == Loss::Bce && layer.number() == 0 {
            check_unit_range(data, "the `bce` loss")?;
        }
        Ok(())
    }

    fn tensors(&self, layer: &StackLayer, context: &InitContext) -> Result<Vec<LearnerTensor>> {
        let (own, plain) = (self.architecture(layer)?, layer.autoencoder(layer.input_activation(), false)?);
        // A variational layer needs its variances, unless the model is variational there too.
        let variances = own.tensors().into_iter().skip(plain.tensors().len());
        let missing = variances.filter(|spec| !context.model.weights().contains_key(&spec.name));
        let random = &mut Random::new(0, 0);
        let tensors = missing.map(|spec| LearnerTensor { values: spec.draw(random), name: spec.name, trainable: true });
        let output = own.stages.last().filter(|_| self.loss != Loss::CrossEntropy);
        Ok(tensors.chain(output.and_then(|last| context.fresh_visible_bias(layer, last.activation.into()))).collect())
    }
}
