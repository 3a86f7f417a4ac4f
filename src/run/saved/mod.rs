//! A model file, applied to data files.

mod classifying;
mod codes;
mod defects;
mod faults;
mod filling;
mod heat_maps;
mod images;
mod own_size;
mod recognising;
mod sampling;
mod scoring;
mod series;
mod stacks;

use std::path::{Path, PathBuf};

pub use classifying::{Classified, Findings};
pub use faults::Fault;
pub use filling::Filled;
pub use recognising::{FewShotReport, Recognised, Recognition};
pub use scoring::{Scored, Scores, Scoring};
use serde::Serialize;
pub use stacks::LikelihoodReport;

use crate::data::{Data, DataKind, DataSettings, DataSource, Destination, Examples, Layout, RowWriter};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::{Autoencoder, Evaluation};
use crate::nn::{Entry, Port};
use crate::recipe::Recipe;
use crate::run::sources::{FORM_KEYS, settled_differences};
use crate::run::{DataFiles, Event, Monitor};
use crate::{Array, Error, Pair, Result, Shape};

/// A model file, and the jobs that it does on other files. A job that fails writes nothing.
pub struct SavedModel<'a> {
    path: PathBuf,
    pub(in crate::run) model: Model,
    /// How data files are read, and how codes are, which owe nothing to the training file's form.
    pub(in crate::run) settings: DataSettings,
    code_settings: DataSettings,
    pub(in crate::run) monitor: &'a dyn Monitor,
}

/// Where a job's result goes. [`Destination`] tells how the name decides the format.
#[derive(Clone, Debug)]
pub struct Output {
    /// A file or folder.
    pub path: PathBuf,
    /// Allows existing files to be replaced. Inputs never are.
    pub force: bool,
}

/// What a job wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Written {
    /// The file or folder.
    #[serde(serialize_with = "crate::run::lossy")]
    pub out: PathBuf,
    /// The rows or images in it; none for an exported model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub examples: Option<usize>,
}

impl<'a> SavedModel<'a> {
    /// Reads a model file. Its jobs report to `monitor`.
    pub fn load(path: impl Into<PathBuf>, monitor: &'a dyn Monitor) -> Result<Self> {
        let path = path.into();
        Ok(Self::new(Model::load(&path)?, path, monitor))
    }

    pub(in crate::run) fn new(model: Model, path: PathBuf, monitor: &'a dyn Monitor) -> Self {
        Self { path, settings: model.recipe().data.clone(), code_settings: DataSettings::default(), model, monitor }
    }

    /// Overrides the `[data]` keys that describe a file's form, such as `layout=nhwc` or `delimiter=;`.
    pub fn with_overrides(self, overrides: &[String]) -> Result<Self> {
        let mut changed = self.model.recipe().clone();
        changed.set_all(overrides)?;
        if let Some(key) = settled_differences(self.model.recipe(), &changed).next() {
            let open = FORM_KEYS.join("`, `");
            return Err(Error::Recipe(format!("{key} was settled in training; only `{open}` can be set now")));
        }
        let mut plain = Recipe { data: DataSettings::default(), ..changed.clone() };
        plain.set_all(overrides)?;
        Ok(Self { settings: changed.data, code_settings: plain.data, ..self })
    }

    /// The same model at the size of `files`: see [`DataFiles::fit`].
    pub(in crate::run) fn fitted(&self, files: &DataFiles, whole: bool) -> Result<Self> {
        let (path, settings, code_settings) = (self.path.clone(), self.settings.clone(), self.code_settings.clone());
        Ok(Self {
            model: files.fit(&self.model, &settings, whole)?,
            path,
            settings,
            code_settings,
            monitor: self.monitor,
        })
    }

