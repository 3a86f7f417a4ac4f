//! Working out scales from the training rows.

use super::{Dataset, Scale, Scaling, Transform};
use crate::{Result, Shape};

/// Values that differ by no more than this many roundings are one value.
const ROUNDINGS: f64 = 4.0;
/// Images up to this size are not taken for photographs.
const SMALL_SIDE: usize = 64;
/// Data is bounded, as ink on paper is, if this share of its values lies at the very ends of its range, and its
/// standard deviation is at least this share of the range.
const PILED_SHARE: f64 = 0.2;
const LEAST_CONTRAST: f64 = 0.1;
/// Fewer features than this are measurements of their own, however alike their ranges are.
const MANY_FEATURES: usize = 64;
/// The standard deviations at which a dictionary's biases learn well at the usual rates.
const KEPT_SPREAD: std::ops::Range<f64> = 0.01..1000.0;

/// What a recipe needs of [`Scaling::Auto`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// The values must lie in [0, 1].
    pub unit_range: bool,
    /// Data that fills [0, 1] stays as it is, since the recipe's settings are meant for such data.
    pub keeps_unit_data: bool,
    /// Pixels stay as they are, however dim.
    pub keeps_pixels: bool,
    /// So do the pixels of photographs, and only those.
    pub keeps_photographs: bool,
    /// All features share one scale, and get none unless their spread is far from 1.
    pub keeps_directions: bool,
}

/// Running statistics. The sums are taken about the first value, so that a large offset costs them no digits.
#[derive(Clone, Copy)]
pub(super) struct Moments {
    count: f64,
    first: f64,
    sum: f64,
    squares: f64,
    /// The least and the greatest value, and how often each occurs.
    ends: [f64; 2],
    piles: [f64; 2],
    whole: bool,
    /// Whether every value is an `f32`.
    narrow: bool,
}

impl Moments {
    pub const EMPTY: Self = Self {
        count: 0.0,
        first: 0.0,
        sum: 0.0,
        squares: 0.0,
        ends: [f64::MAX, f64::MIN],
        piles: [0.0; 2],
        whole: true,
        narrow: true,
    };

    /// NaN is left out.
    pub fn add(&mut self, value: f64) {
        if value.is_nan() {
            return;
        }
        if self.count == 0.0 {
            self.first = value;
        }
        self.count += 1.0;
        self.sum += value - self.first;
        self.squares += (value - self.first).powi(2);
        self.reach([value; 2], [1.0; 2]);
        self.whole &= value == f64::from(value as i32);
        self.narrow &= value == f64::from(value as f32);
    }

    fn reach(&mut self, ends: [f64; 2], piles: [f64; 2]) {
        for (end, is_beyond) in [ends[0] < self.ends[0], ends[1] > self.ends[1]].into_iter().enumerate() {
            if is_beyond {
                (self.ends[end], self.piles[end]) = (ends[end], 0.0);
            }
            self.piles[end] += if ends[end] == self.ends[end] { piles[end] } else { 0.0 };
        }
    }

    pub fn join(mut self, other: &Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { *other } else { self };
        }
        let shift = other.first - self.first;
        self.count += other.count;
        self.squares += other.squares + shift * (2.0 * other.sum + other.count * shift);
        self.sum += other.sum + other.count * shift;
        self.reach(other.ends, other.piles);
        Self { whole: self.whole && other.whole, narrow: self.narrow && other.narrow, ..self }
    }

    /// The least and the greatest value, as far as `f32` reaches.
    pub fn range(&self) -> Option<[f32; 2]> {
        (self.count > 0.0).then(|| self.ends.map(|value| (value as f32).clamp(f32::MIN, f32::MAX)))
    }

    #[cfg(feature = "files")]
    pub fn is_whole(&self) -> bool {
        self.whole
    }

    fn width(&self) -> f64 {
        (self.ends[1] - self.ends[0]).max(0.0)
    }

    fn deviation(&self) -> f64 {
        (self.squares / self.count - (self.sum / self.count).powi(2)).max(0.0).sqrt()
    }

    fn is_constant(&self) -> bool {
        let rounding = if self.narrow { f64::from(f32::EPSILON) } else { 16.0 * f64::EPSILON };
        self.width() <= if self.whole { 0.0 } else { ROUNDINGS * rounding * self.ends[0].abs() }
    }

    fn is_bounded(&self) -> bool {
        self.piles[0] + self.piles[1] >= PILED_SHARE * self.count && self.deviation() >= LEAST_CONTRAST * self.width()
    }

    fn fills_unit_range(&self) -> bool {
        self.ends[0] >= 0.0 && self.ends[1] <= 1.0 && self.width() >= 0.9 && self.deviation() >= LEAST_CONTRAST
    }

    /// A constant keeps its unit.
    pub fn scale(&self, scaling: Scaling) -> Scale {
        let (offset, spread) = match scaling {
            Scaling::Pixels => return Scale { offset: 0.0, spread: 255.0 },
            _ if self.count == 0.0 => return Scale::IDENTITY,
            Scaling::None => return Scale::IDENTITY,
            Scaling::Standardize | Scaling::Auto => (self.first + self.sum / self.count, self.deviation()),
            Scaling::MinMax => (self.ends[0], self.width()),
        };
        Scale { offset, spread: if spread > 0.0 && !self.is_constant() { spread } else { 1.0 } }
    }
}

impl Scale {
    /// Whether values so far apart in the model's units are those of a column that was fitted as constant.
    pub(crate) fn is_rounding(self, gap: f64) -> bool {
        self.spread == 1.0 && gap <= ROUNDINGS * f64::from(f32::EPSILON) * self.offset.abs()
    }
}

