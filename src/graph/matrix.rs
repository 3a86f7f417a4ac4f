//! Products and reductions.

use super::{Binary, Element, Graph, Op, Reduction, Tensor};
use crate::shape::count_of;

/// One thread walks a segment, and some drivers end a loop after so many turns.
const LONGEST_SEGMENT: usize = 65_535;

impl Graph {
    /// The bounds of segments of these lengths, and then the segment of each column.
    pub(super) fn segment_table(&self, lengths: &[usize]) -> Tensor<'_> {
        let ends = lengths.iter().scan(0, |end, &length| {
            *end += length as u32;
            Some(*end)
        });
        let owners = (0..).zip(lengths).flat_map(|(segment, &length)| std::iter::repeat_n(segment, length));
        self.table([0].into_iter().chain(ends).chain(owners).collect(), Element::Word)
    }
}

impl<'g> Tensor<'g> {
    /// `[m, k]` times `[k, n]`.
    pub fn matmul(self, other: Self) -> Self {
        self.product(other, [false, false])
    }

    /// `[m, k]` times the transpose of `[n, k]`: a dense layer.
    pub fn matmul_transposed(self, other: Self) -> Self {
        self.product(other, [false, true])
    }

    /// A matrix product, or one for each of `[batch, m, k]` and `[batch, k, n]`. `transposed` says which of the two
    /// factors to transpose first, which costs nothing.
    pub fn product(self, other: Self, transposed: [bool; 2]) -> Self {
        let extents = |tensor: Self, transposed: bool| match &tensor.dims()[..] {
            [batch @ .., rows, columns] if batch.len() <= 1 => {
                Some((batch.to_vec(), if transposed { [*columns, *rows] } else { [*rows, *columns] }))
            }
            _ => None,
        };
        match (extents(self, transposed[0]), extents(other, transposed[1])) {
            (Some((batch, [m, k])), Some((other_batch, [other_k, n]))) if k == other_k && batch == other_batch => {
                let sparse = if batch.is_empty() { self.product_of_entries(other, transposed) } else { None };
                sparse.unwrap_or_else(|| self.apply(Op::MatMul(transposed), &[other], [batch, vec![m, n]].concat()))
            }
            _ => self.graph.fail(format!("matmul: {self:?} and {other:?}, transposed {transposed:?}, do not agree")),
        }
    }

    /// The sum of all values, with the shape `[1]`.
    pub fn sum(self) -> Self {
        self.reduce(Reduction::Sum, [1, self.count(), 1])
    }

    /// Adds up along every axis but the last, giving `[columns]`.
    pub fn sum_over_rows(self) -> Self {
        self.reduce(Reduction::Sum, [1, self.count() / self.columns(), self.columns()])
    }

    /// Adds up along every axis but the first, giving `[rows]`.
    pub fn sum_each_row(self) -> Self {
        self.reduce(Reduction::Sum, [self.rows(), self.count() / self.rows(), 1])
    }

    /// The largest value along every axis but the first, giving `[rows]`. No gradient flows through it.
    pub fn max_each_row(self) -> Self {
        self.reduce(Reduction::Max, [self.rows(), self.count() / self.rows(), 1])
    }

    /// The largest of each `block` neighbouring rows of a matrix, column by column. No gradient flows through it.
    pub(crate) fn max_over_rows(self, block: usize) -> Self {
        let (blocks, columns) = (self.rows() / block, self.columns());
        self.reduce(Reduction::Max, [blocks, block, columns]).reshape([blocks, columns])
    }

    /// The logarithm of the softmax over each row's values.
    pub fn log_softmax(self) -> Self {
        let rows = self.flatten();
        let shifted = rows - rows.max_each_row().stretch(rows.columns());
        (shifted - shifted.exp().sum_each_row().ln().stretch(rows.columns())).reshape(self.dims())
    }

    /// The logarithm of the softmax within each segment of a matrix's rows. The segments have these `lengths`.
    pub fn segment_log_softmax(self, lengths: &[usize]) -> Self {
        let fits = lengths.iter().all(|length| (1..=LONGEST_SEGMENT).contains(length));
        if !fits || self.dims() != [self.rows(), lengths.iter().sum()] {
            return self
                .graph
                .fail(format!("segments of 1 to {LONGEST_SEGMENT} values must fill the rows of {self:?}"));
        }
        let table = self.graph.segment_table(lengths);
        let reduce = |x: Self, how| x.apply(Op::SegmentReduce(how), &[table], [self.rows(), lengths.len()]);
        let spread = |x: Self| x.apply(Op::SegmentSpread, &[table], self.dims());
        let shifted = self - spread(reduce(self, Reduction::Max));
        shifted - spread(reduce(shifted.exp(), Reduction::Sum).ln())
    }

    pub(super) fn reduce(self, reduction: Reduction, [outer, len, inner]: [usize; 3]) -> Self {
        if len == 1 && reduction != Reduction::Max {
            return self.reshape([count_of(&[outer, inner])]);
        }
        if let (Reduction::Sum, 1, Some([values, positions])) = (reduction, outer, self.entries())
            && inner == self.columns()
        {
            return values.sparse_column_sums(positions, inner);
        }
        // Squaring while summing saves writing the squares out.
        let (reduction, input) = match (reduction, self.source().squared()) {
            (Reduction::Sum, Some(root)) => (Reduction::SumOfSquares, root),
            _ => (reduction, self),
        };
        input.reshape([outer, len, inner]).apply(Op::Reduce(reduction), &[], [count_of(&[outer, inner])])
    }

    /// The tensor that this one is the square of, if it is.
    pub(super) fn squared(self) -> Option<Self> {
        let node = self.node();
        (node.op == Op::Binary(Binary::Multiply) && node.inputs[0] == node.inputs[1]).then(|| self.input(0))
    }

    /// Reads these words as bytes, and gives them as floats in [0, 1] with the shape `dims`.
    pub fn unpack_bytes(self, dims: impl Into<Vec<usize>>) -> Self {
        let dims = dims.into();
        let bytes = count_of(&dims);
        if self.node().element != Element::Word || self.count() != bytes.div_ceil(4) {
            return self.graph.fail(format!("unpack_bytes: {self:?} does not hold {dims:?}"));
        }
        self.graph.add(Op::Unpack, &[self], dims, Element::Float)
    }
}
