//! A model on a device, applied to data sets.

use serde::Serialize;

use super::{DeviceWeights, Forward, Mosaic, check_shape, loss_terms};
use crate::data::Dataset;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::recipe::{Architecture, Loss};
use crate::{Array, Error, Result, Shape};

/// A model whose weights are on a device. Its calls block, and stream data of any size.
///
/// A fully convolutional model takes images of other sizes too. The `bind_` methods are for [`embed`](crate::embed).
#[derive(Clone, Debug)]
pub struct Autoencoder {
    pub(super) model: Model,
    weights: DeviceWeights,
}

/// How well a model reconstructs a data set. Missing values are left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    /// The number of examples.
    pub examples: usize,
    /// The mean squared error of a value.
    pub mse: f64,
    /// The squared error summed over an example's values, averaged over examples.
    pub squared_error: f64,
    /// The recipe's loss, summed and averaged likewise.
    pub loss: f64,
}

impl Autoencoder {
    /// Uploads `model`.
    pub fn new(gpu: &Gpu, model: &Model) -> Result<Self> {
        Ok(Self::with_weights(model, &DeviceWeights::of(gpu, model)?))
    }

    /// `model`'s layers with weights that are on the device already, such as a trainer's live ones.
    pub fn with_weights(model: &Model, weights: &DeviceWeights) -> Self {
        Self { model: model.clone(), weights: weights.clone() }
    }

    /// Its layers and preprocessing. The weights in it are those that it started with.
    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    /// Its weights on the device.
    pub fn weights(&self) -> &DeviceWeights {
        &self.weights
    }

    /// The code of each example, as `[examples, code values]` in channel, height, width order.
    pub fn encode(&self, data: &dyn Dataset) -> Result<Array> {
        collect(|sink| self.encode_into(data, sink))
    }

    /// The output for each code, as `[examples, ...output shape]`.
    ///
    /// It is an error if the decoder needs more than the code: pooling switches or skip connections.
    pub fn decode(&self, codes: &dyn Dataset) -> Result<Array> {
        collect(|sink| self.decode_into(codes, sink))
    }

    /// The output for each example, as `[examples, ...output shape]`.
    ///
    /// Where a fully convolutional model needs a multiple, the edge pixels are repeated and the output is cropped
    /// again. An image too large for the device goes through in tiles, which leave no seam.
    pub fn reconstruct(&self, data: &dyn Dataset) -> Result<Array> {
        collect(|sink| self.reconstruct_into(data, sink))
    }

    /// As [`encode`](Self::encode), handing `sink` some rows at a time.
    pub fn encode_into(&self, data: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        let layers = &self.architecture_for(data.shape())?;
        self.weights.map_rows(
            &[data],
            0,
            |pass, batches| {
                Ok(Forward::new(layers).encode(pass, batches[0].values(layers.input))?.channels_first().flatten())
            },
            sink,
        )
    }

    /// As [`decode`](Self::decode), handing `sink` some rows at a time.
    pub fn decode_into(&self, codes: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        let layers = self.model.architecture();
        self.check_decodes()?;
        check_shape("codes", codes.shape(), layers.code())?;
        self.weights.map_rows(
            &[codes],
            0,
            |pass, batches| Forward::new(layers).decode(pass, batches[0].values(layers.code())),
            sink,
        )
    }

    /// As [`reconstruct`](Self::reconstruct), handing `sink` some rows at a time.
    pub fn reconstruct_into(&self, data: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        if let Some(mosaic) = self.mosaic_for(data.shape())? {
            return mosaic.reconstruct(data, sink);
        }
        let layers = &self.architecture_for(data.shape())?;
        self.weights.map_rows(
            &[data],
            0,
            |pass, batches| Forward::new(layers).reconstruct(pass, batches[0].values(layers.input)),
            sink,
        )
    }

    /// Compares the outputs with `targets`, or without those with the inputs.
    pub fn evaluate(&self, inputs: &dyn Dataset, targets: Option<&dyn Dataset>) -> Result<Evaluation> {
        let layers = &self.architecture_for(inputs.shape())?;
        layers.require_decoder()?;
        check_shape(
            if targets.is_some() { "targets" } else { "examples, as their own targets," },
            targets.unwrap_or(inputs).shape(),
            layers.output(),
        )?;
        let data: Vec<_> = std::iter::once(inputs).chain(targets).collect();
        let mut totals = [0f64; 3];
        self.weights.map_rows(
            &data,
            0,
            |pass, batches| {
                let (mut forward, wanted) = (Forward::new(layers), batches[batches.len() - 1]);
                let output = forward.reconstruct(pass, batches[0].values(layers.input))?;
                let (target, mask) = (wanted.values(layers.output()), wanted.mask(layers.output()));
                let terms = |loss| loss_terms(loss, output, forward.logits(), target, mask);
                let sums =
                    [terms(Loss::Mse)?, terms(self.model.recipe().train.loss)?].map(|terms| terms.sum_each_row());
                let values = layers.output().values() as f32;
                let present = mask.map_or(pass.graph().constant(values, [output.rows()]), |mask| mask.sum_each_row());
                let [squared_error, loss, present] = [sums[0], sums[1], present].map(|column| column.flatten());
                Ok(squared_error.concat(loss).concat(present))
            },
            |rows| {
                rows.values().iter().enumerate().for_each(|(at, &value)| totals[at % 3] += f64::from(value));
                Ok(())
            },
        )?;
        let ([squared_error, loss, present], examples) = (totals, inputs.len() as f64);
        let mse = squared_error / present.max(1.0);
        Ok(Evaluation { examples: inputs.len(), mse, squared_error: squared_error / examples, loss: loss / examples })
    }

    /// Refuses a decoder that needs more than the code.
    pub(crate) fn check_decodes(&self) -> Result<()> {
        let layers = self.model.architecture();
        layers.require_decoder()?;
        if !layers.bypasses().is_empty() {
            return Err(Error::Model(format!(
                "this model cannot decode from codes alone, because information passes round its code: {}. Use \
                 `reconstruct`, or train a model without skips and with `unpooling = \"repeat\"`",
                layers.bypasses().join("; ")
            )));
        }
        Ok(())
    }

    /// The tiles for images that cannot go through as they are.
    fn mosaic_for(&self, shape: Shape) -> Result<Option<Mosaic<'_>>> {
        let own = self.model.architecture();
        let Some(size) =
            shape.size().filter(|_| own.is_fully_convolutional() && shape.channels() == own.input.channels())
        else {
            return Ok(None);
        };
        Ok(Some(Mosaic::new(&self.model, &self.weights, size)?).filter(|mosaic| !mosaic.is_needless()))
    }

    fn architecture_for(&self, shape: Shape) -> Result<Architecture> {
        let own = self.model.architecture();
        match shape.size() {
            Some(size) if own.is_fully_convolutional() && shape.channels() == own.input.channels() => {
                self.model.architecture_at(size)
            }
            _ => check_shape("examples", shape, own.input).map(|()| own.clone()),
        }
    }
}

/// Joins the rows that `run` gives its sink.
pub(crate) fn collect(run: impl FnOnce(&mut dyn FnMut(Array) -> Result<()>) -> Result<()>) -> Result<Array> {
    let (mut dims, mut values) = (vec![0], Vec::new());
    run(&mut |rows| {
        dims = [&[dims[0] + rows.dims()[0]], &rows.dims()[1..]].concat();
        values.extend_from_slice(rows.values());
        Ok(())
    })?;
    Array::new(dims, values)
}
