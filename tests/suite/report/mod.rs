//! Pictures and baselines.

mod baselines;
mod pictures;
