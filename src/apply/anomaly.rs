//! How badly a model reconstructs each example, and where.

use std::ops::Range;

use crate::Result;
use crate::data::{Dataset, Transform};
use crate::model::UsualErrors;
use crate::network::{Autoencoder, Predictor, check_shape};
use crate::recipe::Loss;

/// How many parts of an example are named as most at fault.
const FAULTS: usize = 3;
/// No category counts as less likely than this.
const LEAST_CHANCE: f64 = 1e-9;

/// How unusual one example is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Anomaly {
    /// Its squared error in the model's units, scaled up for any missing values. A table's category adds twice
    /// the negative log of its chance. Under `cross_entropy`, the score is the loss for each unit of its target.
    /// Under `score_patch`, it is the mean squared error in an image's worst patch.
    /// An example that overflows the model has the largest finite number.
    ///
    /// With a [predictor](crate::recipe::PredictorSettings), it is instead the largest negative log-likelihood of one
    /// column given the others, less what is usual for that column.
    pub score: f32,
    /// The parts that add most to it, worst first, each with its share. A part is a table's column, an image's pixel
    /// counted row by row, or else one value.
    pub faults: Vec<(usize, f32)>,
}

/// Scores each of `inputs` by how far its output is from its target, or without `targets` from itself.
pub fn anomalies(network: &Autoencoder, inputs: &dyn Dataset, targets: Option<&dyn Dataset>) -> Result<Vec<Anomaly>> {
    let (model, wanted) = (network.model(), targets.unwrap_or(inputs));
    let (layers, loss) = (model.architecture(), model.recipe().train.loss);
    layers.require_decoder()?;
    if let Some(side) = model.recipe().train.score_patch {
        return super::error_map::worst_patches(network, inputs, targets, side);
    }
    check_shape("examples", inputs.shape(), layers.input)?;
    check_shape("targets", wanted.shape(), layers.output())?;
    if let Some(predictor) = Predictor::of(model).filter(|_| targets.is_none()) {
        return surprises(network, &predictor, inputs);
    }
    let parts = Parts::of(model.preprocessing().output(), layers.output());
    let mut found = Vec::with_capacity(inputs.len());
    let wanted = model.preprocessing().output().scaled(wanted);
    network.clone().in_model_units().reconstruct_into(inputs, |outputs| {
        for output in outputs.rows() {
            let target = wanted.values(found.len())?;
            let (mut terms, factor) = terms(loss, output, &target);
            score_categories(&layers.columns, output, &target, &mut terms);
            found.push(parts.blame(&terms, factor));
        }
        Ok(())
    })?;
    Ok(found)
}

/// Scores each row by the column that its others make least likely.
fn surprises(network: &Autoencoder, predictor: &Predictor, rows: &dyn Dataset) -> Result<Vec<Anomaly>> {
    let (parts, mut found) = (Parts::Planes(predictor.columns.len()), Vec::with_capacity(rows.len()));
    let scaled = network.model().preprocessing().input.scaled(rows);
    predictor.check_rows(network, rows, |losses, _| {
        let values = scaled.values(found.len())?;
        let surprise = |((span, is_category), &loss): (&(Range<usize>, bool), &f32)| match f64::from(loss) {
            _ if *is_category && values[span.clone()].iter().all(|&value| value == 0.0) => -LEAST_CHANCE.ln(),
            loss if loss.is_finite() => loss.max(0.0),
            _ => f32::MAX.into(),
        };
        let terms = Vec::from_iter(predictor.columns.iter().zip(losses).map(surprise));
        found.push(Anomaly { score: terms.iter().copied().fold(0.0, f64::max) as f32, ..parts.blame(&terms, 1.0) });
        Ok(())
    })?;
    Ok(found)
}

/// What [`anomalies`] finds in examples that are normal, and that the model was not trained on.
pub fn usual_errors(network: &Autoencoder, inputs: &dyn Dataset, targets: Option<&dyn Dataset>) -> Result<UsualErrors> {
    UsualErrors::new(anomalies(network, inputs, targets)?.iter().map(|anomaly| anomaly.score))
}