    /// Writes the code of each example. A model that takes any size gives one for a whole image. A discrete code is
    /// written as whole numbers.
    pub fn encode(&self, gpu: &Gpu, data: &Path, out: &Output) -> Result<Written> {
        let (destination, files) = (self.destination(out, [data])?, DataFiles::new(data));
        let fitted = self.fitted(&files, true)?;
        if self.model.architecture().takes_any_size()
            && fitted.model.preprocessing().input.patches
            && DataSource::new(data).kind()? == DataKind::Images
        {
            let cause =
                "the images differ in size, so no array can hold their codes; encode those of one size together";
            return Err(Error::Data(format!("{}: {cause}", data.display())));
        }
        let (data, network) = (fitted.open(&files)?.by_row(), Autoencoder::new(gpu, &self.model)?);
        let (rows, (layers, code)) = (data.examples.len(), network.encoder_for(data.examples.shape())?);
        let own = self.model.architecture().code();
        if code.size().is_some() && code != own && code.values() == own.values() && !destination.takes_an_array() {
            return Err(Error::Data(format!(
                "in a table, these codes of {code} would pass for the model's own of {own}; write an .npy file"
            )));
        }
        if layers.codebook_size().is_some() {
            let indices = layers.shape_at(Port::Indices);
            let shape = if code.size().is_some() { indices } else { Shape::Features(indices.values()) };
            let writer = destination.rows_of(&data).indices(rows, shape)?;
            return self.stream(writer, rows, out, |sink| network.encode_indices_into(data.examples.as_ref(), sink));
        }
        let writer = destination.rows_of(&data).shaped_codes(rows, code)?;
        self.stream(writer, rows, out, |sink| network.encode_into(data.examples.as_ref(), sink))
    }

    /// Writes the output for each code, in the data's own units.
    pub fn decode(&self, gpu: &Gpu, codes: &Path, out: &Output) -> Result<Written> {
        self.decode_at(gpu, codes, None, out)
    }

