//! A model on a device, applied to data sets.

use super::joined::Joined;
use super::rows::RowMapper;
use super::{DeviceWeights, Feed, Forward, TiledInference, check_shape};
use crate::data::Dataset;
use crate::gpu::{Gpu, block_on};
use crate::model::Model;
use crate::nn::{Architecture, Entry, Port};
use crate::{Array, Error, Result, Shape};

/// A model whose weights are on a device. Its calls stream data of any size. All but the `_async` ones block.
///
/// Examples and outputs are in the data's own units, with pixels in [0, 1] and a table's categories as one value each.
///
/// A model that [takes any size](Architecture::takes_any_size) does so in every call. The `bind_` methods are for [`embed`](crate::embed).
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
    ///
    /// Where the size of the images decides the code's, it is `[examples, channels, height, width]`: for an imported
    /// model that takes any size, and for any model at another size than its own.
    pub fn encode(&self, data: &dyn Dataset) -> Result<Array> {
        block_on(self.run_async(Entry::Encode, data))
    }

    /// The output for each code, as `[examples, ...output shape]`.
    ///
    /// Images of several sizes share a size of code. The model's own gives its own size, and any other the size that the
    /// strides divide; [`Model::fitted_to`] makes another size the model's own.
    ///
    /// It is an error if the decoder needs more than the code: pooling indices or skip connections.
    pub fn decode(&self, codes: &dyn Dataset) -> Result<Array> {
        block_on(self.run_async(Entry::Decode, codes))
    }

    /// The output for each example, as `[examples, ...output shape]`.
    ///
    /// Where the layers need a multiple, the image is padded by reflection and the output is cropped
    /// again. An image too large for the device goes through in tiles, which leave no seam.
    pub fn reconstruct(&self, data: &dyn Dataset) -> Result<Array> {
        block_on(self.run_async(Entry::Reconstruct, data))
    }

    /// [`encode`](Self::encode), [`decode`](Self::decode) or [`reconstruct`](Self::reconstruct) without blocking.
    pub async fn run_async(&self, entry: Entry, data: &dyn Dataset) -> Result<Array> {
        let mut all = Joined::new(data.len());
        self.stream(entry, data, |rows| all.push(rows)).await?;
        all.finish()
    }

    /// As [`encode`](Self::encode), handing `sink` some rows at a time.
    pub fn encode_into(&self, data: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        block_on(self.stream(Entry::Encode, data, sink))
    }

    /// As [`decode`](Self::decode), handing `sink` some rows at a time.
    pub fn decode_into(&self, codes: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        block_on(self.stream(Entry::Decode, codes, sink))
    }

    /// As [`reconstruct`](Self::reconstruct), handing `sink` some rows at a time.
    pub fn reconstruct_into(&self, data: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        block_on(self.stream(Entry::Reconstruct, data, sink))
    }

    async fn stream(&self, entry: Entry, data: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        let scaled = || self.model.preprocessing().input.scaled(data);
        match entry {
            Entry::Encode => {
                let (layers, shape) = self.encoder_for(data.shape())?;
                self.mapper(&layers, entry, &scaled(), shape.size().is_none())?.run(&[&scaled()], false, sink).await
            }
            Entry::Decode => {
                let mapper = self.mapper(&self.decoder_for(data.shape())?, entry, data, false)?;
                mapper.run(&[data], false, self.unscaling(sink)).await
            }
            Entry::Reconstruct => {
                let (data, sink) = (&scaled(), self.unscaling(sink));
                let layers = &self.model.architecture().fitted_to(data.shape())?;
                let tiled = layers.takes_any_size().then(|| TiledInference::new(layers, &self.weights)).transpose()?;
                if let Some(tiled) = tiled.as_ref().filter(|tiled| !tiled.is_needless()) {
                    return tiled.reconstruct(data, sink).await;
                }
                match (self.mapper(layers, entry, data, false), tiled) {
                    (Err(Error::OutOfMemory(_)), Some(tiled)) => tiled.reconstruct(data, sink).await,
                    (mapper, _) => mapper?.run(&[data], false, sink).await,
                }
            }
            _ => Err(Error::Model("an `Autoencoder` encodes, decodes and reconstructs; use a `Classifier`".into())),
        }
    }

    fn mapper(&self, layers: &Architecture, entry: Entry, data: &dyn Dataset, is_flat: bool) -> Result<RowMapper> {
        RowMapper::new(&self.weights, &Feed::of_all(&[data])?, data.len(), 0, |pass, batches| {
            let result = Forward::new(layers).run(pass, entry, batches[0].values(layers.ends(entry)[0]))?;
            Ok(if is_flat { result.channels_first().flatten() } else { result })
        })
    }

    /// Hands `sink` outputs in the data's own units.
    pub(super) fn unscaling(&self, mut sink: impl FnMut(Array) -> Result<()>) -> impl FnMut(Array) -> Result<()> {
        move |mut rows| {
            if !self.gives_model_units {
                let width = rows.dims()[1..].iter().product();
                self.model.preprocessing().output().undo(Shape::Features(width), rows.values_mut());
            }
            sink(rows)
        }
    }

    /// The graph that encodes examples of this shape, and the shape of a code's row.
    pub(crate) fn encoder_for(&self, shape: Shape) -> Result<(Architecture, Shape)> {
        let (own, layers) = (self.model.architecture(), self.model.graph_for(Entry::Encode, shape)?);
        let is_sized = layers.input != own.input || (own.takes_any_size() && self.model.is_imported());
        let code = if is_sized { layers.code() } else { Shape::Features(layers.code().values()) };
        Ok((layers, code))
    }

    /// The graph that decodes codes of this shape.
    pub(crate) fn decoder_for(&self, code: Shape) -> Result<Architecture> {
        let own = self.model.architecture();
        own.require_decodable()?;
        let layers = match code.size().filter(|_| code != own.code() && code.channels() == own.code().channels()) {
            Some(size) if own.takes_any_size() => own.at(own.aligned().input_size(Port::Code, size))?,
            _ => own.clone(),
        };
        check_shape("codes", code, layers.code()).map(|()| layers)
    }
}
