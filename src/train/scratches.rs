//! Random strokes on images, so that a model learns to find defects without having seen a real one.

use std::f32::consts::PI;

use crate::graph::Tensor;
use crate::network::Pass;

/// Strokes on each square of [`CELL`] pixels a side, so that large images get as many for their area as small ones.
const STROKES: usize = 2;
const CELL: usize = 32;
/// In pixels.
const LENGTHS: [f32; 2] = [12.0, 40.0];
const WIDTHS: [f32; 2] = [0.9, 5.0];
/// How much of a stroke's level its edge gains in one pixel.
const SHARPNESS: [f32; 2] = [1.0, 5.0];
/// The faintest stroke's share of the contrast.
const FAINTEST: f32 = 0.2;

/// `images` of `[rows, height, width, channels]` with fresh strokes. Other ranks stay as they are.
pub(super) fn scratched<'g>(pass: &mut Pass<'g>, images: Tensor<'g>, contrast: f32) -> Tensor<'g> {
    let [rows, height, width, channels] = images.dims()[..] else { return images };
    let (graph, [down, across]) = (pass.graph(), [height, width].map(|side| (side / CELL).max(1)));
    let cell = [height.div_ceil(down), width.div_ceil(across)];
    // Each pixel's place within its cell, which broadcasts over `[rows, down, y, across, x, channels]`.
    let places = |side: usize| graph.constants((0..side).map(|at| at as f32 + 0.5));
    let (y, x) = (places(cell[0]).reshape([cell[0], 1, 1, 1]), places(cell[1]).reshape([cell[1], 1]));
    let mut stroke = || {
        let mut draw = |count: usize| pass.uniform([rows, down, 1, across, 1, count]);
        let (dy, dx, angle) = (y - draw(1) * cell[0] as f32, x - draw(1) * cell[1] as f32, draw(1) * PI);
        let (along, aside) = (dx * angle.cos() + dy * angle.sin(), dy * angle.cos() - dx * angle.sin());
        let beyond = (along.abs() - within(LENGTHS, draw(1)) / 2.0).max(0.0);
        // Most strokes are thin, since those are the hardest to see.
        let radius = within(WIDTHS, (draw(1).ln() * 5.0).exp()) / 2.0;
        let sharpness = within(SHARPNESS, draw(1));
        let cover = ((radius - (beyond.square() + aside.square()).sqrt()) * sharpness + 0.5).max(0.0).min(1.0);
        let level = (draw(1) - 0.5).sign() * within([FAINTEST, 1.0], draw(1)) * contrast;
        let tint = if channels > 1 { 1.0 - draw(channels) * draw(1).square() } else { graph.constant(1.0, [1]) };
        cover * (level * tint)
    };
    let strokes = (1..STROKES).fold(stroke(), |sum, _| sum + stroke());
    images + strokes.reshape([rows, down * cell[0], across * cell[1], channels]).slice(1, 0, height).slice(2, 0, width)
}

fn within([least, most]: [f32; 2], share: Tensor<'_>) -> Tensor<'_> {
    share * (most - least) + least
}
