//! A stack of restricted Boltzmann machines as a model of its data.

use serde::Serialize;

use super::annealing::{Annealing, Partition, log_partition};
use super::chains::{Chains, Progress};
use super::coupling::rearranged;
use super::rbm::Machine;
use crate::data::{Dataset, Transform};
use crate::gpu::Gpu;
use crate::graph::Tensor;
use crate::model::Model;
use crate::network::{Batch, DeviceWeights, Pass, check_shape, check_visible, collect};
use crate::nn::Role;
use crate::recipe::{Learner, StackLayer, Visible};
use crate::{Array, Error, Result};

/// The top machine's hidden states, in each chain.
const STATES: &str = "chains.hidden";

/// A deep belief network on a device: an RBM on top, and below it layers that generate downwards. One RBM is the
/// smallest.
///
/// Its calls block, and never put more than a moment's work into one submission.
#[derive(Clone, Debug)]
pub struct BeliefNetwork {
    lower: Vec<StackLayer>,
    top: StackLayer,
    visible: Visible,
    weights: DeviceWeights,
    transform: Transform,
}

/// How samples are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gibbs {
    /// The steps that each sample's own chain takes in the top RBM, from a random start.
    pub steps: usize,
    /// Decides every draw.
    pub seed: u64,
}

impl Default for Gibbs {
    fn default() -> Self {
        Self { steps: 1000, seed: 0 }
    }
}

/// How probable a model finds some data, in nats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Likelihood {
    /// The mean log-likelihood of an example.
    pub log_likelihood: f64,
    /// Whether that is a lower bound on it, as it is for more than one layer.
    pub is_lower_bound: bool,
    /// The estimate for the top RBM that it rests on.
    #[serde(flatten)]
    pub partition: Partition,
}

impl BeliefNetwork {
    /// Uploads a model whose layers were all pre-trained as RBMs, and not fine-tuned.
    pub fn new(gpu: &Gpu, model: &Model) -> Result<Self> {
        let refuse = |fault: &str| Error::Model(format!("this model is no RBM or deep belief network: {fault}"));
        let (recipe, architecture) = (model.recipe(), model.architecture());
        architecture.require_decoder()?;
        let (mut lower, mut kinds) = (Vec::new(), Vec::new());
        for (layer, plan) in recipe.pretraining(architecture)? {
            let Learner::Rbm(settings) = plan.learner else {
                return Err(refuse(&format!("{} was not pre-trained with `method = \"rbm\"`", layer.stage().id)));
            };
            lower.push(layer);
            kinds.push(settings.visible);
        }
        if lower.iter().any(|layer| layer.mirror().is_none()) && recipe.train.epochs == 0 {
            return Err(refuse("its decoder keeps no visible biases; train it with `decoder = \"tied\"`"));
        }
        let top = lower.pop().ok_or_else(|| refuse("it has no `[pretrain]` table with `method = \"rbm\"`"))?;
        if recipe.train.epochs > 0 {
            return Err(refuse("it was fine-tuned as an autoencoder; train it with `epochs = 0` under `[train]`"));
        }
        if let Some(stage) = architecture.encoder().iter().find(|it| !matches!(it.role, Role::Weights | Role::Dropout))
        {
            return Err(refuse(&format!("{} ({}) cannot generate its input", stage.id, stage.kind)));
        }
        let transform = model.preprocessing().input.clone();
        Ok(Self { lower, top, visible: kinds[0], weights: DeviceWeights::of(gpu, model)?, transform })
    }

    /// The same, giving and taking the model's units.
    #[cfg(feature = "report")]
    pub(crate) fn in_model_units(self) -> Self {
        Self { transform: Transform::default(), ..self }
    }

    /// `count` independent samples, as `[count, ...input shape]`. Each is the mean of the visible units.
    pub fn sample(&self, count: usize, gibbs: Gibbs) -> Result<Array> {
        collect(count, |sink| self.sample_into(count, gibbs, &mut |_, _| Ok(()), sink))
    }

    /// As [`sample`](Self::sample), handing `sink` some rows at a time.
    pub fn sample_into(
        &self,
        count: usize,
        gibbs: Gibbs,
        progress: Progress,
        mut sink: impl FnMut(Array) -> Result<()>,
    ) -> Result<()> {
        if count == 0 || count.saturating_mul(gibbs.steps.saturating_add(2)) > u32::MAX as usize / 2 {
            return Err(Error::Limit("draw at least one sample, and take under 2^31 Gibbs steps in all".into()));
        }
        let shape = self.bottom().stage().input;
        let chains = Chains::new(
            &self.weights,
            count,
            gibbs.seed,
            [
                &|pass, rows| {
                    let states = self.states(pass, rows);
                    let at_rest = pass.graph().constant(0.0, states.dims());
                    states.assign(self.machine(pass, &self.top)?.hidden.draw(pass, at_rest));
                    Ok(())
                },
                &|pass, rows| {
                    let Machine { coupling, visible, hidden } = self.machine(pass, &self.top)?;
                    let states = self.states(pass, rows);
                    let drawn = visible.draw(pass, coupling.down(states));
                    states.assign(hidden.draw(pass, coupling.up(drawn)));
                    Ok(())
                },
                &|pass, rows| {
                    let states = self.states(pass, rows);
                    self.generate(pass, states)?.channels_first().output(Chains::RESULT);
                    Ok(())
                },
            ],
        )?;
        chains.run(gibbs.steps, progress, |mut values| {
            self.transform.undo(shape, &mut values);
            sink(Array::new([vec![values.len() / shape.values()], shape.dims()].concat(), values)?)
        })
    }

