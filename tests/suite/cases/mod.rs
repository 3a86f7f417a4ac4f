//! Ordinary inputs that are easy to get wrong, each with its right result.

mod images;
mod outputs;
mod tables;
