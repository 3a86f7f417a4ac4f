//! New examples from a model file.

use super::{Output, SavedModel, Written};
use crate::gpu::Gpu;
use crate::report::{Levels, image_grid};
use crate::run::images::in_own_units;
use crate::stack::{BeliefNetwork, Gibbs};
use crate::{Array, Error, Result};

/// The most samples on one sheet.
const SHEET_SAMPLES: usize = 256;

impl SavedModel<'_> {
    /// Writes `count` examples that the model makes up, in the data's own units. A PNG file gets a sheet of them.
    ///
    /// `gibbs_steps` is the length of the chains of an RBM or a deep belief network, if not the default.
    pub fn sample(
        &self,
        gpu: &Gpu,
        count: usize,
        seed: u64,
        gibbs_steps: Option<usize>,
        out: &Output,
    ) -> Result<Written> {
        let (shape, transform) = (self.model.architecture().output(), self.model.preprocessing().output());
        if count == 0 {
            return Err(Error::Data("`--count` must be at least 1".into()));
        }
        let draw = self.sampler(gpu, gibbs_steps)?;
        let destination = self.destination(out, [])?;
        let Some(image) = transform.image_shape(shape).filter(|_| count > 1 && destination.takes_one_image()) else {
            return self.stream(destination.examples(count, shape, transform)?, |sink| draw(count, seed, sink));
        };
        if count > SHEET_SAMPLES {
            return Err(Error::Limit(format!("a sheet holds at most {SHEET_SAMPLES} samples; write to a folder")));
        }
        let mut values = Vec::new();
        draw(count, seed, &mut |rows| {
            values.extend(rows.into_values());
            Ok(())
        })?;
        let sheet = image_grid("Samples", &in_own_units(values, image, transform)?, Levels::FirstRow)?;
        sheet.stage(&destination)?.commit()?;
        Ok(Written { out: out.path.clone(), examples: Some(count) })
    }

    /// How this kind of model draws. One that cannot is refused here, before anything is written.
    fn sampler(&self, gpu: &Gpu, gibbs_steps: Option<usize>) -> Result<Sampler<'_>> {
        if gibbs_steps.is_some()
            || (self.model.recipe().pretrain.is_some() && !self.model.architecture().is_variational())
        {
            let (network, steps) =
                (BeliefNetwork::new(gpu, &self.model)?.in_model_units(), gibbs_steps.unwrap_or(Gibbs::default().steps));
            return Ok(Box::new(move |count, seed, sink| {
                network.sample_into(count, Gibbs { steps, seed }, &mut |done, total| self.stepped(done, total), sink)
            }));
        }
        let network = self.network(gpu)?.in_model_units();
        network.check_samples()?;
        Ok(Box::new(move |count, seed, sink| network.sample_into(count, seed, sink)))
    }
}

/// Takes a count and a seed, and hands its sink that many examples, some at a time.
type Sampler<'a> = Box<dyn Fn(usize, u64, &mut dyn FnMut(Array) -> Result<()>) -> Result<()> + 'a>;
