//! Padding and resizing, as the weighted input positions that each output position adds up.

use super::{Border, Filter};

pub(super) type Taps = Vec<Vec<(usize, f32)>>;

/// The sharpness of cubic interpolation, as PyTorch has it.
const CUBIC: f64 = -0.75;

/// One input position for each output position.
pub(super) fn copies(positions: impl Iterator<Item = usize>) -> Taps {
    positions.map(|position| vec![(position, 1.0)]).collect()
}

impl Border {
    /// The position within an axis of `len` that stands for `at`. A mirror image is mirrored again as often as needed.
    pub(crate) fn source(self, at: i64, len: usize) -> usize {
        let last = len as i64 - 1;
        (match self {
            Self::Zeros | Self::Replicate => at.clamp(0, last),
            Self::Reflect => last - (at.rem_euclid((2 * last).max(1)) - last).abs(),
            Self::Circular => at.rem_euclid(last + 1),
        }) as usize
    }
}

/// From an axis of `from` to one of `to`, which is `scale` times as long.
pub(super) fn resizing([from, to]: [usize; 2], scale: Option<f64>, filter: Filter, aligns_corners: bool) -> Taps {
    let step = scale.map_or(from as f64 / to as f64, f64::recip);
    let interpolate = |at: usize, radius: i64, weight: fn(f64) -> f64| {
        let centre = match aligns_corners {
            true => at as f64 * (from - 1) as f64 / (to - 1).max(1) as f64,
            false => ((at as f64 + 0.5) * step - 0.5).clamp(-1.0, from as f64),
        };
        let near = (1 - radius..=radius).map(|offset| centre.floor() as i64 + offset);
        near.map(|tap| (Border::Replicate.source(tap, from), weight((tap as f64 - centre).abs()) as f32)).collect()
    };
    let taps_of = |at: usize| match filter {
        Filter::Nearest if scale.is_none() => vec![(at * from / to, 1.0)],
        Filter::Nearest => vec![(((at as f64 * step) as usize).min(from - 1), 1.0)],
        Filter::Bilinear => interpolate(at, 1, |distance| 1.0 - distance),
        Filter::Bicubic => interpolate(at, 2, |x| match x <= 1.0 {
            true => ((CUBIC + 2.0) * x - CUBIC - 3.0) * x * x + 1.0,
            false => CUBIC * (((x - 5.0) * x + 8.0) * x - 4.0),
        }),
        Filter::Bins => {
            let bin = at * from / to..(at + 1) * from / to;
            bin.clone().map(|tap| (tap, 1.0 / bin.len() as f32)).collect()
        }
    };
    (0..to).map(taps_of).collect()
}
