//! The network that predicts a table's hidden columns from its others.
//!
//! A number gets a Laplace distribution, after an asinh that tames skewed columns. A category gets a softmax.

use std::ops::Range;

use super::kept::Job;
use super::{Autoencoder, Batch, Pass, check_shape};
use crate::data::Dataset;
use crate::gpu::block_on;
use crate::graph::{Activation, Graph, Tensor};
use crate::model::Model;
use crate::recipe::{PredictorSettings, Statistic};
use crate::{Result, Shape};

const MOST_LOG_SCALE: f32 = 5.0;
/// One wild cell must not make the predictions of its row's other cells wilder still.
const WILDEST_INPUT: f32 = 8.0;
/// These keep an asinh and its inverse finite.
const LARGEST: f32 = 1e15;
const LARGEST_ASINH: f32 = 35.0;
/// A wider table hides several columns at a time, so that scoring grows no faster than the table.
const MOST_ROUNDS: usize = 32;

/// A model's predictor.
#[derive(Clone, Debug)]
pub(crate) struct Predictor {
    pub settings: PredictorSettings,
    /// Where each column's values lie, and whether it holds categories.
    pub columns: Vec<(Range<usize>, bool)>,
}

/// What a predictor makes of some rows.
pub(crate) struct Guess<'g> {
    /// `[rows, columns]`: each cell's negative log-likelihood, or 0 if it is missing.
    pub losses: Tensor<'g>,
    /// `[rows, values]`: each number's median, and each category's chance.
    pub expected: Tensor<'g>,
}

impl Predictor {
    pub fn of(model: &Model) -> Option<Self> {
        let (settings, width) = (model.recipe().predictor()?.clone(), model.architecture().input.values());
        Some(Self { settings, columns: model.preprocessing().input.columns(width) })
    }

    fn width(&self) -> usize {
        self.columns.last().map_or(0, |(span, _)| span.end)
    }

