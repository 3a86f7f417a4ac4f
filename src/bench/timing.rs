//! Timing by the wall clock.

use std::ops::RangeInclusive;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Timing;
use crate::Result;
use crate::gpu::{CommandEncoder, Gpu, StagingRing};

/// A time is the median of this many rounds, if there are runs enough.
const ROUNDS: usize = 5;
/// The device falls idle only between rounds. None is shorter than this, so that the wait counts for little.
const ROUND_SECONDS: f64 = 0.04;
/// The fewest runs that are timed when no number is given, and the most.
const RUNS: RangeInclusive<usize> = 3..=1_000_000;
/// The most runs of a kernel in one submission.
const KERNELS_TOGETHER: usize = 256;

/// The time of one thing, over several rounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// What was timed, with its sizes.
    pub name: String,
    /// The middle round's time for one run.
    pub median_ms: f64,
    /// The quickest round's.
    pub min_ms: f64,
    /// The slowest round's.
    pub max_ms: f64,
    /// The rate of its products' arithmetic, if that is what bounds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gflops: Option<f64>,
    /// The gigabytes that it reads and writes in a second, if that is what bounds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gb_per_s: Option<f64>,
    /// That rate as a share of the adapter's ceiling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_of_ceiling: Option<f64>,
    /// The share of a frame's time that goes into reading and writing textures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversion_share: Option<f64>,
    /// How many times as fast it is as in an earlier run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speedup: Option<f64>,
}

impl Measurement {
    /// From each round's `seconds` for one run, which does `flops` or, without any, moves `bytes`.
    pub fn new(name: impl Into<String>, seconds: Vec<f64>, flops: u64, bytes: u64) -> Self {
        let [min_ms, max_ms] = [f64::min, f64::max].map(|pick| 1e3 * seconds.iter().copied().fold(f64::NAN, pick));
        let median_ms = 1e3 * median(seconds);
        let rate = |count: u64| (count > 0).then(|| count as f64 / median_ms / 1e6);
        let (gflops, gb_per_s) = (rate(flops), rate(bytes).filter(|_| flops == 0));
        Self { name: name.into(), median_ms, min_ms, max_ms, gflops, gb_per_s, ..Self::default() }
    }
}

/// NaN if there are no `values`.
pub(super) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let (at, last) = (|index| values.get(index).copied().unwrap_or(f64::NAN), values.len().saturating_sub(1));
    f64::midpoint(at(last / 2), at(last.div_ceil(2)))
}

/// How long something is warmed up and timed.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    warm_up_seconds: f64,
    seconds: f64,
    /// A number of runs, in place of `seconds`.
    runs: Option<usize>,
}

impl Pace {
    /// A GPU's clocks take a while to rise from idle, and a software driver's threads to spread over the cores.
    pub fn of_workload(gpu: &Gpu, timing: Timing) -> Self {
        let warm_up_seconds = if gpu.target().is_software { (timing.seconds / 2.0).min(1.0) } else { 1.0 };
        Self { warm_up_seconds, seconds: timing.seconds, runs: timing.steps }
    }

    /// For one of many things in a row.
    pub fn brief(gpu: &Gpu) -> Self {
        Self { warm_up_seconds: if gpu.target().is_software { 0.0 } else { 0.1 }, seconds: 0.25, runs: None }
    }

    /// Keeps the device busy with `run`, which takes a number of runs and waits. Returns about the seconds for one.
    pub fn warm_up(self, run: &mut impl FnMut(usize) -> Result<()>) -> Result<f64> {
        let (start, mut runs, mut seconds) = (Instant::now(), 1, f64::MAX);
        loop {
            seconds = seconds.min(seconds_each(runs, run)?);
            let left = self.warm_up_seconds - start.elapsed().as_secs_f64();
            if left <= 0.0 {
                return Ok(seconds);
            }
            runs = ((left / seconds) as usize).clamp(1, 4 * runs);
        }
    }

    /// The seconds for one run in each round, after a warm-up.
    pub fn time(self, mut run: impl FnMut(usize) -> Result<()>) -> Result<Vec<f64>> {
        let seconds = self.warm_up(&mut run)?;
        let filling = ((self.seconds / seconds).ceil() as usize).clamp(*RUNS.start(), *RUNS.end());
        let runs = self.runs.unwrap_or(filling).max(1);
        let rounds = ((runs as f64 * seconds / ROUND_SECONDS) as usize).clamp(1, ROUNDS.min(runs));
        (0..rounds).map(|round| seconds_each(runs / rounds + usize::from(round < runs % rounds), &mut run)).collect()
    }
}

fn seconds_each(runs: usize, run: &mut impl FnMut(usize) -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    run(runs).map(|()| start.elapsed().as_secs_f64() / runs as f64)
}

/// Records `count` items by their numbers, always one submission ahead of the device, and waits for the last.
///
/// Submissions grow from the least that may go `together` to the most, so that the device starts at once.
pub(super) fn stream(
    gpu: &Gpu,
    together: RangeInclusive<usize>,
    count: usize,
    record: impl Fn(usize, &mut CommandEncoder) -> Result<()>,
) -> Result<()> {
    let (mut ring, mut waiting, (mut size, most)) = (StagingRing::new(gpu, 0, 0)?, 0..count, together.into_inner());
    while !waiting.is_empty() {
        size = size.min(most);
        ring.send(&[], |load| waiting.by_ref().take(size).try_for_each(|number| record(number, load.encoder)))?;
        size *= 2;
    }
    ring.receive().map(drop)
}

/// The seconds for one run of `record` in each round. It must have run once already, so that it is compiled.
pub(super) fn time_rounds(gpu: &Gpu, record: impl Fn(&mut CommandEncoder) -> Result<()>) -> Result<Vec<f64>> {
    Pace::brief(gpu).time(|runs| stream(gpu, 1..=KERNELS_TOGETHER, runs, |_, encoder| record(encoder)))
}
