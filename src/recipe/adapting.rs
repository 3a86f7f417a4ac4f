//! What a recipe needs of its data's range, and how a built-in one adapts to other data.

use super::{Activation, ClassifierSettings, Decoder, Loss, Noise, Pretrain, Recipe, Visible};
use crate::Result;
use crate::data::{Dataset, Needs, is_in_unit_range};

impl Recipe {
    /// What it needs of `scaling = "auto"`. A recipe that `adapts` can give up a sigmoid that nothing depends on.
    pub(crate) fn needs(&self, adapts: bool) -> Needs {
        let unit_range = self.needs_unit_range() || (!adapts && self.ends_in_sigmoid());
        let is_local = self.layers().all(|(_, layer)| layer.kind != "dense");
        let keeps_pixels = adapts && is_local && self.classifier.is_none() && !self.ends_in_sigmoid();
        Needs {
            unit_range,
            keeps_unit_data: adapts,
            keeps_pixels,
            keeps_photographs: false,
            keeps_directions: self.is_dictionary(),
        }
    }

    /// Takes the final sigmoid away if `wanted` lies beyond its reach and nothing depends on it.
    pub(crate) fn adapt_output(&mut self, wanted: &dyn Dataset) -> Result<()> {
        if self.model.output == Some(Activation::Sigmoid) && !self.needs_unit_range() && !is_in_unit_range(wanted)? {
            self.model.output = Some(Activation::Linear);
        }
        Ok(())
    }

    fn needs_unit_range(&self) -> bool {
        let generated = self.classifier.as_ref().and_then(ClassifierSettings::generated_units);
        [generated, self.pretrain.as_ref().and_then(Pretrain::visible)].contains(&Some(Visible::Binary))
            || (matches!(self.train.loss, Loss::Bce | Loss::Ssim) && (self.has_decoder() || self.pretrain.is_some()))
            || matches!(self.train.regularisers.noise, Some(Noise::SaltPepper { .. }))
    }

    fn ends_in_sigmoid(&self) -> bool {
        let last = match &self.model.decoder {
            Decoder::Layers(layers) => {
                layers.iter().rfind(|layer| !layer.only_reshapes()).map(|layer| layer.activation)
            }
            Decoder::Mirror | Decoder::Tied => self.mirrored_output(),
        };
        self.has_decoder() && last == Some(Activation::Sigmoid)
    }
}
