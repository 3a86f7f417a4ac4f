//! All that can be learnt about an adapter within a time limit: checks, times, and a sweep of the tiles.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::checks::Check;
use super::deadline::Deadline;
use super::tune::sweep;
use super::{Ceilings, Results, Timing, Tuned, Workload};
use crate::gpu::{AdapterSummary, Gpu};
use crate::{Error, Result};

/// The shares of the time limit by which the checks, the workloads and the sweeps should end.
const ENDS: [f64; 3] = [0.4, 0.7, 0.95];
/// How long the device may take to close after the time limit.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// What was found on one adapter.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// The release that made it.
    pub version: String,
    /// The operating system and the processor's architecture.
    pub host: String,
    /// The adapter.
    pub adapter: AdapterSummary,
    /// How long it took.
    pub seconds: f64,
    /// The part that was running at the time limit, or when this was written. Its thread ends when the part does.
    pub running: Option<String>,
    /// The checks, each with its number of kernel runs.
    pub checks: Vec<Part<usize>>,
    /// The adapter's own limits.
    pub ceilings: Part<Ceilings>,
    /// The workloads' times and profiles.
    pub workloads: Vec<Part<Results>>,
    /// For each workload, its products' times under the rule's tiling and under the other candidates.
    pub sweeps: Vec<Part<Vec<Tuned>>>,
}

/// One part of a [`Report`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Part<T> {
    /// What it does.
    pub name: String,
    /// How long it took.
    pub seconds: f64,
    /// How it ended.
    #[serde(flatten)]
    pub outcome: Outcome<T>,
}

/// How a [`Part`] ended.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "status", content = "result")]
pub enum Outcome<T> {
    /// With this result.
    Done(T),
    /// With this error.
    Failed(String),
    /// The time ran out before it began or ended.
    OutOfTime,
}

impl<T> Part<T> {
    fn waiting(name: impl ToString) -> Self {
        Self { name: name.to_string(), seconds: 0.0, outcome: Outcome::OutOfTime }
    }

    fn failure(&self) -> Option<String> {
        if let Outcome::Failed(error) = &self.outcome { Some(format!("{}: {error}", self.name)) } else { None }
    }

    fn is_out_of_time(&self) -> bool {
        matches!(self.outcome, Outcome::OutOfTime)
    }
}

impl Report {
    /// It leaves room for starting and writing within eight minutes.
    pub const USUAL_TIME_LIMIT: Duration = Duration::from_secs(450);

    /// Checks `gpu`, times the `workloads` and sweeps their tiles, and returns at most five seconds after `time_limit`.
    ///
    /// A part that fails is recorded, and the others go on: on a device from `reopen`, if this one was lost. `progress`
    /// sees the report so far before each part begins.
    pub fn make(
        gpu: Gpu,
        reopen: impl Fn() -> Result<Gpu> + Send + 'static,
        workloads: Vec<Workload>,
        time_limit: Duration,
        mut progress: impl FnMut(&Self),
    ) -> Result<Self> {
        let (start, limit) = (Instant::now(), Deadline::after(time_limit));
        let ends = ENDS.map(|share| Deadline::after(time_limit.mul_f64(share)));
        let checks = Check::all(&gpu)?;
        let mut report = Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            host: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            adapter: gpu.summary(),
            seconds: 0.0,
            running: None,
            checks: checks.iter().map(Part::waiting).collect(),
            ceilings: Part::waiting("ceilings"),
            workloads: workloads.iter().map(Part::waiting).collect(),
            sweeps: workloads.iter().map(|workload| Part::waiting(format_args!("tiles of {workload}"))).collect(),
        };

        // A driver's compiler cannot be interrupted, so only another thread can keep the time limit.
        let (sender, news) = mpsc::sync_channel(0);
        let worker = Worker { gpu: Ok(gpu), reopen, report: report.clone(), sender };
        let spawned = std::thread::Builder::new().spawn(move || worker.run(&checks, &workloads, ends));
        let worker =
            spawned.map_err(|error| Error::Limit(format!("no thread could be started for the report: {error}")))?;
        while let Ok(latest) = news.recv_timeout(limit.left()) {
            let Some(latest) = latest else { continue };
            report = Self { seconds: start.elapsed().as_secs_f64(), ..latest };
            if report.running.is_some() {
                progress(&report);
            }
        }
        // A driver can crash if the process ends while another thread closes the device.
        drop(news);
        let closing = Deadline::after(CLOSING_TIME);
        while report.running.is_none() && !worker.is_finished() {
            std::thread::sleep(Duration::from_millis(1));
            report.running = closing.check().is_err().then(|| "closing the device".to_owned());
        }
        Ok(Self { seconds: start.elapsed().as_secs_f64(), ..report })
    }

    /// The name and the error of each part that failed.
    pub fn failures(&self) -> Vec<String> {
        let checks = self.checks.iter().map(Part::failure).chain([self.ceilings.failure()]);
        let times = self.workloads.iter().map(Part::failure).chain(self.sweeps.iter().map(Part::failure));
        checks.chain(times).flatten().collect()
    }

    /// How many checks ran out of time. Until it is 0, the adapter is not known to be right.
    pub fn unfinished_checks(&self) -> usize {
        self.checks.iter().filter(|check| check.is_out_of_time()).count()
    }

    /// How many parts ran out of time.
    pub fn unfinished(&self) -> usize {
        let checks = self.checks.iter().map(Part::is_out_of_time).chain([self.ceilings.is_out_of_time()]);
        let times = self.workloads.iter().map(Part::is_out_of_time).chain(self.sweeps.iter().map(Part::is_out_of_time));
        checks.chain(times).filter(|&is_out_of_time| is_out_of_time).count()
    }
}

