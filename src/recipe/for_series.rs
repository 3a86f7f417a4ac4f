//! The recipe for windows of a time series.

use super::{Activation, Layer, Loss, Optimizer, Recipe};
use crate::{Result, Shape};

const MOST_CODE_VALUES: usize = 64;
const RUN_STEPS: usize = 3000;
/// Neighbouring windows share all but one row, so a short series is soon learnt by heart.
const MOST_EPOCHS: usize = 100;

impl Recipe {
    /// Two dense layers and a narrow code, for so many `windows` of the shape `input`.
    pub(super) fn for_series(input: Shape, windows: usize) -> Result<Self> {
        // Sensors move together, so the code grows more slowly than the window. A wider one passes faults through.
        let code = ((0.6 * (input.values() as f64).sqrt()).round() as usize).clamp(2, MOST_CODE_VALUES);
        let width = (4 * code).next_power_of_two().max(64);
        let hidden = [width; 2].map(|units| Layer::dense(units).activation(Activation::Silu));
        let mut recipe = Self::new(hidden.into_iter().chain([Layer::dense(code)]));
        // Under squared error, the model would learn the faults in its training data first.
        (recipe.model.input, recipe.train.loss, recipe.train.learning_rate) = (Some(input), Loss::L1, 3e-3);
        // Strong decay makes it forget what comes seldom, however long it trains.
        (recipe.train.optimizer, recipe.train.weight_decay) = (Optimizer::AdamW, 1.0);
        recipe.schedule_for(input, windows)?;
        let train = &mut recipe.train;
        let enough = RUN_STEPS.div_ceil(windows.div_ceil(train.batch_size).max(1));
        train.epochs = train.epochs.min(enough.clamp(2, MOST_EPOCHS));
        Ok(recipe)
    }
}
