//! `autoenc export`.

use std::path::PathBuf;

use crate::Result;
use crate::nn::Entry;
use crate::run::{Output, SavedModel};
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};

use super::apply::tell;
use super::console::Console;

#[derive(Args)]
pub struct Export {
    /// A model file
    model: PathBuf,
    /// The file to write, or for sparsify the folder
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// What to write [default: wgsl for a .wgsl file, sparsify for a name that ends in /, else onnx]
    #[arg(long)]
    format: Option<Format>,
    /// The part of the model [default: whole; in WGSL always the decoder]
    #[arg(long)]
    part: Option<Part>,
    /// The WGSL function's name, with which its helpers' names start too [default: decode]
    #[arg(long)]
    name: Option<String>,
    /// Replace an existing file
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Onnx,
    Wgsl,
    Sparsify,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Whole,
    Encoder,
    Decoder,
    Classifier,
}

impl Export {
    /// Refuses a flag that the format has no use for.
    pub fn check(&self) -> Result<(), clap::Error> {
        let fault = match (self.format(), self.part, &self.name) {
            (Format::Onnx | Format::Sparsify, _, Some(_)) => {
                "--name is for a WGSL function; add --format wgsl, or leave it out\n"
            }
            (Format::Onnx, ..) | (Format::Wgsl, None | Some(Part::Decoder), _) => return Ok(()),
            (Format::Sparsify, None | Some(Part::Whole), _) => return Ok(()),
            (Format::Sparsify, ..) => "sparsify's files hold the whole model; leave out --part\n",
            (Format::Wgsl, ..) => "only the decoder can be written as WGSL; leave out --part\n",
        };
        Err(clap::Error::raw(ErrorKind::ArgumentConflict, fault))
    }

    pub fn run(self, console: &Console) -> Result<()> {
        let part = match self.part {
            None | Some(Part::Whole) => Entry::Reconstruct,
            Some(Part::Encoder) => Entry::Encode,
            Some(Part::Decoder) => Entry::Decode,
            Some(Part::Classifier) => Entry::Classify,
        };
        let (format, out) = (self.format(), Output { path: self.out, force: self.force });
        let (model, name) = (SavedModel::load(self.model, console)?, self.name.as_deref().unwrap_or("decode"));
        match format {
            Format::Onnx => tell(&model.export(part, &out)?, "the model", console),
            Format::Sparsify => tell(&model.export_sparsify(&out)?, "sparsify's files", console),
            Format::Wgsl => tell(&model.export_wgsl(name, &out)?, &format!("the function `{name}`"), console),
        }
    }

    fn format(&self) -> Format {
        let is_wgsl = self.out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wgsl"));
        let is_folder = self.out.to_string_lossy().ends_with(std::path::is_separator);
        let for_file = if is_wgsl { Format::Wgsl } else { Format::Onnx };
        self.format.unwrap_or(if is_folder { Format::Sparsify } else { for_file })
    }
}
