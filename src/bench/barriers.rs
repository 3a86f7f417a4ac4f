//! Checks each tile on a product that fills the device, again and again. A barrier that fails to order workgroup memory
//! spoils only a few results, and only now and then, so every result of every run is compared.

use super::deadline::Deadline;
use crate::gpu::{Gpu, Memory};
use crate::graph::Graph;
use crate::plan::Plan;
use crate::{Array, Error, Random, Result};

/// The factors' rows repeat with these periods, which no tile shares. That leaves the host few sums to take.
const PERIODS: [usize; 2] = [61, 59];

/// Returns the number of runs, or an error that names the first wrong result.
pub(super) fn check_tiles(gpu: &Gpu, deadline: Deadline) -> Result<usize> {
    let ([rows, columns, depth], repeats) =
        if gpu.target().is_software { ([132, 140, 520], 2) } else { ([1028, 1036, 1040], 8) };
    // Sums of these are exact in any order, even in f16.
    let mut random = Random::new(0, 0);
    let [a, b] = PERIODS.map(|period| Array::from_fn([period, depth], || random.below(3) as f32 - 1.0));
    let dot = |row: &[f32], column: &[f32]| row.iter().zip(column).map(|(x, y)| x * y).sum::<f32>();
    let sums = Vec::from_iter(a.rows().map(|row| Vec::from_iter(b.rows().map(|column| dot(row, column)))));
    let wanted = Vec::from_iter(sums.iter().cycle().take(rows).flat_map(|row| row.iter().cycle().take(columns)));
    let repeated = |factor: &Array, rows| Vec::from_iter(factor.values().iter().copied().cycle().take(rows * depth));
    let (a, b, poison) = (repeated(&a, rows), repeated(&b, columns), vec![f32::NAN; wanted.len()]);

    let graph = Graph::new();
    graph.variable("a", [rows, depth]).matmul_transposed(graph.variable("b", [columns, depth])).output("result");
    let product = Plan::new(&graph, gpu.target())?.dispatches.iter().find_map(|dispatch| dispatch.product);
    let product = product.ok_or_else(|| Error::Graph("a matrix product was planned without tiles".into()))?;
    let (key, tilings) = (product.key(gpu.target().inner_loop), product.candidates(gpu.target()));
    for &tiling in &tilings {
        deadline.check()?;
        let mut memory = Memory::new(&gpu.with_tilings([(key.clone(), tiling)].into()));
        let program = memory.compile(&graph)?;
        memory.write("a", &a)?;
        memory.write("b", &b)?;
        for run in 1..=repeats {
            memory.write("result", &poison)?;
            program.run()?;
            let result = memory.read::<f32>("result")?;
            if let Some(at) = result.iter().zip(&wanted).position(|(got, &wanted)| got != wanted) {
                return Err(Error::Device(format!(
                    "{key} in tiles of {tiling} is wrong on {gpu:?}: in run {run}, result {at} is {}, not {}",
                    result[at], wanted[at]
                )));
            }
        }
    }
    Ok(tilings.len() * repeats)
}
