//! Flags that several commands share.

use std::path::PathBuf;

use crate::bench::Tuning;
use crate::gpu::{Gpu, GpuOptions};
use crate::recipe::Precision;
use crate::run::Output;
use crate::{Error, Pair, Result};
use clap::{Args, FromArgMatches};

use super::console::Console;

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The adapter: its number in `autoenc devices`, or part of its name [default: the best]
    #[arg(long, global = true, env = "AUTOENC_ADAPTER")]
    pub adapter: Option<String>,
    /// Force the inner loop of products and convolutions
    #[arg(long, global = true, value_parser = ["tiled", "broadcast"])]
    pub kernels: Option<String>,
    /// Use at most this many MiB of the device's memory, by working in smaller pieces
    #[arg(long, global = true, env = "AUTOENC_MEMORY_LIMIT", value_name = "MIB")]
    memory_limit: Option<u32>,
    /// Where `autoenc tune` keeps its winners [default: ~/.cache/autoenc/tuning.json]
    #[arg(long, global = true, env = "AUTOENC_TUNING", value_name = "FILE")]
    tuning: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Show no progress and no notes
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

impl Globals {
    pub fn tuning_file(&self) -> Option<PathBuf> {
        self.tuning.clone().or_else(|| Some(std::env::home_dir()?.join(".cache/autoenc/tuning.json")))
    }

    /// Opens the device, for every command.
    pub fn gpu(&self) -> Result<Gpu> {
        let gpu = Gpu::open(&GpuOptions { adapter: self.adapter.clone(), ..GpuOptions::default() })?;
        let tuning = self.tuning_file().map(|path| Tuning::load(&path)).transpose()?;
        let gpu = tuning.unwrap_or_default().apply(&gpu);
        let gpu = self.memory_limit.map(|mebibytes| gpu.with_memory_limit(u64::from(mebibytes) << 20)).unwrap_or(gpu);
        match &self.kernels {
            Some(name) => gpu.with_inner_loop(name),
            None => Ok(gpu),
        }
    }
}

/// The device that a command would open, by the environment's settings and any `--adapter`.
pub fn open_device(adapter: Option<&str>) -> Result<Gpu> {
    let parsed = Globals::augment_args(clap::Command::new("autoenc")).try_get_matches_from(["autoenc"]);
    let globals = parsed.and_then(|matches| Globals::from_arg_matches(&matches));
    let globals = globals.map_err(|_| Error::Device("AUTOENC_MEMORY_LIMIT is no whole number of MiB".into()))?;
    Globals { adapter: adapter.map(String::from).or(globals.adapter), ..globals }.gpu()
}

/// `gpu` for f16, with a note if it stays with f32.
pub fn at_half_precision(gpu: &Gpu, console: &Console) -> Gpu {
    let gpu = gpu.with_precision(Precision::F16);
    if !gpu.target().rounds_to_half() {
        console.say("This adapter has no working f16, so the f32 kernels run.");
    }
    gpu
}

#[derive(Args)]
pub struct Overrides {
    /// Override a recipe key, as in epochs=3 or data.delimiter=";"; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Where an array of images has its channel axis, if its shape leaves that open
    #[arg(long, value_parser = ["nchw", "nhwc"], ignore_case = true)]
    layout: Option<String>,
}

impl Overrides {
    pub fn assignments(self) -> Vec<String> {
        self.set.into_iter().chain(self.layout.map(|layout| format!("data.layout={}", layout.to_lowercase()))).collect()
    }
}

#[derive(Args)]
pub struct Out {
    /// A .npy, .csv or .tsv file; for images also a folder, or for one a .png, .exr, .hdr, .pfm or .tif file
    #[arg(long, short, value_name = "PATH")]
    out: PathBuf,
    /// Replace existing files
    #[arg(long)]
    force: bool,
}

impl From<Out> for Output {
    fn from(Out { out, force }: Out) -> Self {
        Self { path: out, force }
    }
}

/// As `[height, width]`.
pub fn parse_size(text: &str) -> Result<Pair, &'static str> {
    let side = |text: &str| text.parse().ok().filter(|&side| side > 0);
    let size = text.split_once('x').and_then(|(width, height)| Some([side(height)?, side(width)?]));
    size.ok_or("a size is a width and a height in pixels, as in 1920x1080")
}
