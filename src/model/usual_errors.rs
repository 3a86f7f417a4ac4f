//! What a model's errors are like on normal examples that it has not seen.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The most that are kept. More are thinned out evenly.
const KEPT: usize = 2000;

/// The anomaly scores of held-out examples, in rising order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<f32>")]
pub struct UsualErrors(Vec<f32>);

impl UsualErrors {
    /// Takes at least one score, in any order.
    pub fn new(scores: impl IntoIterator<Item = f32>) -> Result<Self> {
        let mut scores = Vec::from_iter(scores);
        if scores.is_empty() || scores.iter().any(|score| !score.is_finite()) {
            return Err(Error::Data("usual errors must be finite, and at least one".into()));
        }
        scores.sort_by(f32::total_cmp);
        let kept = scores.len().min(KEPT);
        Ok(Self((1..=kept).map(|rank| scores[rank * scores.len() / kept - 1]).collect()))
    }

    /// The scores.
    pub fn scores(&self) -> &[f32] {
        &self.0
    }

    /// The lowest of them that a new normal example passes with a chance of at most `false_alarms`, or else the
    /// highest; and that chance.
    pub fn threshold(&self, false_alarms: f64) -> (f32, f64) {
        // A new example is equally likely to fall into each gap, and there is one more gap than there are scores.
        let gaps = self.0.len() + 1;
        let above = ((false_alarms * gaps as f64) as usize).clamp(1, self.0.len());
        (self.0[self.0.len() - above], above as f64 / gaps as f64)
    }
}

impl TryFrom<Vec<f32>> for UsualErrors {
    type Error = Error;

    fn try_from(scores: Vec<f32>) -> Result<Self> {
        Self::new(scores)
    }
}
