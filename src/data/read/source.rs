//! The one door to data on disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::bytes::Format;
use super::pairs::read_pair;
use super::table::Contents;
use super::text::{self, Corpus, Form};
use super::{ImageFiles, Part, Progress, Request, array, fault, form, images, read_labels, table};
use crate::data::{ColumnRole, DataKind, DataSettings, Dataset, Labels, Preprocessing, SparseRows};
use crate::{Array, Result, Shape};

/// Data on disk, and how to read it.
///
/// ```no_run
/// # use autoenc::data::DataSource;
/// let training = DataSource::new("photos").open(None)?;
/// let shape = training.examples.shape();
/// let later = DataSource::new("more photos").open_as(&training.preprocessing, shape, shape)?;
/// # Ok::<(), autoenc::Error>(())
/// ```
#[derive(Clone)]
pub struct DataSource<'a> {
    path: PathBuf,
    typed: Option<Vec<String>>,
    fitted_classes: Vec<String>,
    targets: Option<PathBuf>,
    labels: Option<PathBuf>,
    settings: DataSettings,
    progress: Progress<'a>,
}

/// Opened data.
#[derive(Clone)]
#[non_exhaustive]
pub struct Data {
    /// The model's inputs.
    pub examples: Arc<dyn Dataset>,
    /// What the model should give for each row, if that is not its input.
    pub targets: Option<Arc<dyn Dataset>>,
    /// What was done to the values; the model stores it.
    pub preprocessing: Preprocessing,
    /// What these inputs were read from.
    pub kind: DataKind,
    /// Each row's class, from sub-folders, a column or a labels file.
    pub labels: Option<Labels>,
    /// Each row's file name, relative to its folder, or id.
    pub names: Option<Vec<String>>,
    /// The start of each document.
    pub snippets: Option<Vec<String>>,
    /// For patches, the image that each row comes from. A split should keep each group on one side.
    pub groups: Option<Vec<usize>>,
    /// Sentences for a summary: the scaling used, how images were fitted, what was passed over.
    pub notes: Vec<String>,
    /// What each column of a table is for.
    pub columns: Vec<ColumnRole>,
    /// The examples again, if they are text.
    pub(crate) sparse: Option<Arc<SparseRows>>,
    pub(in crate::data) headings: [Option<String>; 2],
    pub(in crate::data) formats: Vec<super::ImageFormat>,
    pub(in crate::data) paths: Vec<PathBuf>,
}

impl Data {
    /// The documents that have none of the model's words. Their codes say nothing about them.
    pub fn blank_rows(&self) -> impl Iterator<Item = usize> {
        self.sparse
            .iter()
            .flat_map(|sparse| sparse.rows())
            .enumerate()
            .filter(|(_, words)| words.is_empty())
            .map(|(row, _)| row)
    }
}

