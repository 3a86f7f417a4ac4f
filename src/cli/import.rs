//! `autoenc import`.

use std::path::PathBuf;

use crate::import::{Denoiser, ImportOptions};
use crate::run::{self, Output, load_recipe};
use crate::{Result, Shape};
use clap::Args;
use clap::builder::PossibleValuesParser;

use super::apply::tell;
use super::console::Console;

#[derive(Args)]
pub struct Import {
    /// A .tza file of Open Image Denoise, a folder of diffusers or sparsify, an .onnx file, or PyTorch's weights
    source: PathBuf,
    /// The model file
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// For PyTorch's weights, a recipe with their layers
    #[arg(long)]
    recipe: Option<PathBuf>,
    /// The shape of one example, such as 3,64,64, where the recipe or the ONNX file does not fix it
    #[arg(long, value_name = "SHAPE", value_parser = shape)]
    input: Option<Shape>,
    /// What a .tza file denoises [default: what its name says]
    #[arg(long, value_parser = PossibleValuesParser::new(Denoiser::ALL.iter().map(|kind| kind.name())))]
    kind: Option<String>,
    /// Replace an existing file
    #[arg(long)]
    force: bool,
}

fn shape(text: &str) -> Result<Shape, String> {
    let extents = text.trim_matches(['[', ']']).split([',', 'x']).map(|extent| extent.trim().parse::<usize>());
    extents.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?.try_into()
}

impl Import {
    pub fn run(self, console: &Console) -> Result<()> {
        let denoiser = Denoiser::ALL.iter().copied().find(|kind| self.kind.as_deref() == Some(kind.name()));
        let options =
            ImportOptions { recipe: self.recipe.as_deref().map(load_recipe).transpose()?, input: self.input, denoiser };
        let out = Output { path: self.out, force: self.force };
        tell(&run::import(&self.source, &options, self.recipe.as_deref(), &out)?, "the model", console)
    }
}
