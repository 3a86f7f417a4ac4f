//! Reverse-mode differentiation. Every rule is written in the graph's own operations, so it can be applied twice.

use std::f32::consts::FRAC_2_SQRT_PI;

use super::activation::activation_gradient;
use super::{Binary, Element, Graph, Op, PoolIndices, Reduction, Role, Run, Tensor, Unary};

impl Graph {
    /// The gradient of the sum of `loss`'s values with respect to each of `targets`; zeros where it has none.
    ///
    /// A reshaped or permuted tensor is its source under another arrangement, and so has all of that one's gradient.
    pub fn gradients<'g>(&'g self, loss: Tensor<'g>, targets: &[Tensor<'g>]) -> Vec<Tensor<'g>> {
        if self.check().is_err() || targets.iter().chain([&loss]).any(|tensor| !std::ptr::eq(tensor.graph, self)) {
            return vec![self.fail("gradients: a tensor belongs to another graph".to_owned()); targets.len()];
        }
        if targets.iter().any(|target| target.unarranged().entries().is_some()) {
            let fault = "gradients: products read past a sparse matrix, so ask for the gradient of its values";
            return vec![self.fail(fault.to_owned()); targets.len()];
        }
        // A sum of squares reads past the square, but that may be a target.
        let squares: Vec<_> =
            targets.iter().map(|target| target.unarranged()).filter(|target| target.squared().is_some()).collect();
        let square_in = |id| squares.iter().copied().find(|square| square.is_summed_by(self.tensor(id)));

        // Only what depends on a target gets a gradient, which spares the first layer its input gradient.
        let mut wanted = vec![false; self.0.borrow().nodes.len()];
        for target in targets {
            wanted[target.unarranged().id] = true;
        }
        for (id, node) in self.0.borrow().nodes.iter().enumerate() {
            wanted[id] |= node.element == Element::Float && node.inputs.iter().any(|&input| wanted[input]);
            wanted[id] |= square_in(id).is_some();
        }

        let mut gradients = vec![None; wanted.len()];
        gradients[loss.id] = Some(self.constant(1.0, loss.dims()));
        for id in (0..=loss.id).rev() {
            let Some(upstream) = gradients[id] else { continue };
            let result = self.tensor(id);
            let mut add = |input: Tensor<'g>, part: Tensor<'g>| {
                let part = part.reshape(input.dims());
                gradients[input.id] = Some(gradients[input.id].map_or(part, |sum| sum + part));
            };
            if let Some(square) = square_in(id) {
                add(square, spread(upstream, result.input(0)));
                continue;
            }
            // A weight's gradient comes first: the input's needs nothing from it, and can then run beside it.
            for (index, input) in result.node().inputs.into_iter().enumerate().rev() {
                if wanted[input]
                    && let Some(part) = input_gradient(result, index, upstream)
                {
                    add(self.tensor(input), part);
                }
            }
        }
        let gradient_of = |&target: &Tensor<'g>| match gradients[target.unarranged().id] {
            Some(gradient) => target.arrange(gradient),
            None => self.constant(0.0, target.dims()),
        };
        targets.iter().map(gradient_of).collect()
    }
}

impl Tensor<'_> {
    /// What it was made from by reshapes and permutations. Users may read that instead, where two of those cancel.
    fn unarranged(self) -> Self {
        if matches!(self.node().op, Op::Reshape | Op::Permute(_)) { self.input(0).unarranged() } else { self }
    }

    /// Takes `values` through the steps that lead from [`unarranged`](Self::unarranged) to this tensor.
    fn arrange(self, values: Self) -> Self {
        match self.node().op {
            Op::Reshape => self.input(0).arrange(values).reshape(self.dims()),
            Op::Permute(permutation) => self.input(0).arrange(values).permuted(&permutation, self.dims()),
            _ => values,
        }
    }

    /// Whether this is a square, and `sum` adds up the same squares.
    fn is_summed_by(self, sum: Self) -> bool {
        sum.node().op == Op::Reduce(Reduction::SumOfSquares)
            && self.id < sum.id
            && self.squared().is_some_and(|root| root.source().id == sum.input(0).source().id)
    }
}

