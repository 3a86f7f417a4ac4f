//! How a job tells of its progress, and how it is stopped.

use std::path::Path;

use super::Epoch;
use crate::train::StepReport;

/// Watches a job. `()` watches nothing.
pub trait Monitor: Sync {
    /// Hears what has just happened, from any thread.
    fn event(&self, _event: Event) {}

    /// Asked often while there is something to save or to clear away. Once it is true the job ends with
    /// [`Error::Interrupted`](crate::Error::Interrupted): training after a checkpoint, others with nothing written.
    fn wants_stop(&self) -> bool {
        false
    }
}

impl Monitor for () {}

/// Something that happened in a job.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Data is being read.
    Reading {
        /// The items read so far.
        done: usize,
        /// All of them.
        total: usize,
    },
    /// A model is being applied.
    Applying {
        /// The examples written so far.
        done: usize,
        /// All of them.
        total: usize,
    },
    /// Markov chains are running.
    Sampling {
        /// The steps taken so far.
        done: usize,
        /// All of them.
        total: usize,
    },
    /// A sentence on what was decided or found, such as the scaling used.
    Note(&'a str),
    /// A phase of training begins, or goes on from a checkpoint.
    Phase {
        /// Its name in the metrics file.
        name: &'a str,
        /// The steps that it has behind it.
        step: u64,
        /// The steps in all its epochs.
        steps: u64,
        /// Its epochs.
        epochs: usize,
    },
    /// A step has run.
    Step(StepReport),
    /// An epoch has ended.
    Epoch(Epoch),
    /// The model is saved; only reports follow.
    Trained,
    /// Training ends unfinished, and this is what is left of it.
    Kept {
        /// The checkpoint file.
        checkpoint: &'a Path,
        /// The steps of the current phase that it holds.
        step: u64,
    },
}
