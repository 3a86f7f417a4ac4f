//! Models that other programs made: Open Image Denoise's weights, diffusers' autoencoders, sparsify's dictionaries,
//! ONNX files, and PyTorch's weights beside a recipe.

mod diffusers;
mod oidn;
mod onnx;
mod sparsify;
mod torch;
mod tza;

use std::io::Read;
use std::path::{Path, PathBuf};

pub use oidn::Denoiser;

use crate::data::{DataKind, Preprocessing, Transform};
use crate::model::{Model, weights_from_bytes};
use crate::nn::Architecture;
use crate::recipe::{Recipe, Schedule};
use crate::{Error, Result, Shape, Weights, memory};

/// The side of a patch, when a model without a size of its own is trained on image files.
const PATCH: usize = 128;

/// What a source may leave open.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// The layers that bare weights belong to. A layer's `name` names its tensors.
    pub recipe: Option<Recipe>,
    /// The shape of one example, where the recipe or the ONNX file does not fix it.
    pub input: Option<Shape>,
    /// What a `.tza` file denoises. By default its name tells.
    pub denoiser: Option<Denoiser>,
}

/// What an importer finds.
struct Imported {
    /// The kind of source.
    source: &'static str,
    graph: Architecture,
    weights: Weights,
    /// The further files that it read.
    files: Vec<PathBuf>,
    /// How examples are read.
    input: Transform,
    /// For training it further.
    learning_rate: f32,
    batch_size: usize,
}

impl Model {
    /// Reads a `.tza` file of Open Image Denoise, a folder of diffusers or sparsify, or an `.onnx` file.
    pub fn import(source: impl AsRef<Path>) -> Result<Self> {
        Self::import_with(source, &ImportOptions::default())
    }

    /// The same with `options`, which can also give PyTorch's weights their recipe.
    pub fn import_with(source: impl AsRef<Path>, options: &ImportOptions) -> Result<Self> {
        with_files(source.as_ref(), options).map(|(model, _)| model)
    }
}

/// The model, and the files that it came from beside the one at `path`.
pub(crate) fn with_files(path: &Path, options: &ImportOptions) -> Result<(Model, Vec<PathBuf>)> {
    import(path, options).map_err(|error| error.map(|fault| format!("{}: {fault}", path.display())))
}

fn import(path: &Path, options: &ImportOptions) -> Result<(Model, Vec<PathBuf>)> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_folder = std::fs::metadata(path).map_err(Error::io(path))?.is_dir();
    let (is_tza, is_onnx) = (!is_folder && extension == "tza", !is_folder && extension == "onnx");
    let is_bare = !(is_folder || is_tza || is_onnx);
    let idle = [
        (options.recipe.is_some() && !is_bare, "a recipe is for bare weights, and this has layers of its own"),
        (options.input.is_some() && !is_bare && !is_onnx, "this takes any size, so it needs no input shape"),
        (options.denoiser.is_some() && !is_tza, "the kind of denoiser is for a .tza file"),
    ];
    if let Some((_, fault)) = idle.into_iter().find(|&(holds, _)| holds) {
        return Err(Error::Model(fault.into()));
    }
    let imported = match (is_folder, is_tza, is_onnx) {
        (true, ..) if sparsify::is_in(path) => return sparsify::import(path),
        (true, ..) => diffusers::import(path)?,
        (_, true, _) => oidn::import(path, options.denoiser)?,
        (.., true) => onnx::import(path, options.input)?,
        _ => return Ok((with_recipe(path, options)?, Vec::new())),
    };
    let Imported { source, graph, weights, files, mut input, learning_rate, batch_size } = imported;
    // Image files are taken whole, or cut into patches for training.
    (input.image, input.patches) = (graph.input.size().map(|_| graph.input), graph.takes_any_size());
    input.kind = if input.pixels { DataKind::Images } else { DataKind::Array };
    let target = (graph.output() != graph.input)
        .then(|| Transform { image: graph.output().size().map(|_| graph.output()), ..input.clone() });
    let mut recipe = Recipe::of_graph(source, graph.clone());
    (recipe.train.learning_rate, recipe.train.batch_size, recipe.train.schedule) =
        (learning_rate, batch_size, Schedule::Cosine);
    if graph.port(crate::nn::Port::Loss).is_ok() {
        recipe.train.loss = crate::recipe::Loss::Custom;
    }
    let model = Model::without_weights(graph, recipe)?.with_weights(weights)?;
    Ok((model.with_preprocessing(Preprocessing { input, target, classes: Vec::new() })?, files))
}

fn with_recipe(path: &Path, options: &ImportOptions) -> Result<Model> {
    let Some(mut recipe) = options.recipe.clone() else {
        return Err(Error::Model(
            "this is no .tza file, .onnx file or diffusers folder; bare weights need a recipe with their layers".into(),
        ));
    };
    recipe.model.input = options.input.or(recipe.model.input);
    let input =
        recipe.model.input.ok_or_else(|| Error::Model("the recipe needs `input`, the shape of one example".into()))?;
    Model::without_weights(recipe.architecture(input)?, recipe)?.with_weights(read_weights(path)?)
}

/// The tensors in a safetensors file, or in a file of `torch.save`, for [`Model::with_weights`]. No code in it runs.
pub fn load_weights(path: impl AsRef<Path>) -> Result<Weights> {
    let path = path.as_ref();
    read_weights(path).map_err(|error| error.map(|fault| format!("{}: {fault}", path.display())))
}

fn read_weights(path: &Path) -> Result<Weights> {
    // A data set given in their place may be huge, so the first bytes decide whether the rest is read.
    let mut start = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(9).read_to_end(&mut start)).map_err(Error::io(path))?;
    match start[..] {
        [.., b'{'] => weights_from_bytes(&read(path)?),
        [b'P', b'K', ..] => torch::read(&read(path)?),
        [0x80, ..] => torch::read(&start),
        _ => weights_from_bytes(&start),
    }
}

/// A whole file, if memory holds it and the tensors that are made of it.
fn read(path: &Path) -> Result<Vec<u8>> {
    let size = std::fs::metadata(path).map_err(Error::io(path))?.len();
    memory::check("reading it", size.saturating_mul(3))?;
    std::fs::read(path).map_err(Error::io(path))
}
