//! `autoenc bench` and `autoenc tune`.

use std::path::PathBuf;

use autoenc::bench::{self, Measurement, Mode, Results, Tuning, Workload};
use autoenc::recipe::Precision;
use autoenc::run::load_recipe;
use autoenc::{Error, Result};
use clap::Args;
use indicatif::HumanBytes;
use serde_json::json;

use crate::console::Console;
use crate::options::Globals;
use crate::text::{columns, number};

const STANDARD_WORKLOADS: [&str; 3] = ["deep", "conv", "unpool"];
const FRAME_SIZES: [[usize; 2]; 2] = [[720, 1280], [1080, 1920]];

/// How a recipe becomes a workload.
#[derive(Args)]
struct Shaping {
    /// Rows in a step [default: the recipe's]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// [default: the recipe's]
    #[arg(long, value_parser = ["f32", "f16"])]
    precision: Option<String>,
    /// Take the forward pass alone, not a training step
    #[arg(long)]
    inference: bool,
    /// Override a recipe key, as in input=[3,128,128]; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Shaping {
    fn workload(&self, name: &str) -> Result<Workload> {
        let mut recipe = load_recipe(name.as_ref())?;
        let batch = self.batch.map(|rows| format!("train.batch_size={rows}"));
        let precision = self.precision.iter().map(|precision| format!("train.precision={precision}"));
        recipe.set_all(self.set.iter().cloned().chain(batch).chain(precision))?;
        Workload::new(name, recipe, if self.inference { Mode::Inference } else { Mode::Training })
    }
}

#[derive(Args)]
pub struct Bench {
    /// deep, conv, unpool or any other recipe; `kernels` for the kernel suite; or `frames` for a U-Net from
    /// texture to texture at 720p and 1080p [default: the first three]
    workload: Option<String>,
    #[command(flatten)]
    shaping: Shaping,
    /// Steps to time, after a warm-up
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// List each dispatch's time by the device's clock
    #[arg(long)]
    profile: bool,
    /// Compare with what an earlier run printed under --json
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Time nothing, but check every kernel variant on this adapter
    #[arg(long, conflicts_with_all = ["workload", "profile", "compare"])]
    check: bool,
}

impl Bench {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let earlier = self.compare.as_deref().map(Results::load).transpose()?;
        let gpu = globals.gpu()?;
        if self.check {
            let (runs, adapter) = (bench::check_kernels(&gpu)?, gpu.summary());
            let text = format!("{runs} kernel runs are right on {adapter}: {}", adapter.inner_loops.join(", "));
            return console.answer(&json!({ "adapter": adapter.name, "runs": runs }), &text);
        }

        let time = |name: &str| self.shaping.workload(name)?.time(&gpu, self.steps as usize, self.profile);
        let is_f16 = self.shaping.precision.as_deref() == Some("f16");
        let at_precision = || if is_f16 { gpu.with_precision(Precision::F16) } else { gpu.clone() };
        let progress = |done: &Measurement| console.say(format_args!("timed {}", done.name));
        let mut results = match self.workload.as_deref() {
            Some("kernels") => bench::time_kernels(&at_precision(), progress)?,
            Some("frames") => bench::time_frames(&at_precision(), &FRAME_SIZES, progress)?,
            Some(name) => time(name)?,
            None => {
                let mut all = Results::on(&gpu);
                for name in STANDARD_WORKLOADS {
                    console.say(format_args!("timing {name}"));
                    let Results { kernels, measurements, profile, .. } = time(name)?;
                    all.kernels = kernels;
                    all.measurements.extend(measurements);
                    all.profile.extend(profile);
                }
                all
            }
        };
        if is_f16 && results.kernels != "cooperative" {
            console.say("This adapter has no working matrix units, so these are the f32 kernels' times.");
        }
        if earlier.is_some_and(|earlier| results.compare_with(&earlier) == 0) {
            console.say("The earlier run timed none of these, so there is nothing to compare.");
        }
        console.answer(&results, &describe(&results))
    }
}

