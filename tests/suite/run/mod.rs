//! Whole jobs from files to files.

mod defaults;
mod defects;
pub mod folder;
mod in_memory;
mod methods;
mod own_size;
mod photographs;
mod series;
pub mod training;
mod transfer;
mod watching;
