//! The library's one error type.

use std::path::{Path, PathBuf};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Each message names the cause and, where there is one, the mend.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A recipe is malformed, or its layers do not fit together.
    #[error("{0}")]
    Recipe(String),
    /// Data is unreadable, ambiguous, or does not suit the model.
    #[error("{0}")]
    Data(String),
    /// A model, checkpoint or set of weights is damaged, foreign or does not match.
    #[error("{0}")]
    Model(String),
    /// The shapes given to a graph operation do not agree.
    #[error("{0}")]
    Graph(String),
    /// The request is valid, but beyond a stated limit or the adapter's.
    #[error("{0}")]
    Limit(String),
    /// There is no usable adapter, or the device failed.
    #[error("{0}")]
    Device(String),
    /// The device has no room, even for the smallest pieces that the work can be cut into.
    #[error("{0}")]
    OutOfMemory(String),
    /// A picture or a baseline cannot be made from these results.
    #[error("{0}")]
    Report(String),
    /// The loss, the gradient or the weights stopped being finite.
    #[error("training turned non-finite at step {step}; {}", overflow_mend(*step))]
    NonFinite {
        /// The step that failed, counted from 1.
        step: u64,
    },
    /// An output is taken, or a checkpoint belongs to another run.
    #[error("{0}")]
    Conflict(String),
    /// The caller asked for the work to stop.
    #[error("interrupted")]
    Interrupted,
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
}

/// The first step's loss and gradient owe nothing to the optimiser's settings.
fn overflow_mend(step: u64) -> &'static str {
    if step > 1 {
        return "lower `learning_rate` or set `clip_norm`; f16 ends at 65,504, so a run in f16 may need f32";
    }
    "so early, the data's scale is most likely too large for the run's `precision`: set `data.scaling = \"auto\"`"
}

impl Error {
    /// For `map_err`: attaches `path` to an I/O error.
    pub fn io(path: impl AsRef<Path>) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.as_ref().to_owned(), cause }
    }

    /// The same kind of error with another message. A fault of the graph is one of whatever built it.
    pub(crate) fn map(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Recipe(fault) | Self::Graph(fault) => Self::Recipe(reword(fault)),
            Self::Limit(fault) => Self::Limit(reword(fault)),
            Self::Model(fault) => Self::Model(reword(fault)),
            other => other,
        }
    }
}

/// Says that `name` is no valid `what`, which of the `valid` names is nearest, and what they all are.
pub(crate) fn unknown(what: &str, name: &str, valid: &[&str]) -> String {
    let list = if valid.is_empty() { String::new() } else { format!(" (valid: {})", valid.join(", ")) };
    nearest(what, name, valid) + &list
}

/// The same without the list, where that would be too long to read.
pub(crate) fn nearest(what: &str, name: &str, valid: &[&str]) -> String {
    let shown: String = name.chars().take(80).collect();
    let typed = shown.trim().to_lowercase();
    let likeness =
        |name: &str| strsim::jaro_winkler(&typed, name) + strsim::normalized_damerau_levenshtein(&typed, name);
    match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!("unknown {what} `{shown}`; did you mean `{nearest}`?"),
        None => format!("unknown {what} `{shown}`"),
    }
}
