//! Products with a sparse matrix.

use autoenc::graph::Graph;

use super::case::{Case, check_at_both_widths};
use super::products::Extents;
use crate::device::gpu;
use crate::reference::Values;

/// `k` different positions in each row, some of them outside the `columns`. Every row has the first column.
fn positions(case: &mut Case, [rows, k, columns]: [usize; 3]) -> Values {
    let mut all = Vec::new();
    for _ in 0..rows {
        let mut row = vec![0.0];
        while row.len() < k {
            let position = case.between(0, columns + 2) as f64 - 1.0;
            row.extend((!row.contains(&position)).then_some(position));
        }
        row.rotate_left(case.between(0, k - 1));
        all.extend(row);
    }
    Values::new(&[rows, k], &all)
}

/// All three products, each of which is the gradient of the other two.
fn products(case: &mut Case, [rows, k, columns, width]: [usize; 4]) {
    let places = positions(case, [rows, k, columns]);
    let ((at, places), (v, values)) = (case.given(places), case.eighths(&[rows, k]));
    let ((t, table), (x, other)) = (case.eighths(&[columns, width]), case.eighths(&[rows, width]));
    let is_there = places.map(|at| f64::from((0.0..columns as f64).contains(&at)));
    let dense = values.times(&is_there).scatter(1, &places, columns);
    let wanted = [
        dense.product(&table, [false, false]),
        dense.product(&other, [true, false]),
        other.product(&table, [false, true]).gather(1, &places).times(&is_there),
    ];
    let results = [v.sparse_product(at, t), v.sparse_product_transposed(at, x, columns), x.sampled_product(at, t)];
    for (result, mix) in results.into_iter().zip([x, t, v]) {
        for (gradient, wanted) in case.graph.gradients(result * mix, &[x, t, v]).into_iter().zip(&wanted) {
            case.expect_exactly("a sparse product", gradient, wanted.clone());
        }
    }
}

pub fn small_products(case: &mut Case, extents: Extents) {
    let [k, width] = [extents.pick(case, 9, 12), extents.pick(case, 93, 96)];
    products(case, [37, k, 29, width]);
}

#[test]
fn sparse_products_and_their_gradients() {
    check_at_both_widths(small_products);
}

#[test]
fn sparse_products_in_pieces() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    products(&mut case, [6, 3, 9, 5]);
    case.check(&gpu().with_buffer_limit(24));
}

#[test]
fn columns_and_rows_too_long_for_one_loop() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    products(&mut case, [70_001, 1, 2, 1]);
    products(&mut case, [1, 1, 2, 70_001]);
    // Every value of a rising row displaces one.
    let (x, values) = case.given(Values::from_fn(&[1, 40_000], |at| at as f64));
    case.expect_exactly("top_k", x.top_k(3), values.top_k(3));
    case.check(&gpu());
}