    /// The top RBM's free energy for each example, which reaches it as the means of the layers below. Lower is more
    /// probable.
    pub fn free_energy(&self, data: &dyn Dataset) -> Result<Vec<f32>> {
        let data = &self.transform.scaled(data);
        self.check(data)?;
        let energies = collect(data.len(), |sink| {
            self.weights.map_rows(
                &[data],
                0,
                |pass, batches| Ok(self.machine(pass, &self.top)?.free_energy(self.lift(pass, batches[0])?)?.flatten()),
                sink,
            )
        })?;
        Ok(energies.into_values())
    }

    /// The mean log-likelihood of `data`, by annealed importance sampling.
    ///
    /// Binary visible units take each value as the chance of a 1, and draw the bits once.
    pub fn log_likelihood(&self, data: &dyn Dataset, annealing: Annealing, progress: Progress) -> Result<Likelihood> {
        let data = &self.transform.scaled(data);
        self.check(data)?;
        let (mut total, mut means) = (0.0, vec![0.0; self.top.visible().values()]);
        self.weights.map_rows(
            &[data],
            // The chains must not meet the same random numbers.
            !annealing.seed,
            |pass, batches| {
                let lifted = self.lift(pass, batches[0])?.channels_first().flatten();
                Ok(self.unnormalised_bound(pass, batches[0])?.flatten().concat(lifted))
            },
            |rows| {
                for row in rows.rows() {
                    total += f64::from(row[0]);
                    means.iter_mut().zip(&row[1..]).for_each(|(mean, value)| *mean += value / data.len() as f32);
                }
                Ok(())
            },
        )?;
        let partition = log_partition(&self.weights, &self.top, self.visible, &means, annealing, progress)?;
        let log_likelihood = total / data.len() as f64 - partition.log_partition;
        Ok(Likelihood { log_likelihood, is_lower_bound: !self.lower.is_empty(), partition })
    }

    fn check(&self, data: &dyn Dataset) -> Result<()> {
        check_shape("examples", data.shape(), self.bottom().stage().input)?;
        if data.has_missing() {
            return Err(Error::Data(
                "rows with missing values have no free energy or likelihood; leave them out".into(),
            ));
        }
        check_visible(self.visible, data)
    }

    fn bottom(&self) -> &StackLayer {
        self.lower.first().unwrap_or(&self.top)
    }

    fn machine<'g>(&self, pass: &Pass<'g>, layer: &StackLayer) -> Result<Machine<'g>> {
        Machine::new(pass, layer, self.visible)
    }

    fn states<'g>(&self, pass: &Pass<'g>, rows: usize) -> Tensor<'g> {
        pass.graph().variable(STATES, self.top.stage().output.device_dims(rows))
    }

    /// From the top machine's hidden states down to the mean of the data.
    fn generate<'g>(&self, pass: &mut Pass<'g>, mut states: Tensor<'g>) -> Result<Tensor<'g>> {
        for layer in self.lower.iter().chain([&self.top]).rev() {
            let Machine { coupling, visible, .. } = self.machine(pass, layer)?;
            let input = coupling.down(rearranged(states, layer.stage().output));
            states = if layer.number() == 0 { visible.mean(input) } else { visible.draw(pass, input) };
        }
        Ok(states)
    }

    /// The top machine's visible values for these examples.
    fn lift<'g>(&self, pass: &Pass<'g>, mut examples: Batch<'g>) -> Result<Tensor<'g>> {
        for layer in &self.lower {
            let Machine { coupling, hidden, .. } = self.machine(pass, layer)?;
            examples = hidden.mean(coupling.up(examples.values(layer.visible()))).into();
        }
        Ok(examples.values(self.top.visible()))
    }

    /// One draw of the variational bound (Salakhutdinov and Murray, 2008), before the partition function.
    fn unnormalised_bound<'g>(&self, pass: &mut Pass<'g>, examples: Batch<'g>) -> Result<Tensor<'g>> {
        let given = examples.values(self.bottom().visible());
        let mut states = self.machine(pass, self.bottom())?.visible.round_at_random(pass, given);
        let mut bound = pass.graph().constant(0.0, [1]);
        for layer in &self.lower {
            let Machine { coupling, visible, hidden } = self.machine(pass, layer)?;
            let below = rearranged(states, layer.visible());
            let input = coupling.up(below);
            states = hidden.draw(pass, input);
            bound = bound + visible.log_density(below, coupling.down(states))? - hidden.log_density(states, input)?;
        }
        Ok(bound - self.machine(pass, &self.top)?.free_energy(rearranged(states, self.top.visible()))?)
    }
}
