//! Training on labels: fine-tuning, and the autoencoder with a head.

use std::sync::Arc;

use super::augmentation::augmented;
use super::hybrid::HybridRbms;
use super::lesson::{Encodes, check_reconstruction, in_model_units};
use super::{Cost, Lesson, Objective, Reconstruction, RegularisedCode};
use crate::data::{Dataset, Labels, Subset};
use crate::graph::Tensor;
use crate::model::Model;
use crate::network::{Batch, Feed, Forward, Pass, check_shape, check_visible, class_scores};
use crate::nn::{Port, TensorSpec};
use crate::recipe::{ClassifierMethod, ClassifierSettings};
use crate::{Error, Result, Shape};

impl Lesson {
    /// For a model whose recipe has a `[classifier]` table to give `labels`. Most rows may have none.
    ///
    /// `targets` are for its decoder, if that is not to give the inputs back.
    pub fn classification(
        model: &Model,
        inputs: Arc<dyn Dataset>,
        targets: Option<Arc<dyn Dataset>>,
        labels: &Labels,
    ) -> Result<Self> {
        let (architecture, settings, train) = (model.architecture(), model.classifier()?, &model.recipe().train);
        check_shape("examples", inputs.shape(), architecture.input)?;
        if !settings.has_decoder() && targets.is_some() {
            return Err(Error::Recipe("targets are for a decoder; set `classifier.reconstruction` above 0".into()));
        }
        let (inputs, targets) = in_model_units(model, inputs, targets)?;
        if settings.has_decoder() {
            check_reconstruction(model, inputs.as_ref(), targets.as_deref())?;
        }
        settings.generated_units().map_or(Ok(()), |visible| check_visible(visible, inputs.as_ref()))?;
        let (inputs, targets) = augmented(model, (inputs, targets))?;
        let labels = labels.matched_to(&model.classes(), inputs.len())?.at_most(settings.max_labels, train.seed);
        let rows = epoch_rows(&labels, settings)?;
        let labelled_share = rows.iter().filter(|&&row| labels.classes[row] >= 0).count() as f32 / rows.len() as f32;

        let classes = labels.to_examples()?;
        let whole: Vec<_> = [inputs].into_iter().chain(targets).chain([Arc::new(classes) as _]).collect();
        Feed::of_all(&whole.iter().map(Arc::as_ref).collect::<Vec<_>>())?;
        let arrange = |data| Ok(Arc::new(Subset::new(data, rows.clone())?) as _);
        let data = whole.into_iter().map(arrange).collect::<Result<_>>()?;

        let objective: Arc<dyn Encodes> = match settings.method {
            ClassifierMethod::Softmax => Arc::new(Classification::new(model, labelled_share)?),
            ClassifierMethod::Rbm => Arc::new(HybridRbms::new(model, labelled_share)?),
        };
        // No optimiser sees a frozen tensor, so not even weight decay moves it.
        let freeze = |tensor: TensorSpec| TensorSpec {
            trainable: tensor.trainable && objective.rate_factor(&tensor.name) > 0.0,
            ..tensor
        };
        let tensors = architecture.tensors().into_iter().map(freeze).collect();
        Ok(Self { objective, data, tensors })
    }
}

/// The rows of one epoch. Among many others, a few labelled ones would seldom meet a batch unless they were repeated.
pub(crate) fn epoch_rows(labels: &Labels, settings: &ClassifierSettings) -> Result<Vec<usize>> {
    let labelled = labels.labelled_rows()?;
    let (unlabelled, share) = (labels.classes.len() - labelled.len(), f64::from(settings.labelled_share.min(0.99)));
    let repeats = (share / (1.0 - share) * unlabelled as f64 / labelled.len() as f64).ceil().max(1.0) as usize;
    let is_used = |&row: &usize| labels.classes[row] >= 0 || settings.uses_unlabelled_rows();
    Ok((0..labels.classes.len()).filter(is_used).chain(labelled.repeat(repeats - 1)).collect())
}

