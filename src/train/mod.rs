//! Training: objectives, optimisers, the step, and the loop over a data set.
//!
//! An [`Objective`] says what to minimise, as a graph. A [`Stepper`] records steps on it into a command encoder, and a
//! [`Trainer`] feeds a stepper from data sets, epoch after epoch. A [`Lesson`] is a recipe's own objective with its
//! data, to be adapted to a second domain or joined with other [`Tasks`].

mod adaptation;
mod augmentation;
mod classification;
mod codebook;
mod hybrid;
mod lesson;
mod masking;
mod muon;
mod objective;
mod optimizer;
mod regularised;
mod resident;
mod revival;
mod rows;
mod scratches;
mod stepper;
mod tasks;
mod trainer;

#[cfg(feature = "report")]
pub(crate) use classification::epoch_rows;
pub use classification::{Classification, one_hot};
pub use lesson::Lesson;
pub(crate) use lesson::check_pretrained;
pub(crate) use objective::mean_cost;
pub use objective::{Cost, Objective, Reconstruction};
pub use regularised::{RegularisedCode, corrupt};
#[cfg(feature = "report")]
pub(crate) use rows::Judgement;
pub(crate) use rows::Rows;
pub use stepper::{MOST_TERMS, Slice, StepOptions, StepOutcome, Stepper, TrainingState};
pub use tasks::{Sharing, Tasks};
pub use trainer::{StepReport, Trainer};
