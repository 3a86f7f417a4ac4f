//! Spreads a plan's work over several calls, by cutting dispatches between workgroups. No arithmetic is repeated.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Dispatch, Plan, Target};
use crate::{Error, Result};

const MAX_CALLS: usize = 1 << 16;

impl Dispatch {
    /// The workgroups in a layer, and the layers.
    fn grid(&self) -> [u64; 2] {
        let [width, height, layers] = self.workgroups.map(u64::from);
        [width * height, layers]
    }

    /// It can be cut between those of the two that are more. Each is a step.
    fn steps(&self) -> u64 {
        self.grid().into_iter().fold(1, u64::max)
    }

    /// The part of `total` that falls to some steps. The parts of all add up to it.
    fn share(&self, total: u64, steps: &Range<u64>) -> u64 {
        let before = |step: u64| (u128::from(total) * u128::from(step) / u128::from(self.steps())) as u64;
        before(steps.end) - before(steps.start)
    }

    fn flops_a_step(&self) -> u64 {
        self.flops.div_ceil(self.steps())
    }

    /// The dispatch of some steps, no more than fit one dimension of a grid.
    fn part(&self, steps: Range<u64>) -> Self {
        let [flops, bytes] = [self.flops, self.bytes].map(|total| self.share(total, &steps));
        let (mut part, [first, count]) =
            (Self { flops, bytes, ..self.clone() }, [steps.start, steps.end - steps.start].map(|it| it as u32));
        match &mut part.params[..] {
            [.., first_group, _] if self.grid()[0] == self.steps() => {
                (*first_group, part.workgroups) = (first, [count, 1, self.workgroups[2]]);
            }
            [.., first_layer] => (*first_layer, part.workgroups[2]) = (*first_layer + first, count),
            [] => {}
        }
        part
    }
}

impl Plan {
    /// The floating-point operations of the largest work that [`spread`](Self::spread) cannot cut.
    pub(crate) fn least_flops(&self) -> u64 {
        self.dispatches.iter().map(Dispatch::flops_a_step).max().unwrap_or(0)
    }

    /// Shares out `runs` runs of it among the fewest calls of at most `flops` each.
    ///
    /// Gives the plan with its dispatches cut, and how many of those have run when each call ends.
    pub(crate) fn spread(&self, runs: usize, flops: u64, target: &Target) -> Result<(Self, Vec<usize>)> {
        // Each is a run, a dispatch and a step.
        let (mut breaks, mut left) = (Vec::new(), flops);
        for (run, (index, dispatch)) in
            (0..runs).flat_map(|run| self.dispatches.iter().enumerate().map(move |it| (run, it)))
        {
            let mut rest = 0..dispatch.steps();
            while dispatch.share(dispatch.flops, &rest) > left {
                if breaks.len() + 1 == MAX_CALLS {
                    return Err(Error::Limit(format!("at {flops} `flops` each, a frame takes over {MAX_CALLS} calls")));
                }
                (rest.start, left) = (rest.start + left / dispatch.flops_a_step(), flops);
                breaks.push((run, index, rest.start));
            }
            left -= dispatch.share(dispatch.flops, &rest);
        }

        let cuts = BTreeSet::from_iter(breaks.iter().map(|&(_, index, step)| (index, step)));
        let (mut starts, mut dispatches) = (Vec::new(), Vec::new());
        for (index, dispatch) in self.dispatches.iter().enumerate() {
            let mut own = BTreeSet::from_iter(cuts.range((index, 1)..(index + 1, 0)).map(|&(_, step)| step));
            if own.is_empty() {
                starts.push((index, 0));
                dispatches.push(dispatch.clone());
                continue;
            }
            own.extend((0..dispatch.steps()).step_by(target.max_workgroups));
            for (&start, &end) in own.iter().zip(own.iter().skip(1).chain([&dispatch.steps()])) {
                starts.push((index, start));
                dispatches.push(dispatch.part(start..end));
            }
        }
        let ends = breaks.into_iter().chain([(runs, 0, 0)]);
        let ends = ends.map(|(run, index, step)| run * starts.len() + starts.partition_point(|&it| it < (index, step)));
        Ok((Self { dispatches, ..self.clone() }, ends.collect()))
    }
}