/// For each class number in `labels`, a row with a 1 in that column. A row without a label, -1, is all zeros.
pub fn one_hot(labels: Batch<'_>, classes: usize) -> Tensor<'_> {
    let numbers = labels.values(Shape::Features(1)).stretch(classes);
    (numbers - numbers.graph().indices(numbers.dims(), classes).to_float()).select(0.0, 1.0)
}

/// `wanted` with the share `smoothing` of each row's sum spread evenly over the row, as PyTorch does.
pub(super) fn smoothed(wanted: Tensor<'_>, smoothing: f32) -> Tensor<'_> {
    if smoothing == 0.0 {
        return wanted;
    }
    wanted * (1.0 - smoothing) + wanted.sum_each_row().stretch(wanted.columns()) * (smoothing / wanted.columns() as f32)
}

/// A softmax head's cross-entropy, with the autoencoder's objective and pseudo-labels where the recipe has them.
///
/// The feeds are the input, any separate target, and each row's class number. The labelled rows' mean cross-entropy is
/// the reported loss.
#[derive(Clone, Debug)]
pub struct Classification {
    autoencoder: Reconstruction,
    settings: ClassifierSettings,
    labelled_share: f32,
}

impl Classification {
    /// The objective of `model`'s recipe, for batches in which `labelled_share` of the rows have a label on average.
    pub fn new(model: &Model, labelled_share: f32) -> Result<Self> {
        let autoencoder = Reconstruction::new(model.architecture(), &model.recipe().train);
        Ok(Self { autoencoder, settings: model.classifier()?.clone(), labelled_share })
    }

    /// The code that the head gets, and what the autoencoder adds to the cost.
    fn encode<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<(Tensor<'g>, Option<Tensor<'g>>)> {
        let Reconstruction { architecture, regularisers, .. } = &self.autoencoder;
        let input = batches[0].values(architecture.input);
        if !self.settings.has_decoder() {
            let encoded = RegularisedCode::new(regularisers, &mut Forward::new(architecture), pass, input)?;
            return Ok((encoded.code, encoded.penalty));
        }
        let (target, shape) = (batches[batches.len() - 1], architecture.output());
        let (cost, code) = pass.weighing("", self.settings.reconstruction, |pass| {
            self.autoencoder.cost_between(pass, input, target.values(shape), target.mask(shape))
        })?;
        Ok((code, Some((cost.minimised * self.settings.reconstruction).sum())))
    }
}

impl Encodes for Classification {
    fn cost_and_code<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<(Cost<'g>, Tensor<'g>)> {
        let Some((&labels, examples @ [input, ..])) = batches.split_last() else {
            return Err(Error::Data("a classifier needs a feed of examples and one of labels".into()));
        };
        let (architecture, rate) = (&self.autoencoder.architecture, self.settings.dropout);
        let classes = architecture.require_head()?.classes;
        let (code, further) = self.encode(pass, examples)?;
        let dropped = if rate > 0.0 { pass.dropout(code, rate) } else { code };
        let surprise = -Forward::new(architecture).set(Port::Code, dropped)?.get(pass, Port::Scores)?.log_softmax();
        let given = one_hot(labels, classes) / self.labelled_share;
        let mut wanted = given;
        if let Some(pseudo) = self.settings.pseudo_labels {
            let clean = pass.frozen(|pass| class_scores(architecture, pass, input.values(architecture.input)))?;
            // A threshold of at least a half lets one class through at most.
            let guessed = clean.log_softmax().greater(pseudo.threshold.ln()) * pseudo.weight;
            wanted = labels.values(Shape::Features(1)).stretch(classes).greater(-0.5).select(given, guessed);
        }
        let loss = smoothed(wanted, self.settings.label_smoothing) * surprise;
        pass.note("classification", loss);
        let minimised = further.map_or(loss, |further| loss.sum() + further);
        Ok((Cost { minimised, reported: given * surprise }, code))
    }
}

impl Objective for Classification {
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        Ok(self.cost_and_code(pass, batches)?.0)
    }

    fn rate_factor(&self, tensor: &str) -> f32 {
        self.settings.rate_factor(&self.autoencoder.architecture, tensor)
    }
}
