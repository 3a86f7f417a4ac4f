//! The hybrid discriminative RBM (Larochelle and Bengio, 2008), and a stack of them that is trained together (after
//! Ororbia, Giles and Reitter, 2015).

use super::classification::smoothed;
use super::lesson::Encodes;
use super::{Cost, Objective, corrupt, one_hot};
use crate::graph::Tensor;
use crate::model::Model;
use crate::network::class_rbm::{ClassRbm, averaged, predict};
use crate::network::{Batch, Pass, Units};
use crate::recipe::{Architecture, ClassifierSettings, HybridSettings, Noise};
use crate::{Error, Result, Shape};

/// A driver's logarithm may come out at zero near 1.
const LEAST_WAIT: f32 = 1e-9;

/// The sum over the layers of their cross-entropy and their contrastive divergence.
///
/// A layer's cross-entropy also trains the layers below it, but its contrastive divergence only itself. The feeds are
/// the input and each row's class number. The reported loss is the averaged prediction's, on the labelled rows.
pub(super) struct HybridRbms {
    architecture: Architecture,
    settings: ClassifierSettings,
    hybrid: HybridSettings,
    noise: Option<Noise>,
    labelled_share: f32,
}

impl HybridRbms {
    pub fn new(model: &Model, labelled_share: f32) -> Result<Self> {
        let (architecture, settings) = (model.architecture().clone(), model.classifier()?.clone());
        let (hybrid, noise) = (settings.hybrid.unwrap_or_default(), model.recipe().train.regularisers.noise);
        Ok(Self { architecture, settings, hybrid, noise, labelled_share })
    }

    /// Each layer's prediction under noise and dropout.
    fn log_chances<'g>(&self, pass: &mut Pass<'g>, input: Tensor<'g>) -> Result<Vec<Tensor<'g>>> {
        let (input, rate) = (self.noise.map_or(input, |noise| corrupt(noise, pass, input)), self.settings.dropout);
        let rbms = ClassRbm::all(&self.architecture, pass, input)?.into_iter();
        let each = rbms.map(|(rbm, visible)| {
            let dims = [visible.rows(), rbm.weight.rows()];
            rbm.log_chances(visible, (rate > 0.0).then(|| pass.uniform(dims).greater(rate) / (1.0 - rate)))
        });
        Ok(each.collect())
    }

    /// A stand-in with the gradient of contrastive divergence, from chains that start at `data` and its `labels`.
    fn contrast<'g>(
        &self,
        pass: &mut Pass<'g>,
        rbm: &ClassRbm<'g>,
        units: Units,
        [data, labels]: [Tensor<'g>; 2],
        mask: Option<Tensor<'g>>,
    ) -> Tensor<'g> {
        let is_mean_field = self.hybrid.gibbs_steps == 1;
        let data = if is_mean_field { data } else { units.round_at_random(pass, data) };
        let up = |[visible, labels]: [Tensor<'g>; 2]| rbm.up(visible) + labels.matmul(rbm.class_weight);
        let mut fantasy = [data, labels];
        for _ in 0..self.hybrid.gibbs_steps {
            let hidden = Units::Binary.draw(pass, up(fantasy));
            let input = hidden.matmul(rbm.weight) + rbm.visible_bias;
            let visible = if is_mean_field { units.mean(input) } else { units.draw(pass, input) };
            let label = draw_class(pass, hidden.matmul_transposed(rbm.class_weight) + rbm.class_bias);
            fantasy = [mask.map_or(visible, |mask| visible * mask).detach(), label];
        }
        let harmony = |state: [Tensor<'g>; 2]| {
            let own = (state[0] * rbm.visible_bias).sum() + (state[1] * rbm.class_bias).sum();
            own + (up(state) * up(state).sigmoid().detach()).sum()
        };
        harmony(fantasy) - harmony([data, labels])
    }
}

impl Encodes for HybridRbms {
    fn cost_and_code<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<(Cost<'g>, Tensor<'g>)> {
        let &[examples, labels] = batches else {
            return Err(Error::Data("a classifier needs a feed of examples and one of labels".into()));
        };
        let (layers, HybridSettings { discriminative, generative, visible, .. }) = (&self.architecture, self.hybrid);
        let (input, classes) = (examples.values(layers.input), layers.require_head()?.classes);
        let (known, is_labelled) =
            (one_hot(labels, classes), labels.values(Shape::Features(1)).stretch(classes).greater(-0.5));
        let rbms = ClassRbm::all(layers, pass, input)?;
        let (predicted, log_chances) = (predict(&rbms), self.log_chances(pass, input)?);

        let given = known / self.labelled_share;
        let mut terms = Vec::new();
        if discriminative > 0.0 {
            // A threshold of at least a half lets one class through at most.
            let guessed = self.settings.pseudo_labels.map(|own| predicted.greater(own.threshold.ln()) * own.weight);
            let wanted = guessed.map_or(given, |guessed| is_labelled.select(given, guessed));
            let wanted = smoothed(wanted, self.settings.label_smoothing) * -discriminative;
            terms.extend(log_chances.iter().map(|&log_chances| (wanted * log_chances).sum()));
            terms.iter().for_each(|&term| pass.note("classification", term));
        }
        if generative > 0.0 {
            // Without a label, the likelihood's gradient is the mean over the labels that the model expects.
            let labels = is_labelled.select(known, draw_class(pass, predicted));
            let bottom = (Units::from(visible.activation()), examples.mask(Shape::Features(layers.input.values())));
            for (layer, (rbm, data)) in rbms.iter().enumerate() {
                let ((units, mask), data) =
                    if layer == 0 { (bottom, *data) } else { ((Units::Binary, None), data.detach()) };
                terms.push(self.contrast(pass, rbm, units, [data, labels], mask) * generative);
            }
        }
        let minimised = terms.into_iter().fold(pass.graph().constant(0.0, [1]), |sum, term| sum + term);
        let code = rbms.last().map_or(input, |(top, visible)| top.up(*visible).sigmoid());
        Ok((Cost { minimised, reported: -given * averaged(&log_chances) }, code))
    }
}

impl Objective for HybridRbms {
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        Ok(self.cost_and_code(pass, batches)?.0)
    }

    fn rate_factor(&self, tensor: &str) -> f32 {
        self.settings.rate_factor(&self.architecture, tensor)
    }
}

/// One draw from the softmax of each row of `scores`, as a 1 among zeros: the largest score after Gumbel noise.
fn draw_class<'g>(pass: &mut Pass<'g>, scores: Tensor<'g>) -> Tensor<'g> {
    let noisy = scores - (-pass.uniform(scores.dims()).ln()).max(LEAST_WAIT).ln();
    let winners = 1.0 - noisy.max_each_row().stretch(scores.columns()).greater(noisy);
    winners / winners.sum_each_row().stretch(scores.columns())
}
