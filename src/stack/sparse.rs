//! Sparse coding: a dictionary, and the search for the few atoms of it that make up an example.

use super::unroll::decoder_weight;
use super::{Coupling, InitContext, LayerLearner, LearnerTensor};
use crate::data::{Dataset, Transform};
use crate::gpu::Gpu;
use crate::graph::Tensor;
use crate::model::Model;
use crate::network::{Batch, DeviceWeights, Pass, Units, check_shape, collect};
use crate::nn::{Product, TensorSpec};
use crate::recipe::{Activation, CodeSearch, Learner, SparseSettings, StackLayer};
use crate::train::Cost;
use crate::{Array, Error, Result, Weights};

/// An atom for each hidden unit, in the shape of the layer's weight.
const DICTIONARY: &str = "pretrain.dictionary";
const POWER_ITERATIONS: usize = 10;
/// Power iteration comes from below, and a step that is too long diverges.
const CURVATURE_MARGIN: f32 = 1.1;
/// Keeps an atom of zeros from being divided by zero.
const LEAST_SQUARED_LENGTH: f32 = 1e-12;

/// The reported cost is the squared error plus `l1` times the code's absolute values.
///
/// Meanwhile the layer itself learns to predict the codes (predictive sparse decomposition), so that a stack can run
/// forward without searching.
impl LayerLearner for SparseSettings {
    fn cost<'g>(&self, layer: &StackLayer, pass: &mut Pass<'g>, input: Batch<'g>) -> Result<Cost<'g>> {
        let (encoder, atoms) = (Coupling::new(pass, layer)?, atoms(pass, layer)?);
        let (given, mask) = encoder.read(input);
        let code = infer(self, layer, &atoms, input).detach();
        let error = atoms.down(code) - given;
        let (error, penalty) = (mask.map_or(error, |mask| error * mask).square().sum(), code.abs().sum() * self.l1);
        pass.note("reconstruction", error);
        pass.note("l1", penalty);
        let reported = error + penalty;
        // The prediction's error skips the activation's slope, or a rectifier would fall silent on so many zeros.
        let sums = encoder.up(given);
        let miss = (sums.activate(layer.stage().activation) - code) * 2.0;
        Ok(Cost { minimised: reported + (sums * miss.detach()).sum(), reported })
    }

    fn check(&self, layer: &StackLayer, _: &dyn Dataset) -> Result<()> {
        match layer.product() {
            Product::Deconv(_) => Err(Error::Recipe(format!(
                "sparse coding cannot train {}, a `deconv`; give that layer another `method`",
                layer.stage().id
            ))),
            _ => Ok(()),
        }
    }

    fn tensors(&self, layer: &StackLayer, context: &InitContext) -> Result<Vec<LearnerTensor>> {
        let model = context.model;
        let values = decoder_weight(layer, model).unwrap_or_else(|| model.weights()[&layer.weight()].clone());
        let dictionary = LearnerTensor { name: DICTIONARY.into(), values, trainable: true };
        Ok([dictionary].into_iter().chain(context.fresh_visible_bias(layer, Units::Linear)).collect())
    }

    fn decoding_weight(&self, _: &StackLayer, trained: &Weights) -> Option<Array> {
        let mut dictionary = trained.get(DICTIONARY)?.clone();
        let atom_values = dictionary.rows().next()?.len();
        for atom in dictionary.values_mut().chunks_mut(atom_values) {
            let length = (atom.iter().map(|value| value * value).sum::<f32>() + LEAST_SQUARED_LENGTH).sqrt();
            atom.iter_mut().for_each(|value| *value /= length);
        }
        Some(dictionary)
    }
}

/// The dictionary with atoms of length 1: otherwise they would grow, so that the codes could shrink.
fn atoms<'g>(pass: &Pass<'g>, layer: &StackLayer) -> Result<Coupling<'g>> {
    let dictionary = pass.weight(DICTIONARY)?;
    let rows = dictionary.flatten();
    let scales = 1.0 / (rows.square().sum_each_row() + LEAST_SQUARED_LENGTH).sqrt();
    Ok(Coupling::new(pass, layer)?.with_weight((rows * scales.stretch(rows.columns())).reshape(dictionary.dims())))
}

