//! A model on a device, applied to data sets.

use super::rows::RowMapper;
use super::{DeviceWeights, Feed, Forward, Mosaic, check_shape};
use crate::data::Dataset;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::recipe::Architecture;
use crate::{Array, Error, Result, Shape, threads};

/// A model whose weights are on a device. Its calls block, and stream data of any size.
///
/// Examples and outputs are in the data's own units, with pixels in [0, 1] and a table's categories as one value each.
///
/// A fully convolutional model takes images of other sizes too. The `bind_` methods are for [`embed`](crate::embed).
#[derive(Clone, Debug)]
pub struct Autoencoder {
    pub(super) model: Model,
    weights: DeviceWeights,
    /// Whether outputs and errors stay in the model's units.
    pub(super) gives_model_units: bool,
}

impl Autoencoder {
    /// Uploads `model`.
    pub fn new(gpu: &Gpu, model: &Model) -> Result<Self> {
        Ok(Self::with_weights(model, &DeviceWeights::of(gpu, model)?))
    }

    /// `model`'s layers with weights that are on the device already, such as a trainer's live ones.
    pub fn with_weights(model: &Model, weights: &DeviceWeights) -> Self {
        Self { model: model.clone(), weights: weights.clone(), gives_model_units: false }
    }

    /// The same, giving outputs and errors in the model's units. Turning those back in `f64` loses no digits.
    pub(crate) fn in_model_units(self) -> Self {
        Self { gives_model_units: true, ..self }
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
        collect(data.len(), |sink| self.encode_into(data, sink))
    }

    /// The output for each code, as `[examples, ...output shape]`.
    ///
    /// It is an error if the decoder needs more than the code: pooling switches or skip connections.
    pub fn decode(&self, codes: &dyn Dataset) -> Result<Array> {
        collect(codes.len(), |sink| self.decode_into(codes, sink))
    }

    /// The output for each example, as `[examples, ...output shape]`.
    ///
    /// Where a fully convolutional model needs a multiple, the edge pixels are repeated and the output is cropped
    /// again. An image too large for the device goes through in tiles, which leave no seam.
    pub fn reconstruct(&self, data: &dyn Dataset) -> Result<Array> {
        collect(data.len(), |sink| self.reconstruct_into(data, sink))
    }

    /// As [`encode`](Self::encode), handing `sink` some rows at a time.
    pub fn encode_into(&self, data: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        let layers = &self.architecture_for(data.shape())?;
        self.weights.map_rows(
            &[&self.model.preprocessing().input.scaled(data)],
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
            self.unscaling(sink),
        )
    }

    /// As [`reconstruct`](Self::reconstruct), handing `sink` some rows at a time.
    pub fn reconstruct_into(&self, data: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        let (data, sink) = (&self.model.preprocessing().input.scaled(data), self.unscaling(sink));
        let mosaic = self.mosaic_for(data.shape())?;
        if let Some(mosaic) = mosaic.as_ref().filter(|mosaic| !mosaic.is_needless()) {
            return mosaic.reconstruct(data, sink);
        }
        let layers = &self.architecture_for(data.shape())?;
        let mapper = RowMapper::new(&self.weights, &Feed::of_all(&[data])?, data.len(), 0, |pass, batches| {
            Forward::new(layers).reconstruct(pass, batches[0].values(layers.input))
        });
        match (mapper, mosaic) {
            (Err(Error::OutOfMemory(_)), Some(mosaic)) => mosaic.reconstruct(data, sink),
            (mapper, _) => mapper?.run(&[data], false, sink),
        }
    }

    /// Hands `sink` outputs in the data's own units.
    fn unscaling(&self, mut sink: impl FnMut(Array) -> Result<()>) -> impl FnMut(Array) -> Result<()> {
        move |mut rows| {
            if !self.gives_model_units {
                let width = rows.dims()[1..].iter().product();
                self.model.preprocessing().output().undo(Shape::Features(width), rows.values_mut());
            }
            sink(rows)
        }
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

    /// The tiles for images of this shape, if the model can work in tiles.
    fn mosaic_for(&self, shape: Shape) -> Result<Option<Mosaic<'_>>> {
        let own = self.model.architecture();
        let Some(size) =
            shape.size().filter(|_| own.is_fully_convolutional() && shape.channels() == own.input.channels())
        else {
            return Ok(None);
        };
        Mosaic::new(&self.model, &self.weights, size).map(Some)
    }

    pub(super) fn architecture_for(&self, shape: Shape) -> Result<Architecture> {
        let own = self.model.architecture();
        match shape.size() {
            Some(size) if own.is_fully_convolutional() && shape.channels() == own.input.channels() => {
                self.model.architecture_at(size)
            }
            _ => check_shape("examples", shape, own.input).map(|()| own.clone()),
        }
    }
}

/// Joins the `count` rows that `run` gives its sink.
pub(crate) fn collect(
    count: usize,
    run: impl FnOnce(&mut dyn FnMut(Array) -> Result<()>) -> Result<()>,
) -> Result<Array> {
    let (mut dims, mut values) = (vec![0], Vec::new());
    run(&mut |rows| {
        let (done, row_values) = (dims[0], rows.dims()[1..].iter().product::<usize>());
        dims = [&[done + rows.dims()[0]], &rows.dims()[1..]].concat();
        if done == 0 && dims[0] == count {
            values = rows.into_values();
            return Ok(());
        } else if done == 0 {
            // Fresh memory is slow to touch, so the threads of each copy share that work.
            let refusal = |()| Error::Limit(format!("{count} rows of {row_values} values do not fit in memory"));
            values = bytemuck::try_zeroed_vec(count.saturating_mul(row_values)).map_err(refusal)?;
        }
        let own = values.get_mut(done * row_values..dims[0] * row_values);
        let own = own.ok_or_else(|| Error::Data(format!("there are more than {count} results")))?;
        threads::copy(bytemuck::cast_slice_mut(own), bytemuck::cast_slice(rows.values()));
        Ok(())
    })?;
    Array::new(dims, values)
}
