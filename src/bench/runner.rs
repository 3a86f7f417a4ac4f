//! A workload on the device: taking its steps, and timing their dispatches.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use super::timing::{Measurement, median, stream};
use crate::gpu::{Gpu, Memory, Program};
use crate::network::slices_per_submission;
use crate::plan::Product;
use crate::{Error, Result};

/// One dispatch of a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DispatchTime {
    /// What it computes.
    pub label: String,
    /// Its time by the device's clock: the median of a few runs. It has none unless two of them gave a sound time.
    pub ms: Option<f64>,
    /// The floating-point operations of its product.
    pub flops: u64,
    /// The size of the tensors that it reads and writes.
    pub bytes: u64,
    /// The product that it is part of.
    #[serde(skip)]
    pub product: Option<Product>,
}

impl DispatchTime {
    /// Its time with its rate, if it has one.
    pub fn measurement(&self) -> Option<Measurement> {
        self.ms.map(|ms| Measurement::new(&self.label, vec![ms / 1e3], self.flops, self.bytes))
    }
}

pub(super) trait Runner {
    fn memory(&self) -> &Memory;

    /// The programs of each slice of a step. Every slice reads the same rows.
    fn slices(&self) -> Result<Vec<Vec<&Program>>>;

    /// The steps submitted so far.
    fn steps(&self) -> &Cell<u64>;

    /// Compares the first step, which must be the only one so far, with the host's. Tells what was found to agree.
    fn check_first_step(&mut self) -> Result<String>;

    /// Refuses later steps that were not all taken, or went wrong.
    fn check_later_steps(&self) -> Result<()>;

    /// The model's nominal arithmetic in a step.
    fn flops(&self) -> Result<u64> {
        Ok(planned_flops(&self.slices()?))
    }

    /// Takes `steps` steps, submitted as training submits them, and waits for the last.
    fn run(&self, steps: usize) -> Result<()> {
        let (gpu, slices) = (self.memory().gpu(), self.slices()?);
        let plans: Vec<_> = slices[0].iter().map(|program| program.plan()).collect();
        self.steps().update(|taken| taken + steps as u64);
        let together = slices_per_submission(&plans, 0, gpu.target());
        stream(gpu, slices.len()..=together, steps.saturating_mul(slices.len()), |number, encoder| {
            slices[number % slices.len()].iter().for_each(|program| program.record(encoder));
            Ok(())
        })
    }

    /// Takes a few steps with each dispatch timed.
    fn profile(&self) -> Result<Vec<DispatchTime>> {
        let (programs, mut runs) = (self.slices()?.concat(), Vec::new());
        for _ in 0..if self.memory().gpu().target().is_software { 3 } else { 7 } {
            runs.push(programs.iter().map(|program| program.profile()).collect::<Result<Vec<_>>>()?.concat());
            self.steps().update(|taken| taken + 1);
        }
        let dispatches = programs.iter().flat_map(|program| &program.plan().dispatches);
        let times = dispatches.enumerate().map(|(index, work)| {
            let sound = Vec::from_iter(runs.iter().filter_map(|run| Some(run[index]?.as_secs_f64() * 1e3)));
            let ms = (sound.len() > 1).then(|| median(sound));
            DispatchTime { label: work.label.clone(), ms, flops: work.flops, bytes: work.bytes, product: work.product }
        });
        Ok(times.collect())
    }
}

pub(super) fn planned_flops(slices: &[Vec<&Program>]) -> u64 {
    slices.iter().flatten().map(|program| program.plan().flops()).sum()
}

/// The error for a device that disagrees with the host.
pub(super) fn wrong(gpu: &Gpu, fault: impl std::fmt::Display) -> Error {
    Error::Device(format!("{gpu:?} computes wrong results, so no time is given: {fault}"))
}
