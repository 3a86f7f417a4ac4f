//! Checks tensor cores before they are trusted. Some drivers offer them and get them wrong, and WGSL leaves open
//! what an overflow gives, which loss scaling has to see.

use super::{Gpu, Memory};
use crate::graph::Graph;
use crate::plan::Plan;
use crate::{Result, Window};

/// Several tiles and a ragged edge each way. It is a frame, so a GPU convolves it directly.
const SIZE: [usize; 2] = [33, 38];
const PIXELS: usize = SIZE[0] * SIZE[1];
/// Of the input, of the convolution, and of the matrix product after it.
const CHANNELS: [usize; 3] = [12, 36, 8];

/// Whether a convolution and products of small whole numbers, which f16 holds exactly, come out exactly; and whether
/// an activation beyond f16 spoils the results that it reaches.
pub(super) fn passes(gpu: &Gpu) -> bool {
    let [from, between, to] = CHANNELS;
    let numbers = |count: usize, prime: usize| Vec::from_iter((0..count).map(|i| (i * prime % 11) as f32 - 5.0));
    let (mut image, kernel, matrix) =
        (numbers(PIXELS * from, 3), numbers(between * 9 * from, 5), numbers(to * between, 7));
    image[..from].copy_from_slice(&Vec::from_iter(kernel[4 * from..][..from].iter().map(|weight| weight * 4096.0)));

    let expected = (0..PIXELS).flat_map(|pixel| {
        let hidden = Vec::from_iter(kernel.chunks(9 * from).map(|taps| convolve(&image, taps, pixel)));
        // Sums above 2,048 may have been rounded.
        let largest = hidden.iter().fold(0f32, |largest, value| largest.max(value.abs()));
        matrix.chunks(between).map(move |row| (dot(row, &hidden), largest))
    });
    let agrees = |(found, (wanted, largest)): (f32, (f32, f32))| match largest {
        ..=2048.0 => found == wanted,
        ..=65_520.0 => true,
        _ => !found.is_finite(),
    };
    // A weight gradient loads both factors the other way round.
    let column = |index: usize| Vec::from_iter(matrix.iter().copied().skip(index).step_by(between));
    let gradient = (0..between * between).map(|at| dot(&column(at / between), &column(at % between)));
    run(gpu, [&image, &kernel, &matrix])
        .is_ok_and(|[result, found]| result.into_iter().zip(expected).all(agrees) && found.into_iter().eq(gradient))
}

fn dot(first: &[f32], second: &[f32]) -> f32 {
    first.iter().zip(second).map(|(x, y)| x * y).sum()
}

fn convolve(image: &[f32], taps: &[f32], pixel: usize) -> f32 {
    let term = |(tap, weights): (usize, &[f32])| {
        let y = (pixel / SIZE[1] + tap / 3).checked_sub(1).filter(|&y| y < SIZE[0])?;
        let x = (pixel % SIZE[1] + tap % 3).checked_sub(1).filter(|&x| x < SIZE[1])?;
        Some(dot(weights, &image[(y * SIZE[1] + x) * CHANNELS[0]..]))
    };
    taps.chunks(CHANNELS[0]).enumerate().filter_map(term).sum()
}

fn run(gpu: &Gpu, inputs: [&[f32]; 3]) -> Result<[Vec<f32>; 2]> {
    let ([from, between, to], graph, mut memory) = (CHANNELS, Graph::new(), Memory::new(gpu));
    let window = Window { kernel: [3; 2], stride: [1; 2], padding: [1; 2], dilation: [1; 2], large: SIZE, small: SIZE };
    let image = graph.variable("image", [1, SIZE[0], SIZE[1], from]);
    let hidden = image.conv(graph.variable("kernel", [between, 3, 3, from]), window).reshape([PIXELS, between]);
    let matrix = graph.variable("matrix", [to, between]);
    hidden.matmul_transposed(matrix).output("result");
    matrix.product(matrix, [true, false]).output("gradient");
    // A tuning could pick Winograd, which is not exact.
    let program = memory.load(Plan::new(&graph, gpu.with_tilings(Default::default()).target())?)?;
    ["image", "kernel", "matrix"].into_iter().zip(inputs).try_for_each(|(name, values)| memory.write(name, values))?;
    program.run()?;
    Ok([memory.read("result")?, memory.read("gradient")?])
}
