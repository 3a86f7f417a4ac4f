//! A model on a device, applied to data sets.

use std::sync::Arc;

use super::joined::Joined;
use super::kept::{Call, Job, Kept};
use super::rows::RowMapper;
use super::{Batch, DeviceWeights, Feed, Forward, Pass, TiledInference, check_shape};
use crate::data::Dataset;
use crate::gpu::{Gpu, block_on};
use crate::graph::Tensor;
use crate::model::Model;
use crate::nn::{Architecture, Entry, Port};
use crate::{Array, Error, Result, Shape};

/// A model whose weights are on a device. Its calls stream data of any size. All but the `_async` ones block.
///
/// Examples and outputs are in the data's own units, with pixels in [0, 1] and a table's categories as one value each.
///
/// A model that [takes any size](Architecture::takes_any_size) does so in every call. The `bind_` methods are for [`embed`](crate::embed).
///
/// It keeps the programs and buffers of its latest calls, up to 256 MiB, so a call of an earlier one's size starts at once.
#[derive(Clone, Debug)]
pub struct Autoencoder {
    pub(super) model: Arc<Model>,
    weights: DeviceWeights,
    pub(super) kept: Kept,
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
        Self { model: model.clone().into(), weights: weights.clone(), kept: Kept::default(), gives_model_units: false }
    }

    /// The same weights under `model`, which may be its own at another size.
    #[cfg(feature = "report")]
    pub(crate) fn for_model(&self, model: &Arc<Model>) -> Self {
        let kept = if Arc::ptr_eq(&self.model, model) { self.kept.clone() } else { Kept::default() };
        Self { model: model.clone(), kept, ..self.clone() }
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
        let (scaled, job) = (&self.model.preprocessing().input.scaled(data), Job::Entry(entry));
        match entry {
            Entry::Encode => {
                let make = || {
                    let (layers, shape) = self.encoder_for(data.shape())?;
                    self.entry_mapper(&layers, entry, scaled, shape.size().is_none())
                };
                self.run_job(job, scaled, make, sink).await
            }
            Entry::Decode => {
                let make = || self.entry_mapper(&self.decoder_for(data.shape())?, entry, data, false);
                self.run_job(job, data, make, self.unscaling(sink)).await
            }
            Entry::Reconstruct => {
                let sink = self.unscaling(sink);
                if let Some(mapper) = self.kept.take(Call::new(job, scaled)) {
                    return self.run_job(job, scaled, || Ok(mapper), sink).await;
                }
                let layers = &self.model.architecture().fitted_to(data.shape())?;
                let tiled = layers.takes_any_size().then(|| TiledInference::new(layers, &self.weights)).transpose()?;
                if let Some(tiled) = tiled.as_ref().filter(|tiled| !tiled.is_needless()) {
                    return tiled.reconstruct(scaled, sink).await;
                }
                match (self.entry_mapper(layers, entry, scaled, false), tiled) {
                    (Err(Error::OutOfMemory(_)), Some(tiled)) => tiled.reconstruct(scaled, sink).await,
                    (mapper, _) => self.run_job(job, scaled, || mapper, sink).await,
                }
            }
            _ => Err(Error::Model("an `Autoencoder` encodes, decodes and reconstructs; use a `Classifier`".into())),
        }
    }

    fn entry_mapper(
        &self,
        layers: &Architecture,
        entry: Entry,
        data: &dyn Dataset,
        is_flat: bool,
    ) -> Result<RowMapper> {
        self.mapper(data, |pass, batch| {
            let result = Forward::new(layers).run(pass, entry, batch.values(layers.ends(entry)[0]))?;
            Ok(if is_flat { result.channels_first().flatten() } else { result })
        })
    }

    /// What takes `data` through the graph that `build` makes.
    pub(super) fn mapper(
        &self,
        data: &dyn Dataset,
        build: impl for<'g> Fn(&mut Pass<'g>, Batch<'g>) -> Result<Tensor<'g>>,
    ) -> Result<RowMapper> {
        RowMapper::new(&self.weights, &Feed::of_all(&[data])?, data.len(), 0, |pass, batches| build(pass, batches[0]))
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

    /// That shape alone, which at the model's own size needs no graph.
    #[cfg(feature = "report")]
    pub(crate) fn code_of(&self, shape: Shape) -> Result<Shape> {
        match self.model.architecture() {
            own if shape == own.input && !self.model.is_imported() => Ok(Shape::Features(own.code().values())),
            _ => Ok(self.encoder_for(shape)?.1),
        }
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
