//! Reductions in stages, so that no thread's loop is long and the order of the sums is fixed.

use super::access::{Place, width_for};
use super::epilogue::Epilogue;
use super::kernel::{GROUP_SIZE, Kernel};
use super::lower::Lowering;
use crate::Result;
use crate::graph::Reduction;

/// The terms of one thread in one stage: few where a GPU needs more threads, and otherwise many.
const SHORT_PART: usize = 16;
const LONG_PART: usize = 256;

impl Lowering<'_> {
    /// Reduces `[outer, length, inner]` to `[outer, inner]`.
    pub fn reduce(
        &mut self,
        reduction: Reduction,
        source: &Place,
        shape: [usize; 3],
        epilogue: Epilogue,
    ) -> Result<()> {
        let ([outer, length, inner], is_software) = (shape, self.target.is_software);
        // A row of single values is read in vectors too, and each is folded at once.
        let (width, run) = (width_for(&[inner]), if inner == 1 { width_for(&[length]) } else { 1 });
        let (terms, vectors) = (length / run, inner / width);

        // On a GPU, the threads of a workgroup share each result, and meet in workgroup memory.
        let most_sharers = if is_software { 1 } else { GROUP_SIZE / vectors.next_power_of_two().min(8) };
        let is_crowded = outer * vectors >= self.target.busy_workgroups * GROUP_SIZE;
        let sharers = if is_crowded && vectors > 1 { 1 } else { (terms / 8).next_power_of_two().min(most_sharers) };
        let parts = terms.div_ceil(sharers * if is_software || is_crowded { LONG_PART } else { SHORT_PART });

        let mut kernel = Kernel::new("reduce", width, self.target);
        kernel.option("reduction", format!("{reduction:?}")).option("run", run).option("shares", !is_software);
        kernel.input("source", source, width * run).param("length", terms).param("sharers", sharers);
        kernel.divisor("inner", inner).divisor("parts", parts);
        // A CPU wants each thread to walk on through memory, and a GPU wants neighbouring threads side by side.
        let walk = if is_software { [LONG_PART, LONG_PART, 1] } else { [sharers, terms, parts * sharers] };
        kernel.param("part_distance", walk[0]).param("part_reach", walk[1]).param("step", walk[2]);

        let len = outer * parts * inner;
        let partial = (parts > 1).then(|| self.floats(len)).transpose()?;
        let stage_epilogue = partial.as_ref().map_or(epilogue, Epilogue::Store);
        stage_epilogue.declare(&mut kernel, "finish", None);
        let label = format!("reduce {length} to {outer}x{parts}x{inner}{}", stage_epilogue.describe());
        kernel.param("results", len);
        self.dispatches.push(kernel.for_each_value(label, len * sharers)?);
        let rest = if reduction == Reduction::SumOfSquares { Reduction::Sum } else { reduction };
        partial.map_or(Ok(()), |partial| self.reduce(rest, &partial, [outer, parts, inner], epilogue))
    }
}
