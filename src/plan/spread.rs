//! Spreads a plan's work over several calls, by cutting dispatches between workgroups. No arithmetic is repeated.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Dispatch, Plan, Target};
use crate::{Error, Result};

const MAX_CALLS: usize = 1 << 16;

impl Dispatch {
    /// Its workgroups in one layer.
    fn groups(&self) -> u64 {
        u64::from(self.workgroups[0]) * u64::from(self.workgroups[1])
    }

    /// The part of `total` that falls to some workgroups. The parts of all add up to it.
    fn share(&self, total: u64, groups: &Range<u64>) -> u64 {
        let before = |group: u64| (u128::from(total) * u128::from(group) / u128::from(self.groups().max(1))) as u64;
        before(groups.end) - before(groups.start)
    }

    fn flops_a_group(&self) -> u64 {
        self.flops.div_ceil(self.groups().max(1))
    }

    /// The dispatch of some of its workgroups, which fit one row of a grid.
    fn part(&self, groups: Range<u64>) -> Self {
        let [flops, bytes] = [self.flops, self.bytes].map(|total| self.share(total, &groups));
        let workgroups = [(groups.end - groups.start) as u32, 1, self.workgroups[2]];
        let mut part = Self { workgroups, flops, bytes, ..self.clone() };
        if let Some(first_group) = part.params.last_mut() {
            *first_group = groups.start as u32;
        }
        part
    }
}

impl Plan {
    /// The floating-point operations of the largest work that [`spread`](Self::spread) cannot cut.
    pub(crate) fn least_flops(&self) -> u64 {
        self.dispatches.iter().map(Dispatch::flops_a_group).max().unwrap_or(0)
    }

    /// Shares out `runs` runs of it among the fewest calls of at most `flops` each.
    ///
    /// Gives the plan with its dispatches cut, and how many of those have run when each call ends.
    pub(crate) fn spread(&self, runs: usize, flops: u64, target: &Target) -> Result<(Self, Vec<usize>)> {
        // Each is a run, a dispatch and a workgroup.
        let (mut breaks, mut left) = (Vec::new(), flops);
        for (run, (index, dispatch)) in
            (0..runs).flat_map(|run| self.dispatches.iter().enumerate().map(move |it| (run, it)))
        {
            let mut rest = 0..dispatch.groups();
            while dispatch.share(dispatch.flops, &rest) > left {
                if breaks.len() + 1 == MAX_CALLS {
                    return Err(Error::Limit(format!("at {flops} `flops` each, a frame takes over {MAX_CALLS} calls")));
                }
                (rest.start, left) = (rest.start + left / dispatch.flops_a_group(), flops);
                breaks.push((run, index, rest.start));
            }
            left -= dispatch.share(dispatch.flops, &rest);
        }

        let cuts = BTreeSet::from_iter(breaks.iter().map(|&(_, index, group)| (index, group)));
        let (mut starts, mut dispatches) = (Vec::new(), Vec::new());
        for (index, dispatch) in self.dispatches.iter().enumerate() {
            let mut own = BTreeSet::from_iter(cuts.range((index, 1)..(index + 1, 0)).map(|&(_, group)| group));
            if own.is_empty() {
                starts.push((index, 0));
                dispatches.push(dispatch.clone());
                continue;
            }
            own.extend((0..dispatch.groups()).step_by(target.max_workgroups));
            for (&start, &end) in own.iter().zip(own.iter().skip(1).chain([&dispatch.groups()])) {
                starts.push((index, start));
                dispatches.push(dispatch.part(start..end));
            }
        }
        let ends = breaks.into_iter().chain([(runs, 0, 0)]);
        let ends =
            ends.map(|(run, index, group)| run * starts.len() + starts.partition_point(|&it| it < (index, group)));
        Ok((Self { dispatches, ..self.clone() }, ends.collect()))
    }
}
