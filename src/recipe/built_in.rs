//! The recipes that are embedded in the library.

use super::Recipe;
use crate::error::unknown;
use crate::{Error, Result};

macro_rules! embed {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../assets/recipes/", $name, ".toml")))),+]
    };
}

const RECIPES: &[(&str, &str)] = &embed![
    "default",
    "mnist-deep",
    "mnist-unpool",
    "mnist-denoising",
    "mnist-dbn",
    "mnist-logistic",
    "mnist-hybrid-rbm",
    "mnist-few-labels",
    "denoising",
    "sparse",
    "sparse-rate",
    "sparse-weights",
    "top-k",
    "fsq",
    "vq",
    "fsq-images",
    "vq-images",
    "contractive",
    "variational",
    "decorrelated",
    "muon",
    "hybrid",
    "rbm",
    "dbn",
    "dbn-autoencoder",
    "stacked-denoising",
    "sparse-coding",
    "hybrid-rbm",
    "deep-hybrid",
    "text",
    "text-deep",
    "words",
    "photo-search",
    "anomaly",
    "adaptation",
    "few-shot",
    "photo-denoising",
    "defects",
    "unet",
    "deep",
    "conv",
    "unpool",
    "oidn",
    "oidn-small",
    "taesd"
];

impl Recipe {
    /// The built-in recipe of this name.
    pub fn built_in(name: &str) -> Result<Self> {
        match RECIPES.iter().find(|&&(known, _)| known == name) {
            Some((_, text)) => Self::from_toml(text),
            None => {
                let names: Vec<_> = RECIPES.iter().map(|&(name, _)| name).collect();
                Err(Error::Recipe(unknown("built-in recipe", name, &names)))
            }
        }
    }

    /// The name and a one-line description of each built-in recipe.
    pub fn built_ins() -> impl Iterator<Item = (&'static str, &'static str)> {
        RECIPES.iter().map(|&(name, text)| (name, text.lines().next().unwrap_or("").trim_start_matches("# ")))
    }
}
