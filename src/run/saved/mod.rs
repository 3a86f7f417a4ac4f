//! A trained model, applied to data as the commands apply it.

mod classifying;
mod codes;
mod coding;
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
use std::sync::{Arc, Mutex, PoisonError};

pub use classifying::{Classified, Findings};
pub use faults::Fault;
pub use filling::{Filled, FilledColumn};
pub use recognising::{FewShotReport, Recognised, Recognition};
pub use scoring::{Scored, Scores, Scoring};
use serde::Serialize;
pub use stacks::LikelihoodReport;

use crate::data::{Data, DataSettings, Destination, RowWriter};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::{Autoencoder, Evaluation};
use crate::nn::Entry;
use crate::recipe::Recipe;
use crate::run::sources::{FORM_KEYS, settled_differences};
use crate::run::{DataFiles, Event, Monitor};
use crate::{Array, Error, Result};

/// A trained model, and the jobs that it does on files or on data in memory. A job that fails writes nothing.
///
/// The first job uploads the weights, and they stay on that device for the next.
#[derive(Clone)]
pub struct SavedModel<'a> {
    /// The file that it came from, which no job may replace.
    path: Option<PathBuf>,
    pub(in crate::run) model: Arc<Model>,
    uploaded: Arc<Mutex<Option<Autoencoder>>>,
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
        Ok(Self::new(Model::load(&path)?, monitor).at(path))
    }

    /// The same for a model that is in memory.
    pub fn new(model: Model, monitor: &'a dyn Monitor) -> Self {
        let (settings, (path, uploaded, code_settings)) = (model.recipe().data.clone(), Default::default());
        Self { path, model: model.into(), uploaded, settings, code_settings, monitor }
    }

    pub(in crate::run) fn at(self, path: PathBuf) -> Self {
        Self { path: Some(path), ..self }
    }

    /// The model itself.
    pub fn model(&self) -> &Model {
        &self.model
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
        let refitted = files.refit(&self.model, &self.settings, whole)?;
        Ok(Self { model: refitted.map_or_else(|| self.model.clone(), Arc::new), ..self.clone() })
    }

    /// The model on `gpu`.
    pub(in crate::run) fn network(&self, gpu: &Gpu) -> Result<Autoencoder> {
        let mut uploaded = self.uploaded.lock().unwrap_or_else(PoisonError::into_inner);
        uploaded.take_if(|network| !network.weights().gpu().is_same_as(gpu));
        match &*uploaded {
            Some(network) => Ok(network.for_model(&self.model)),
            None => Ok(uploaded.insert(Autoencoder::new(gpu, &self.model)?.for_model(&self.model)).clone()),
        }
    }

    /// Compares the outputs with the targets, or without those with the inputs.
    pub fn evaluate(&self, gpu: &Gpu, files: &DataFiles) -> Result<Evaluation> {
        self.check_targets(files)?;
        let data = self.fitted(files, self.model.is_imported())?.open(files)?;
        self.network(gpu)?.evaluate(data.examples.as_ref(), data.targets.as_deref())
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
        let destination = Destination::new(&out.path).overwrite(out.force).in_model_units();
        inputs.into_iter().fold(self.path.iter().fold(destination, Destination::protect), Destination::protect)
    }

    pub(in crate::run) fn check_stop(&self) -> Result<()> {
        if self.monitor.wants_stop() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Writes the rows that `run` gives its sink.
    pub(in crate::run) fn stream(
        &self,
        mut writer: RowWriter,
        run: impl FnOnce(&mut dyn FnMut(Array) -> Result<()>) -> Result<()>,
    ) -> Result<Written> {
        let (mut done, total, out) = (0, writer.rows(), writer.path().to_owned());
        self.check_stop()?;
        run(&mut |rows| {
            writer.write(rows.values())?;
            done += rows.dims()[0];
            self.monitor.event(Event::Applying { done, total });
            self.check_stop()
        })?;
        writer.finish()?;
        Ok(Written { out, examples: Some(total) })
    }
}
