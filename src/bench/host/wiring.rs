//! Which earlier values each value of a stage is made from. Pixels are numbered row by row.

use super::forward::Trace;
use super::{Layers, Operation, Stage, pixels};
use crate::{Pair, Window};

/// One value of one level, times a factor.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub level: usize,
    pub pixel: usize,
    pub channel: usize,
    pub factor: f64,
}

/// Each tap of `window` for which `along` gives a row and a column, with that pixel in an image of `width`.
fn slide(window: Window, width: usize, along: impl Fn(usize, usize) -> Option<usize>) -> Vec<(usize, usize)> {
    let pixel = |tap: usize| Some(along(0, tap / window.kernel[1])? * width + along(1, tap % window.kernel[1])?);
    (0..window.taps()).filter_map(|tap| Some((tap, pixel(tap)?))).collect()
}

fn place(pixel: usize, [_, width]: Pair) -> Pair {
    [pixel / width, pixel % width]
}

/// The large image's pixels under the window at this `pixel` of the small one.
fn covered(window: Window, pixel: usize) -> Vec<(usize, usize)> {
    let at = place(pixel, window.small);
    slide(window, window.large[1], |axis, tap| {
        let padded = at[axis] * window.stride[axis] + tap * window.dilation[axis];
        padded.checked_sub(window.padding[axis]).filter(|&at| at < window.large[axis])
    })
}

/// The inverse of [`covered`].
fn covering(window: Window, pixel: usize) -> Vec<(usize, usize)> {
    let at = place(pixel, window.large);
    slide(window, window.small[1], |axis, tap| {
        let start = (at[axis] + window.padding[axis]).checked_sub(tap * window.dilation[axis])?;
        Some(start / window.stride[axis]).filter(|&at| at < window.small[axis] && start % window.stride[axis] == 0)
    })
}

/// The taps of `stage` for one `pixel` of its output, each with the pixel of its input that it reads.
pub(super) fn taps(layers: &Layers, stage: &Stage, pixel: usize) -> Vec<(usize, usize)> {
    match stage.operation {
        Operation::Dense | Operation::Reshape => (0..pixels(stage.input)).map(|pixel| (pixel, pixel)).collect(),
        Operation::Conv(window) | Operation::MaxPool(window) | Operation::AvgPool(window) => covered(window, pixel),
        Operation::Deconv(window) => covering(window, pixel),
        Operation::Unpool { pool } => match layers.stages[pool].operation {
            Operation::MaxPool(window) => covering(window, pixel),
            _ => Vec::new(),
        },
        Operation::Repeat { scale, offset } => {
            let [from, to] = [stage.input, stage.output].map(|shape| shape.size().unwrap_or([1; 2]));
            let [y, x] = [0, 1].map(|axis| ((place(pixel, to)[axis] + offset[axis]) / scale[axis]).min(from[axis] - 1));
            vec![(0, y * from[1] + x)]
        }
        Operation::Concat(_) | Operation::Add(_) | Operation::BatchNorm { .. } | Operation::Dropout => vec![(0, pixel)],
    }
}

/// A further level at which `stage` needs the pixels of its taps.
pub(super) fn side_level(stage: &Stage) -> Option<usize> {
    match stage.operation {
        Operation::Concat(source) | Operation::Add(source) => Some(source),
        Operation::Unpool { pool } => Some(pool + 1),
        _ => None,
    }
}

impl Trace<'_> {
    /// For each channel of a max pool's `pixel`, the input pixel that holds the first maximum.
    pub(super) fn winners(&self, pool: usize, pixel: usize) -> Vec<usize> {
        let (layers, mut best) = (&self.network.layers, Vec::<(usize, f64)>::new());
        for (_, source) in taps(layers, &layers.stages[pool], pixel) {
            for (channel, &value) in self.values[pool][&source].iter().enumerate() {
                match best.get_mut(channel) {
                    Some(best) if value > best.1 => *best = (source, value),
                    Some(_) => {}
                    None => best.push((source, value)),
                }
            }
        }
        best.into_iter().map(|(source, _)| source).collect()
    }

    /// What the channels of `pixel` add up at a stage without a kernel, each term beside its channel.
    pub(super) fn terms(&self, index: usize, pixel: usize) -> Vec<(usize, Term)> {
        let stage = &self.network.layers.stages[index];
        let (sources, channels) = (taps(&self.network.layers, stage, pixel), stage.output.channels());
        let term = |level, pixel, channel| Term { level, pixel, channel, factor: 1.0 };
        let copies = |level, source, count| (0..count).map(move |channel| (channel, term(level, source, channel)));
        let of_sources = sources.iter().flat_map(|&(_, source)| copies(index, source, stage.input.channels()));
        match stage.operation {
            Operation::MaxPool(_) => {
                let winners = self.winners(index, pixel).into_iter().enumerate();
                winners.map(|(channel, source)| (channel, term(index, source, channel))).collect()
            }
            Operation::AvgPool(window) => {
                of_sources.map(|(to, term)| (to, Term { factor: 1.0 / window.taps() as f64, ..term })).collect()
            }
            Operation::Unpool { pool } => {
                let won = |&(_, source): &(usize, usize)| {
                    let winners = self.winners(pool, source);
                    copies(index, source, channels).filter(move |&(channel, _)| winners[channel] == pixel)
                };
                sources.iter().flat_map(won).collect()
            }
            Operation::Reshape => {
                let (from, to) = (pixels(stage.input), pixels(stage.output));
                (0..channels).map(|c| (c, term(index, (c * to + pixel) % from, (c * to + pixel) / from))).collect()
            }
            Operation::Concat(source) => {
                let own = stage.input.channels();
                of_sources.chain(copies(source, pixel, channels - own).map(|(c, t)| (own + c, t))).collect()
            }
            Operation::Add(source) => of_sources.chain(copies(source, pixel, channels)).collect(),
            Operation::BatchNorm { epsilon } => {
                let gains = self.norm_gains(stage, epsilon);
                of_sources.map(|(to, term)| (to, Term { factor: gains[to], ..term })).collect()
            }
            Operation::Repeat { .. } | Operation::Dropout => of_sources.collect(),
            Operation::Dense | Operation::Conv(_) | Operation::Deconv(_) => Vec::new(),
        }
    }

    /// What each channel of `stage` is before any term is added.
    pub(super) fn offsets(&self, stage: &Stage) -> Vec<f64> {
        let mut offsets = match stage.bias {
            true => self.network.tensor(stage, "bias").iter().copied().map(f64::from).collect(),
            false => vec![0.0; stage.output.channels()],
        };
        if let Operation::BatchNorm { epsilon } = stage.operation {
            let means = self.network.tensor(stage, "running_mean").iter().zip(self.norm_gains(stage, epsilon));
            offsets.iter_mut().zip(means).for_each(|(offset, (&mean, gain))| *offset -= f64::from(mean) * gain);
        }
        offsets
    }

    fn norm_gains(&self, stage: &Stage, epsilon: f32) -> Vec<f64> {
        let pairs = self.network.tensor(stage, "weight").iter().zip(self.network.tensor(stage, "running_var"));
        pairs
            .map(|(&weight, &variance)| f64::from(weight) / (f64::from(variance) + f64::from(epsilon)).sqrt())
            .collect()
    }
}