impl<'a> DataSource<'a> {
    /// An IDX, `.npy` or `.npz` file, a table, a corpus, an image, or a folder of images or documents.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let settings = DataSettings::default();
        Self {
            path: path.into(),
            typed: None,
            fitted_classes: Vec::new(),
            targets: None,
            labels: None,
            settings,
            progress: &|_, _| {},
        }
    }

    /// Documents that are in no file.
    pub fn texts(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { typed: Some(texts.into_iter().map(Into::into).collect()), ..Self::new("the typed text") }
    }

    /// Separate targets, matched by file name, by id or by row.
    pub fn targets(self, path: Option<impl Into<PathBuf>>) -> Self {
        Self { targets: path.map(Into::into), ..self }
    }

    /// A labels file, which replaces any labels that the data has.
    pub fn labels(self, path: Option<impl Into<PathBuf>>) -> Self {
        Self { labels: path.map(Into::into), ..self }
    }

    /// Settles what the files leave open. For later data, only the keys about a file's form count.
    pub fn settings(self, settings: &DataSettings) -> Self {
        Self { settings: settings.clone(), ..self }
    }

    /// Has [`open`](Self::open) work out scales and words from the rows of these classes alone, if any are named.
    #[cfg(feature = "report")]
    pub(crate) fn fitted_to(self, classes: &[String]) -> Self {
        Self { fitted_classes: classes.into(), ..self }
    }

    /// Has `progress` called with the items done and their total, from any thread, during long reads.
    pub fn progress(self, progress: &'a (dyn Fn(usize, usize) + Sync)) -> Self {
        Self { progress, ..self }
    }

    /// What the path holds, judged from its first bytes.
    pub fn kind(&self) -> Result<DataKind> {
        if self.typed.is_some() || Form::of(self.request(None, None))?.is_some() {
            return Ok(DataKind::Text);
        }
        Ok(match Format::of(&self.path)? {
            Format::Idx | Format::Npy | Format::Npz => DataKind::Array,
            Format::Images => DataKind::Images,
            Format::Table => DataKind::Table,
        })
    }

    /// Opens training data and works out its preprocessing. `input` is the recipe's input shape, if it has one.
    pub fn open(&self, input: Option<Shape>) -> Result<Data> {
        let data = self.read(None, [input, None])?;
        let is_fitted = !data.preprocessing.input.scales.is_empty() || data.kind == DataKind::Text;
        let Some(labels) = data.labels.as_ref().filter(|_| is_fitted && !self.fitted_classes.is_empty()) else {
            return Ok(data);
        };
        // The labels may be known only once all is read, so that is done twice.
        let rows = labels.rows_in(&self.fitted_classes)?;
        drop(data);
        self.read_with(Request { fitted_rows: Some(&rows), ..self.request(None, input) }, None, None)
    }

    /// Opens training data for layers that were trained on inputs of this `transform` and shape. The classes and any
    /// targets are the data's own.
    #[cfg(feature = "report")]
    pub(crate) fn open_like(&self, transform: &crate::data::Transform, input: Shape) -> Result<Data> {
        transform.validate(input)?;
        let mut data =
            self.read_with(Request { stored: Some(transform), ..self.request(None, Some(input)) }, None, None)?;
        data.preprocessing.input = transform.clone();
        Ok(data)
    }

    /// Opens data for a model with this `preprocessing` and these shapes. `output` is for targets alone.
    pub fn open_as(&self, preprocessing: &Preprocessing, input: Shape, output: Shape) -> Result<Data> {
        preprocessing.validate(input, output)?;
        self.read(Some(preprocessing), [Some(input), Some(output)])
    }

    /// Lists image files to be read at their own sizes, for a fully convolutional model that takes `channels`.
    pub fn images(&self, preprocessing: &Preprocessing, channels: usize) -> Result<ImageFiles> {
        ImageFiles::new(&self.path, &self.settings, &preprocessing.input, channels)
    }

    /// Reads codes of `width` values each, unscaled, as `[rows, width]`.
    pub fn codes(&self, width: usize) -> Result<Array> {
        form::check_keys(&self.settings, &[(&self.path, DataKind::Array)], false)?;
        array::read_codes_as(&self.path, width, &self.settings)
    }

    fn request<'r>(&'r self, stored: Option<&'r Preprocessing>, shape: Option<Shape>) -> Request<'r> {
        Request {
            path: &self.path,
            settings: &self.settings,
            progress: self.progress,
            shape,
            stored: stored.map(|stored| &stored.input),
            classes: stored.map_or(&[], |stored| &stored.classes),
            fitted_rows: None,
        }
    }

    fn read(&self, stored: Option<&Preprocessing>, [input, output]: [Option<Shape>; 2]) -> Result<Data> {
        self.read_with(self.request(stored, input), stored, output)
    }

    fn read_with(&self, request: Request, stored: Option<&Preprocessing>, output: Option<Shape>) -> Result<Data> {
        self.settings.validate()?;
        let (mut inputs, targets) = match (&self.typed, &self.targets) {
            (Some(_), Some(path)) => return Err(fault(path, "typed text takes no targets")),
            (Some(texts), None) => (text::read(request, Corpus { texts: texts.clone(), ..Corpus::default() })?, None),
            (None, None) => (read_one(request)?, None),
            (None, Some(path)) => {
                let targets = Request {
                    path,
                    shape: output,
                    stored: stored.map(Preprocessing::output),
                    fitted_rows: None,
                    ..request
                };
                read_pair(request, targets).map(|(inputs, targets)| (inputs, Some(targets)))?
            }
        };
        if let Some(path) = &self.labels {
            inputs.labels = Some(labels_for(&inputs, path)?);
            inputs.notes.retain(|note| !note.starts_with(array::LABELS_FOUND));
        }
        let kind = inputs.transform.kind;
        if self.typed.is_none() {
            let targets = self.targets.as_deref().zip(targets.as_ref().map(|targets| targets.transform.kind));
            let files = Vec::from_iter([(request.path, kind)].into_iter().chain(targets));
            inputs.notes.extend(form::check_keys(&self.settings, &files, request.stored.is_some())?);
        }
        let preprocessing = stored.cloned().unwrap_or_else(|| Preprocessing {
            input: inputs.transform,
            target: targets.as_ref().map(|targets| targets.transform.clone()),
            classes: inputs.labels.as_ref().map_or_else(Vec::new, |labels| labels.names.clone()),
        });
        let mut notes = inputs.notes;
        for note in targets.iter().flat_map(|targets| &targets.notes) {
            if !notes.contains(note) {
                notes.push(format!("Targets: {note}"));
            }
        }
        Ok(Data {
            examples: inputs.examples,
            targets: targets.map(|targets| targets.examples),
            preprocessing,
            kind,
            labels: inputs.labels,
            names: inputs.names,
            snippets: inputs.snippets,
            sparse: inputs.sparse,
            groups: inputs.groups,
            notes,
            columns: inputs.columns,
            headings: inputs.headings,
            formats: inputs.formats,
            paths: [&self.path].into_iter().chain(&self.targets).chain(&self.labels).cloned().collect(),
        })
    }
}

