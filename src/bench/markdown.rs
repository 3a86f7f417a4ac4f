//! A report for people.

use super::{Measurement, Outcome, Part, Report, Results, Tuned};

impl Report {
    /// The report as a page of Markdown. Each trial's time is only in its JSON form.
    pub fn to_markdown(&self) -> String {
        let failures = self.failures();
        let mut blocks = vec![
            format!("# {}", self.adapter),
            format!(
                "autoenc {} on {}, in {:.0} s. Parts that failed: {}. Parts that ran out of time: {}.",
                self.version,
                self.host,
                self.seconds,
                failures.len(),
                self.unfinished()
            ),
        ];
        blocks.extend(self.running.iter().map(|part| format!("- **Still running:** {}", on_one_line(part))));
        blocks.extend(failures.iter().map(|failure| format!("- **Failed:** {}", on_one_line(failure))));

        let check = |part: &Part<usize>| [part.name.clone(), status(part, |runs| format!("{runs} runs are right"))];
        blocks.extend(["## Checks".to_owned(), table(["Check", "Result"], self.checks.iter().map(check))]);

        let ceilings = status(&self.ceilings, |ceilings| {
            format!("copy {:.1} GB/s, multiply-add {:.1} GFLOP/s", ceilings.copy_gb_per_s, ceilings.multiply_add_gflops)
        });
        let head = ["Workload", "Kernels", "Step, ms", "GFLOP/s", "Host to host, ms", "First step, s", "MiB", "Check"];
        let workloads = table(head, self.workloads.iter().map(workload));
        blocks.extend(["## Workloads".to_owned(), format!("Ceilings: {ceilings}."), workloads]);

        for part in &self.sweeps {
            blocks.extend([format!("## The {}", part.name), status(part, |products| sweep(products))]);
        }
        for part in &self.workloads {
            blocks.extend([format!("## The dispatches of {}", part.name), status(part, profile)]);
        }
        blocks.join("\n\n") + "\n"
    }
}

fn status<T>(part: &Part<T>, describe: impl FnOnce(&T) -> String) -> String {
    match &part.outcome {
        Outcome::Done(found) => describe(found),
        Outcome::Failed(_) => "**failed**".to_owned(),
        Outcome::OutOfTime => "out of time".to_owned(),
    }
}

fn workload(part: &Part<Results>) -> [String; 8] {
    let none = Results::default();
    let results = if let Outcome::Done(results) = &part.outcome { results } else { &none };
    [
        part.name.clone() + &results.tiles.map(|tiles| format!(", in {tiles} tiles")).unwrap_or_default(),
        results.kernels.clone(),
        figure(results.step_ms, 3),
        figure(results.measurements.first().and_then(|step| step.gflops), 1),
        figure(results.round_trip_ms, 3),
        figure(results.first_step_s, 2),
        figure(results.device_bytes.map(|bytes| bytes as f64 / f64::from(1 << 20)), 0),
        status(part, |results| results.checked.clone().unwrap_or_default()),
    ]
}

const NO_TIMESTAMPS: &str = "Nothing was timed by the device's clock.";

fn sweep(products: &[Tuned]) -> String {
    if products.is_empty() {
        return NO_TIMESTAMPS.to_owned();
    }
    let row = |tuned: &Tuned| {
        [
            tuned.rule.clone(),
            figure(tuned.rule_ms, 4),
            format!("{} of {}", tuned.trials.len(), tuned.candidates),
            tuned.tiling.map(|tiling| tiling.to_string()).unwrap_or_default(),
            figure(tuned.tiling.and(tuned.tuned_ms), 4),
        ]
    };
    table(["The rule's choice", "ms", "Candidates tried", "A better tiling", "ms"], products.iter().map(row))
}

fn profile(results: &Results) -> String {
    if results.profile.is_empty() {
        return NO_TIMESTAMPS.to_owned();
    }
    let rows = results.profile.iter().map(|time| {
        let Measurement { gflops, gb_per_s, .. } = time.measurement().unwrap_or_default();
        [time.label.clone(), figure(time.ms, 4), figure(gflops, 1), figure(gb_per_s, 1)]
    });
    table(["Dispatch", "ms", "GFLOP/s", "GB/s"], rows)
}

fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map(|value| format!("{value:.decimals$}")).unwrap_or_default()
}

fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    let top = [head, ["---"; N]].map(|cells| cells.map(String::from));
    Vec::from_iter(top.into_iter().chain(rows).map(line)).join("\n")
}

fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