    /// The same for images of the `wanted` height and width, which a code's size does not tell to the pixel.
    pub fn decode_at(&self, gpu: &Gpu, codes: &Path, wanted: Option<Pair>, out: &Output) -> Result<Written> {
        let stored = self.model.architecture();
        let model = match wanted.filter(|&size| Some(size) != stored.input.size()) {
            Some(size) if stored.takes_any_size() => self.model.fitted_to(stored.input.with_size(size))?,
            Some(_) => return Err(Error::Model(format!("the model has no other size than {}", stored.input))),
            None => self.model.clone(),
        };
        let (own, source) = (model.architecture(), DataSource::new(codes).settings(&self.code_settings));
        own.require_decodable()?;
        let (destination, network) = (self.destination(out, [codes])?, Autoencoder::new(gpu, &model)?.in_model_units());
        let (channels, ordered) = (
            own.shape_at(Port::Indices).channels(),
            DataSettings { layout: Some(Layout::Nchw), ..self.code_settings.clone() },
        );
        let size =
            if own.takes_any_size() { source.clone().settings(&ordered).array_size(channels, None)? } else { None };
        let code = size.map_or(own.code(), |size| own.code().with_size(size));
        let layers = network.decoder_for(code)?;
        if wanted.is_some() && code != own.code() {
            let (asked, needed, held) = (own.input, own.code(), layers.input);
            return Err(Error::Data(format!("the codes are {code}, which hold {held}; {asked} needs {needed}")));
        }
        let (is_discrete, code) = (own.codebook_size().is_some(), layers.shape_at(Port::Indices));
        let values = source.codes(code.values())?;
        let (rows, fitted) = (values.dims()[0], model.fitted_to(layers.input)?);
        let examples = Examples::from_floats(code, values.into_values())?;
        let writer = destination.examples(rows, layers.output(), fitted.preprocessing().output())?;
        self.stream(writer, rows, out, |sink| match is_discrete {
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
        let destination = self.destination(out, [data])?;
        let (network, source) = (Autoencoder::new(gpu, &self.model)?.in_model_units(), DataSource::new(data));
        if layers.takes_any_size()
            && (preprocessing.input.patches || destination.takes_images())
            && source.kind()? == DataKind::Images
        {
            let images = source.settings(&self.settings).images(preprocessing, layers.input.channels())?;
            self.note(&images.notes());
            return self.reconstruct_images(&network, &images, &destination, out);
        }
        let fitted = self.fitted(&DataFiles::new(data), false)?;
        let (data, output) = (fitted.open(&DataFiles::new(data))?, fitted.model.architecture().output());
        if let Some(windows) = data.examples.windows() {
            return self.reconstruct_series(gpu, (&data, &windows), destination, out);
        }
        let rows = data.examples.len();
        let writer = destination.rows_of(&data).examples(rows, output, fitted.model.preprocessing().output())?;
        self.stream(writer, rows, out, |sink| network.reconstruct_into(data.examples.as_ref(), sink))
    }

    /// Compares the outputs with the targets, or without those with the inputs.
    pub fn evaluate(&self, gpu: &Gpu, files: &DataFiles) -> Result<Evaluation> {
        self.check_targets(files)?;
        let data = self.fitted(files, self.model.is_imported())?.open(files)?;
        Autoencoder::new(gpu, &self.model)?.evaluate(data.examples.as_ref(), data.targets.as_deref())
    }

    /// Refuses data without targets where the outputs cannot be compared with the inputs.
    pub(in crate::run) fn check_targets(&self, files: &DataFiles) -> Result<()> {
        let preprocessing = self.model.preprocessing();
        let output = preprocessing.output();
        let scaled_alike = output.is_transparent() || output.scales == preprocessing.input.scales;
        if files.targets.is_none() && preprocessing.target.is_some() {
            if !scaled_alike {
                return Err(Error::Data("this model was trained on separate targets; give `--targets`".into()));
            }
            self.note(&["The model was trained on separate targets, but is compared here with its inputs.".into()]);
        }
        Ok(())
    }

    /// Writes an entry of the model as ONNX.
    pub fn export(&self, part: Entry, out: &Output) -> Result<Written> {
        self.write(out, || self.model.to_onnx(part))
    }

    /// Writes the decoder as the WGSL function `name`.
    pub fn export_wgsl(&self, name: &str, out: &Output) -> Result<Written> {
        self.write(out, || self.model.to_wgsl(name).map(String::into_bytes))
    }

    fn write(&self, out: &Output, content: impl FnOnce() -> Result<Vec<u8>>) -> Result<Written> {
        let place = self.unchecked_destination(out, []).claim()?;
        place.write(&content()?)?;
        Ok(Written { out: out.path.clone(), examples: None })
    }

    pub(in crate::run) fn open(&self, files: &DataFiles) -> Result<Data> {
        files.open_for(&self.model, &self.settings, self.monitor).inspect(|data| self.note(&data.notes))
    }

    pub(in crate::run) fn open_whole(&self, files: &DataFiles) -> Result<Data> {
        files.open_whole(&self.model, &self.settings, self.monitor).inspect(|data| self.note(&data.notes))
    }

    pub(in crate::run) fn note(&self, notes: &[String]) {
        notes.iter().for_each(|note| self.monitor.event(Event::Note(note)));
    }

    /// Where a job writes that reads `inputs` besides the model. It asks first, so that a refusal costs no work.
    pub(in crate::run) fn destination<'d, 'p>(
        &self,
        out: &Output,
        inputs: impl IntoIterator<Item = &'p Path>,
    ) -> Result<Destination<'d>> {
        let destination = self.unchecked_destination(out, inputs);
        destination.check().map(|()| destination)
    }

    /// The same, for a file whose name does not decide its format.
    pub(in crate::run) fn unchecked_destination<'d, 'p>(
        &self,
        out: &Output,
        inputs: impl IntoIterator<Item = &'p Path>,
    ) -> Destination<'d> {
        let destination = Destination::new(&out.path).protect(&self.path).overwrite(out.force).in_model_units();
        inputs.into_iter().fold(destination, Destination::protect)
    }

    pub(in crate::run) fn check_stop(&self) -> Result<()> {
        if self.monitor.wants_stop() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Writes the `total` rows that `run` gives its sink.
    pub(in crate::run) fn stream(
        &self,
        mut writer: RowWriter,
        total: usize,
        out: &Output,
        run: impl FnOnce(&mut dyn FnMut(Array) -> Result<()>) -> Result<()>,
    ) -> Result<Written> {
        let mut done = 0;
        self.check_stop()?;
        run(&mut |rows| {
            writer.write(rows.values())?;
            done += rows.dims()[0];
            self.monitor.event(Event::Applying { done, total });
            self.check_stop()
        })?;
        writer.finish()?;
        Ok(Written { out: out.path.clone(), examples: Some(total) })
    }
}
