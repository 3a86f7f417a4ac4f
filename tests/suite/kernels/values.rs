//! Element-wise operations, broadcasts, reductions and rearrangements.

use autoenc::gpu::Memory;
use autoenc::graph::Graph;
use autoenc::recipe::Activation;

use super::case::{Case, check_at_both_widths};
use super::products::Extents;
use crate::device::{checked_gpu, gpu};
use crate::reference::Values;

pub fn elementwise(case: &mut Case, extents: Extents) {
    let dims = [case.between(2, 9) | 1, extents.pick(case, 30, 60)];
    let ((x, x_values), (y, y_values)) = (case.floats(&dims), case.floats(&dims));
    let (positive, positive_values) = (x.abs() + 0.5, x_values.map(|x| x.abs() + 0.5));
    for &activation in Activation::ALL {
        for scale in [0.25, 16.0] {
            let wanted = x_values.map(|x| x * f64::from(scale)).activate(activation);
            case.expect_within(2e-6, activation.name(), (x * scale).activate(activation), wanted);
        }
    }
    for (name, tensor, values) in [
        ("exp", x.exp(), x_values.map(f64::exp)),
        ("ln", positive.ln(), positive_values.map(f64::ln)),
        ("sqrt", positive.sqrt(), positive_values.map(f64::sqrt)),
        ("sign", -x.sign(), x_values.map(|x| -x.signum())),
        ("divide", y / positive, y_values.zip(&positive_values, |y, x| y / x)),
        ("min", x.min(y) - x.max(y), x_values.zip(&y_values, |x, y| -(x - y).abs())),
        ("select", x.greater(y).select(x, 2.0), x_values.zip(&y_values, |x, y| if x > y { x } else { 2.0 })),
        ("words", (x.abs() * 8.0).to_word().to_float(), x_values.map(|x| (x.abs() * 8.0).floor())),
    ] {
        case.expect_within(2e-6, name, tensor, values);
    }
    // WGSL allows a cosine this much error.
    case.expect_within(1.0 / 2048.0, "cos", (x * 3.0).cos(), x_values.map(|x| (3.0 * x).cos()));
}

/// Rows of odd length in a tensor that is handled four values at a time are the hard case.
pub fn broadcasts(case: &mut Case, extents: Extents) {
    let dims @ [rows, columns] = [4 * case.between(1, 3), extents.pick(case, 2, 11)];
    let [(x, x_values), (row, row_values), (column, column_values), (one, one_values)] =
        [&dims[..], &[columns], &[rows], &[1]].map(|dims| case.eighths(dims));
    let wanted = x_values.times(&row_values).plus(&column_values.stretch(columns)).plus(&one_values);
    case.expect_exactly("broadcasts", x * row + column.stretch(columns) + one, wanted);
    let wanted = Values::from_fn(&dims, |at| (at % columns) as f64);
    case.expect_exactly("indices", case.graph.indices(dims, columns).to_float(), wanted);
}

/// Lengths that take one stage, two and three.
pub fn reductions(case: &mut Case, extents: Extents) {
    for length in [extents.pick(case, 3, 60), extents.pick(case, 300, 400), extents.pick(case, 4200, 4300)] {
        let other = extents.pick(case, 3, 8);
        let ((tall, tall_values), (wide, wide_values)) =
            (case.eighths(&[length, other]), case.floats(&[other, length]));
        let squares = tall_values.times(&tall_values);
        case.expect_exactly("sum", tall.sum(), tall_values.sum());
        case.expect_exactly("sum of squares", tall.square().sum_over_rows(), squares.sum_over_rows());
        case.expect_exactly("sum_over_rows", tall.sum_over_rows(), tall_values.sum_over_rows());
        case.expect_exactly("sum_each_row", tall.sum_each_row(), tall_values.fold_each_row(|a, b| a + b));
        case.expect_exactly("max_each_row", wide.max_each_row(), wide_values.fold_each_row(f64::max));
        case.expect_within(1e-5, "log_softmax", wide.log_softmax(), wide_values.log_softmax());
        let (scores, values) = case.eighths(&[3, 12]);
        let wanted = values.map(|score| 40.0 * score).segment_log_softmax(&[1, 7, 4]);
        case.expect_within(1e-5, "segment_log_softmax", (scores * 40.0).segment_log_softmax(&[1, 7, 4]), wanted);
    }
}

pub fn rearrangements(case: &mut Case, extents: Extents) {
    let [first, second] = [0; 2].map(|_| extents.pick(case, 2, 12));
    let ((x, x_values), (y, y_values)) = (case.eighths(&[3, 5, first]), case.eighths(&[3, 5, second]));
    case.expect_exactly("transpose", x.transpose(), x_values.transpose());
    case.expect_exactly("concat", x.concat(y), x_values.concat(&y_values));
    for shift in [-100, -4, -1, 0, 1, 4, 100] {
        case.expect_exactly("slice", x.slice_columns(shift, second), x_values.slice_columns(shift, second));
    }
}

#[test]
fn elementwise_operations_and_broadcasts() {
    for (extents, gpu) in Extents::BOTH.into_iter().zip([checked_gpu(), gpu()]) {
        let graph = Graph::new();
        let mut case = Case::new(&graph, 1);
        elementwise(&mut case, extents);
        broadcasts(&mut case, extents);
        case.check(&gpu);
    }
}

#[test]
fn reductions_and_rearrangements_as_planned_for_a_cpu_and_for_a_gpu() {
    check_at_both_widths(|case, extents| {
        reductions(case, extents);
        rearrangements(case, extents);
    });
}

#[test]
fn vectors_that_start_between_vectors() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 3);
    case.offset = 6;
    broadcasts(&mut case, Extents::Fours);
    rearrangements(&mut case, Extents::Fours);
    let (x, x_values) = case.eighths(&[300, 4]);
    case.expect_exactly("sum", x.sum(), x_values.sum());
    case.check(&gpu());
}

#[test]
fn every_byte_unpacks() {
    for count in [256, 255] {
        let (graph, mut memory) = (Graph::new(), Memory::new(&gpu()));
        graph.word_variable("bytes", [64]).unpack_bytes([count]).output("floats");
        let program = memory.compile(&graph).unwrap();
        memory.write("bytes", &Vec::from_iter(0..=255u8)).unwrap();
        program.run().unwrap();
        let floats = memory.read::<f32>("floats").unwrap();
        assert_eq!(floats.len(), count);
        assert!(floats.iter().zip(0u8..=255).all(|(&float, byte)| (float - f32::from(byte) / 255.0).abs() < 2e-7));
    }
}

#[test]
fn values_that_are_not_finite_are_seen_passed_on_and_selected_away() {
    let graph = Graph::new();
    let mut case = Case::new(&graph, 4);
    let (x, _) = case.given(Values::new(&[5], &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f32::MAX.into(), 0.0]));
    case.expect_exactly("is_finite", x.is_finite(), Values::new(&[5], &[0.0, 0.0, 0.0, 1.0, 1.0]));
    let wanted = Values::new(&[5], &[7.0, 7.0, 7.0, f32::MAX.into(), 0.0]);
    case.expect_exactly("select", x.is_finite().select(x, 7.0), wanted);
    let (nan, nan_values) = case.given(Values::new(&[2], &[f64::NAN, -f64::NAN]));
    for &activation in Activation::ALL {
        case.expect_exactly(activation.name(), nan.activate(activation), nan_values.clone());
    }
    let zero = graph.constant(0.0, [1]);
    case.expect_exactly("the logarithm of a constant zero", zero.ln().is_finite(), Values::zeros(&[1]));
    case.check(&gpu());
}
