//! Greedy pre-training: each layer in turn, on the output of the frozen layers below it.

use std::sync::Arc;

use super::unroll::{decoder_weight_name, reversed};
use super::{InitContext, LayerLearner};
use crate::data::{Dataset, Subset};
use crate::gpu::{Gpu, block_on};
use crate::model::Model;
use crate::network::{Batch, DeviceWeights, Forward, Pass, check_shape};
use crate::nn::{Port, TensorSpec};
use crate::recipe::{Architecture, Learner, StackLayer, TrainSettings};
use crate::train::{Cost, Objective, Trainer, mean_cost};
use crate::{Array, Result, Weights};

/// The most rows from which the means of a layer's input are taken.
const MEAN_ROWS: usize = 512;

/// `model` after the pre-training that its recipe asks for, with the layers unrolled into its decoder.
pub fn pretrain(gpu: &Gpu, model: &Model, data: &Arc<dyn Dataset>) -> Result<Model> {
    LayerTraining::of_recipe(model)?.iter().try_fold(model.clone(), |model, layer| layer.run(gpu, &model, data))
}

/// The training of one layer of a model.
#[derive(Clone)]
pub struct LayerTraining {
    /// The layer: one of its recipe's [`stack`](crate::recipe::Recipe::stack).
    pub layer: StackLayer,
    /// What it minimises.
    pub learner: Arc<dyn LayerLearner>,
    /// The optimiser, the batches and the epochs. The loss and the regularisers are the learner's affair.
    pub settings: TrainSettings,
}

impl LayerTraining {
    /// What the `[pretrain]` table of `model`'s recipe asks for, from the bottom up.
    pub fn of_recipe(model: &Model) -> Result<Vec<Self>> {
        let plans = model.recipe().pretraining(model.architecture())?.into_iter();
        let learner = |learner| -> Arc<dyn LayerLearner> {
            match learner {
                Learner::Autoencoder(settings) => Arc::new(settings),
                Learner::Rbm(settings) => Arc::new(settings),
                Learner::SparseCoding(settings) => Arc::new(settings),
            }
        };
        Ok(plans.map(|(layer, plan)| Self { layer, learner: learner(plan.learner), settings: plan.settings }).collect())
    }

    /// `model` with this layer trained on `data`, which is the model's input.
    pub fn run(&self, gpu: &Gpu, model: &Model, data: &Arc<dyn Dataset>) -> Result<Model> {
        let trained = self.unroll(self.trainer(gpu, model, data)?.finish()?);
        model.updated_from(&trained)
    }

    /// A trainer at step 0, for those who want to watch or interrupt it. [`unroll`](Self::unroll) its weights after.
    pub fn trainer(&self, gpu: &Gpu, model: &Model, data: &Arc<dyn Dataset>) -> Result<Trainer> {
        check_shape("examples", data.shape(), model.architecture().input)?;
        let data = &model.preprocessing().input.shared(data.clone());
        self.learner.check(&self.layer, data.as_ref())?;
        let (batch_rows, input_means) =
            (self.settings.batch_size.min(data.len()), &self.input_means(gpu, model, data.as_ref())?);
        let weights = self.upload(gpu, &InitContext { model, batch_rows: batch_rows.max(1), input_means })?;
        Trainer::with_objective(&weights, Arc::new(self.objective(model)), vec![data.clone()], &self.settings)
    }

    /// A trainer's final tensors, and among them the decoder's weight that leads back down from the layer.
    pub fn unroll(&self, mut trained: Weights) -> Weights {
        self.learner.settle(&self.layer, &mut trained);
        let own = || trained.get(&self.layer.weight()).cloned();
        let down = self.learner.decoding_weight(&self.layer, &trained).or_else(own);
        trained.extend(decoder_weight_name(&self.layer).zip(down.as_ref().map(reversed)));
        trained
    }