struct Worker<F> {
    /// The device, or why it could not be opened again.
    gpu: Result<Gpu, String>,
    reopen: F,
    report: Report,
    /// It has no buffer, so sending `None` waits until the report before it is dealt with.
    sender: SyncSender<Option<Report>>,
}

impl<F: Fn() -> Result<Gpu>> Worker<F> {
    fn run(mut self, checks: &[Check], workloads: &[Workload], [checks_end, workloads_end, end]: [Deadline; 3]) {
        for (index, check) in checks.iter().enumerate() {
            self.fill(|report| &mut report.checks[index], checks_end, |gpu| check.run(gpu, checks_end));
        }
        for (index, workload) in workloads.iter().enumerate() {
            // The rest of its share goes on compiling, checking, warming up, the profile and the round trips.
            let seconds = workloads_end.first_of(8 * (workloads.len() - index)).left().as_secs_f64();
            let timing = |gpu: &Gpu| Timing {
                steps: None,
                seconds: seconds.min(Timing::default().seconds),
                profile: gpu.has_timestamps(),
                round_trip: true,
            };
            self.fill(|report| &mut report.workloads[index], end, |gpu| workload.time_with(gpu, timing(gpu)));
        }
        // Checks that were put off count for more than the rest.
        for (index, check) in checks.iter().enumerate() {
            if self.report.checks[index].is_out_of_time() {
                self.fill(|report| &mut report.checks[index], end, |gpu| check.run(gpu, end));
            }
        }
        self.fill(|report| &mut report.ceilings, end, Ceilings::measure);
        for (index, workload) in workloads.iter().enumerate() {
            let own_end = end.first_of(workloads.len() - index);
            // A device without a clock has nothing to compare tiles by.
            let sweep = |gpu: &Gpu| match gpu.has_timestamps() {
                true => sweep(gpu, workload, own_end, |_, _| ()),
                false => Ok(Vec::new()),
            };
            self.fill(|report| &mut report.sweeps[index], end, sweep);
        }
    }

    /// Does the `work` of one `part`, unless the `deadline` has passed.
    fn fill<T>(
        &mut self,
        part: impl Fn(&mut Report) -> &mut Part<T>,
        deadline: Deadline,
        work: impl FnOnce(&Gpu) -> Result<T>,
    ) {
        let name = part(&mut self.report).name.clone();
        if deadline.check().is_err() || !self.announce(Some(name)) {
            return;
        }
        let start = Instant::now();
        let outcome = match self.gpu.as_ref().map(|gpu| catch_unwind(AssertUnwindSafe(|| work(gpu)))) {
            Ok(Ok(Ok(found))) => Outcome::Done(found),
            Ok(Ok(Err(Error::Interrupted))) => Outcome::OutOfTime,
            Ok(Ok(Err(error))) => Outcome::Failed(error.to_string()),
            Ok(Err(panic)) => {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                Outcome::Failed(format!("it panicked: {}", text.unwrap_or("no message")))
            }
            Err(error) => Outcome::Failed(error.clone()),
        };
        let has_failed = matches!(outcome, Outcome::Failed(_));
        let part = part(&mut self.report);
        (part.seconds, part.outcome) = (part.seconds + start.elapsed().as_secs_f64(), outcome);
        let is_lost = || !self.gpu.as_ref().is_ok_and(|gpu| gpu.run(|_| Ok(())).is_ok());
        if has_failed && self.announce(Some("the device after a failure".to_owned())) && is_lost() {
            self.gpu = (self.reopen)().map_err(|error| error.to_string());
        }
        self.announce(None);
    }

    /// Passes on the report with what is about to run. False after the time limit, when nobody listens.
    fn announce(&self, running: Option<String>) -> bool {
        self.sender.send(Some(Report { running, ..self.report.clone() })).is_ok() && self.sender.send(None).is_ok()
    }
}
