//! Training: objectives, optimisers, the step, and the loop over a data set.
//!
//! An [`Objective`] says what to minimise, as a graph. A [`Stepper`] records steps on it into a command encoder, and a
//! [`Trainer`] feeds a stepper from data sets, epoch after epoch.

mod classification;
mod hybrid;
mod muon;
mod objective;
mod optimizer;
mod regularised;
mod stepper;
mod trainer;

#[cfg(feature = "report")]
pub(crate) use classification::epoch_rows;
pub use classification::{Classification, one_hot};
pub use objective::{Cost, Objective, Reconstruction};
pub use regularised::{RegularisedCode, corrupt};
pub use stepper::{Slice, StepOptions, StepOutcome, Stepper, TrainingState};
pub use trainer::{StepReport, Trainer};
