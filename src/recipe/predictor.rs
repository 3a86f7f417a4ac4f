//! The settings of the network that predicts a table's hidden columns from its others.

use serde::{Deserialize, Serialize};

use super::regularisers::{Range, first_fault};
use super::{Architecture, Recipe, limits};
use crate::nn::{Initial, TensorSpec};
use crate::{Error, Result};

/// Begins the name of each of its tensors.
pub(crate) const PREDICTOR: &str = "predictor.";

/// A masked autoencoder that is trained beside a table's model, to score rows and to fill cells. It has no narrow code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as {{ mask = 0.2, units = [256, 256] }}")]
pub struct PredictorSettings {
    /// The share of a row's columns that a step hides.
    pub mask: f32,
    /// The widths of its hidden layers.
    pub units: Vec<usize>,
    /// The share of their values that are zeroed while training.
    pub dropout: f32,
    /// What the learning rate is multiplied by in it.
    pub rate: f32,
}

impl Default for PredictorSettings {
    fn default() -> Self {
        Self { mask: 0.2, units: vec![256, 256], dropout: 0.05, rate: 1.0 }
    }
}

impl PredictorSettings {
    /// Below this many rows, a smaller network under more dropout does better.
    const FEW_ROWS: usize = 1000;
    /// After so many epochs at the full rate, it begins to learn rows by heart.
    const EPOCHS: f32 = 100.0;

    /// Those that suit so many training rows.
    pub(super) fn for_rows(rows: usize) -> Self {
        if rows < Self::FEW_ROWS {
            Self { units: vec![128, 128], dropout: 0.1, ..Self::default() }
        } else {
            Self::default()
        }
    }

    /// Slows it down for a run of so many `epochs`.
    pub(super) fn pace(&mut self, epochs: usize) {
        self.rate = ((100.0 * Self::EPOCHS / epochs as f32).ceil() / 100.0).min(1.0);
    }

    /// The first key that is out of range, and what is wrong with it.
    pub(super) fn fault(&self) -> Option<(&'static str, String)> {
        let rules = [
            ("train.predictor.mask", self.mask, Range::Inside),
            ("train.predictor.dropout", self.dropout, Range::Share),
            ("train.predictor.rate", self.rate, Range::NotNegative),
        ];
        let (most, is_width) = (limits::EXAMPLE_VALUES, |units| (1..=limits::EXAMPLE_VALUES).contains(units));
        first_fault(rules).or_else(|| {
            let fault = format!("must list at most {} widths, each from 1 to {most}", limits::LAYERS);
            (self.units.len() > limits::LAYERS || !self.units.iter().all(is_width))
                .then_some(("train.predictor.units", fault))
        })
    }

    /// Its tensors, for rows of so many `values`.
    ///
    /// It takes each value and a flag for it, and gives each a centre or a logit, and the logarithm of a scale.
    pub(crate) fn tensors(&self, values: usize) -> Vec<TensorSpec> {
        let widths = [&[2 * values], &self.units[..], &[2 * values]].concat();
        let layers = widths.windows(2).enumerate().flat_map(|(at, ends)| {
            let initial =
                if at < self.units.len() { Initial::for_fan_in(ends[0] as f32 / 2.0) } else { Initial::Constant(0.0) };
            let [weight, bias] = Self::layer(at);
            [
                TensorSpec { initial, ..TensorSpec::zeros(weight, vec![ends[1], ends[0]]) },
                TensorSpec::zeros(bias, vec![ends[1]]),
            ]
        });
        let statistics = Statistic::ALL.map(|statistic| TensorSpec {
            trainable: false,
            initial: Initial::Constant(statistic.start()),
            ..TensorSpec::zeros(statistic.name(), vec![values])
        });
        layers.chain(statistics).collect()
    }

    /// The names of a layer's weight and bias.
    pub(crate) fn layer(at: usize) -> [String; 2] {
        ["weight", "bias"].map(|part| format!("{PREDICTOR}{at}.{part}"))
    }
}

/// What a predictor knows of each value. It sees a number as `asinh((number - median) / unit) / spread`.
#[derive(Clone, Copy)]
pub(crate) enum Statistic {
    Median,
    Unit,
    Spread,
    /// The least scale of its Laplace distribution.
    LeastScale,
    /// The median of its column's negative log-likelihood in training.
    UsualLoss,
}

impl Statistic {
    const ALL: [Self; 5] = [Self::Median, Self::Unit, Self::Spread, Self::LeastScale, Self::UsualLoss];

    /// Its value until it is fitted.
    pub fn start(self) -> f32 {
        match self {
            Self::Median | Self::UsualLoss => 0.0,
            Self::Unit | Self::Spread => 1.0,
            // A column that the others nearly determine must not make every small slip seem impossible.
            Self::LeastScale => 0.02,
        }
    }

    pub fn name(self) -> String {
        format!("{PREDICTOR}{}", ["median", "unit", "spread", "least_scale", "usual_loss"][self as usize])
    }
}

impl Recipe {
    /// The settings of its predictor. A classifier has none, whatever recipe it was made from.
    pub(crate) fn predictor(&self) -> Option<&PredictorSettings> {
        self.train.predictor.as_ref().filter(|_| self.classifier.is_none())
    }

    /// Gives `graph` the tensors of this recipe's predictor, and of no other.
    pub(super) fn add_predictor(&self, graph: &mut Architecture) -> Result<()> {
        graph.tensors.retain(|tensor| !tensor.name.starts_with(PREDICTOR));
        let Some(settings) = self.predictor() else { return Ok(()) };
        if graph.input.dims().len() > 1 {
            return Err(Error::Recipe(format!("`predictor` is for the rows of a table, not for {}", graph.input)));
        }
        graph.tensors.extend(settings.tensors(graph.input.values()));
        graph.check()
    }
}
