//! Keeping wild values, such as a logger's -9999, out of training.

use super::quantile;
use crate::data::fitting::Moments;
use crate::data::{Scale, Scaling};

/// A value is wild if it lies beyond the range of all but this share at each end, by so many widths of that range.
const TAIL: f32 = 0.01;
const WIDTHS: f32 = 10.0;

/// Makes a sensor's wild `values` missing, and gives their number. One of them would squeeze all others together, so
/// the values and their `scale` are then fitted again to the places that are not held out.
pub(crate) fn drop_wild(values: &mut [f32], scale: &mut Scale, scaling: Scaling, is_held: &[bool]) -> usize {
    let training = |values: &[f32]| Vec::from_iter(values.iter().zip(is_held).filter(|it| !it.1).map(|it| *it.0));
    let [Some(low), Some(high)] = [TAIL, 1.0 - TAIL].map(|share| quantile(training(values), share)) else { return 0 };
    let reach = WIDTHS * (high - low);
    let wild = values.iter_mut().filter(|value| reach > 0.0 && (**value < low - reach || **value > high + reach));
    let count = wild.map(|value| *value = f32::NAN).count();
    if count > 0 && !matches!(scaling, Scaling::None | Scaling::Pixels) {
        let mut moments = Moments::EMPTY;
        training(values).into_iter().for_each(|value| moments.add(value.into()));
        let further = moments.scale(scaling);
        values.iter_mut().for_each(|value| *value = further.apply((*value).into()) as f32);
        *scale = Scale { offset: scale.undo(further.offset), spread: scale.spread * further.spread };
    }
    count
}
