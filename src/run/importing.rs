//! From another program's model to a model file.

use std::path::Path;

use super::{Output, Written};
use crate::data::Destination;
use crate::import::ImportOptions;
use crate::{Model, Result};

/// Writes the model that `source` holds. Neither that nor any `recipe` file that the `options` came from is replaced.
pub fn import(source: &Path, options: &ImportOptions, recipe: Option<&Path>, out: &Output) -> Result<Written> {
    // Weights lie beside an ONNX file, and in a diffusers folder.
    let folder = std::fs::read_dir(source).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_weights = |path: &std::path::PathBuf| {
        path.file_name().is_some_and(|name| {
            ["diffusion_pytorch_model", "config.json"].iter().any(|it| name.to_string_lossy().starts_with(it))
        })
    };
    let own = [source.into(), source.with_added_extension("data")]
        .into_iter()
        .filter(|path: &std::path::PathBuf| path.is_file());
    let inputs = own.chain(folder.filter(is_weights)).chain(recipe.map(Into::into));
    let place = inputs.fold(Destination::new(&out.path).overwrite(out.force), Destination::protect).claim()?;
    place.write(&Model::import_with(source, options)?.to_bytes())?;
    Ok(Written { out: out.path.clone(), examples: None })
}
