//! Products with a sparse matrix, which is given as `[rows, k]` values and the column of each.
//!
//! A position outside the matrix stands for no entry, and costs next to nothing. The others must differ within a row,
//! as those of `top_k` do. The three products are each other's gradients.

use super::{DEEPEST_SUM, Op, Tensor};

/// Floats count exactly up to here.
const MOST_COLUMNS: usize = 1 << 24;
/// A sparse product reads a row of the dense factor for each entry, where a dense one reuses its tiles. It wins from
/// about this many columns for each entry.
const LEAST_SPARSITY: usize = 8;

impl<'g> Tensor<'g> {
    /// The sparse matrix with these values at `positions`, times `table`: weighted sums of the table's rows.
    pub fn sparse_product(self, positions: Self, table: Self) -> Self {
        let (&[rows, k], &[..=MOST_COLUMNS, width], true) =
            (&self.dims()[..], &table.dims()[..], self.dims() == positions.dims())
        else {
            return self.misfit("sparse_product", positions, table);
        };
        if k > DEEPEST_SUM {
            return in_halves([self, positions], 1, |[values, positions]| values.sparse_product(positions, table));
        }
        self.apply(Op::SparseProduct, &[positions, table], [rows, width])
    }

    /// The transpose of that matrix, which has `columns` columns, times `other`.
    pub fn sparse_product_transposed(self, positions: Self, other: Self, columns: usize) -> Self {
        let fits = self.dims() == positions.dims() && self.rows() == other.rows() && columns <= MOST_COLUMNS;
        let (&[rows, _], &[_, width], true) = (&self.dims()[..], &other.dims()[..], fits) else {
            return self.misfit("sparse_product_transposed", positions, other);
        };
        if rows > DEEPEST_SUM {
            return in_halves([self, positions, other], 0, |[values, positions, other]| {
                values.sparse_product_transposed(positions, other, columns)
            });
        }
        self.apply(Op::SparseTransposedProduct, &[positions, other], [columns, width])
    }

    /// This matrix times the transpose of `table`, at `positions` only. It is zero where there is no entry.
    pub fn sampled_product(self, positions: Self, table: Self) -> Self {
        let fits = positions.dims().len() == 2 && self.dims() == [positions.rows(), table.columns()];
        let (&[..=MOST_COLUMNS, width], true) = (&table.dims()[..], fits) else {
            return self.misfit("sampled_product", positions, table);
        };
        if width > DEEPEST_SUM {
            return in_halves([self, table], 1, |[x, table]| x.sampled_product(positions, table));
        }
        self.apply(Op::SampledProduct, &[positions, table], positions.dims())
    }

    /// The values and positions of a matrix that is a scatter of a few of each row's `top_k`.
    pub(super) fn entries(self) -> Option<[Self; 2]> {
        let scatter = Some(self.source()).filter(|source| source.node().op == Op::Scatter)?;
        let [values, positions] = [0, 1].map(|index| scatter.input(index));
        let ranking = positions.source();
        let is_ranked = ranking.node().op == Op::TopK
            && ranking.columns() == positions.columns()
            && ranking.input(0).columns() == scatter.columns();
        let is_sparse = LEAST_SPARSITY * values.columns() <= scatter.columns();
        (is_ranked && is_sparse && self.columns() == scatter.columns()).then_some([values, positions])
    }

    /// The product of two matrices, if this one has such [entries](Self::entries).
    pub(super) fn product_of_entries(self, other: Self, transposed: [bool; 2]) -> Option<Self> {
        let [values, positions] = self.entries()?;
        let other = if transposed[1] { other.transpose() } else { other };
        Some(match transposed[0] {
            true => values.sparse_product_transposed(positions, other, self.columns()),
            false => values.sparse_product(positions, other),
        })
    }

    /// The sum of each column of that sparse matrix.
    pub(crate) fn sparse_column_sums(self, positions: Self, columns: usize) -> Self {
        self.sparse_product_transposed(positions, self.graph.constant(1.0, [self.rows(), 1]), columns)
            .reshape([columns])
    }

    fn misfit(self, name: &str, positions: Self, other: Self) -> Self {
        self.graph.fail(format!("{name}: {self:?}, the positions {positions:?} and {other:?} do not agree"))
    }
}

/// The sum of `product` over both halves of `axis`, which keeps the kernels' loops short.
fn in_halves<'g, const N: usize>(
    factors: [Tensor<'g>; N],
    axis: usize,
    product: impl Fn([Tensor<'g>; N]) -> Tensor<'g>,
) -> Tensor<'g> {
    let len = factors[0].dims()[axis];
    let half = |first: usize, count: usize| product(factors.map(|factor| factor.slice(axis, first as isize, count)));
    let middle = len / 8 * 4;
    half(0, middle) + half(middle, len - middle)
}
