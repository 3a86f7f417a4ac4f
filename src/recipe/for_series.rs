//! The recipe for windows of a time series.

use super::{Activation, Layer, Loss, Recipe};
use crate::{Result, Shape};

const MOST_CODE_VALUES: usize = 64;
const RUN_STEPS: usize = 6000;
/// Neighbouring windows share all but one row, so a short series is soon learnt by heart.
const MOST_EPOCHS: usize = 100;

impl Recipe {
    /// Two dense layers and a narrow code, for so many `windows` of the shape `input`.
    pub(super) fn for_series(input: Shape, windows: usize) -> Result<Self> {
        let (values, length) = (input.values(), input.values() / input.channels());
        // Sensors move together, so the code grows more slowly than their number.
        let code = ((length as f64).sqrt() * (input.channels() as f64).sqrt()).ceil() as usize;
        let code = code.clamp(1, MOST_CODE_VALUES).min(values - 1);
        let wide = values.clamp(128, 256).next_power_of_two();
        let hidden = [wide, wide / 2].map(|units| Layer::dense(units).activation(Activation::Silu));
        let mut recipe = Self::new(hidden.into_iter().chain([Layer::dense(code)]));
        // Under squared error, the model would learn the faults in its training data first.
        (recipe.model.input, recipe.train.loss, recipe.train.learning_rate) = (Some(input), Loss::L1, 3e-3);
        recipe.schedule_for(input, windows)?;
        let train = &mut recipe.train;
        let enough = RUN_STEPS.div_ceil(windows.div_ceil(train.batch_size).max(1));
        train.epochs = train.epochs.min(enough.clamp(2, MOST_EPOCHS));
        Ok(recipe)
    }
}