/// What `upstream`, the gradient of `result`, adds to the gradient of its input number `index`.
fn input_gradient<'g>(result: Tensor<'g>, index: usize, upstream: Tensor<'g>) -> Option<Tensor<'g>> {
    let x = result.input(index);
    let other = || result.input(1 - index);
    let indices = |window| PoolIndices { taps: result.input(1), window };
    Some(match result.node().op {
        Op::Variable(_)
        | Op::Constant(_)
        | Op::Index { .. }
        | Op::PoolIndices
        | Op::Unpack
        | Op::TopK
        | Op::Join(_) => {
            return None;
        }
        Op::Reshape => upstream,
        Op::Broadcast(runs) => upstream.reduce_runs(Reduction::Sum, &runs),

        Op::Unary(op) => match op {
            Unary::Detach | Unary::Sign | Unary::IsFinite | Unary::ToFloat | Unary::ToWord => return None,
            Unary::Floor | Unary::Round => return None,
            Unary::Copy => upstream,
            Unary::Activate(activation) => activation_gradient(activation, x, result, upstream),
            Unary::Negate => -upstream,
            Unary::Abs => upstream * x.sign(),
            Unary::Exp => upstream * result,
            Unary::Log => upstream / x,
            Unary::Sqrt => upstream * 0.5 / result,
            Unary::Sin => upstream * x.cos(),
            Unary::Cos => -upstream * x.sin(),
            Unary::Erf => upstream * (-x.square()).exp() * FRAC_2_SQRT_PI,
        },
        Op::Binary(op) => match (op, index) {
            (Binary::Greater | Binary::Hash | Binary::Uniform, _) => return None,
            (Binary::Add, _) | (Binary::Subtract, 0) => upstream,
            (Binary::Subtract, _) => -upstream,
            (Binary::Multiply, _) => upstream * other(),
            (Binary::Divide, 0) => upstream / other(),
            (Binary::Divide, _) => -upstream * result / x,
            // The first input wins a tie.
            (Binary::Max, 0) => other().greater(x).select(0.0, upstream),
            (Binary::Max, _) => x.greater(other()).select(upstream, 0.0),
            (Binary::Min, 0) => x.greater(other()).select(0.0, upstream),
            (Binary::Min, _) => other().greater(x).select(upstream, 0.0),
        },
        Op::Select => match index {
            0 => return None,
            1 => result.input(0).select(upstream, 0.0),
            _ => result.input(0).select(0.0, upstream),
        },

        Op::Reduce(Reduction::Sum) => spread(upstream, x),
        Op::Reduce(Reduction::SumOfSquares) => spread(upstream, x) * x * 2.0,
        Op::Reduce(Reduction::Max) if index == 1 => {
            let wins = 1.0 - result.greater(x);
            let ties = wins.reduce_runs(Reduction::Sum, &Run::between(&result.dims(), &x.dims()));
            wins.select(upstream / ties.reshape(result.dims()), 0.0)
        }
        Op::Reduce(Reduction::Max) | Op::SegmentReduce(Reduction::Max) => return None,
        Op::SegmentReduce(_) => upstream.apply(Op::SegmentSpread, &[other()], x.dims()),
        Op::SegmentSpread => upstream.apply(Op::SegmentReduce(Reduction::Sum), &[other()], x.dims()),
        Op::Permute(permutation) => upstream.permuted(&permutation.inverse(), x.dims()),
        Op::Concat => upstream.slice_columns(if index == 0 { 0 } else { other().columns() as isize }, x.columns()),
        Op::Columns { shift } => upstream.slice_columns(shift.saturating_neg(), x.columns()),
        Op::Resample => upstream.resample(1, &result.transposed_taps()),
        Op::Gather | Op::Scatter if index == 1 => return None,
        Op::Gather => upstream.scatter(other(), x.dims()[1]),
        Op::Scatter => upstream.gather(1, other()),

        Op::SparseProduct | Op::SparseTransposedProduct | Op::SampledProduct if index == 1 => return None,
        op @ (Op::SparseProduct | Op::SparseTransposedProduct | Op::SampledProduct) => {
            let (positions, other) = (result.input(1), result.input(2 - index));
            match (op, index) {
                (Op::SparseProduct, 0) => upstream.sampled_product(positions, other),
                (Op::SparseProduct, _) => other.sparse_product_transposed(positions, upstream, x.rows()),
                (Op::SparseTransposedProduct, 0) => other.sampled_product(positions, upstream),
                (Op::SparseTransposedProduct, _) => other.sparse_product(positions, upstream),
                (_, 0) => upstream.sparse_product(positions, other),
                _ => upstream.sparse_product_transposed(positions, other, x.rows()),
            }
        }

        Op::MatMul([first, second]) => match (index, [first, second][index]) {
            (0, false) => upstream.product(other(), [false, !second]),
            (0, true) => other().product(upstream, [second, true]),
            (_, false) => other().product(upstream, [!first, false]),
            (_, true) => upstream.product(other(), [true, first]),
        },
        op @ (Op::Conv(_) | Op::Deconv(_) | Op::ConvWeightGradient(_) | Op::Grouped(..)) => {
            let (role, window, groups) = op.convolution()?;
            match (role, index) {
                (Role::Conv, 0) => upstream.deconv_in_groups(other(), window, groups),
                (Role::Conv, _) => upstream.conv_weight_gradient_in_groups(other(), window, groups),
                (Role::Deconv, 0) => upstream.conv(other(), window),
                (Role::Deconv, _) => other().conv_weight_gradient_in_groups(upstream, window, groups),
                (Role::WeightGradient, 0) => other().conv(upstream, window),
                (Role::WeightGradient, _) => other().deconv_in_groups(upstream, window, groups),
            }
        }

        Op::MaxPool(window) => upstream.unpool_gradient(x.max_pool(window).1),
        Op::Pick(window) => upstream.unpool_gradient(indices(window)),
        Op::Unpool(window) => upstream.pick(indices(window)),
        Op::WindowSum(window) => upstream.window_spread(window),
        Op::WindowSpread(window) => upstream.window_sum(window),
        Op::Repeat(repetition) => upstream.apply(Op::RepeatSum(repetition), &[], x.dims()),
        Op::RepeatSum(repetition) => upstream.apply(Op::Repeat(repetition), &[], x.dims()),
    })
}

/// Gives each of `terms`, which are `[outer, len, inner]`, the value of the sum that it is in.
fn spread<'g>(sums: Tensor<'g>, terms: Tensor<'g>) -> Tensor<'g> {
    sums.repeated(&terms.dims_with(1, 1), terms.dims())
}