    /// The learner's reported cost for an example of `data`, under a trainer's `weights`.
    pub fn evaluate(&self, model: &Model, weights: &DeviceWeights, data: &dyn Dataset) -> Result<f64> {
        check_shape("examples", data.shape(), model.architecture().input)?;
        let (objective, data) = (self.objective(model), model.preprocessing().input.scaled(data));
        block_on(mean_cost(weights, &objective, &[&data], &self.settings))
    }

    fn input_means(&self, gpu: &Gpu, model: &Model, data: &dyn Dataset) -> Result<Vec<f32>> {
        let (count, visible) = (data.len().min(MEAN_ROWS), self.layer.visible());
        let sample = Subset::new(data, (0..count).map(|index| index * data.len() / count).collect())?;
        let (mut means, places) = (vec![0.0; visible.channels()], visible.values() / visible.channels());
        DeviceWeights::of(gpu, model)?.map_rows(
            &[&sample],
            0,
            |pass, batches| {
                let input = input_of(&self.layer, model.architecture(), pass, batches[0])?.values(visible);
                let sums = input.channels_first().reshape([input.count() / places, places]).sum_each_row();
                Ok((sums / (count * places) as f32).reshape([input.rows(), visible.channels()]))
            },
            |shares| {
                shares.rows().for_each(|row| means.iter_mut().zip(row).for_each(|(mean, share)| *mean += share));
                Ok(())
            },
        )?;
        Ok(means)
    }

    pub(crate) fn objective(&self, model: &Model) -> impl Objective + use<> {
        Greedy { architecture: model.architecture().clone(), layer: self.layer.clone(), learner: self.learner.clone() }
    }

    /// The layers below are there as tensors that no optimiser sees, so not even weight decay moves them.
    pub(crate) fn upload(&self, gpu: &Gpu, context: &InitContext) -> Result<DeviceWeights> {
        let model = context.model;
        let (stages, position) = (&model.architecture().stages, self.layer.position());
        let own_end = self.layer.end();
        let stage_of = |name: &str| {
            stages.iter().take(own_end).position(|s| name.strip_prefix(&s.id).is_some_and(|rest| rest.starts_with('.')))
        };
        let place = |tensor: TensorSpec| {
            Some(TensorSpec { trainable: stage_of(&tensor.name)? >= position && tensor.trainable, ..tensor })
        };
        let mut tensors: Vec<_> = model.architecture().tensors().into_iter().filter_map(place).collect();
        tensors.extend(self.layer.visible_bias());
        let start = |tensor: &TensorSpec| {
            let zeros = || Array::from_fn(tensor.dims.clone(), || 0.0);
            (tensor.name.clone(), model.weights().get(&tensor.name).cloned().unwrap_or_else(zeros))
        };
        let mut weights: Weights = tensors.iter().map(start).collect();
        for tensor in self.learner.tensors(&self.layer, context)? {
            tensors.retain(|other| other.name != tensor.name);
            let spec = TensorSpec::zeros(&tensor.name, tensor.values.dims().into());
            tensors.push(TensorSpec { trainable: tensor.trainable, ..spec });
            weights.insert(tensor.name, tensor.values);
        }
        DeviceWeights::new(gpu, &tensors, &weights)
    }
}

/// A learner's cost, behind the frozen layers.
struct Greedy {
    architecture: Architecture,
    layer: StackLayer,
    learner: Arc<dyn LayerLearner>,
}

impl Objective for Greedy {
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        let input = input_of(&self.layer, &self.architecture, pass, batches[0])?;
        self.learner.cost(&self.layer, pass, input)
    }
}

fn input_of<'g>(layer: &StackLayer, whole: &Architecture, pass: &mut Pass<'g>, data: Batch<'g>) -> Result<Batch<'g>> {
    match layer.position() {
        0 => Ok(data),
        _ => pass
            .frozen(|pass| {
                Forward::new(whole).set(Port::Input, data.values(whole.input))?.node(pass, layer.stage().nodes[0])
            })
            .map(Batch::from),
    }
}