impl Transform {
    /// Whether examples of this `shape` are large images, or patches of such.
    pub(crate) fn holds_photographs(&self, shape: Shape) -> bool {
        self.patches || shape.size().is_some_and(|[height, width]| height.min(width) > SMALL_SIDE)
    }

    /// The way to scale data like `training`, which is in its own units, for a model that is trained in memory.
    pub fn fit(training: &dyn Dataset, scaling: Scaling) -> Result<Self> {
        let mut transform = Self { image: training.shape().size().map(|_| training.shape()), ..Self::default() };
        transform.fit_in_memory(training, Some(scaling), Needs::default()).map(|()| transform)
    }

    /// [`fit_to`](Self::fit_to) for rows that no reader has prepared.
    pub(crate) fn fit_in_memory(&mut self, training: &dyn Dataset, asked: Option<Scaling>, needs: Needs) -> Result<()> {
        self.fit_to(&Self { in_f64: true, ..Self::default() }.scaled(training), asked, needs).map(drop)
    }

    /// New automatic scales, if under these the `training` rows are out of a model's reach or far from its usual size.
    #[cfg(feature = "report")]
    pub(crate) fn refitted(&self, training: &dyn Dataset, needs: Needs) -> Result<Option<Self>> {
        const FAR: f64 = 16.0;
        if !self.is_transparent() {
            return Ok(None);
        }
        let mut all = Moments::EMPTY;
        for row in 0..training.len() {
            training.values(row)?.into_iter().for_each(|value| all.add(value.into()));
        }
        let suits = match needs.unit_range {
            true => all.ends[0] >= -0.1 && all.ends[1] <= 1.1 && all.width() >= 1.0 / FAR,
            false => {
                all.scale(Scaling::Standardize).offset.abs() <= FAR && (1.0 / FAR..=FAR).contains(&all.deviation())
            }
        };
        if suits || all.is_constant() {
            return Ok(None);
        }
        let mut own = Self { scales: Vec::new(), ..self.clone() };
        own.fit_to(&own.scaled(training), self.scaling, needs)?;
        Ok(Some(own))
    }

    /// Works out the range and the scales of arrays and images, and gives a sentence on any scaling.
    pub(super) fn fit_to(
        &mut self,
        training: &dyn Dataset,
        asked: Option<Scaling>,
        needs: Needs,
    ) -> Result<Option<String>> {
        let shape = training.shape();
        let (mut each, mut values) = (vec![Moments::EMPTY; shape.channels()], vec![0.0; shape.values()]);
        for row in 0..training.len() {
            training.read_f64(row, 0, &mut values)?;
            for (moments, run) in each.iter_mut().zip(values.chunks(shape.values() / shape.channels())) {
                run.iter().for_each(|&value| moments.add(value));
            }
        }
        let all = each.iter().fold(Moments::EMPTY, Moments::join);
        (self.range, self.whole, self.in_f64) = (all.range(), all.whole, true);

        let is_kept = (needs.keeps_pixels && self.pixels) || (needs.keeps_unit_data && all.fills_unit_range());
        let is_kept = is_kept || (needs.keeps_photographs && self.holds_photographs(shape));
        let is_kept =
            is_kept || (needs.keeps_directions && !needs.unit_range && KEPT_SPREAD.contains(&all.deviation()));
        let is_image = shape.size().is_some();
        let (scaling, is_shared) = match asked {
            Some(scaling @ (Scaling::Standardize | Scaling::MinMax)) => (scaling, false),
            Some(Scaling::Auto) if !is_kept => {
                let is_shared = self.pixels || needs.keeps_directions || share_a_unit(&each, &all, is_image);
                let is_bounded = needs.unit_range || (is_shared && all.is_bounded());
                (if is_bounded { Scaling::MinMax } else { Scaling::Standardize }, is_shared)
            }
            _ => return Ok(None),
        };
        self.scaling = asked;
        if !is_shared {
            self.scales = each.iter().map(|moments| moments.scale(scaling)).collect();
            return Ok(Some(describe(scaling, if is_image { "channel" } else { "feature" })));
        }
        let scale @ Scale { offset, spread } = all.scale(scaling);
        if scale == Scale::IDENTITY {
            return Ok(None);
        }
        self.scales = vec![scale; if is_image { shape.channels() } else { 1 }];
        let [offset, spread, end] = [offset, spread, offset + spread].map(|value| value as f32);
        Ok(Some(match scaling {
            Scaling::MinMax => format!("The model sees the training range, {offset} to {end}, as 0 to 1."),
            _ => format!("The model sees values standardised by their mean {offset} and standard deviation {spread}."),
        }))
    }
}

/// Whether every channel, or most of many features, spans much of the range of all.
fn share_a_unit(each: &[Moments], all: &Moments, is_image: bool) -> bool {
    let wide = each.iter().filter(|own| 2.0 * own.width() >= all.width()).count();
    if is_image { wide == each.len() } else { each.len() >= MANY_FEATURES && 2 * wide >= each.len() }
}

/// What `scaling` did to each `unit`, for the summary.
pub(super) fn describe(scaling: Scaling, unit: &str) -> String {
    match scaling {
        Scaling::None => "Values are used as they are.".into(),
        Scaling::Pixels => "Values are divided by 255.".into(),
        Scaling::Standardize | Scaling::Auto => {
            format!("Each {unit} is standardised to mean 0 and standard deviation 1.")
        }
        Scaling::MinMax => format!("Each {unit} is scaled from its range to [0, 1]."),
    }
}