pub(super) fn read_one(request: Request) -> Result<Part> {
    if let Some(form) = Form::of(request)? {
        return text::read(request, form.read(request)?);
    }
    match Format::of(request.path)? {
        Format::Images if request.stored.is_some_and(|stored| stored.vocabulary.is_some()) => {
            Err(fault(request.path, "the model was trained on text, and there is none here"))
        }
        Format::Images => images::read(request),
        Format::Table => match table::read(request)? {
            Contents::Values(part) => Ok(*part),
            Contents::Prose(column) => {
                let request =
                    Request { settings: &DataSettings { text: Some(column), ..request.settings.clone() }, ..request };
                let mut part = text::read(request, Form::Table.read(request)?)?;
                part.notes.push(
                    "The table is mostly text; to learn from its other columns, name that in `data.ignore`.".into(),
                );
                Ok(part)
            }
        },
        Format::Idx | Format::Npy | Format::Npz => array::read(request),
    }
}

/// Patches take the label of their image. With a label for each file, pages take theirs and skipped files lose it.
fn labels_for(part: &Part, path: &Path) -> Result<Labels> {
    let mut labels = read_labels(path)?;
    if let Some(origins) = part.origins.as_ref().filter(|origins| origins.listed == labels.classes.len()) {
        return Ok(Labels { classes: origins.select(&labels.classes), ..labels });
    }
    let items = part.groups.as_ref().and_then(|groups| groups.last()).map_or(part.examples.len(), |last| last + 1);
    if labels.classes.len() != items {
        return Err(fault(path, format_args!("there are {} labels for {items} examples", labels.classes.len())));
    }
    if let Some(groups) = &part.groups {
        labels.classes = groups.iter().map(|&image| labels.classes[image]).collect();
    }
    Ok(labels)
}
