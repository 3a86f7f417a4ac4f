//! `autoenc bench` and `autoenc tune`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::bench::{self, Measurement, Mode, Report, ReportFolder, Results, Timing, Tuning, Workload};
use crate::gpu::Gpu;
use crate::run::load_recipe;
use crate::{Error, Model, Pair, Result};
use clap::Args;
use indicatif::HumanBytes;
use serde_json::json;

use super::console::Console;
use super::options::{Globals, at_half_precision, parse_size};
use super::process;
use super::text::{columns, counted, number};

const FRAME_SIZES: [Pair; 2] = [[720, 1280], [1080, 1920]];
/// Where the device's timestamps were unsound.
const NO_TIME: &str = "no time";

/// How a recipe becomes a workload.
#[derive(Args, Clone)]
struct Shaping {
    /// Rows in a step [default: the recipe's]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// [default: the recipe's]
    #[arg(long, value_parser = ["f32", "f16"])]
    precision: Option<String>,
    /// Take the forward pass alone, not a training step; oidn, oidn-small and taesd always do
    #[arg(long)]
    inference: bool,
    /// The size of a fully convolutional model's output [default for oidn, oidn-small and taesd: 1920x1080, or
    /// 256x192 on a software driver]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = parse_size)]
    size: Option<Pair>,
    /// Override a recipe key, as in input=[3,128,128]; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it must be a number of seconds from 0.001 to 86400")
}

impl Shaping {
    fn workload(&self, name: &str, gpu: &Gpu, console: &Console) -> Result<Workload> {
        let model = name.to_lowercase().ends_with(".safetensors").then(|| Model::load(name)).transpose()?;
        let mut recipe =
            model.as_ref().map_or_else(|| load_recipe(name.as_ref()), |model| Ok(model.recipe().clone()))?;
        let only_infers = Workload::INFERENCE.contains(&name);
        // These have no size of their own, so any input that they have afterwards was asked for.
        let own_input = recipe.model.input.take_if(|_| only_infers);
        let batch = self.batch.map(|rows| format!("train.batch_size={rows}"));
        let precision = self.precision.iter().map(|precision| format!("train.precision={precision}"));
        recipe.set_all(self.set.iter().cloned().chain(batch).chain(precision))?;
        let has_input = recipe.model.input.is_some();
        recipe.model.input = recipe.model.input.or(own_input);
        let mode = if self.inference || only_infers { Mode::Inference } else { Mode::Training };
        let workload = Workload::new(name, recipe, mode)?;
        let workload = model.iter().try_fold(workload, |workload, model| workload.with_weights(model.weights()))?;

        let usual = if has_input { workload.size() } else { Some(Workload::usual_size(gpu)) };
        let Some(size @ [height, width]) = self.size.or(usual.filter(|_| only_infers)) else { return Ok(workload) };
        let workload = workload.with_size(size)?;
        if let Some([rows, columns]) = workload.size().filter(|&given| given != size) {
            console.say(format_args!("{name} cannot give {width}x{height}, so it is padded to {columns}x{rows}."));
        }
        Ok(workload)
    }
}

#[derive(Args)]
pub struct Bench {
    /// deep, conv, unpool, oidn, oidn-small, taesd or any other recipe, or a model file; `kernels` for the kernel suite; or `frames` for
    /// a U-Net from texture to texture at 720p and 1080p [default: the first three, or in a report the first six]
    workload: Option<String>,
    #[command(flatten)]
    shaping: Shaping,
    /// Steps to time, after a warm-up [default: as many as fill --seconds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    steps: Option<u32>,
    /// How long to time a workload for, after a warm-up [default: 2]
    #[arg(long, value_parser = parse_seconds, conflicts_with = "steps")]
    seconds: Option<Duration>,
    /// Also time inference from an array on the host to an array on the host
    #[arg(long)]
    round_trip: bool,
    /// List each dispatch's time by the device's clock
    #[arg(long)]
    profile: bool,
    /// Compare with what an earlier run printed under --json
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Time nothing, but check every kernel variant and the overflow guards on this adapter
    #[arg(long, conflicts_with_all = ["workload", "profile", "compare"])]
    check: bool,
    /// Make those checks, time the workloads in f32 and f16, try other tiles, and write report.json and report.md
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["check", "compare", "steps", "seconds"])]
    report: Option<PathBuf>,
    /// When the report is written with what there is [default: 450]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, requires = "report")]
    time_limit: Option<Duration>,
    /// Replace an existing report
    #[arg(long, requires = "report")]
    force: bool,
}

