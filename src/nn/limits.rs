//! The largest models that are accepted. A recipe beyond these is refused before anything is allocated.

use crate::{Error, Result, Shape};

/// Values in one example, at the input and after every layer.
pub const EXAMPLE_VALUES: usize = (1 << 31) - 1;
/// Numbers in all of a model's tensors together.
pub const PARAMETERS: usize = 1 << 30;
/// Layers written out in a recipe.
pub const LAYERS: usize = 1024;
/// Taps in a kernel or a pooling window, copies of one repeated value, and any stride, padding or dilation.
pub const WINDOW: usize = 16_384;
/// Bytes in a recipe's text.
pub const RECIPE_BYTES: usize = 1 << 20;
/// Classes that a classifier tells apart.
pub const CLASSES: usize = 4096;
/// Values of one index of a discrete code. Floats hold these exactly, with bits to spare for a division.
pub const CODEBOOK_ENTRIES: usize = 1 << 19;
/// Gibbs steps, or iterations of the search for sparse codes, within one training step.
pub const INNER_STEPS: usize = 200;
/// Operations in a model's graph.
pub const OPERATIONS: usize = 1 << 16;
/// Numbers and axes in the formula of one extent: few enough for the depth that a JSON reader allows.
pub const TERMS: usize = 64;
/// Axes of a value in that graph.
pub const RANK: usize = 8;
/// Multiply-adds and other arithmetic in one call of a decoder that is exported as WGSL.
pub const SHADER_ARITHMETIC: usize = 1 << 15;
/// Values in that call's code, and after each of its layers.
pub const SHADER_VALUES: usize = 512;
/// Operations in that decoder's graph.
pub const SHADER_OPERATIONS: usize = 1024;

/// Refuses `numbers` of the setting `key` that lie outside a range.
pub(crate) fn within(key: &str, numbers: &[usize], least: usize, most: usize) -> Result<()> {
    match numbers.iter().find(|number| !(least..=most).contains(number)) {
        Some(number) => {
            Err(Error::Recipe(format!("`{key}` must be from {least} to the limit of {most}, not {number}")))
        }
        None => Ok(()),
    }
}

/// Refuses an example of this shape, which is `what`, if it is too large.
pub(crate) fn check_example(what: &str, shape: Shape) -> Result<()> {
    if shape.values() > EXAMPLE_VALUES {
        return Err(Error::Limit(format!("{what} {shape} has more than the limit of {EXAMPLE_VALUES} values")));
    }
    Ok(())
}
