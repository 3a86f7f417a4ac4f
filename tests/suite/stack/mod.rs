//! RBMs, sparse coding and greedy pre-training.

mod effects;
mod greedy;
mod hybrid;
mod rbm;
mod sparse;
