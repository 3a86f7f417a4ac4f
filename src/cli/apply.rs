//! The commands that use a trained model: `encode`, `decode`, `reconstruct`, `evaluate` and `sample`.

use std::path::PathBuf;

use crate::gpu::Gpu;
use crate::network::Evaluation;
use crate::run::{DataFiles, Fidelity, Findings, SavedModel, Written};
use crate::{Pair, Result};
use clap::Args;
use serde::Serialize;

use super::console::Console;
use super::options::{Globals, Out, Overrides, at_half_precision, parse_size};
use super::text::{columns, count, counted, number};
use super::{classify, images};

#[derive(Args)]
struct Arithmetic {
    /// f16 stores the values between layers as f16, which halves their memory
    #[arg(long, value_parser = ["f32", "f16"], default_value = "f32")]
    precision: String,
}

impl Arithmetic {
    fn gpu(&self, globals: &Globals, console: &Console) -> Result<Gpu> {
        let gpu = globals.gpu()?;
        Ok(if self.precision == "f16" { at_half_precision(&gpu, console) } else { gpu })
    }
}

#[derive(Args)]
struct Apply {
    /// A model file
    model: PathBuf,
    /// An array, a table, a corpus, an image, or a folder of images or documents
    data: PathBuf,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    arithmetic: Arithmetic,
}

#[derive(Args)]
pub struct Reconstruct {
    #[command(flatten)]
    apply: Apply,
    /// For a denoiser of renders, the albedo of each frame in DATA: an image, or a folder of them
    #[arg(long, value_name = "IMAGES")]
    albedo: Option<PathBuf>,
    /// Likewise the normals. In a PNG file, black is -1 and white is 1
    #[arg(long, value_name = "IMAGES", requires = "albedo")]
    normal: Option<PathBuf>,
}

impl Reconstruct {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let Apply { model, data, out, overrides, arithmetic } = self.apply;
        let model = SavedModel::load(model, console)?.with_overrides(&overrides.assignments())?;
        let (gpu, out) = (arithmetic.gpu(globals, console)?, out.into());
        let written = match self.albedo {
            Some(albedo) => model.reconstruct_guided(&gpu, &data, &albedo, self.normal.as_deref(), &out)?,
            None => model.reconstruct(&gpu, &data, &out)?,
        };
        tell(&written, "reconstruction", console)
    }
}

#[derive(Args)]
pub struct Encode {
    #[command(flatten)]
    apply: Apply,
    /// For a sparse coding model, search for each code instead of predicting it
    #[arg(long)]
    search: bool,
}

impl Encode {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let Apply { model, data, out, overrides, arithmetic } = self.apply;
        let model = SavedModel::load(model, console)?.with_overrides(&overrides.assignments())?;
        let encode = if self.search { SavedModel::encode_by_search } else { SavedModel::encode };
        tell(&encode(&model, &arithmetic.gpu(globals, console)?, &data, &out.into())?, "code", console)
    }
}

#[derive(Args)]
pub struct Decode {
    /// A model file
    model: PathBuf,
    /// An array or table of codes, as `encode` writes them
    codes: PathBuf,
    /// The size of the images that were encoded [default: the model's own for a code of its own size, and otherwise the
    /// one that its strides divide]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = parse_size)]
    size: Option<Pair>,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    arithmetic: Arithmetic,
}

impl Decode {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let model = SavedModel::load(self.model, console)?.with_overrides(&self.overrides.assignments())?;
        tell(
            &model.decode_at(&self.arithmetic.gpu(globals, console)?, &self.codes, self.size, &self.out.into())?,
            "output",
            console,
        )
    }
}

#[derive(Args)]
pub struct Evaluate {
    /// A model file
    model: PathBuf,
    /// An array, a table, a corpus, an image, or a folder of images or documents
    data: PathBuf,
    /// What the model should give for the data, if not the data itself
    #[arg(long, value_name = "DATA")]
    targets: Option<PathBuf>,
    /// For a classifier, an IDX or .npy file with the class of each row [default: sub-folders, or a column]
    #[arg(long)]
    labels: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Evaluate {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let model = SavedModel::load(self.model, console)?.with_overrides(&self.overrides.assignments())?;
        let files = DataFiles { targets: self.targets, labels: self.labels, ..DataFiles::new(self.data) };
        let gpu = globals.gpu()?;
        let found = model.measure(&gpu, &files)?;
        let fidelity = if matches!(found, Findings::Errors(_)) { model.fidelity(&gpu, &files)? } else { None };
        let text = match &found {
            Findings::Errors(errors) => describe(errors),
            Findings::Codes { errors, code } => describe(errors) + "\n" + &super::codes::describe(code, "examples"),
            Findings::Classes { accuracy, reconstruction } => {
                let decoder = reconstruction.map(|errors| format!("\n\nThe decoder:\n{}", describe(&errors)));
                classify::describe(accuracy) + &decoder.unwrap_or_default()
            }
        };
        let text = text + &fidelity.map(|found| format!("\n{}", images::fidelity(&found, ""))).unwrap_or_default();
        console.answer(&Measured { found, fidelity }, &text)
    }
}

#[derive(Serialize)]
struct Measured {
    #[serde(flatten)]
    found: Findings,
    #[serde(flatten)]
    fidelity: Option<Fidelity>,
}

fn describe(found: &Evaluation) -> String {
    columns(&[
        ["examples".into(), count(found.examples)],
        ["squared error of an example".into(), number(found.squared_error)],
        ["mean squared error of a value".into(), number(found.mse)],
        ["the recipe's loss".into(), number(found.loss)],
    ])
}

#[derive(Args)]
pub struct Sample {
    /// A model file
    model: PathBuf,
    /// How many examples to draw
    #[arg(long, short = 'n', default_value_t = 64)]
    count: usize,
    /// Decides which
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// For an RBM or a deep belief network, the length of each sample's chain [default: 1000]
    #[arg(long, value_name = "N")]
    gibbs_steps: Option<usize>,
    #[command(flatten)]
    out: Out,
}

impl Sample {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let model = SavedModel::load(self.model, console)?;
        tell(
            &model.sample(&globals.gpu()?, self.count, self.seed, self.gibbs_steps, &self.out.into())?,
            "sample",
            console,
        )
    }
}

pub fn tell(written: &Written, what: &str, console: &Console) -> Result<()> {
    let what = written.examples.map_or_else(|| what.to_owned(), |examples| counted(examples, what));
    console.answer(written, &format!("Wrote {what} to {}.", written.out.display()))
}
