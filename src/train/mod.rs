//! Training: objectives, optimisers, the step, and the loop over a data set.
//!
//! An [`Objective`] says what to minimise, as a graph. A [`Stepper`] records steps on it into a command encoder, and a
//! [`Trainer`] feeds a stepper from data sets, epoch after epoch.

mod objective;
mod optimizer;
mod stepper;
mod trainer;

pub use objective::{Cost, Objective, Reconstruction};
pub use stepper::{Slice, StepOptions, StepOutcome, Stepper, TrainingState};
pub use trainer::{StepReport, Trainer};
