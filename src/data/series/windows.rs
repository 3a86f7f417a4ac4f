//! Windows over a series, cut as they are read.

use std::sync::Arc;

use super::{Timeline, Times};
use crate::data::examples::check_read;
use crate::data::{Dataset, Encoding, Labels, Scale};
use crate::{Result, Shape};

/// What is known of a series' rows besides their values.
#[derive(Debug)]
#[cfg_attr(not(feature = "report"), expect(dead_code))]
pub(crate) struct Series {
    pub timeline: Timeline,
    pub times: Option<Times>,
    /// Each row's time as the file spells it, or else its id.
    pub names: Option<Vec<String>>,
    pub labels: Option<Labels>,
}

/// Overlapping windows over a time series, which is held once. Each is `[values of a row, rows]`.
#[derive(Clone, Debug)]
pub struct Windows {
    pub(crate) series: Arc<Series>,
    /// The first place of each window.
    pub(crate) starts: Arc<[usize]>,
    /// One channel after another, each with a value or NaN for every place.
    pub(crate) values: Arc<[f32]>,
    has_missing: bool,
    scales: Vec<Scale>,
}

impl Windows {
    /// The windows from `starts`, over `values` that have been through `scales`.
    pub(crate) fn new(series: Arc<Series>, starts: Arc<[usize]>, values: Arc<[f32]>, scales: &[Scale]) -> Self {
        Self { has_missing: values.iter().any(|value| value.is_nan()), series, starts, values, scales: scales.into() }
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        &self.series.timeline
    }

    /// Those with these numbers.
    pub(crate) fn pick(&self, windows: &[usize]) -> Self {
        Self { starts: windows.iter().map(|&window| self.starts[window]).collect(), ..self.clone() }
    }

    /// Every window of its series.
    #[cfg(feature = "report")]
    pub(crate) fn all(&self) -> Self {
        Self { starts: self.timeline().starts().into(), ..self.clone() }
    }

    /// The same windows over other `values`.
    #[cfg(feature = "report")]
    pub(crate) fn with_values(&self, values: Vec<f32>) -> Self {
        Self::new(self.series.clone(), self.starts.clone(), values.into(), &self.scales)
    }

    /// The windows before and after the cut that holds out a `share` of the time. Those across it are in neither.
    pub(crate) fn split(&self, share: f64) -> (Vec<usize>, Vec<usize>) {
        let (is_held, last) = (self.timeline().held_out(share), self.timeline().window - 1);
        let side = |held: bool| {
            let ends = |window: usize| [0, last].map(|offset| is_held[self.starts[window] + offset]);
            Vec::from_iter((0..self.len()).filter(|&window| ends(window) == [held; 2]))
        };
        match (side(false), side(true)) {
            (training, _) if training.is_empty() => ((0..self.len()).collect(), Vec::new()),
            both => both,
        }
    }
}

impl Dataset for Windows {
    fn len(&self) -> usize {
        self.starts.len()
    }

    fn shape(&self) -> Shape {
        Shape::Sequence { channels: self.values.len() / self.timeline().len(), length: self.timeline().window }
    }

    fn encoding(&self) -> Encoding {
        Encoding::Float
    }

    fn has_missing(&self) -> bool {
        self.has_missing
    }

    fn scales(&self) -> &[Scale] {
        &self.scales
    }

    // `is_fixed` stays false, or training would keep a copy of every window on the device.

    fn windows(&self) -> Option<Windows> {
        Some(self.clone())
    }

    fn read(&self, row: usize, _draw: u64, out: &mut [u8]) -> Result<()> {
        check_read(self, row, out)?;
        let (start, line) = (self.starts[row], self.timeline());
        for (out, channel) in out.chunks_exact_mut(4 * line.window).zip(self.values.chunks_exact(line.len())) {
            out.copy_from_slice(bytemuck::cast_slice(&channel[start..start + line.window]));
        }
        Ok(())
    }
}
