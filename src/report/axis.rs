//! Picks one of plotters' scales to fit any values: none, one, equal ones, non-positive ones, or a very wide range.

use std::ops::Range;

use plotters::coord::combinators::{IntoLogRange, LogCoord};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

use super::{calendar, finite_range};

const MOST_TICKS: usize = 9;
/// The room left at each end, as a share of the values' spread.
const PADDING: f64 = 0.04;

#[derive(Clone, Debug)]
pub(super) struct Axis {
    low: f64,
    high: f64,
    spacing: Spacing,
    most_ticks: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Spacing {
    Even,
    /// Even, with ticks at whole numbers only.
    Whole,
    Logarithmic,
    /// Even, in seconds since 1970.
    Dates,
}

impl Axis {
    /// An evenly spaced axis that shows all the finite `values`.
    pub(super) fn linear(values: impl IntoIterator<Item = f64>) -> Self {
        // Within f32's range no spread overflows. Larger values are drawn at the end.
        let within = |value: f64| value.clamp(f32::MIN.into(), f32::MAX.into());
        let (low, high) = finite_range(values).map_or((0.0, 1.0), |(low, high)| (within(low), within(high)));
        let magnitude = low.abs().max(high.abs());
        let padding = match high - low {
            spread if spread > (magnitude * 1e-6).max(1e-40) => spread * PADDING,
            _ if magnitude > 1e-40 => magnitude * 0.1,
            _ => 1.0,
        };
        Self { low: low - padding, high: high + padding, spacing: Spacing::Even, most_ticks: MOST_TICKS }
    }

    /// As [`Self::linear`], but with no tick between whole numbers if the values are such, as epochs are.
    pub(super) fn counting(values: impl Iterator<Item = f64> + Clone) -> Self {
        let whole = values.clone().all(|value| value.fract() == 0.0);
        Self { spacing: if whole { Spacing::Whole } else { Spacing::Even }, ..Self::linear(values) }
    }

    /// A logarithmic axis if the values are positive and span a factor of ten; otherwise a linear one.
    pub(super) fn logarithmic_if_wide(values: impl IntoIterator<Item = f64>) -> Self {
        match finite_range(values) {
            Some((low, high)) if low > 1e-40 && high < 1e40 && high >= 10.0 * low => {
                let padding = (high / low).powf(PADDING);
                Self { low: low / padding, high: high * padding, spacing: Spacing::Logarithmic, most_ticks: MOST_TICKS }
            }
            range => Self::linear(range.into_iter().flat_map(<[f64; 2]>::from)),
        }
    }

    /// The same linear axis with fewer ticks, for a small plot.
    pub(super) fn with_ticks(self, most_ticks: usize) -> Self {
        Self { most_ticks, ..self }
    }

    /// An axis of seconds since 1970, with ticks at round times.
    pub(super) fn dates(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = finite_range(values).unwrap_or_default();
        let padding = ((high - low) * PADDING / 4.0).max(1e-3);
        Self { low: low - padding, high: high + padding, spacing: Spacing::Dates, most_ticks: MOST_TICKS }
    }

    pub(super) fn is_logarithmic(&self) -> bool {
        self.spacing == Spacing::Logarithmic
    }

    pub(super) fn tick_labels(&self) -> Vec<String> {
        self.ticks().into_iter().map(tick_label).collect()
    }

    fn ticks(&self) -> Vec<f64> {
        if self.spacing == Spacing::Dates {
            return calendar::ticks(self.range());
        }
        if self.is_logarithmic() {
            // plotters marks powers of ten, of which a loss curve often passes only one.
            let is_crowded = self.high / self.low > 10f64.powf(self.most_ticks as f64 / 3.0);
            let digits: &[f64] = if is_crowded { &[1.0] } else { &[1.0, 2.0, 5.0] };
            let powers = LogCoord::from((self.low / 10.0..self.high).log_scale()).key_points(self.most_ticks);
            let ticks = powers.into_iter().flat_map(|power| digits.iter().map(move |digit| digit * power));
            return ticks.filter(|tick| self.range().contains(tick)).collect();
        }
        // Its sums can miss zero by a rounding error, which a label would show.
        let snapped = |tick: f64| if tick.abs() < (self.high - self.low) * 1e-9 { 0.0 } else { tick };
        let ticks = RangedCoordf64::from(self.range()).key_points(self.most_ticks).into_iter().map(snapped);
        ticks.filter(|&tick| self.spacing == Spacing::Even || (tick as f32).fract() == 0.0).collect()
    }
}

/// A tick's number, without the noise in the last digits of a product such as 3 * 0.1.
fn tick_label(value: f64) -> String {
    let value = value as f32;
    if value == 0.0 || (1e-4..1e7).contains(&value.abs()) { format!("{value}") } else { format!("{value:e}") }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        let value = value.clamp(self.low, self.high);
        match self.is_logarithmic() {
            true => LogCoord::from(self.range().log_scale()).map(&value, pixels),
            false => RangedCoordf64::from(self.range()).map(&value, pixels),
        }
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks() }
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        if self.spacing == Spacing::Dates { calendar::label(*value, self.range()) } else { tick_label(*value) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> String {
        axis.tick_labels().join(" ")
    }

    #[test]
    fn ticks_are_round_numbers() {
        assert_eq!(labels(&Axis::linear([0.0, 0.5, f64::NAN])), "0 0.1 0.2 0.3 0.4 0.5");
        assert_eq!(labels(&Axis::linear([-0.3, 0.3])), "-0.3 -0.2 -0.1 0 0.1 0.2 0.3");
        assert_eq!(labels(&Axis::counting([1.0, 2.0].into_iter())), "1 2");
        assert_eq!(labels(&Axis::counting([1.0].into_iter())), "1");
        assert_eq!(labels(&Axis::logarithmic_if_wide([4.0, 120.0])), "5 10 20 50 100");
        assert_eq!(labels(&Axis::logarithmic_if_wide([1e-6, 1e-1])), "1e-6 1e-5 0.0001 0.001 0.01 0.1");
        assert_eq!(labels(&Axis::logarithmic_if_wide([-100.0, 400.0])), "-100 0 100 200 300 400");
    }
}
