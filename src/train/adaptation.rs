//! Domain adaptation: one representation for a source and an unlabelled target.

use std::sync::Arc;

use super::lesson::{Encodes, check_reconstruction};
use super::{Cost, Lesson, Objective};
use crate::data::{Dataset, Labels};
use crate::graph::Tensor;
use crate::model::Model;
use crate::network::{Batch, Pass, check_shape};
use crate::{Error, Result};

/// Keeps the penalty finite for a constant code.
const VARIANCE_FLOOR: f32 = 1e-6;

impl Lesson {
    /// Adds to each step of `model`'s lesson a batch of `target`, whose rows count as rows without a label.
    ///
    /// `alignment` multiplies the squared differences between the two batches' code means and covariances, as in Deep
    /// CORAL (Sun and Saenko, 2016).
    pub fn adapted_to(self, model: &Model, target: Arc<dyn Dataset>, alignment: f32) -> Result<Self> {
        let classifier = model.recipe().classifier.as_ref();
        if !(0.0..=f32::MAX).contains(&alignment) {
            return Err(Error::Recipe(format!("the alignment must be finite and not negative, not {alignment}")));
        }
        if alignment == 0.0 && classifier.is_some_and(|settings| !settings.uses_unlabelled_rows()) {
            let mends = "`classifier.reconstruction` or `classifier.pseudo_labels`";
            return Err(Error::Recipe(format!(
                "with no alignment, a classifier learns from the target only by {mends}"
            )));
        }
        if self.data.len() > 1 + usize::from(classifier.is_some()) {
            return Err(Error::Data("a model with separate targets cannot adapt to data that has none".into()));
        }
        if target.is_empty() {
            return Err(Error::Data("the target domain has no examples".into()));
        }
        check_shape("target domain's examples", target.shape(), model.architecture().input)?;
        let target = model.preprocessing().input.shared(target);
        if model.recipe().has_decoder() {
            check_reconstruction(model, target.as_ref(), None)?;
        }
        let no_labels = classifier.map(|_| Labels::from_numbers([-1]).to_examples()).transpose()?;
        let len = self.rows().max(target.len());
        let all = self.data.into_iter().chain([target]).chain(no_labels.map(|labels| Arc::new(labels) as _));
        let objective = Arc::new(Adaptation { each: self.objective, alignment });
        Ok(Self { objective, data: all.collect(), tensors: self.tensors }.repeated_to(len))
    }
}

/// The first half of the feeds are the source's. The reported loss is the source's too.
struct Adaptation {
    each: Arc<dyn Encodes>,
    alignment: f32,
}

impl Encodes for Adaptation {
    fn cost_and_code<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<(Cost<'g>, Tensor<'g>)> {
        let (source, target) = batches.split_at(batches.len() / 2);
        let (source, source_code) = self.each.cost_and_code(pass, source)?;
        // The later pass leaves its `batch_norm` statistics, and the model is meant for the target.
        let (target, target_code) = pass.weighing("target_", 1.0, |pass| self.each.cost_and_code(pass, target))?;
        let mut minimised = source.minimised.sum() + target.minimised.sum();
        if self.alignment > 0.0 && source_code.count() > source_code.columns() {
            pass.needs_whole_batch("the alignment");
            let alignment = gap(source_code, target_code) * (self.alignment * source_code.rows() as f32);
            pass.note("alignment", alignment);
            minimised = minimised + alignment;
        }
        Ok((Cost { minimised, reported: source.reported }, source_code))
    }
}

impl Objective for Adaptation {
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        Ok(self.cost_and_code(pass, batches)?.0)
    }

    fn rate_factor(&self, tensor: &str) -> f32 {
        self.each.rate_factor(tensor)
    }
}

/// How far apart the statistics of two batches of codes are. It is relative to their variance, so that shrinking the
/// code is no way out. An image's units are its channels.
fn gap<'g>(source: Tensor<'g>, target: Tensor<'g>) -> Tensor<'g> {
    let (units, count) = (source.columns(), source.count() / source.columns());
    let [source, target] = [source, target].map(|code| {
        let mean = code.sum_over_rows() / count as f32;
        let centred = (code - mean).reshape([count, units]);
        (mean, centred.product(centred, [true, false]) / count as f32, centred.square().sum() / count as f32)
    });
    let variance = (source.2 + target.2) * 0.5 + VARIANCE_FLOOR;
    (source.0 - target.0).square().sum() / variance + (source.1 - target.1).square().sum() / variance.square()
}
