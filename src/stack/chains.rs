//! Markov chains of any length, in submissions of bounded size.

use crate::Result;
use crate::gpu::{Memory, Program};
use crate::graph::Graph;
use crate::network::{DeviceWeights, Pass, plan_slice, slice_rows, slices_per_submission};

/// Enough chains to fill a GPU with a small model.
const MAX_CHAINS: usize = 256;

/// Hears how many steps of how many are done. An error from it ends the work.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize) -> Result<()>;

/// Builds one move of as many chains as its second argument says. Their state lives in variables of the graph.
pub(super) type Move<'a> = &'a dyn for<'g> Fn(&mut Pass<'g>, usize) -> Result<()>;

/// A group of chains that start, take some steps and finish together, as often as it takes to have enough of them.
pub(super) struct Chains {
    pub memory: Memory,
    wanted: usize,
    rows: usize,
    /// The start, one step, and the finish.
    programs: [Program; 3],
}

impl Chains {
    /// The buffer to which the finish gives a row for each chain.
    pub const RESULT: &str = "chains.result";

    /// Prepares `wanted` chains, at least one, with the moves that start them, take one step, and finish them.
    pub fn new(weights: &DeviceWeights, wanted: usize, seed: u64, moves: [Move; 3]) -> Result<Self> {
        let plan = |build: Move, rows| {
            let graph = Graph::new();
            let mut pass = Pass::new(&graph, &weights.layout, rows, seed, false);
            build(&mut pass, rows)?;
            pass.finish();
            plan_slice(&graph, rows, &weights.layout, weights.gpu().target())
        };
        let mut rows = wanted.div_ceil(wanted.div_ceil(MAX_CHAINS));
        for build in moves {
            rows = slice_rows(rows, weights.gpu().target(), |rows| plan(build, rows))?;
        }
        let mut memory = weights.memory.clone();
        let [start, step, finish] = moves.map(|build| memory.load(plan(build, rows)?));
        Ok(Self { memory, wanted, rows, programs: [start?, step?, finish?] })
    }

    /// Runs every chain for `steps` steps, and gives `sink` their results, a group at a time.
    pub fn run(&self, steps: usize, progress: Progress, mut sink: impl FnMut(Vec<f32>) -> Result<()>) -> Result<()> {
        let ([start, step, finish], gpu) = (&self.programs, self.memory.gpu());
        let together = slices_per_submission(&[step.plan()], 0, gpu.target());
        let groups = self.wanted.div_ceil(self.rows);
        for group in 0..groups {
            start.run()?;
            for first in (0..steps).step_by(together) {
                let last = steps.min(first + together);
                gpu.run(|encoder| {
                    (first..last).for_each(|_| step.record(encoder));
                    Ok(())
                })?;
                progress(group * steps + last, groups.saturating_mul(steps))?;
            }
            finish.run()?;
            let mut values = self.memory.read(Self::RESULT)?;
            values.truncate(values.len() / self.rows * self.rows.min(self.wanted - group * self.rows));
            sink(values)?;
        }
        Ok(())
    }
}
