//! The files of a run: their names, and the right to write them.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::data::files_read;
use crate::output::{Door, Place, names_folder, parent, resolve};
use crate::{Error, Result};

const RUNS: &str = "runs";
pub(super) const MODEL: &str = "model.safetensors";

/// What a run writes beside its model.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Beside {
    Checkpoint,
    Metrics,
    Steps,
    /// A folder of event files.
    TensorBoard,
    Recipe,
    Reconstructions,
    Loss,
    Pretraining,
    Codes,
    Filters,
    Denoising,
    Walks,
    Samples,
    Drift,
    DriftTable,
}

impl Beside {
    /// Those that tell of a finished model, and so would mislead beside another.
    pub const REPORTS: [Self; 10] = [
        Self::Reconstructions,
        Self::Loss,
        Self::Pretraining,
        Self::Codes,
        Self::Filters,
        Self::Denoising,
        Self::Walks,
        Self::Samples,
        Self::Drift,
        Self::DriftTable,
    ];

    /// Those that are drawn during training too.
    pub const PREVIEWS: [Self; 2] = [Self::Loss, Self::Reconstructions];

    /// The `model`'s name without `.safetensors`, and then this file's suffix.
    pub fn of(self, model: &Path) -> PathBuf {
        let is_usual = model.extension().is_some_and(|extension| extension == "safetensors");
        let stem = if is_usual { model.file_stem() } else { model.file_name() };
        model.with_file_name(OsString::from_iter([stem.unwrap_or_default(), self.suffix().as_ref()]))
    }

    /// The model beside which this file would be at `path`.
    pub fn model_of(self, path: &Path) -> Option<PathBuf> {
        let stem = path.file_name()?.to_str()?.strip_suffix(self.suffix())?;
        Some(path.with_file_name(format!("{stem}.safetensors")))
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Checkpoint => ".checkpoint",
            Self::Metrics => ".metrics.csv",
            Self::Steps => ".steps.csv",
            Self::TensorBoard => ".tensorboard",
            Self::Recipe => ".recipe.toml",
            Self::Reconstructions => ".reconstructions.png",
            Self::Loss => ".loss.png",
            Self::Pretraining => ".pretraining.png",
            Self::Codes => ".codes.png",
            Self::Filters => ".filters.png",
            Self::Denoising => ".denoising.png",
            Self::Walks => ".walks.png",
            Self::Samples => ".samples.png",
            Self::Drift => ".drift.png",
            Self::DriftTable => ".drift.csv",
        }
    }
}

/// What a run asks for on disk.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    /// The model file or a folder for it. Without one a numbered folder: the latest if `resume`, or else a new one.
    pub out: Option<&'a Path>,
    /// The name of a model that goes into a folder.
    pub name: &'a str,
    /// Those that it may write or delete.
    pub beside: &'a [Beside],
    pub inputs: &'a [PathBuf],
    pub resume: bool,
    pub force: bool,
}

/// A run's place on disk, locked for as long as this lives.
pub(super) struct RunFiles {
    pub model: PathBuf,
    door: Door,
    /// Those that are written again and again, and the others that were there at the start. The rest are locked when they are written.
    held: Vec<(Beside, Place)>,
    // These two are dropped last, since they remove new folders that have stayed empty.
    pub model_place: Place,
    _numbered: NumberedFolder,
}

