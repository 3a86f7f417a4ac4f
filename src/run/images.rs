//! Examples as images, for pictures.

use crate::data::{Dataset, Examples, Transform};
use crate::network::Autoencoder;
use crate::recipe::Noise;
use crate::train::corrupt;
use crate::{Array, Result, Shape};

/// A model's `values` as images in the data's own units.
pub(super) fn in_own_units(mut values: Vec<f32>, image: Shape, transform: &Transform) -> Result<Array> {
    transform.undo(image, &mut values);
    Array::new([vec![values.len() / image.values()], image.dims()].concat(), values)
}

/// A model's `inputs` under the `noise` that a `seed` draws.
pub(super) fn corrupted(
    network: &Autoencoder,
    inputs: &dyn Dataset,
    noise: Noise,
    seed: u64,
) -> Result<impl Dataset + use<>> {
    let (model, mut noisy) = (network.model(), Vec::new());
    let (stored, own) = (&model.preprocessing().input, model.architecture().input);
    let shape = if inputs.shape().can_be_read_as(own) { own } else { inputs.shape() };
    network.weights().map_rows(
        &[&stored.scaled(inputs)],
        seed,
        |pass, batches| Ok(corrupt(noise, pass, batches[0].values(shape))),
        |rows| {
            noisy.extend(rows.into_values());
            Ok(())
        },
    )?;
    Ok(stored.marked(Box::new(Examples::from_floats(shape, noisy)?)))
}

/// All the examples' values, one after another.
pub(super) fn values(data: &dyn Dataset) -> Result<Vec<f32>> {
    Ok((0..data.len()).map(|row| data.values(row)).collect::<Result<Vec<_>>>()?.concat())
}
