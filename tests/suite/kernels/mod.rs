//! Every kernel against the `f64` reference.

pub mod case;
pub mod products;