fn describe(results: &Results) -> String {
    let mut lines = vec![format!("{} ({}), {} kernels", results.adapter, results.driver, results.kernels)];
    lines.extend(results.ceilings.map(|ceilings| {
        let (copy, arithmetic) = (number(ceilings.copy_gb_per_s), number(ceilings.multiply_add_gflops));
        format!("ceilings: copy {copy} GB/s, multiply-add {arithmetic} GFLOP/s")
    }));
    if !results.profile.is_empty() {
        let total: f64 = results.profile.iter().map(|time| time.ms).sum();
        let mut rows = vec![["dispatch", "ms", "share", "rate"].map(String::from)];
        rows.extend(results.profile.iter().map(|time| {
            let rate = rate(&Measurement::new("", vec![time.ms / 1e3], time.flops, time.bytes));
            [time.label.clone(), format!("{:.3}", time.ms), percent(time.ms / total), rate]
        }));
        lines.push(format!("\n{}\n", columns(&rows)));
    }
    let heading = |title: &str, of: fn(&Measurement) -> Option<f64>| {
        if results.measurements.iter().any(|measurement| of(measurement).is_some()) { title } else { "" }.to_owned()
    };
    let [share, speedup] = [heading("of ceiling", |m| m.share_of_ceiling), heading("speed-up", |m| m.speedup)];
    let conversion = heading("in conversion", |m| m.conversion_share);
    let mut rows =
        vec![[String::new(), "median ms".into(), "range".into(), "rate".into(), share + &conversion, speedup]];
    rows.extend(results.measurements.iter().map(|measurement| {
        [
            measurement.name.clone(),
            number(measurement.median_ms),
            format!("{} to {}", number(measurement.min_ms), number(measurement.max_ms)),
            rate(measurement),
            measurement.share_of_ceiling.or(measurement.conversion_share).map(percent).unwrap_or_default(),
            measurement.speedup.map(|speedup| format!("{speedup:.2}x")).unwrap_or_default(),
        ]
    }));
    lines.push(columns(&rows));
    lines.extend(results.first_step_s.map(|seconds| format!("first step after {seconds:.2} s")));
    lines.extend(results.device_bytes.map(|bytes| format!("{} on the device", HumanBytes(bytes))));
    lines.join("\n")
}

fn rate(measurement: &Measurement) -> String {
    let of_memory = measurement.gb_per_s.map(|rate| format!("{rate:.1} GB/s"));
    measurement.gflops.map(|rate| format!("{rate:.1} GFLOP/s")).or(of_memory).unwrap_or_default()
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

#[derive(Args)]
pub struct Tune {
    /// The recipes whose products to tune [default: deep, conv and unpool]
    recipes: Vec<String>,
    #[command(flatten)]
    shaping: Shaping,
}

impl Tune {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let no_home = || Error::Data("there is no home folder to keep the tuning in; name a file with --tuning".into());
        let (path, gpu) = (globals.tuning_file().ok_or_else(no_home)?, globals.gpu()?);
        let mut found = Vec::new();
        let names = if self.recipes.is_empty() { STANDARD_WORKLOADS.map(String::from).into() } else { self.recipes };
        for name in &names {
            let progress = |done, rounds| console.say(format_args!("{name}: round {done} of {rounds}"));
            found.extend(Tuning::update(&path, |tuning| tuning.tune(&gpu, &self.shaping.workload(name)?, progress))?);
        }
        let mut rows = vec![["product", "by rule, ms", "tuned, ms", "tile"].map(String::from)];
        rows.extend(found.iter().map(|tuned| {
            let tile = tuned.tiling.map_or("the rule's".to_owned(), |tiling| tiling.to_string());
            [tuned.product.clone(), number(tuned.rule_ms), number(tuned.tuned_ms), tile]
        }));
        let text = format!("{}\n{}\nSaved in {}.", gpu.summary(), columns(&rows), path.display());
        console.answer(&json!({ "file": path.to_string_lossy(), "products": found }), &text)
    }
}
