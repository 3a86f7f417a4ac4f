//! Muon's step for one matrix, as PyTorch makes it.

use crate::graph::Tensor;

/// The share of the running mean that a step keeps.
pub(super) const MOMENTUM: f32 = 0.95;
/// An odd polynomial that takes every singular value in (0, 1] close to 1 in a few rounds.
const NEWTON_SCHULZ: [f32; 3] = [3.4445, -4.775, 2.0315];
const ROUNDS: usize = 5;
const LEAST_NORM: f32 = 1e-7;

/// The matrix with about the singular vectors of `matrix` and singular values of 1, scaled up if it is tall.
pub(super) fn orthogonalise(matrix: Tensor<'_>) -> Tensor<'_> {
    let ([a, b, c], tallness) = (NEWTON_SCHULZ, matrix.rows() as f32 / matrix.columns() as f32);
    let is_tall = tallness > 1.0;
    let mut x = matrix / matrix.square().sum().sqrt().max(LEAST_NORM);
    for _ in 0..ROUNDS {
        // The Gram matrix of the shorter side.
        let gram = x.product(x, [is_tall, !is_tall]);
        let polynomial = gram.matmul(gram) * c + gram * b;
        x = if is_tall { x.matmul(polynomial) } else { polynomial.matmul(x) } + x * a;
    }
    x * tallness.max(1.0).sqrt()
}
