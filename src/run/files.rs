//! The files of a run: their names, and the right to write them.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf, is_separator};

use super::lock::Lock;
use crate::{Error, Result, atomic};

const RUNS: &str = "runs";
const MODEL: &str = "model.safetensors";

/// What a run writes beside its model.
#[derive(Clone, Copy)]
pub(super) enum Beside {
    Checkpoint,
    Metrics,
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
    const PICTURES: [Self; 9] = [
        Self::Reconstructions,
        Self::Loss,
        Self::Pretraining,
        Self::Codes,
        Self::Filters,
        Self::Denoising,
        Self::Walks,
        Self::Samples,
        Self::Drift,
    ];

    fn suffix(self) -> &'static str {
        match self {
            Self::Checkpoint => ".checkpoint",
            Self::Metrics => ".metrics.csv",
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

/// A run's place on disk, locked for as long as this lives.
pub(super) struct RunFiles {
    pub model: PathBuf,
    // Dropped before the folders, so that they can be empty.
    lock: Lock,
    _folders: NewFolders,
}

/// Folders made for a run, innermost first. They go again if it leaves nothing in them.
struct NewFolders(Vec<PathBuf>);

impl Drop for NewFolders {
    fn drop(&mut self) {
        let _ = self.0.iter().try_for_each(fs::remove_dir);
    }
}

impl RunFiles {
    /// Locks `out`, or without one a numbered folder: the latest if `resume`, and otherwise a new one.
    pub fn claim(out: Option<&Path>, resume: bool) -> Result<Self> {
        Self::claim_as(MODEL, out, resume)
    }

    /// The same, with `name` for a model that goes into a folder.
    pub fn claim_as(name: &str, out: Option<&Path>, resume: bool) -> Result<Self> {
        let missing = |folder: &Path| -> Vec<_> {
            let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
            folder.ancestors().take_while(is_missing).map(PathBuf::from).collect()
        };
        let mut folders = NewFolders(Vec::new());
        let model = match out {
            Some(out) if out.is_dir() || out.to_string_lossy().ends_with(is_separator) => out.join(name),
            Some(out) => out.to_owned(),
            None => {
                folders.0 = missing(Path::new(RUNS));
                folders.0.insert(0, numbered_folder(resume)?);
                folders.0[0].join(name)
            }
        };
        let folder = atomic::parent(&model);
        folders.0.extend(missing(folder));
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let files = Self { lock: lock_for(&model)?, model, _folders: folders };
        files.remove_temporaries()?;
        // Finds an output that cannot be written now, and not after hours of training.
        [&files.model, &files.path(Beside::Checkpoint)]
            .into_iter()
            .try_for_each(|path| atomic::open(path).map(drop))?;
        Ok(files)
    }

    pub fn path(&self, file: Beside) -> PathBuf {
        sibling(&self.model, "", file.suffix())
    }

    fn all(&self) -> impl Iterator<Item = PathBuf> {
        [Beside::Checkpoint, Beside::Metrics, Beside::Recipe, Beside::DriftTable]
            .into_iter()
            .chain(Beside::PICTURES)
            .map(|file| self.path(file))
            .chain([self.model.clone()])
    }

    /// Refuses to write over one of `inputs`, or into a folder of images. A `recipe` file is never written anew.
    pub fn protect<'a>(&self, inputs: impl Iterator<Item = &'a Path>, recipe: Option<&Path>) -> Result<()> {
        let folder = atomic::parent(&self.model).canonicalize().map_err(Error::io(&self.model))?;
        let recipe = recipe.filter(|recipe| !is_same_file(recipe, &self.path(Beside::Recipe)));
        inputs.map(PathBuf::from).chain(recipe.map(PathBuf::from)).try_for_each(|input| {
            if input.canonicalize().is_ok_and(|input| folder.starts_with(input)) {
                return Err(Error::Conflict(format!(
                    "{} lies in the data folder {}, where the run's pictures would become data; choose an `--out` \
                     outside it",
                    self.model.display(),
                    input.display()
                )));
            }
            self.all().try_for_each(|output| check_not_input(&output, &input))
        })
    }

    /// Removes what would pass for this run's, but is an earlier one's. The model stays until the new one is ready.
    pub fn clear(&self) -> Result<()> {
        let paths = Beside::PICTURES.into_iter().chain([Beside::Checkpoint]).map(|file| self.path(file));
        paths.filter(|path| path.is_file()).try_for_each(|path| fs::remove_file(&path).map_err(Error::io(path)))
    }

    /// A killed run leaves its lock file, and perhaps a younger `.NAME.` with six random letters after it.
    fn remove_temporaries(&self) -> Result<()> {
        let folder = atomic::parent(&self.model);
        let prefixes: Vec<_> =
            self.all().filter_map(|path| Some(format!(".{}.", path.file_name()?.to_string_lossy()))).collect();
        for entry in fs::read_dir(folder).map_err(Error::io(folder))?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let mut tails = prefixes.iter().filter_map(|prefix| name.strip_prefix(prefix));
            if tails.any(|tail| tail.len() == 6 && tail.bytes().all(|byte| byte.is_ascii_alphanumeric()))
                && entry.metadata().and_then(|found| found.modified()).is_ok_and(|time| time >= self.lock.since)
            {
                fs::remove_file(entry.path()).map_err(Error::io(entry.path()))?;
            }
        }
        Ok(())
    }
}

pub(super) fn lock_for(output: &Path) -> Result<Lock> {
    Lock::take(&sibling(output, ".", ".lock"), output)
}

/// The model's name without `.safetensors`, between `prefix` and `suffix`.
fn sibling(model: &Path, prefix: &str, suffix: &str) -> PathBuf {
    let is_usual = model.extension().is_some_and(|extension| extension == "safetensors");
    let stem = if is_usual { model.file_stem() } else { model.file_name() };
    model.with_file_name(OsString::from_iter([prefix.as_ref(), stem.unwrap_or_default(), suffix.as_ref()]))
}

fn numbered_folder(resume: bool) -> Result<PathBuf> {
    let entries = fs::create_dir_all(RUNS).and_then(|()| fs::read_dir(RUNS)).map_err(Error::io(RUNS))?;
    let numbered =
        entries.flatten().filter_map(|entry| Some((entry.file_name().to_str()?.parse::<u32>().ok()?, entry.path())));
    let mut number = match numbered.max() {
        Some((_, latest)) if resume => return Ok(latest),
        latest => latest.map_or(0, |(number, _)| u64::from(number)),
    };
    loop {
        number += 1;
        let folder = Path::new(RUNS).join(format!("{number:03}"));
        match fs::create_dir(&folder) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            made => return made.map_err(Error::io(&folder)).map(|()| folder.clone()),
        }
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

pub(super) fn check_not_input(output: &Path, input: &Path) -> Result<()> {
    if is_same_file(output, input) {
        return Err(Error::Conflict(format!("{} is one of the inputs; choose another `--out`", output.display())));
    }
    Ok(())
}

/// Refuses to replace an existing file, unless it holds the very `bytes` that would be written.
pub(super) fn check_free(path: &Path, bytes: Option<&[u8]>) -> Result<()> {
    let Ok(found) = path.metadata() else { return Ok(()) };
    if bytes.is_some_and(|bytes| found.len() == bytes.len() as u64 && fs::read(path).is_ok_and(|old| old == bytes)) {
        return Ok(());
    }
    Err(Error::Conflict(format!(
        "{} already exists; choose another `--out`, or replace it with `--force`",
        path.display()
    )))
}
