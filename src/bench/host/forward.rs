//! From one example to some pixels of its output.

use std::collections::{BTreeMap, BTreeSet};

use super::wiring::{side_level, taps};
use super::{Network, activate, pixels};

/// The channels of some pixels.
pub(super) type Pixels = BTreeMap<usize, Vec<f64>>;

/// All that was computed on the way.
pub(super) struct Trace<'a> {
    pub network: &'a Network<'a>,
    /// By level.
    pub values: Vec<Pixels>,
    /// By stage, before its activation.
    pub sums: Vec<Pixels>,
}

impl Network<'_> {
    /// These `wanted` pixels of the output for `input`, each value beside its index in channel, height, width order.
    pub fn outputs(&self, input: &[f32], wanted: BTreeSet<usize>) -> Vec<(usize, f64)> {
        let (count, output) = (pixels(self.layers.output()), self.trace(input, wanted).values.pop());
        let indexed = |(pixel, values): (usize, Vec<f64>)| (pixel..).step_by(count).zip(values);
        output.into_iter().flatten().flat_map(indexed).collect()
    }

    pub(super) fn trace(&self, input: &[f32], wanted: BTreeSet<usize>) -> Trace<'_> {
        let (needed, count) = (self.receptive_fields(wanted), pixels(self.layers.input));
        let read = |&pixel: &usize| (pixel, input[pixel..].iter().step_by(count).copied().map(f64::from).collect());
        let mut trace = Trace { network: self, values: vec![needed[0].iter().map(read).collect()], sums: Vec::new() };
        for (index, stage) in self.layers.stages.iter().enumerate() {
            let offsets = trace.offsets(stage);
            let sums: Pixels =
                needed[index + 1].iter().map(|&at| (at, trace.sum(index, at, offsets.clone()))).collect();
            let activated = |sums: &Vec<f64>| sums.iter().map(|&sum| activate(stage.activation, sum)).collect();
            trace.values.push(sums.iter().map(|(&pixel, sums)| (pixel, activated(sums))).collect());
            trace.sums.push(sums);
        }
        trace
    }

    /// The pixels of each level that the `wanted` ones of the last depend on.
    fn receptive_fields(&self, wanted: BTreeSet<usize>) -> Vec<BTreeSet<usize>> {
        let mut needed = vec![BTreeSet::new(); self.layers.stages.len()];
        needed.push(wanted);
        for (index, stage) in self.layers.stages.iter().enumerate().rev() {
            let read = needed[index + 1].iter().flat_map(|&pixel| taps(&self.layers, stage, pixel));
            let sources: BTreeSet<_> = read.map(|(_, source)| source).collect();
            side_level(stage).into_iter().chain([index]).for_each(|level| needed[level].extend(&sources));
        }
        needed
    }
}

impl Trace<'_> {
    /// Adds all that `pixel` of a stage is made of to `sums`.
    fn sum(&self, index: usize, pixel: usize, mut sums: Vec<f64>) -> Vec<f64> {
        let (layers, kernel) = (&self.network.layers, &self.network.kernels[index]);
        if kernel.is_empty() {
            for (channel, term) in self.terms(index, pixel) {
                sums[channel] += term.factor * self.values[term.level][&term.pixel][term.channel];
            }
            return sums;
        }
        for (tap, source) in taps(layers, &layers.stages[index], pixel) {
            let source = &self.values[index][&source];
            let rows = kernel[tap * sums.len() * source.len()..].chunks_exact(source.len());
            for (sum, row) in sums.iter_mut().zip(rows) {
                *sum += dot(row, source);
            }
        }
        sums
    }
}

/// Four sums side by side, so that an addition need not wait for the one before.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a_fours, a_rest), (b_fours, b_rest), mut sums) = (a.as_chunks::<4>(), b.as_chunks::<4>(), [0.0; 4]);
    for (a, b) in a_fours.iter().zip(b_fours) {
        sums = [sums[0] + a[0] * b[0], sums[1] + a[1] * b[1], sums[2] + a[2] * b[2], sums[3] + a[3] * b[3]];
    }
    a_rest.iter().zip(b_rest).fold(sums[0] + sums[1] + sums[2] + sums[3], |sum, (a, b)| sum + a * b)
}
