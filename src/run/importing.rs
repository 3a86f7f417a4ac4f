//! From another program's model to a model file.

use std::path::Path;

use super::{Output, Written};
use crate::Result;
use crate::data::Destination;
use crate::import::{ImportOptions, with_files};

/// Writes the model that `source` holds. Neither that nor any `recipe` file that the `options` came from is replaced.
pub fn import(source: &Path, options: &ImportOptions, recipe: Option<&Path>, out: &Output) -> Result<Written> {
    let own = Some(source).filter(|path| path.is_file()).into_iter().chain(recipe);
    let destination = own.fold(Destination::new(&out.path).overwrite(out.force), Destination::protect);
    destination.claim().map(drop)?;
    let (model, files) = with_files(source, options)?;
    files.into_iter().fold(destination, Destination::protect).claim()?.write(&model.to_bytes())?;
    Ok(Written { out: out.path.clone(), examples: None })
}