    /// The rows of `batch`, and for each of their columns whether the cell is present.
    pub fn cells<'g>(&self, batch: Batch<'g>) -> [Tensor<'g>; 2] {
        let shape = Shape::Features(self.width());
        let (values, dims) = (batch.values(shape), |rows| [rows, self.columns.len()]);
        let all = || values.graph().constant(1.0, dims(values.rows()));
        [values, batch.mask(shape).map_or_else(all, |mask| self.firsts(mask))]
    }

    /// Each column's first value, along the last axis.
    pub fn firsts<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        x.resample(x.dims().len() - 1, &Vec::from_iter(self.columns.iter().map(|(span, _)| vec![(span.start, 1.0)])))
    }

    /// Each column's entry for every one of its values, along the last axis.
    pub fn spread<'g>(&self, x: Tensor<'g>) -> Tensor<'g> {
        let taps = self.columns.iter().enumerate().flat_map(|(at, (span, _))| vec![vec![(at, 1.0)]; span.len()]);
        x.resample(x.dims().len() - 1, &Vec::from_iter(taps))
    }

    fn marks<'g>(&self, graph: &'g Graph, mark: impl Fn(usize, bool) -> bool) -> Tensor<'g> {
        let all = self.columns.iter().flat_map(|(span, is_category)| (0..span.len()).map(|at| (at, *is_category)));
        graph.constants(all.map(|(at, is_category)| f32::from(mark(at, is_category))))
    }

    /// Predicts all the `values` from the columns that are `shown`. Only those that are `present` have a loss.
    pub fn guess<'g>(
        &self,
        pass: &mut Pass<'g>,
        [values, present]: [Tensor<'g>; 2],
        shown: Tensor<'g>,
    ) -> Result<Guess<'g>> {
        let tamed = self.tamed(pass, values)?;
        let outputs = self.outputs(pass, tamed, shown)?;
        self.judge(pass, [tamed, present], outputs)
    }

    fn is_category<'g>(&self, values: Tensor<'g>) -> Tensor<'g> {
        self.marks(values.graph(), |_, is_category| is_category).broadcast(values.dims())
    }

    /// `values` with their numbers as the network sees them.
    fn tamed<'g>(&self, pass: &Pass<'g>, values: Tensor<'g>) -> Result<Tensor<'g>> {
        let [median, unit, spread] = asinh_scales(pass)?;
        Ok(self.is_category(values).select(values, asinh((values - median) / unit) / spread))
    }

    /// For each value a centre or a logit, and after all those the logarithm of each scale.
    fn outputs<'g>(&self, pass: &mut Pass<'g>, tamed: Tensor<'g>, shown: Tensor<'g>) -> Result<Tensor<'g>> {
        let shown = self.spread(shown);
        let flags = (1.0 - shown) * self.marks(pass.graph(), |at, _| at == 0);
        let mut x = (within(tamed, WILDEST_INPUT) * shown).concat(flags);
        for at in 0..=self.settings.units.len() {
            let [weight, bias] = PredictorSettings::layer(at);
            x = x.matmul_transposed(pass.weight(&weight)?) + pass.weight(&bias)?;
            if at < self.settings.units.len() {
                x = x.activate(Activation::Silu);
                x = if pass.is_training() { pass.dropout(x, self.settings.dropout) } else { x };
            }
        }
        Ok(x)
    }

    /// What the [outputs](Self::outputs) `x` say of the `tamed` values.
    fn judge<'g>(&self, pass: &Pass<'g>, [tamed, present]: [Tensor<'g>; 2], x: Tensor<'g>) -> Result<Guess<'g>> {
        let ([median, unit, spread], width, is_category) = (asinh_scales(pass)?, self.width(), self.is_category(tamed));
        let (centre, log_scale) = (x.slice_columns(0, width), x.slice_columns(width as isize, width));
        let scale = log_scale.min(MOST_LOG_SCALE).exp() + pass.weight(&Statistic::LeastScale.name())?;
        let log_chances = centre.segment_log_softmax(&Vec::from_iter(self.columns.iter().map(|(span, _)| span.len())));

        let terms = is_category.select(-tamed * log_chances, scale.ln() + (tamed - centre).abs() / scale);
        let sums = self.columns.iter().map(|(span, _)| Vec::from_iter(span.clone().map(|at| (at, 1.0))));
        Ok(Guess {
            losses: terms.resample(1, &Vec::from_iter(sums)) * present,
            expected: is_category.select(log_chances.exp(), sinh(centre * spread) * unit + median),
        })
    }

    /// Hides each column in turn. Its losses are less those that are usual for the column.
    fn cross_check<'g>(&self, pass: &mut Pass<'g>, batch: Batch<'g>) -> Result<Guess<'g>> {
        let ([values, present], count) = (self.cells(batch), self.columns.len());
        let (tamed, rows, rounds) = (self.tamed(pass, values)?, values.rows(), count.min(MOST_ROUNDS));
        let turns = (0..rounds).flat_map(|round| (0..count).map(move |column| f32::from(column % rounds == round)));
        let hidden = pass.graph().constants(turns).reshape([rounds, count]);
        let repeated = |x: Tensor<'g>| x.reshape([rows, 1, x.columns()]).broadcast([rows, rounds, x.columns()]);
        let flat = |x: Tensor<'g>| x.reshape([rows * rounds, x.columns()]);
        let outputs = self.outputs(pass, flat(repeated(tamed)), flat(repeated(present) * (1.0 - hidden)))?;
        // Each column keeps the outputs of its own round, so the softmax and the losses run once for a row.
        let (hidden, width) = (self.spread(hidden), outputs.columns());
        let picked = (outputs.reshape([rows, rounds, width]) * hidden.concat(hidden)).sum_over(&[1]);
        let guess = self.judge(pass, [tamed, present], picked.reshape([rows, width]))?;
        let usual = self.firsts(pass.weight(&Statistic::UsualLoss.name())?);
        Ok(Guess { losses: (guess.losses - usual) * present, ..guess })
    }

    /// Hands `sink`, for each row of `data`, each column's excess loss and each value as the other columns predict it.
    pub fn check_rows(
        &self,
        network: &Autoencoder,
        data: &dyn Dataset,
        mut sink: impl FnMut(&[f32], &[f32]) -> Result<()>,
    ) -> Result<()> {
        self.map_rows(
            (network, Job::CheckColumns),
            data,
            |pass, batch| self.cross_check(pass, batch).map(|guess| guess.losses.concat(guess.expected)),
            |row| sink(&row[..self.columns.len()], &row[self.columns.len()..]),
        )
    }

    /// Hands `sink` each row of `data` as its present cells predict it. Only the missing cells' values mean anything.
    pub fn complete_rows(
        &self,
        network: &Autoencoder,
        data: &dyn Dataset,
        sink: impl FnMut(&[f32]) -> Result<()>,
    ) -> Result<()> {
        self.map_rows(
            (network, Job::CompleteColumns),
            data,
            |pass, batch| {
                let cells = self.cells(batch);
                Ok(self.guess(pass, cells, cells[1])?.expected)
            },
            sink,
        )
    }

    fn map_rows(
        &self,
        (network, job): (&Autoencoder, Job),
        data: &dyn Dataset,
        build: impl for<'g> Fn(&mut Pass<'g>, Batch<'g>) -> Result<Tensor<'g>>,
        mut sink: impl FnMut(&[f32]) -> Result<()>,
    ) -> Result<()> {
        check_shape("examples", data.shape(), Shape::Features(self.width()))?;
        let data = network.model().preprocessing().input.scaled(data);
        let make = || network.mapper(&data, build);
        block_on(network.run_job(job, &data, make, |rows| rows.rows().try_for_each(&mut sink)))
    }
}

fn asinh_scales<'g>(pass: &Pass<'g>) -> Result<[Tensor<'g>; 3]> {
    let statistic = |it: Statistic| pass.weight(&it.name());
    Ok([statistic(Statistic::Median)?, statistic(Statistic::Unit)?, statistic(Statistic::Spread)?])
}

fn within(x: Tensor<'_>, bound: f32) -> Tensor<'_> {
    x.min(bound).max(-bound)
}

fn asinh(x: Tensor<'_>) -> Tensor<'_> {
    let size = x.abs().min(LARGEST);
    x.sign() * (size + (size.square() + 1.0).sqrt()).ln()
}

fn sinh(x: Tensor<'_>) -> Tensor<'_> {
    let x = within(x, LARGEST_ASINH);
    (x.exp() - (-x).exp()) * 0.5
}
