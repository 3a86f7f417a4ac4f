//! Encoding, decoding and reconstructing, to a file or to an array.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::{Output, SavedModel, Written};
use crate::data::{DataKind, DataSettings, DataSource, Dataset, Destination, Examples, Layout};
use crate::gpu::Gpu;
use crate::nn::Port;
use crate::run::DataFiles;
use crate::{Array, Error, Pair, Result, Shape};

impl SavedModel<'_> {
    /// Writes the code of each example. A model that takes any size gives one for a whole image. A discrete code is
    /// written as whole numbers.
    pub fn encode(&self, gpu: &Gpu, data: &Path, out: &Output) -> Result<Written> {
        self.encode_to(gpu, &DataFiles::new(data), self.destination(out, [data])?)
    }

    /// The array that [`encode`](Self::encode) would write.
    pub fn encoded(&self, gpu: &Gpu, data: &DataFiles) -> Result<Array> {
        array_of(|destination| self.encode_to(gpu, data, destination))
    }

    fn encode_to(&self, gpu: &Gpu, files: &DataFiles, destination: Destination) -> Result<Written> {
        let (data, network) = (self.fitted_whole(files)?.open(files)?.by_row(), self.network(gpu)?);
        let (rows, code) = (data.examples.len(), network.code_of(data.examples.shape())?);
        let own = self.model.architecture();
        let could_mislead = code.size().is_some() && code != own.code() && code.values() == own.code().values();
        if could_mislead && !destination.takes_an_array() {
            return Err(Error::Data(format!(
                "in a table, these codes of {code} would pass for the model's own of {}; write an .npy file",
                own.code()
            )));
        }
        if own.codebook_size().is_some() {
            let indices = network.encoder_for(data.examples.shape())?.0.shape_at(Port::Indices);
            let shape = if code.size().is_some() { indices } else { Shape::Features(indices.values()) };
            let writer = destination.rows_of(&data).indices(rows, shape)?;
            return self.stream(writer, |sink| network.encode_indices_into(data.examples.as_ref(), sink));
        }
        let writer = destination.rows_of(&data).shaped_codes(rows, code)?;
        self.stream(writer, |sink| network.encode_into(data.examples.as_ref(), sink))
    }

    /// The model for results that have one row for each whole image.
    fn fitted_whole(&self, files: &DataFiles) -> Result<Self> {
        let fitted = self.fitted(files, true)?;
        if self.model.architecture().takes_any_size()
            && fitted.model.preprocessing().input.patches
            && files.source().kind()? == DataKind::Images
        {
            let cause =
                "the images differ in size, so no array can hold their results; give those of one size together";
            return Err(Error::Data(format!("{}: {cause}", files.inputs.display())));
        }
        Ok(fitted)
    }

    /// Writes the output for each code, in the data's own units.
    pub fn decode(&self, gpu: &Gpu, codes: &Path, out: &Output) -> Result<Written> {
        self.decode_at(gpu, codes, None, out)
    }

    /// The same for images of the `wanted` height and width, which a code's size does not tell to the pixel.
    pub fn decode_at(&self, gpu: &Gpu, codes: &Path, wanted: Option<Pair>, out: &Output) -> Result<Written> {
        self.at_size(wanted)?.decode_to(gpu, DataSource::new(codes), wanted, self.destination(out, [codes])?)
    }

    /// The array that [`decode_at`](Self::decode_at) would write.
    pub fn decoded(&self, gpu: &Gpu, codes: &DataFiles, wanted: Option<Pair>) -> Result<Array> {
        array_of(|destination| self.at_size(wanted)?.decode_to(gpu, codes.source(), wanted, destination))
    }

    fn at_size(&self, wanted: Option<Pair>) -> Result<Self> {
        let stored = self.model.architecture();
        stored.require_decodable()?;
        let model = match wanted.filter(|&size| Some(size) != stored.input.size()) {
            Some(size) if stored.takes_any_size() => Arc::new(self.model.fitted_to(stored.input.with_size(size))?),
            Some(_) => return Err(Error::Model(format!("the model has no other size than {}", stored.input))),
            None => self.model.clone(),
        };
        Ok(Self { model, ..self.clone() })
    }

    fn decode_to(&self, gpu: &Gpu, codes: DataSource, wanted: Option<Pair>, to: Destination) -> Result<Written> {
        let (own, source) = (self.model.architecture(), codes.settings(&self.code_settings));
        let (network, channels) = (self.network(gpu)?.in_model_units(), own.shape_at(Port::Indices).channels());
        let ordered = DataSettings { layout: Some(Layout::Nchw), ..self.code_settings.clone() };
        let size =
            if own.takes_any_size() { source.clone().settings(&ordered).array_size(channels, None)? } else { None };
        let code = size.map_or(own.code(), |size| own.code().with_size(size));
        let layers = network.decoder_for(code)?;
        if wanted.is_some() && code != own.code() {
            let (asked, needed, held) = (own.input, own.code(), layers.input);
            return Err(Error::Data(format!("the codes are {code}, which hold {held}; {asked} needs {needed}")));
        }
        let (is_discrete, code) = (own.codebook_size().is_some(), layers.shape_at(Port::Indices));
        let examples = Examples::from_floats(code, source.codes(code.values())?.into_values())?;
        let fitted = (layers.input != own.input).then(|| self.model.fitted_to(layers.input)).transpose()?;
        let transform = fitted.as_ref().unwrap_or(&self.model).preprocessing().output();
        let writer = to.examples(examples.len(), layers.output(), transform)?;
        self.stream(writer, |sink| match is_discrete {
            true => network.decode_indices_into(&examples, sink),
            false => network.decode_into(&examples, sink),
        })
    }

    /// Writes the output for each example, in the data's own units.
    ///
    /// A model that takes any size reads image files at their own sizes if it writes images or was trained on patches.
    pub fn reconstruct(&self, gpu: &Gpu, data: &Path, out: &Output) -> Result<Written> {
        let (layers, preprocessing) = (self.model.architecture(), self.model.preprocessing());
        layers.require_decoder()?;
        let (destination, source) = (self.destination(out, [data])?, DataSource::new(data));
        if layers.takes_any_size()
            && (preprocessing.input.patches || destination.takes_images())
            && source.kind()? == DataKind::Images
        {
            let images = source.settings(&self.settings).images(preprocessing, layers.input.channels())?;
            self.note(&images.notes());
            return self.reconstruct_images(&self.network(gpu)?.in_model_units(), &images, &destination, out);
        }
        let files = DataFiles::new(data);
        self.reconstruct_to(gpu, &self.fitted(&files, false)?, &files, destination)
    }

    /// The array that [`reconstruct`](Self::reconstruct) would write. Image files must then be of one size.
    pub fn reconstructed(&self, gpu: &Gpu, data: &DataFiles) -> Result<Array> {
        self.model.architecture().require_decoder()?;
        array_of(|destination| self.reconstruct_to(gpu, &self.fitted_whole(data)?, data, destination))
    }

    fn reconstruct_to(&self, gpu: &Gpu, fitted: &Self, files: &DataFiles, to: Destination) -> Result<Written> {
        let (data, output) = (fitted.open(files)?, fitted.model.architecture().output());
        if let Some(windows) = data.examples.windows() {
            return self.reconstruct_series(gpu, (&data, &windows), to);
        }
        let (network, transform) = (self.network(gpu)?.in_model_units(), fitted.model.preprocessing().output());
        let writer = to.rows_of(&data).examples(data.examples.len(), output, transform)?;
        self.stream(writer, |sink| network.reconstruct_into(data.examples.as_ref(), sink))
    }
}

/// What `job` writes, if its destination is no file.
fn array_of(job: impl FnOnce(Destination) -> Result<Written>) -> Result<Array> {
    let slot = OnceLock::new();
    job(Destination::in_memory(&slot).in_model_units())?;
    slot.into_inner().ok_or_else(|| Error::Data("the job gave no rows".into()))
}
