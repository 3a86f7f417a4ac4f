//! The one door to data, on disk or in memory.

use std::path::PathBuf;
use std::sync::Arc;

use super::bytes::Format;
use super::fitting::labels_from;
use super::in_memory::Content;
use super::pairs::read_pair;
use super::table::Contents;
use super::text::{self, Form};
use super::{
    Fitter, Fitting, ImageFiles, InMemory, Part, Progress, Request, array, fault, form, images, levels, table,
};
use crate::data::Layout;
use crate::data::{ColumnRole, DataKind, DataSettings, Dataset, Labels, Preprocessing, SparseRows, Transform};
use crate::{Array, Pair, Result, Shape};

/// Data on disk or in memory, and how to read it.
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
    in_memory: Option<InMemory>,
    fitting: Fitting,
    targets: Option<PathBuf>,
    targets_in_memory: Option<InMemory>,
    labels: Option<PathBuf>,
    settings: DataSettings,
    progress: Progress<'a>,
    is_for_search: bool,
}

/// Opened data.
#[derive(Clone)]
#[non_exhaustive]
pub struct Data {
    /// The model's inputs, in its units.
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
            in_memory: None,
            fitting: Fitting::default(),
            targets: None,
            targets_in_memory: None,
            labels: None,
            settings,
            progress: &|_, _| {},
            is_for_search: false,
        }
    }

    /// Data that is in no file.
    pub fn in_memory(data: InMemory) -> Self {
        let named = Self::new(data.name());
        Self { in_memory: Some(data), ..named }
    }

    /// Documents that are in no file.
    pub fn texts(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::in_memory(InMemory::texts(texts))
    }

    /// Takes documents even if none has any of the model's words, since an index can match their other words.
    pub fn for_search(self) -> Self {
        Self { is_for_search: true, ..self }
    }

    /// Separate targets, matched by file name, by id or by row.
    pub fn targets(self, path: Option<impl Into<PathBuf>>) -> Self {
        Self { targets: path.map(Into::into), targets_in_memory: None, ..self }
    }

    /// Separate targets that are in no file.
    pub fn targets_in_memory(self, data: InMemory) -> Self {
        Self { targets: Some("the targets".into()), targets_in_memory: Some(data), ..self }
    }

    /// A labels file, which replaces any labels that the data has.
    pub fn labels(self, path: Option<impl Into<PathBuf>>) -> Self {
        Self { labels: path.map(Into::into), ..self }
    }

    /// Settles what the files leave open. For later data, only the keys about a file's form count.
    pub fn settings(self, settings: &DataSettings) -> Self {
        Self { settings: settings.clone(), ..self }
    }

    /// Has scales and words worked out as a training run needs them.
    #[cfg(feature = "report")]
    pub(crate) fn fitting(self, fitting: Fitting) -> Self {
        Self { fitting, ..self }
    }

    /// Has `progress` called with the items done and their total, from any thread, during long reads.
    pub fn progress(self, progress: &'a (dyn Fn(usize, usize) + Sync)) -> Self {
        Self { progress, ..self }
    }

    /// What the path holds, judged from its first bytes.
    pub fn kind(&self) -> Result<DataKind> {
        let fitter = self.fitter();
        let request = self.request(&fitter, None);
        if Form::of(request)?.is_some() {
            return Ok(DataKind::Text);
        }
        Ok(match request.format()? {
            Format::Idx | Format::Npy | Format::Npz => DataKind::Array,
            Format::Images => DataKind::Images,
            Format::Table => DataKind::Table,
        })
    }

    /// Opens training data and works out its preprocessing. `input` is the recipe's input shape, if it has one.
    pub fn open(&self, input: Option<Shape>) -> Result<Data> {
        let fitter = self.fitter();
        self.read(self.request(&fitter, input), None, None, None)
    }

    /// Opens training data for layers that were trained on inputs of the transform `input` and this `shape`. The classes
    /// are the data's own, and so is the transform of any targets unless `target` gives one.
    #[cfg(feature = "report")]
    pub(crate) fn open_like(&self, input: &Transform, target: Option<&Transform>, shape: Shape) -> Result<Data> {
        input.validate(shape)?;
        let fitter = self.fitter();
        let request = Request { stored: Some(input), ..self.request(&fitter, Some(shape)) };
        self.read(request, target, None, None)
    }

    /// The same, but the examples may have another shape, and images are cut or fitted as the settings say.
    #[cfg(feature = "report")]
    pub(crate) fn open_scaled_like(&self, like: &Preprocessing, shape: Option<Shape>) -> Result<Data> {
        let fitter = self.fitter();
        let (request, input) = (self.request(&fitter, shape), Some(&like.input));
        let kind = self.kind()?;
        let request = match kind {
            DataKind::Images => Request { scaled_like: input, ..request },
            _ => Request { stored: input, ..request },
        };
        let mut data = self.read(request, like.target.as_ref(), None, None)?;
        let own = &mut data.preprocessing.input;
        // An array has no columns to lend, and later tables must be matched to this one's by name.
        if kind == DataKind::Table && own.table.is_none() && own.image.is_none() && !own.pixels {
            (own.kind, own.table) = (kind, self.open(shape)?.preprocessing.input.table);
            own.scales = own.scales.iter().copied().cycle().take(data.examples.shape().values()).collect();
        }
        Ok(data)
    }

    /// Opens data for a model with this `preprocessing` and these shapes. `output` is for targets alone.
    pub fn open_as(&self, preprocessing: &Preprocessing, input: Shape, output: Shape) -> Result<Data> {
        preprocessing.validate(input, output)?;
        let fitter = self.fitter();
        let (stored, classes) = (Some(&preprocessing.input), &preprocessing.classes);
        let request = Request { stored, classes, ..self.request(&fitter, Some(input)) };
        self.read(request, Some(preprocessing.output()), Some(output), Some(preprocessing))
    }

    /// The cells of a table, for a model that was trained on one with this `transform` and `schema`.
    #[cfg(feature = "report")]
    pub(crate) fn cells(&self, transform: &Transform, schema: &crate::data::Schema) -> Result<table::Cells> {
        table::Cells::read(Request { stored: Some(transform), ..self.request(&self.fitter(), None) }, transform, schema)
    }

    /// Lists image files to be read at their own sizes, for a fully convolutional model that takes `channels`.
    pub fn images(&self, preprocessing: &Preprocessing, channels: usize) -> Result<ImageFiles> {
        ImageFiles::new(&self.path, &self.settings, &preprocessing.input, channels)
    }

    /// The height and width of its examples, if it is an array of images of `channels`. `known` is the usual layout.
    pub fn array_size(&self, channels: usize, known: Option<Layout>) -> Result<Option<Pair>> {
        let is_array = (self.in_memory.is_some() || self.path.is_file()) && self.kind()? == DataKind::Array;
        if is_array { array::image_size(self.request(&self.fitter(), None), channels, known) } else { Ok(None) }
    }

    /// Reads codes of `width` values each, unscaled, as `[rows, width]`.
    pub fn codes(&self, width: usize) -> Result<Array> {
        let fitter = self.fitter();
        let request = self.request(&fitter, None);
        if let Some(Content::Texts(_)) = request.content() {
            return Err(fault(&self.path, "this is text, and codes are numbers"));
        }
        let kind = if request.format()? == Format::Table { DataKind::Table } else { DataKind::Array };
        form::check_keys(&self.settings, &[(request, kind)], false)?;
        array::codes(request, width)
    }

    /// The files and folders that it names.
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let targets = self.targets.as_ref().filter(|_| self.targets_in_memory.is_none());
        self.in_memory.is_none().then_some(&self.path).into_iter().chain(targets).chain(&self.labels)
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::new(&self.fitting, self.labels.as_deref())
    }

    fn request<'r>(&'r self, fitter: &'r Fitter, shape: Option<Shape>) -> Request<'r> {
        let (path, settings, progress, is_for_search) = (&self.path, &self.settings, self.progress, self.is_for_search);
        Request {
            path,
            in_memory: self.in_memory.as_ref(),
            settings,
            progress,
            shape,
            stored: None,
            classes: &[],
            scaled_like: None,
            fitter,
            is_for_search,
        }
    }

    /// Targets get the transform `target` as the inputs get theirs, and the shape `output`. `whole` is the preprocessing
    /// of the model that the data is for, if there is one yet.
    fn read(
        &self,
        request: Request,
        target: Option<&Transform>,
        output: Option<Shape>,
        whole: Option<&Preprocessing>,
    ) -> Result<Data> {
        self.settings.validate()?;
        let window = super::series::window(request)?;
        let in_memory = self.targets_in_memory.as_ref();
        let of_targets = self.targets.as_deref().map(|path| Request { path, in_memory, ..request });
        let (mut inputs, targets) = match (of_targets, window) {
            (None, Some(window)) => (super::series::read(request, window)?, None),
            (Some(_), Some(_)) => return Err(fault(request.path, "a series is one table or array, without targets")),
            (None, None) => (read_one(request)?, None),
            (Some(of_targets), None) => {
                let (stored, scaled_like) = if request.scaled_like.is_some() { (None, target) } else { (target, None) };
                let mut sides = [request, Request { shape: output, stored, scaled_like, ..of_targets }];
                let plain = DataSettings { white: None, ..self.settings.clone() };
                if sides.iter().any(|side| levels::has_white(side.stored)) {
                    sides.iter_mut().filter(|side| !levels::has_white(side.stored)).for_each(|it| it.settings = &plain);
                }
                read_pair(sides[0], sides[1]).map(|(inputs, targets)| (inputs, Some(targets)))?
            }
        };
        if let Some(path) = self.labels.as_ref().filter(|_| window.is_none()) {
            inputs.labels = Some(labels_from(path, inputs.facts())?);
            inputs.notes.retain(|note| !note.starts_with(array::LABELS_FOUND));
        }
        let kind = inputs.transform.kind;
        let kind_of_targets = of_targets.zip(targets.as_ref().map(|targets| targets.transform.kind));
        let files = Vec::from_iter([(request, kind)].into_iter().chain(kind_of_targets));
        inputs.notes.extend(form::check_keys(&self.settings, &files, request.stored.is_some())?);
        // A reader's transform leads from its own file, and a model's from the data's units.
        let settled = |stored: Option<&Transform>, own: &Transform| match stored {
            Some(stored) => Transform { image: stored.image.and(own.image).or(stored.image), ..stored.clone() },
            None => own.clone(),
        };
        let preprocessing = whole.cloned().unwrap_or_else(|| Preprocessing {
            input: settled(request.stored, &inputs.transform),
            target: targets
                .as_ref()
                .map(|targets| settled(target.filter(|_| request.scaled_like.is_none()), &targets.transform)),
            classes: inputs.labels.as_ref().map_or_else(Vec::new, |labels| labels.names.clone()),
        });
        let mut notes = inputs.notes;
        for note in targets.iter().flat_map(|targets| &targets.notes) {
            if !notes.contains(note) {
                notes.push(format!("Targets: {note}"));
            }
        }
        Ok(Data {
            examples: Arc::new(preprocessing.input.marked(inputs.examples)),
            targets: targets.map(|targets| Arc::new(preprocessing.output().marked(targets.examples)) as _),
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
            paths: self.paths().cloned().collect(),
        })
    }
}

pub(super) fn read_one(request: Request) -> Result<Part> {
    if let Some(form) = Form::of(request)? {
        return text::read(request, form.read(request)?);
    }
    match request.format()? {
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
