//! What each sensor of a time series is like when nothing is wrong.
//!
//! Model files hold this as JSON. Fields may be added, with defaults that keep old files' meaning, but never renamed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Model;

const KEY: &str = "usual_sensors";

/// The sizes that a sensor's normal rows seldom pass, in the model's units.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct UsualSensor {
    /// The error of one row.
    pub error: f32,
    /// The mean error of half a window.
    pub lasting_error: f32,
    /// The usual mean of a window, and how far from that such means lie. A trend or a category has neither.
    pub level: Option<[f32; 2]>,
    /// The least and the greatest value that the model is shown at first.
    pub range: Option<[f32; 2]>,
    /// If it rose or fell throughout training, its lowest and highest level there.
    pub trend: Option<[f32; 2]>,
    /// How long it stays within bands of several widths.
    pub flats: Vec<UsualFlats>,
}

/// The most rows for which a sensor may stay within a band.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct UsualFlats {
    /// The band's width.
    pub band: f32,
    /// The rows, at any level.
    pub rows: usize,
    /// The levels at which it often rests for longer, such as zero at night, each with its rows.
    pub rests: Vec<(f32, usize)>,
}

impl Model {
    /// The same model, remembering what the sensors were like when its usual errors were measured.
    #[cfg(feature = "report")]
    pub(crate) fn with_usual_sensors(self, usual_sensors: Vec<UsualSensor>) -> Self {
        Self { usual_sensors, ..self }
    }

    /// One for each column of a series. They are forgotten with the usual errors.
    pub(crate) fn usual_sensors(&self) -> &[UsualSensor] {
        if self.usual_errors.is_some() { &self.usual_sensors } else { &[] }
    }

    pub(super) fn sensor_metadata(&self) -> Option<(String, String)> {
        let sensors = self.usual_sensors();
        (!sensors.is_empty()).then(|| (KEY.into(), serde_json::json!(sensors).to_string()))
    }

    pub(super) fn read_sensors(&mut self, metadata: &BTreeMap<String, String>) -> Result<(), String> {
        let Some(text) = metadata.get(KEY) else { return Ok(()) };
        self.usual_sensors = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let table = self.preprocessing.input.of_rows().table;
        let count = table.map_or(self.architecture.input.channels(), |schema| schema.columns.len());
        let is_sound = |sensor: &UsualSensor| {
            let sizes = [sensor.error, sensor.lasting_error, sensor.level.map_or(1.0, |[_, reach]| reach)];
            sizes.iter().all(|&size| size > 0.0)
        };
        match self.usual_sensors.len() == count && self.usual_sensors.iter().all(is_sound) {
            true => Ok(()),
            false => Err(format!("it needs sizes above 0 for {count} sensors")),
        }
    }
}
