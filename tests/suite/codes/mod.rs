//! Sparse and discrete codes.

mod dictionaries;
mod discrete;
mod sparsify;