impl Bench {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        if let Some(folder) = &self.report {
            return self.report(folder, globals, console);
        }
        let earlier = self.compare.as_deref().map(Results::load).transpose()?;
        let gpu = globals.gpu()?;
        if self.check {
            let (runs, adapter) = (bench::check_kernels(&gpu)?, gpu.summary());
            let text = format!("{runs} kernel runs are right on {adapter}: {}", adapter.inner_loops.join(", "));
            return console.answer(&json!({ "adapter": adapter.name, "runs": runs }), &text);
        }

        let timing = Timing {
            steps: self.steps.map(|steps| steps as usize),
            seconds: self.seconds.map_or(Timing::default().seconds, |time| time.as_secs_f64()),
            profile: self.profile,
            round_trip: self.round_trip,
        };
        let time = |name: &str| self.shaping.workload(name, &gpu, console)?.time_with(&gpu, timing);
        let is_f16 = self.shaping.precision.as_deref() == Some("f16");
        let at_precision = if is_f16 { at_half_precision(&gpu, console) } else { gpu.clone() };
        let progress = |done: &Measurement| console.say(format_args!("timed {}", done.name));
        let frame_sizes = self.shaping.size.map_or(FRAME_SIZES.into(), |size| vec![size]);
        let mut results = match self.workload.as_deref() {
            Some("kernels") => bench::time_kernels(&at_precision, progress)?,
            Some("frames") => bench::time_frames(&at_precision, &frame_sizes, progress)?,
            Some(name) => time(name)?,
            None => {
                let mut all = Results::on(&gpu);
                for name in Workload::TRAINING {
                    console.say(format_args!("timing {name}"));
                    let Results { kernels, measurements, profile, .. } = time(name)?;
                    all.kernels = kernels;
                    all.measurements.extend(measurements);
                    all.profile.extend(profile);
                }
                all
            }
        };
        if self.round_trip && results.round_trip_ms.is_none() && !self.shaping.inference {
            console.say("Only inference has a round trip; add --inference.");
        }
        if earlier.is_some_and(|earlier| results.compare_with(&earlier) == 0) {
            console.say("The earlier run timed none of these, so there is nothing to compare.");
        }
        console.answer(&results, &describe(&results))
    }

    fn report(&self, path: &Path, globals: &Globals, console: &Console) -> Result<()> {
        let inputs = self.workload.iter().map(PathBuf::from).chain(globals.tuning_file());
        let (mut folder, gpu) = (ReportFolder::new(path, inputs.collect(), self.force)?, globals.gpu()?);
        let workloads = self.reported_workloads(&gpu, console)?;
        let (globals, time_limit) = (globals.clone(), self.time_limit.unwrap_or(Report::USUAL_TIME_LIMIT));
        let report = Report::make(
            gpu,
            move || globals.gpu(),
            workloads,
            time_limit,
            |so_far| {
                so_far.running.iter().for_each(|part| console.say(part));
                // A driver that crashes the process leaves a report that names the part.
                if let Err(error) = folder.write(so_far) {
                    console.say(format!("The report so far is not written: {error}."));
                }
            },
        )?;

        let mut conclude = || {
            folder.write(&report)?;
            let failures = report.failures();
            if !failures.is_empty() {
                let (count, list) = (counted(failures.len(), "part"), failures.join("\n  "));
                return Err(Error::Device(format!("{count} of the report in {} failed:\n  {list}", path.display())));
            }
            if let late @ 1.. = report.unfinished_checks() {
                let (late, path) = (counted(late, "check"), path.display());
                return Err(Error::Limit(format!(
                    "{late} of the report in {path} ran out of time; raise --time-limit"
                )));
            }
            let late = counted(report.unfinished(), "part");
            console.answer(&report, &format!("Nothing failed, and {late} ran out of time. See {}.", path.display()))
        };
        let result = conclude();
        if report.running.is_some() {
            process::end_at_once(result.inspect_err(|error| console.fail(error)).is_ok());
        }
        result
    }

    fn reported_workloads(&self, gpu: &Gpu, console: &Console) -> Result<Vec<Workload>> {
        let standard = [Workload::TRAINING, Workload::INFERENCE].concat();
        let names = self.workload.as_deref().map_or(standard, |name| vec![name]);
        let mut workloads = Vec::new();
        for precision in self.shaping.precision.as_deref().map_or(vec!["f32", "f16"], |precision| vec![precision]) {
            for name in &names {
                let size = self.shaping.size.filter(|_| self.workload.is_some() || Workload::INFERENCE.contains(name));
                let shaping = Shaping { precision: Some(precision.to_owned()), size, ..self.shaping.clone() };
                workloads.push(shaping.workload(name, gpu, console)?);
            }
        }
        Ok(workloads)
    }
}

