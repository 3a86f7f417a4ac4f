//! How near two codes are.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::data::Dataset;
use crate::{Error, Result};

/// A way to compare codes. A cosine is 1 at best, and the others are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Distance {
    /// The cosine of the angle at the mean of the codes searched, so that what all of them share does not count.
    #[default]
    Centred,
    /// The cosine of the angle at the origin.
    Cosine,
    /// The length of the difference.
    Euclidean,
    /// How many values lie on different sides of their mean over the codes searched.
    Hamming,
}

impl Distance {
    const ALL: [Self; 4] = [Self::Centred, Self::Cosine, Self::Euclidean, Self::Hamming];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Centred => "centred",
            Self::Cosine => "cosine",
            Self::Euclidean => "euclidean",
            Self::Hamming => "hamming",
        }
    }
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Distance {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let wanted = name.to_lowercase().replace("centered", "centred");
        let names = Self::ALL.map(Self::name).join(", ");
        let unknown = || Error::Data(format!("there is no distance {name:?}; choose from {names}"));
        Self::ALL.into_iter().find(|distance| distance.name() == wanted).ok_or_else(unknown)
    }
}

/// A distance with its centre settled.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Space {
    pub distance: Distance,
    pub centre: Vec<f32>,
}

impl Space {
    pub fn around(items: &dyn Dataset, distance: Distance) -> Result<Self> {
        let mut sums = vec![0.0; items.shape().values()];
        if matches!(distance, Distance::Centred | Distance::Hamming) {
            for row in 0..items.len() {
                sums.iter_mut().zip(items.values(row)?).for_each(|(sum, value)| *sum += present(value));
            }
        }
        Ok(Self { distance, centre: sums.iter().map(|sum| (sum / items.len().max(1) as f64) as f32).collect() })
    }

    /// Appends `values` as the point that [`merit`](Self::merit) takes: as they are, of length 1, or as signs.
    pub fn place(&self, values: &[f32], points: &mut Vec<f64>) {
        let start = points.len();
        points.extend(values.iter().zip(&self.centre).map(|(&value, &centre)| present(value) - f64::from(centre)));
        let point = &mut points[start..];
        match self.distance {
            Distance::Centred | Distance::Cosine => {
                let length = dot(point, point).sqrt().max(f64::MIN_POSITIVE);
                point.iter_mut().for_each(|value| *value /= length);
            }
            Distance::Euclidean => {}
            Distance::Hamming => point.iter_mut().for_each(|value| *value = if *value > 0.0 { 1.0 } else { -1.0 }),
        }
    }

    /// Larger for nearer points.
    pub fn merit(&self, a: &[f64], b: &[f64]) -> f64 {
        // Adding zero makes one number of 0 and -0.
        0.0 + if self.distance == Distance::Euclidean {
            -0.5 * sum_of(a, b, |a, b| (a - b) * (a - b))
        } else {
            dot(a, b)
        }
    }

    pub fn score(&self, merit: f64) -> f64 {
        match self.distance {
            Distance::Centred | Distance::Cosine => merit.clamp(-1.0, 1.0),
            Distance::Euclidean => (2.0 * merit.abs()).sqrt(),
            Distance::Hamming => (self.centre.len() as f64 - merit) / 2.0,
        }
    }
}

/// Between two of `items`, which is twice their variance.
pub(super) fn mean_squared_distance(items: &dyn Dataset) -> Result<f64> {
    let (centre, mut sum) = (Space::around(items, Distance::Centred)?.centre, 0.0);
    for row in 0..items.len() {
        sum +=
            items.values(row)?.into_iter().zip(&centre).map(|(value, mean)| present(value - mean).powi(2)).sum::<f64>();
    }
    Ok(2.0 * sum / items.len().max(1) as f64)
}

/// A missing value counts as 0, as it does for a model.
pub(super) fn present(value: f32) -> f64 {
    if value.is_finite() { value.into() } else { 0.0 }
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum_of(a, b, |a, b| a * b)
}

/// Four running sums let the compiler use vectors.
fn sum_of(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<4>(), b.as_chunks::<4>(), [0.0; 4]);
    for (a, b) in a.iter().zip(b) {
        sums = [0, 1, 2, 3].map(|lane| sums[lane] + term(a[lane], b[lane]));
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum::<f64>()
}
