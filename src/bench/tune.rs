//! Optional tuning: times every candidate tiling of a workload's products, and keeps those that beat the rule's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Workload;
use crate::Result;
use crate::gpu::Gpu;
use crate::plan::{Product, Tiling};

/// A candidate must take less than this share of the rule's time, so that noise picks no winners.
const MARGIN: f64 = 0.95;

/// The tilings that won, by adapter and driver, and then by product.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning(BTreeMap<String, BTreeMap<String, Tiling>>);

/// What tuning found for one product.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tuned {
    /// The product.
    pub product: String,
    /// Its time in a step under the rule's tiling.
    pub rule_ms: f64,
    /// Its time from now on.
    pub tuned_ms: f64,
    /// The tiling that beat the rule's, if one did.
    pub tiling: Option<Tiling>,
}

impl Tuning {
    /// `gpu` with the tilings that won on its adapter and driver.
    pub fn apply(&self, gpu: &Gpu) -> Gpu {
        gpu.with_tilings(self.0.get(&gpu.summary().to_string()).cloned().unwrap_or_default())
    }

    /// Tunes the products of `workload` on `gpu`. `progress` is told the rounds done and the rounds in all.
    ///
    /// Each round profiles a whole step in which every product tries its next candidate, so that all are timed with
    /// their real endings and neighbours.
    pub fn tune(
        &mut self,
        gpu: &Gpu,
        workload: &Workload,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Vec<Tuned>> {
        let target = gpu.with_precision(workload.precision()).target().clone();
        let times_under = |tilings| {
            let mut times = BTreeMap::<String, (Product, f64)>::new();
            for time in workload.profile(&gpu.with_tilings(tilings))? {
                if let Some(product) = time.product {
                    times.entry(product.key(target.inner_loop)).or_insert((product, 0.0)).1 += time.ms;
                }
            }
            Result::Ok(times)
        };

        let by_rule = times_under(BTreeMap::new())?;
        let candidates: Vec<_> = by_rule.values().map(|(product, _)| product.candidates(&target)).collect();
        let untuned =
            by_rule.into_iter().map(|(product, (_, ms))| Tuned { product, rule_ms: ms, tuned_ms: ms, tiling: None });
        let mut found: Vec<_> = untuned.collect();
        let rounds = candidates.iter().map(Vec::len).max().unwrap_or(0);
        for round in 0..rounds {
            let trials = found
                .iter()
                .zip(&candidates)
                .filter_map(|(tuned, all)| Some((tuned.product.clone(), *all.get(round)?)));
            let trials: BTreeMap<_, _> = trials.collect();
            let times = times_under(trials.clone())?;
            for tuned in &mut found {
                if let (Some(&tiling), Some(&(_, ms))) = (trials.get(&tuned.product), times.get(&tuned.product))
                    && ms < tuned.tuned_ms.min(MARGIN * tuned.rule_ms)
                {
                    (tuned.tiling, tuned.tuned_ms) = (Some(tiling), ms);
                }
            }
            progress(round + 1, rounds);
        }

        // The best of many rounds is often just the luckiest, so a winner must beat the rule again, back to back.
        let winners = found.iter().filter_map(|tuned| Some((tuned.product.clone(), tuned.tiling?))).collect();
        let rematch = [times_under(BTreeMap::new())?, times_under(winners)?];
        for tuned in &mut found {
            let [rule_ms, winner_ms] =
                rematch.each_ref().map(|times| times.get(&tuned.product).map_or(0.0, |time| time.1));
            tuned.tiling = tuned.tiling.filter(|_| winner_ms < MARGIN * rule_ms);
            (tuned.rule_ms, tuned.tuned_ms) = (rule_ms, if tuned.tiling.is_some() { winner_ms } else { rule_ms });
        }

        let stored = self.0.entry(gpu.summary().to_string()).or_default();
        for Tuned { product, tiling, .. } in &found {
            stored.remove(product);
            stored.extend(tiling.map(|tiling| (product.clone(), tiling)));
        }
        Ok(found)
    }
}
