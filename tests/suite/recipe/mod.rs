//! Recipes, and the architectures that they describe.

mod shapes;
pub mod text;