fn describe(results: &Results) -> String {
    let mut lines = vec![format!("{} ({}), {} kernels", results.adapter, results.driver, results.kernels)];
    lines.extend(results.ceilings.map(|ceilings| {
        let (copy, arithmetic) = (number(ceilings.copy_gb_per_s), number(ceilings.multiply_add_gflops));
        format!("ceilings: copy {copy} GB/s, multiply-add {arithmetic} GFLOP/s")
    }));
    if !results.profile.is_empty() {
        let total: f64 = results.profile.iter().filter_map(|time| time.ms).sum();
        let mut rows = vec![["dispatch", "ms", "share", "rate"].map(String::from)];
        rows.extend(results.profile.iter().map(|time| match time.measurement() {
            Some(own) => {
                [time.label.clone(), format!("{:.3}", own.median_ms), percent(own.median_ms / total), rate(&own)]
            }
            None => [time.label.clone(), NO_TIME.into(), String::new(), String::new()],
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
    lines
        .extend(results.tiles.map(|tiles| format!("in {tiles} tiles, since this adapter cannot hold the image whole")));
    lines.extend(results.checked.as_ref().map(|checked| format!("checked: {checked}")));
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
        let names = if self.recipes.is_empty() { Workload::TRAINING.map(String::from).into() } else { self.recipes };
        for name in &names {
            let progress = |done, rounds| console.say(format_args!("{name}: round {done} of {rounds}"));
            let workload = self.shaping.workload(name, &gpu, console)?;
            found.extend(Tuning::update(&path, |tuning| tuning.tune(&gpu, &workload, progress))?);
        }
        let mut rows = vec![["product", "by rule, ms", "tuned, ms", "tile"].map(String::from)];
        rows.extend(found.iter().map(|tuned| {
            let tile = tuned.tiling.map_or("the rule's".to_owned(), |tiling| tiling.to_string());
            let [rule_ms, tuned_ms] = [tuned.rule_ms, tuned.tuned_ms].map(|ms| ms.map_or(NO_TIME.into(), number));
            [tuned.product.clone(), rule_ms, tuned_ms, tile]
        }));
        let text = format!("{}\n{}\nSaved in {}.", gpu.summary(), columns(&rows), path.display());
        console.answer(&json!({ "file": path.to_string_lossy(), "products": found }), &text)
    }
}
