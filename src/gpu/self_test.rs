//! Checks the cooperative-matrix loop before it is trusted, since some drivers offer it and get it wrong.

use super::{Gpu, Memory};
use crate::Result;
use crate::graph::Graph;

/// Several tiles and a ragged edge each way.
const SIZE: [usize; 3] = [70, 76, 84];

/// Whether a product of small whole numbers, which f16 holds exactly, comes out exactly.
pub(super) fn products_are_right(gpu: &Gpu) -> bool {
    let [rows, columns, depth] = SIZE;
    let factor = |count: usize, prime: usize| (0..count * depth).map(|i| (i * prime % 17) as f32 - 7.0).collect();
    let (a, b): (Vec<f32>, Vec<f32>) = (factor(rows, 3), factor(columns, 5));
    let dot = |row: &[f32], column: &[f32]| row.iter().zip(column).map(|(x, y)| x * y).sum::<f32>();
    let expected = a.chunks(depth).flat_map(|row| b.chunks(depth).map(|column| dot(row, column)));
    multiply(gpu, &a, &b).is_ok_and(|result| result.into_iter().eq(expected))
}

fn multiply(gpu: &Gpu, a: &[f32], b: &[f32]) -> Result<Vec<f32>> {
    let ([rows, columns, depth], graph, mut memory) = (SIZE, Graph::new(), Memory::new(gpu));
    graph.variable("a", [rows, depth]).matmul_transposed(graph.variable("b", [columns, depth])).output("result");
    let program = memory.compile(&graph)?;
    memory.write("a", a)?;
    memory.write("b", b)?;
    program.run()?;
    memory.read("result")
}