/// The chance that one of `unusual` has a higher score than one of `usual`, with a tie as half. `None` if either is empty.
pub fn auroc(usual: &[f32], unusual: &[f32]) -> Option<f64> {
    let mut sorted = usual.to_vec();
    sorted.sort_by(f32::total_cmp);
    let twice_below =
        |&score: &f32| sorted.partition_point(|&it| it < score) + sorted.partition_point(|&it| it <= score);
    let pairs = usual.len() as f64 * unusual.len() as f64;
    (pairs > 0.0).then(|| unusual.iter().map(|score| twice_below(score) as f64).sum::<f64>() / (2.0 * pairs))
}

/// What each value adds, and the factor on their sum.
fn terms(loss: Loss, output: &[f32], target: &[f32]) -> (Vec<f64>, f64) {
    let pairs = || output.iter().zip(target).map(|(&output, &target)| (f64::from(output), f64::from(target)));
    let present = || pairs().filter(|(_, target)| !target.is_nan());
    let each =
        |term: &dyn Fn(f64, f64) -> f64| pairs().map(|(a, b)| if b.is_nan() { 0.0 } else { term(a, b) }).collect();
    if loss != Loss::CrossEntropy {
        return (
            each(&|output, target| (output - target).powi(2)),
            output.len() as f64 / present().count().max(1) as f64,
        );
    }
    let most = pairs().fold(f64::MIN, |most, (logit, _)| most.max(logit));
    let log_total = most + pairs().map(|(logit, _)| (logit - most).exp()).sum::<f64>().ln();
    match present().map(|(_, target)| target).sum::<f64>() {
        // A document without a known word is as strange as one whose words are drawn at random.
        0.0 => (each(&|logit, _| log_total - logit), 1.0 / output.len() as f64),
        mass => (each(&|logit, target| target * (log_total - logit)), 1.0 / mass),
    }
}

/// Gives each category column twice the negative log of its category's chance, which is on the scale of a squared
/// error in standard deviations. A category that training never saw has the least chance.
fn score_categories(columns: &[Option<usize>], chances: &[f32], target: &[f32], terms: &mut [f64]) {
    let mut end = 0;
    for column in columns {
        let span = end..end + column.unwrap_or(1);
        end = span.end;
        if column.is_some() && !target[span.start].is_nan() {
            let chance: f64 = span.clone().map(|at| f64::from(chances[at] * target[at])).sum();
            terms[span.clone()].fill(0.0);
            terms[span.start] = -2.0 * chance.clamp(LEAST_CHANCE, 1.0).ln();
        }
    }
}

/// How values make up the parts that are blamed.
enum Parts {
    Columns(Vec<Range<usize>>),
    /// So many parts, whose values take turns.
    Planes(usize),
}

impl Parts {
    fn of(transform: &Transform, output: crate::Shape) -> Self {
        match (&transform.table, output.size().or(transform.image.and_then(|image| image.size()))) {
            (Some(schema), _) => Self::Columns(schema.spans().map(|(_, span)| span).collect()),
            (_, Some([height, width])) => Self::Planes(height * width),
            _ => Self::Planes(output.values()),
        }
    }

    fn blame(&self, terms: &[f64], factor: f64) -> Anomaly {
        let mut parts: Vec<(usize, f64)> = match self {
            Self::Columns(spans) => spans.iter().map(|span| terms[span.clone()].iter().sum()).enumerate().collect(),
            Self::Planes(count) => (0..*count).map(|part| (part, terms[part..].iter().step_by(*count).sum())).collect(),
        };
        let total: f64 = terms.iter().sum();
        parts.retain(|&(_, error)| error > 0.0 && total.is_finite());
        let worst_first = |a: &(usize, f64), b: &(usize, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if parts.len() > FAULTS {
            parts.select_nth_unstable_by(FAULTS, worst_first);
            parts.truncate(FAULTS);
        }
        parts.sort_by(worst_first);
        let faults = parts.iter().map(|&(part, error)| (part, (error / total) as f32)).collect();
        Anomaly { score: ((total * factor) as f32).min(f32::MAX), faults }
    }
}
