//! The restricted Boltzmann machine, and its training by contrastive divergence.

use super::{Coupling, InitContext, LayerLearner, LearnerTensor, centring};
use crate::data::Dataset;
use crate::graph::Tensor;
use crate::network::{Batch, Pass, Units, check_visible};
use crate::recipe::{RbmSettings, StackLayer, Visible};
use crate::train::Cost;
use crate::{Array, Error, Result, Weights};

/// The hidden states of the persistent chains, as a queue.
const CHAINS: &str = "pretrain.chains";

/// A layer read as a restricted Boltzmann machine.
#[derive(Clone, Copy)]
pub(super) struct Machine<'g> {
    pub coupling: Coupling<'g>,
    pub visible: Units,
    pub hidden: Units,
}

impl<'g> Machine<'g> {
    pub fn new(pass: &Pass<'g>, layer: &StackLayer, bottom: Visible) -> Result<Self> {
        let visible = Units::of_input(layer, bottom);
        Ok(Self { coupling: Coupling::new(pass, layer)?, visible, hidden: layer.stage().activation.into() })
    }

    /// Minus the logarithm of each row's unnormalised probability, with the hidden units summed out.
    pub fn free_energy(&self, visible: Tensor<'g>) -> Result<Tensor<'g>> {
        let own = self.visible.log_weight(visible, self.coupling.visible_bias_or_zero()).sum_each_row();
        Ok(-(own + self.hidden.log_normaliser(self.coupling.up(visible))?.sum_each_row()))
    }

    /// A stand-in with the same gradient as the data's free energy less the fantasies'. It is never computed.
    fn contrast(&self, data: Tensor<'g>, fantasies: Tensor<'g>) -> Tensor<'g> {
        let term = |visible, sign: f32| {
            let input = self.coupling.up(visible);
            (input * (self.hidden.mean(input) * sign).detach()).sum()
        };
        term(fantasies, 1.0) + term(data, -1.0) + ((fantasies - data) * self.coupling.visible_bias_or_zero()).sum()
    }
}

/// The reported cost is the squared error of a reconstruction from drawn hidden states.
impl LayerLearner for RbmSettings {
    fn cost<'g>(&self, layer: &StackLayer, pass: &mut Pass<'g>, input: Batch<'g>) -> Result<Cost<'g>> {
        let machine =
            Machine { coupling: centring::coupling(pass, layer)?, ..Machine::new(pass, layer, self.visible)? };
        let Machine { coupling, visible, hidden } = machine;
        let (given, mask) = coupling.read(input);
        // A missing value's unit is left out of its row's machine.
        let present = |values| mask.map_or(values, |mask| values * mask);

        let data = if self.is_mean_field() { given } else { present(visible.round_at_random(pass, given)) };
        let mut states = hidden.draw(pass, coupling.up(data));
        let reported = (present(visible.mean(coupling.down(states))) - given).square();
        if !pass.is_training() {
            return Ok(reported.into());
        }

        let queue = self.persistent.then(|| pass.statistic(CHAINS)).transpose()?;
        if let Some(queue) = queue {
            states = front(queue, states.count()).reshape(layer.stage().output.device_dims(given.rows()));
        }
        let mut fantasies = data;
        for _ in 0..self.gibbs_steps {
            let input = coupling.down(states);
            fantasies = present(if self.is_mean_field() { visible.mean(input) } else { visible.draw(pass, input) });
            fantasies = fantasies.detach();
            states = hidden.draw(pass, coupling.up(fantasies));
        }
        if let Some(queue) = queue {
            queue.assign(rotated(queue, states));
        }
        Ok(Cost { minimised: machine.contrast(data, fantasies), reported })
    }

    fn check(&self, layer: &StackLayer, data: &dyn Dataset) -> Result<()> {
        if layer.number() > 0 {
            return Ok(());
        }
        if self.persistent && data.has_missing() {
            return Err(Error::Data(
                "persistent chains cannot learn from data with missing values; set `pretrain.persistent` to false"
                    .into(),
            ));
        }
        check_visible(self.visible, data)
    }

    fn tensors(&self, layer: &StackLayer, context: &InitContext) -> Result<Vec<LearnerTensor>> {
        let values = || Array::from_fn([1, context.batch_rows * layer.stage().output.values()], || 0.0);
        let chains = self.persistent.then(|| LearnerTensor { name: CHAINS.into(), values: values(), trainable: false });
        let mut tensors = centring::tensors(layer, context, Units::of_input(layer, self.visible))?;
        tensors.extend(chains);
        Ok(tensors)
    }

    fn settle(&self, layer: &StackLayer, trained: &mut Weights) {
        trained.extend(centring::own_biases(layer, trained).into_iter().flatten());
    }
}

/// Each row takes one chain from the front of the queue, so a short batch or a slice does only its share of the work.
fn front(queue: Tensor<'_>, values: usize) -> Tensor<'_> {
    if values == queue.count() { queue } else { queue.slice_columns(0, values) }
}

/// The queue without its front, and with those chains' new `states` at its back.
fn rotated<'g>(queue: Tensor<'g>, states: Tensor<'g>) -> Tensor<'g> {
    let states = states.reshape([1, states.count()]);
    match queue.count().saturating_sub(states.count()) {
        0 => states,
        waiting => queue.slice_columns(states.count() as isize, waiting).concat(states),
    }
}
