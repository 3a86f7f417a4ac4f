//! A top-k sparse autoencoder, from a folder that EleutherAI's `sparsify` saved.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::model::Model;
use crate::model::sparsify::{CONFIG_FILE, TENSORS, WEIGHTS_FILE};
use crate::nn::PerAxis;
use crate::recipe::{Layer, Recipe};
use crate::{Array, Error, Result, Shape, Weights};

/// What matters of `cfg.json`. The weights tell the sizes.
#[derive(Deserialize)]
struct Config {
    k: usize,
    activation: Option<String>,
    #[serde(default)]
    transcode: bool,
    #[serde(default)]
    skip_connection: bool,
    /// Only older releases have it.
    #[serde(default)]
    signed: bool,
}

pub(super) fn is_in(folder: &Path) -> bool {
    [CONFIG_FILE, WEIGHTS_FILE].iter().any(|name| folder.join(name).is_file()) && !folder.join("config.json").exists()
}

/// The model, with the `top-k` recipe, and the files that it came from.
pub(super) fn import(folder: &Path) -> Result<(Model, Vec<PathBuf>)> {
    let files = [CONFIG_FILE, WEIGHTS_FILE].map(|name| folder.join(name));
    let config: Config = serde_json::from_slice(&super::read(&files[0])?)
        .map_err(|error| Error::Model(format!("{CONFIG_FILE} cannot be read: {error}")))?;
    let unsupported = [
        ("activation", config.activation.is_some_and(|name| name != "topk")),
        ("transcode", config.transcode),
        ("skip_connection", config.skip_connection),
        ("signed", config.signed),
    ];
    if let Some((key, _)) = unsupported.into_iter().find(|&(_, holds)| holds) {
        return Err(Error::Model(format!(
            "only plain top-k autoencoders are supported, and `{key}` in {CONFIG_FILE} asks for something else"
        )));
    }

    let mut found = super::read_weights(&files[1])?;
    let Some(&[units, features]) = found.get(TENSORS[0]).map(Array::dims) else {
        return Err(Error::Model(format!("{WEIGHTS_FILE} has no matrix `{}`", TENSORS[0])));
    };
    let mut recipe = Recipe::built_in("top-k")?;
    recipe.model.encoder = vec![Layer::dense(units), Layer::new("top_k").with("k", PerAxis::from(config.k))];
    let layers = recipe.architecture(Shape::Features(features))?;
    let own = layers.dictionary().ok_or_else(|| Error::Recipe("the `top-k` recipe is no dictionary".into()))?;
    let mut weights = Weights::from([(own.idle_rows.into(), Array::from_fn([units], || 0.0))]);
    let names = [Some(own.weight), own.bias, own.directions, Some(own.pre_bias)].into_iter().flatten();
    for (name, theirs) in names.zip(TENSORS) {
        let array = found.remove(theirs).ok_or_else(|| Error::Model(format!("{WEIGHTS_FILE} has no `{theirs}`")))?;
        weights.insert(name.into(), array);
    }
    // Any further tensor is then refused by its name.
    weights.extend(found);
    Ok((Model::without_weights(layers, recipe)?.with_weights(weights)?, files.into()))
}
