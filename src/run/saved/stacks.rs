//! The jobs that only a belief network or a dictionary can do.

use std::path::Path;

use serde::Serialize;

use super::{Output, SavedModel, Written};
use crate::Result;
use crate::gpu::Gpu;
use crate::run::{DataFiles, Event};
use crate::stack::{Annealing, BeliefNetwork, Likelihood, SparseCoder};

/// How probable an RBM or a deep belief network finds a data set.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct LikelihoodReport {
    /// The number of examples.
    pub examples: usize,
    /// Their mean free energy in the top RBM.
    pub free_energy: f64,
    /// Their log-likelihood.
    #[serde(flatten)]
    pub likelihood: Likelihood,
}

impl SavedModel<'_> {
    /// Estimates the log-likelihood of `data` by annealed importance sampling.
    pub fn likelihood(&self, gpu: &Gpu, data: &Path, annealing: Annealing) -> Result<LikelihoodReport> {
        let network = BeliefNetwork::new(gpu, &self.model)?;
        let examples = self.open(&DataFiles::new(data))?.examples;
        let total: f64 = network.free_energy(examples.as_ref())?.into_iter().map(f64::from).sum();
        let likelihood =
            network.log_likelihood(examples.as_ref(), annealing, &mut |done, all| self.stepped(done, all))?;
        Ok(LikelihoodReport { examples: examples.len(), free_energy: total / examples.len() as f64, likelihood })
    }

    /// Writes the sparse code of each example, as the search under the model's dictionary finds it.
    pub fn encode_by_search(&self, gpu: &Gpu, data: &Path, out: &Output) -> Result<Written> {
        let destination = self.destination(out, [data])?;
        let (coder, data) = (SparseCoder::new(gpu, &self.model)?, self.open(&DataFiles::new(data))?);
        let (rows, width) = (data.examples.len(), self.model.architecture().code().values());
        let writer = destination.rows_of(&data).codes(rows, width)?;
        self.stream(writer, |sink| coder.encode_into(data.examples.as_ref(), sink))
    }

    /// Tells the monitor how Markov chains are getting on, and lets it stop them.
    pub(super) fn stepped(&self, done: usize, total: usize) -> Result<()> {
        self.monitor.event(Event::Sampling { done, total });
        self.check_stop()
    }
}
