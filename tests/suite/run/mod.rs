//! Whole jobs from files to files.

mod defaults;
pub mod folder;
mod methods;
mod own_size;
pub mod training;
mod transfer;
mod watching;
