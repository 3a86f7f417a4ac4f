//! Filling a table's missing cells.

use crate::data::Dataset;
use crate::network::{Autoencoder, Predictor};
use crate::{Array, Error, Result};

/// The rows of `data` in its own units, with a prediction in place of each missing value. A missing category gets the
/// chance of each of its values.
///
/// A model without a [predictor](crate::recipe::PredictorSettings) gives its reconstruction, which is a poorer guess.
pub fn fill(network: &Autoencoder, data: &dyn Dataset) -> Result<Array> {
    let (transform, shape) = (&network.model().preprocessing().input, network.model().architecture().input);
    let own = crate::data::Transform { scales: Vec::new(), in_f64: true, ..transform.clone() };
    let (known, mut values) = (own.scaled(data), Vec::new());
    guesses(network, data, |row, guess| {
        let mut guess = guess.to_vec();
        transform.undo(shape, &mut guess);
        values.extend(
            known.values(row)?.into_iter().zip(guess).map(|(own, guess)| if own.is_nan() { guess } else { own }),
        );
        Ok(())
    })?;
    Array::new([vec![data.len()], shape.dims()].concat(), values)
}

/// Hands `sink` each row's number, and in the model's units what its missing values should be.
pub(crate) fn guesses(
    network: &Autoencoder,
    data: &dyn Dataset,
    mut sink: impl FnMut(usize, &[f32]) -> Result<()>,
) -> Result<()> {
    let (model, mut row) = (network.model(), 0..);
    let mut sink = |guess: &[f32]| sink(row.next().unwrap_or_default(), guess);
    match Predictor::of(model) {
        Some(predictor) => predictor.complete_rows(network, data, sink),
        None if model.preprocessing().target.is_some()
            || model.architecture().output() != model.architecture().input =>
        {
            Err(Error::Model("only a model that gives its own input back can fill missing values".into()))
        }
        None => network.clone().in_model_units().reconstruct_into(data, |rows| rows.rows().try_for_each(&mut sink)),
    }
}