/// The codes that minimise the squared error plus their L1 penalty, by shrinking after each gradient step.
fn infer<'g>(settings: &SparseSettings, layer: &StackLayer, atoms: &Coupling<'g>, input: Batch<'g>) -> Tensor<'g> {
    let (given, mask) = atoms.read(input);
    let present = |values| mask.map_or(values, |mask| values * mask);
    let stage = layer.stage();
    // The atoms' inner products turn two matrix products into one, which is smaller unless there are many atoms.
    let is_narrow = stage.product == Some(Product::Dense) && stage.output.values() < 2 * stage.input.values();
    let overlaps = is_narrow.then(|| atoms.weight.matmul_transposed(atoms.weight));
    let explained = |code: Tensor<'g>| match overlaps {
        Some(overlaps) => code.matmul(overlaps),
        None => atoms.apply(atoms.apply_transposed(code)),
    };

    let start = given.graph().word(1).uniform(stage.output.values()).reshape(stage.output.device_dims(1)) - 0.5;
    let step = 1.0 / (largest_eigenvalue(explained, start) * CURVATURE_MARGIN).max(1.0);
    let threshold = step * (0.5 * settings.l1);
    let shrink = |values: Tensor<'g>| match stage.activation {
        Activation::Linear | Activation::Tanh => values - values.max(-threshold).min(threshold),
        _ => (values - threshold).max(0.0),
    };

    let wanted = atoms.apply(present(given - atoms.visible_bias_or_zero()));
    let mut code = shrink(wanted * step);
    let (mut ahead, mut pace) = (code, next_pace(1.0));
    for _ in 1..settings.iterations {
        let got = if mask.is_some() { atoms.apply(present(atoms.apply_transposed(ahead))) } else { explained(ahead) };
        let next = shrink(ahead + (wanted - got) * step);
        ahead = match settings.inference {
            CodeSearch::Ista => next,
            CodeSearch::Fista => next + (next - code) * ((pace - 1.0) / next_pace(pace)),
        };
        (code, pace) = (next, next_pace(pace));
    }
    code
}

/// The sequence behind FISTA's momentum (Beck and Teboulle, 2009).
fn next_pace(pace: f32) -> f32 {
    0.5 + (0.25 + pace * pace).sqrt()
}

fn largest_eigenvalue<'g>(map: impl Fn(Tensor<'g>) -> Tensor<'g>, mut vector: Tensor<'g>) -> Tensor<'g> {
    let length = |vector: Tensor<'g>| (vector.square().sum() + LEAST_SQUARED_LENGTH).sqrt();
    for _ in 0..POWER_ITERATIONS {
        vector = map(vector / length(vector));
    }
    length(vector)
}

/// A learnt dictionary on a device. It finds codes by search, where the model's encoder only predicts them.
///
/// The model's decoder turns these codes back into examples.
#[derive(Clone, Debug)]
pub struct SparseCoder {
    layer: StackLayer,
    settings: SparseSettings,
    weights: DeviceWeights,
    transform: Transform,
}

impl SparseCoder {
    /// Uploads a model of one layer that was trained by sparse coding alone.
    pub fn new(gpu: &Gpu, model: &Model) -> Result<Self> {
        let refuse = || {
            Error::Model(
                "this model holds no dictionary: that takes an encoder of one layer, a \"mirror\" decoder, `[pretrain]` \
                 with `method = \"sparse_coding\"`, and `epochs = 0` under `[train]`"
                    .into(),
            )
        };
        let (recipe, layers) = (model.recipe(), model.architecture());
        let (layer, plan) = recipe.pretraining(layers)?.pop().ok_or_else(refuse)?;
        let (Learner::SparseCoding(settings), 1, 0) = (plan.learner, layers.encoder().len(), recipe.train.epochs)
        else {
            return Err(refuse());
        };
        let dictionary = decoder_weight(&layer, model).ok_or_else(refuse)?;
        let (mut tensors, mut values) = (layers.tensors(), model.weights().clone());
        tensors.push(TensorSpec::zeros(DICTIONARY, dictionary.dims().into()));
        values.insert(DICTIONARY.into(), dictionary);
        let transform = model.preprocessing().input.clone();
        Ok(Self { layer, settings, weights: DeviceWeights::new(gpu, &tensors, &values)?, transform })
    }

    /// The sparse code of each example, as `[examples, code values]` in channel, height, width order.
    pub fn encode(&self, data: &dyn Dataset) -> Result<Array> {
        collect(data.len(), |sink| self.encode_into(data, sink))
    }

    /// As [`encode`](Self::encode), handing `sink` some rows at a time.
    pub fn encode_into(&self, data: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        let Self { layer, settings, weights, transform } = self;
        check_shape("examples", data.shape(), layer.stage().input)?;
        weights.map_rows(
            &[&transform.scaled(data)],
            0,
            |pass, batches| Ok(infer(settings, layer, &atoms(pass, layer)?, batches[0]).channels_first().flatten()),
            sink,
        )
    }
}
