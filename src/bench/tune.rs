//! Optional tuning: times every candidate tiling of a workload's products, and keeps those that beat the rule's.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Workload;
use super::deadline::Deadline;
use crate::Result;
use crate::gpu::Gpu;
use crate::plan::{Product, Tiling};

/// A candidate must take less than this share of the rule's time, so that noise picks no winners.
const MARGIN: f64 = 0.95;

/// The tilings that won, by adapter and driver, and then by product.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning(BTreeMap<String, BTreeMap<String, Tiling>>);

/// What tuning found for one product. A time is missing where the device's timestamps were unsound.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tuned {
    /// The product.
    pub product: String,
    /// The label of its first dispatch with arithmetic, under the rule's tiling.
    pub rule: String,
    /// Its time in a step under the rule's tiling.
    pub rule_ms: Option<f64>,
    /// Its time from now on.
    pub tuned_ms: Option<f64>,
    /// The tiling that beat the rule's, if one did.
    pub tiling: Option<Tiling>,
    /// How many candidates it has.
    pub candidates: usize,
    /// Those that were tried.
    pub trials: Vec<Trial>,
}

/// A product's time under one tiling.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Trial {
    /// The tiling.
    pub tiling: Tiling,
    /// The time in a step.
    pub ms: Option<f64>,
}

impl Tuned {
    /// The quickest trial, if it beats the rule by 5%. None does without sound times for both.
    pub fn challenger(&self) -> Option<Tiling> {
        let timed = self.trials.iter().filter_map(|trial| Some((trial.tiling, trial.ms?)));
        timed.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|best| beats(Some(best.1), self.rule_ms)).map(|best| best.0)
    }
}

fn beats(ms: Option<f64>, rule_ms: Option<f64>) -> bool {
    ms.zip(rule_ms).is_some_and(|(ms, rule_ms)| ms < MARGIN * rule_ms)
}

impl Tuning {
    /// `gpu` with the tilings that won on its adapter and driver.
    pub fn apply(&self, gpu: &Gpu) -> Gpu {
        gpu.with_tilings(self.0.get(&gpu.summary().to_string()).cloned().unwrap_or_default())
    }

    /// Tunes the products of `workload` on `gpu`. `progress` is told the rounds done and the rounds in all.
    ///
    /// Each round profiles a whole step in which every product tries its next candidate, so that all are timed with
    /// their real epilogues and neighbours.
    pub fn tune(&mut self, gpu: &Gpu, workload: &Workload, progress: impl FnMut(usize, usize)) -> Result<Vec<Tuned>> {
        let found = sweep(gpu, workload, Deadline::NONE, progress)?;
        let stored = self.0.entry(gpu.summary().to_string()).or_default();
        for Tuned { product, tiling, .. } in &found {
            stored.remove(product);
            stored.extend(tiling.map(|tiling| (product.clone(), tiling)));
        }
        Ok(found)
    }
}

/// All dispatches of one product in a step.
struct ProductTime {
    product: Product,
    label: String,
    ms: Option<f64>,
}

/// Tries as many candidates as there is time for.
pub(super) fn sweep(
    gpu: &Gpu,
    workload: &Workload,
    deadline: Deadline,
    mut progress: impl FnMut(usize, usize),
) -> Result<Vec<Tuned>> {
    let target = gpu.with_precision(workload.precision()).target().clone();
    let times_under = |tilings, needs_check| {
        let mut times = BTreeMap::<String, ProductTime>::new();
        for time in workload.profile(&gpu.with_tilings(tilings), needs_check)? {
            let Some(product) = time.product else { continue };
            let first = ProductTime { product, label: String::new(), ms: Some(0.0) };
            let total = times.entry(product.key(target.inner_loop)).or_insert(first);
            total.ms = total.ms.zip(time.ms).map(|(total, ms)| total + ms);
            if total.label.is_empty() && time.flops > 0 {
                total.label = time.label;
            }
        }
        Result::Ok(times)
    };

    let start = Instant::now();
    let by_rule = times_under(BTreeMap::new(), true)?;
    let first_round = start.elapsed();
    let candidates: Vec<_> = by_rule.values().map(|time| time.product.candidates(&target)).collect();
    let mut found = Vec::from_iter(by_rule.into_iter().zip(&candidates).map(|((product, time), all)| Tuned {
        product,
        rule: time.label,
        rule_ms: time.ms,
        tuned_ms: time.ms,
        tiling: None,
        candidates: all.len(),
        trials: Vec::new(),
    }));
    let rounds = candidates.iter().map(Vec::len).max().unwrap_or(0);
    // Time is kept for this round and the rematch.
    for round in (0..rounds).take_while(|_| deadline.left() > 3 * first_round) {
        let next = |(tuned, all): (&Tuned, &Vec<Tiling>)| Some((tuned.product.clone(), *all.get(round)?));
        let trials: BTreeMap<_, _> = found.iter().zip(&candidates).filter_map(next).collect();
        let times = times_under(trials.clone(), false)?;
        for tuned in &mut found {
            let ms = times.get(&tuned.product).and_then(|time| time.ms);
            tuned.trials.extend(trials.get(&tuned.product).map(|&tiling| Trial { tiling, ms }));
        }
        progress(round + 1, rounds);
    }

    // The best of many rounds is often just the luckiest, so a winner must beat the rule again, back to back.
    let challengers = found.iter().filter_map(|tuned| Some((tuned.product.clone(), tuned.challenger()?)));
    let challengers = BTreeMap::from_iter(challengers);
    if challengers.is_empty() {
        return Ok(found);
    }
    let rematch = [times_under(BTreeMap::new(), false)?, times_under(challengers, true)?];
    for tuned in &mut found {
        let [rule_ms, challenger_ms] = rematch.each_ref().map(|times| times.get(&tuned.product)?.ms);
        // The rule's own tiling is among the candidates, and noise alone can make it win.
        let differs = rematch[1].get(&tuned.product).is_some_and(|time| time.label != tuned.rule);
        tuned.tiling = tuned.challenger().filter(|_| differs && beats(challenger_ms, rule_ms));
        (tuned.rule_ms, tuned.tuned_ms) = (rule_ms, if tuned.tiling.is_some() { challenger_ms } else { rule_ms });
    }
    Ok(found)
}