impl RunFiles {
    /// Refuses what could not be written even under `force`. [`check_free`](Self::check_free) refuses the rest.
    pub fn lock(Request { out, name, beside, inputs, resume, force }: Request) -> Result<Self> {
        let mut numbered = NumberedFolder::default();
        let model = match out {
            Some(out) if names_folder(out) => out.join(name),
            Some(out) => out.to_owned(),
            None => numbered.make(resume)?.join(name),
        };
        let folder = resolve(parent(&model)).map_err(Error::io(&model))?;
        if let Some(input) = inputs.iter().find(|input| input.canonicalize().is_ok_and(|it| folder.starts_with(it))) {
            return Err(Error::Conflict(format!(
                "{} lies in the data folder {}, where the run's pictures would become data; choose an `--out` \
                 outside it",
                model.display(),
                input.display()
            )));
        }
        let door = Door::new(files_read(inputs.into()), force);
        let model_place = door.lock(&model)?;
        // A path such as `new/../model` leads nowhere as it stands.
        let model = if parent(&model).exists() { model } else { folder.join(model.file_name().unwrap_or_default()) };
        let mut files = Self { model, door, held: Vec::new(), model_place, _numbered: numbered };
        for &file in beside {
            let place = files.door.lock(&files.path(file))?;
            if file == Beside::Checkpoint || Beside::PREVIEWS.contains(&file) || place.real().exists() {
                files.held.push((file, place));
            }
        }
        Ok(files)
    }

    pub fn path(&self, file: Beside) -> PathBuf {
        file.of(&self.model)
    }

    pub fn place(&self, file: Beside) -> Result<Place> {
        self.held(&[file]).next().cloned().map_or_else(|| self.claim(&self.path(file)), Ok)
    }

    pub fn claim(&self, path: &Path) -> Result<Place> {
        self.door.claim(path)
    }

    /// Locks a file that is the run's own if it is there.
    pub fn own(&self, path: &Path) -> Result<Place> {
        self.door.lock(path).inspect(Place::adopt)
    }

    /// Those of `files` that are locked.
    fn held(&self, files: &[Beside]) -> impl Iterator<Item = &Place> {
        self.held.iter().filter(|(file, _)| files.contains(file)).map(|(_, place)| place)
    }

    /// Takes these `files` for the run's own.
    pub fn adopt(&self, files: &[Beside]) {
        self.held(files).for_each(Place::adopt);
    }

    /// Refuses a file that is there and may not be replaced. The recipe waits until the text to compare it with is known.
    pub fn check_free(&self) -> Result<()> {
        self.model_place.check()?;
        self.held.iter().filter(|(file, _)| *file != Beside::Recipe).try_for_each(|(_, place)| place.check())
    }

    /// Removes the previews that were not replaced by one of the `kept` pictures.
    pub fn clear_previews(&self, kept: &[PathBuf]) -> Result<()> {
        let stale = Vec::from_iter(Beside::PREVIEWS.into_iter().filter(|&file| !kept.contains(&self.path(file))));
        self.held(&stale).try_for_each(Place::remove)
    }

    /// Removes what would pass for this run's, but is an earlier one's. The model stays until the new one is ready.
    pub fn clear(&self) -> Result<()> {
        self.held(&Beside::REPORTS).chain(self.held(&[Beside::Checkpoint])).try_for_each(Place::remove)
    }
}

/// The folders made for a run without a name, outermost first. They go again if it leaves nothing in them.
#[derive(Default)]
struct NumberedFolder(Vec<PathBuf>);

impl NumberedFolder {
    fn make(&mut self, resume: bool) -> Result<PathBuf> {
        self.0.extend((!Path::new(RUNS).exists()).then(|| RUNS.into()));
        let entries = fs::create_dir_all(RUNS).and_then(|()| fs::read_dir(RUNS)).map_err(Error::io(RUNS))?;
        let numbered =
            entries.flatten().filter_map(|it| Some((it.file_name().to_str()?.parse::<u32>().ok()?, it.path())));
        let mut number = match numbered.max() {
            Some((_, latest)) if resume => return Ok(latest),
            latest => latest.map_or(0, |(number, _)| u64::from(number)),
        };
        loop {
            number += 1;
            let folder = Path::new(RUNS).join(format!("{number:03}"));
            match fs::create_dir(&folder) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                Err(cause) => return Err(Error::io(folder)(cause)),
                Ok(()) => {
                    self.0.push(folder.clone());
                    return Ok(folder);
                }
            }
        }
    }
}

impl Drop for NumberedFolder {
    fn drop(&mut self) {
        let _ = self.0.iter().rev().try_for_each(fs::remove_dir);
    }
}
