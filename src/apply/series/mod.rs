//! A score for each row of a time series.
//!
//! Each sensor has four signs of a fault, each divided by what normal rows seldom pass. A row's score is the largest.

mod alarms;
mod expected;
mod flats;
mod signs;
mod usual;

pub(crate) use alarms::{drifts, episodes};
pub(crate) use expected::{Overlap, expected, filled};
use serde::Serialize;
pub(crate) use signs::Sensor;
pub(crate) use usual::Usual;

use crate::Result;
use crate::data::Windows;
use crate::model::UsualSensor;
use crate::network::Autoencoder;

/// A score that is plainly a fault. Rows above it do not count as normal when the threshold is set.
const PLAIN_FAULT: f32 = 2.0;
/// How many sensors are named for a row.
const BLAMED: usize = 3;

/// How a sensor is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Symptom {
    /// This row's value is far from what the model expects.
    Value,
    /// The values round this row are, on average.
    Pattern,
    /// The values round this row are higher or lower than in training.
    Level,
    /// The sensor has stayed still for far longer than it did in training.
    Flat,
}

impl std::fmt::Display for Symptom {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Value => "odd value",
            Self::Pattern => "odd pattern",
            Self::Level => "odd level",
            Self::Flat => "flat line",
        })
    }
}

/// One sensor's largest sign at one place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blame {
    pub score: f32,
    pub sensor: u32,
    pub symptom: Symptom,
}

/// What a model makes of each place of a series.
pub(crate) struct Assessment {
    /// The values that it expects, laid out as the series' own.
    pub expected: Vec<f32>,
    /// The sensors with the largest signs, worst first. A place without values has none.
    pub blames: Vec<[Option<Blame>; BLAMED]>,
}

impl Assessment {
    /// Scores the places that `windows` cover.
    pub fn new(network: &Autoencoder, windows: &Windows, usual: &[UsualSensor]) -> Result<Self> {
        let sensors = Sensor::all(network.model());
        let expected = expected(network, windows, &sensors, usual)?;
        let mut blames = vec![[None; BLAMED]; windows.timeline().len()];
        for ((sensor, usual), number) in sensors.iter().zip(usual).zip(0..) {
            for (worst, sign) in blames.iter_mut().zip(sensor.signs(windows, &expected).judged(usual)) {
                let Some((score, symptom)) = sign else { continue };
                if let Some(rank) = worst.iter().position(|it: &Option<Blame>| it.is_none_or(|it| it.score < score)) {
                    worst[rank..].rotate_right(1);
                    worst[rank] = Some(Blame { score, sensor: number, symptom });
                }
            }
        }
        Ok(Self { expected, blames })
    }

    /// Each place's score, or NaN if it has no value.
    pub fn scores(&self) -> Vec<f32> {
        self.blames.iter().map(|worst| worst[0].map_or(f32::NAN, |blame| blame.score)).collect()
    }
}
