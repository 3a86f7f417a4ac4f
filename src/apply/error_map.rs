//! Where in an image a model's error lies, and the score of its worst patch.

use super::Anomaly;
use super::image_outputs::image_outputs;
use crate::data::Dataset;
use crate::network::{Autoencoder, check_shape};
use crate::{Pair, Result, Shape};

/// The mean squared error in each square patch that lies wholly within an image.
pub(crate) struct ErrorMap {
    /// The image's.
    pub size: Pair,
    /// A patch's, which is cut to the image.
    patch: Pair,
    /// By the patch's top left corner, row by row.
    means: Vec<f32>,
}

impl ErrorMap {
    /// Missing values add nothing. A patch that overflows the model has the largest finite number.
    pub fn new(shape: Shape, output: &[f32], wanted: &[f32], side: usize) -> Self {
        let size @ [height, width] = shape.size().unwrap_or([1, shape.values()]);
        let (patch, channels) = (size.map(|len| len.min(side)), output.len() / (height * width));
        let mut squares = vec![0f32; height * width];
        for (output, wanted) in output.chunks_exact(squares.len()).zip(wanted.chunks_exact(squares.len())) {
            for at in (0..squares.len()).filter(|&at| !wanted[at].is_nan()) {
                squares[at] += (output[at] - wanted[at]) * (output[at] - wanted[at]);
            }
        }
        let across = Vec::from_iter(squares.chunks_exact(width).flat_map(|line| window_sums(line, 1, patch[1])));
        let count = (patch[0] * patch[1] * channels) as f32;
        let sums = window_sums(&across, width - patch[1] + 1, patch[0]);
        Self { size, patch, means: sums.into_iter().map(|sum| (sum / count).min(f32::MAX)).collect() }
    }

    /// The error of the patch that is centred on a pixel, or near an edge of the nearest one.
    #[cfg(feature = "report")]
    pub fn at(&self, pixel: Pair) -> f32 {
        let [top, left] =
            [0, 1].map(|axis| pixel[axis].saturating_sub(self.patch[axis] / 2).min(self.size[axis] - self.patch[axis]));
        self.means[top * (self.size[1] - self.patch[1] + 1) + left]
    }

    /// The worst patch's error, and its top left corner.
    pub fn worst(&self) -> (f32, Pair) {
        let first_worst = |worst: (f32, usize), (&mean, at)| if mean > worst.0 { (mean, at) } else { worst };
        let ((error, at), across) =
            (self.means.iter().zip(0..).fold((0.0, 0), first_worst), self.size[1] - self.patch[1] + 1);
        (error, [at / across, at % across])
    }

    /// The worst patch's error as the score, and that patch's worst pixel as the one fault.
    pub fn anomaly(&self, output: &[f32], wanted: &[f32]) -> Anomaly {
        let ((score, [top, left]), [height, width]) = (self.worst(), self.size);
        let error = |pixel: usize| -> f32 {
            let squares = (pixel..output.len()).step_by(height * width).map(|at| (output[at] - wanted[at]).powi(2));
            squares.filter(|square| !square.is_nan()).sum()
        };
        let pixels = (top..top + self.patch[0]).flat_map(|y| (left..left + self.patch[1]).map(move |x| y * width + x));
        let errors = Vec::from_iter(pixels.map(|pixel| (pixel, error(pixel))));
        let total: f32 = errors.iter().map(|it| it.1).sum();
        let worst = errors.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| total.is_normal());
        Anomaly { score, faults: Vec::from_iter(worst.map(|(pixel, error)| (pixel, error / total))) }
    }
}

/// The sums of every `count` neighbouring lines of `width` values, in time that does not grow with `count`.
///
/// Each is the end of one block of lines and the start of the next. A running sum would subtract, and so carry the
/// rounding of a huge error into the patches after it.
fn window_sums(values: &[f32], width: usize, count: usize) -> Vec<f32> {
    let (mut ends, mut starts, block) = (values.to_vec(), values.to_vec(), count * width);
    for (ends, starts) in ends.chunks_mut(block).zip(starts.chunks_mut(block)) {
        for at in width..ends.len() {
            let back = ends.len() - 1 - at;
            starts[at] += starts[at - width];
            ends[back] += ends[back + width];
        }
    }
    ends.truncate(values.len() + width - block);
    for at in (0..ends.len()).filter(|at| at % block >= width) {
        ends[at] += starts[at + block - width];
    }
    ends
}

/// An image's output and target in the model's units, with the errors between them.
pub(crate) struct Compared<'a> {
    #[cfg_attr(not(feature = "report"), expect(dead_code))]
    pub shape: Shape,
    pub output: &'a [f32],
    pub wanted: &'a [f32],
    pub map: ErrorMap,
}

/// Hands `sink` each of `inputs` compared with its target, or without `targets` with itself, in patches of this `side`.
pub(crate) fn compare_images(
    network: &Autoencoder,
    inputs: &dyn Dataset,
    targets: Option<&dyn Dataset>,
    side: usize,
    mut sink: impl FnMut(Compared) -> Result<()>,
) -> Result<()> {
    let (wanted, mut rows) = (network.model().preprocessing().output().scaled(targets.unwrap_or(inputs)), 0..);
    image_outputs(network, inputs, |shape, output| {
        check_shape("targets", wanted.shape(), shape)?;
        let wanted = &wanted.values(rows.next().unwrap_or_default())?;
        sink(Compared { shape, output, wanted, map: ErrorMap::new(shape, output, wanted, side) })
    })
}

/// Scores each image by its worst patch of this `side`.
pub(super) fn worst_patches(
    network: &Autoencoder,
    inputs: &dyn Dataset,
    targets: Option<&dyn Dataset>,
    side: usize,
) -> Result<Vec<Anomaly>> {
    let mut found = Vec::with_capacity(inputs.len());
    compare_images(network, inputs, targets, side, |Compared { output, wanted, map, .. }| {
        found.push(map.anomaly(output, wanted));
        Ok(())
    })?;
    Ok(found)
}
