//! The largest models that are accepted. A recipe beyond these is refused before anything is allocated.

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
/// Gibbs steps, or iterations of the search for sparse codes, within one training step.
pub const INNER_STEPS: usize = 200;
