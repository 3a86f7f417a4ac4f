//! From what was asked for to a model and the rows to train it on.

use std::collections::BTreeMap;

use super::judging_images::ImageOrigin;
use super::opening::Opened;
use super::start::{self, Context};
use super::{Adaptation, Training, fine_tuning, pretraining, supervision};
use crate::apply::image_shapes;
use crate::data::{DataSettings, Examples, Scaling, check_unit_range, fingerprint};
use crate::model::Model;
use crate::recipe::Loss;
use crate::run::{Event, Monitor, RecipeSource};
use crate::train::Rows;
use crate::{Error, Result, Shape, sample};

pub(super) struct Setup {
    /// The model before any training.
    pub model: Model,
    pub training: Rows,
    pub held_out: Option<Rows>,
    pub images: ImageOrigin,
    /// The domain to adapt to, and the weight of the alignment.
    pub target: Option<(Rows, f32)>,
    /// A hash of each thing that decides the result besides the recipe, under its name in messages.
    pub fingerprints: BTreeMap<String, u64>,
    pub notes: Vec<String>,
}

impl Setup {
    pub fn new(job: &Training, context: Context) -> Result<Self> {
        let monitor = context.monitor;
        let (model, Opened { mut rows, groups, mut notes, .. }) = match &job.recipe {
            RecipeSource::FineTuning { model, from_scratch } => fine_tuning::start(job, model, *from_scratch, context)?,
            _ => start::start(job, context)?,
        };
        let reading = model.recipe().data.clone();
        // `white` describes this run's files, and must not hold for later ones.
        let mut model =
            model.with_settings(|recipe| (recipe.data.white, recipe.train.first_rules) = (None, context.first_rules));
        let mut validation = validation(job, &model, &reading, monitor)?;
        if !job.only.is_empty() {
            let of_classes =
                |rows: Rows| if rows.labels.is_some() { Ok(rows.of_classes(&job.only)?.0) } else { Result::Ok(rows) };
            validation = validation.map(of_classes).transpose()?;
        }
        supervision::match_labels(&model, &mut rows, "the training data")?;
        let what = "the validation data, whose labels `--validation-labels` gives";
        validation.iter_mut().try_for_each(|rows| supervision::match_labels(&model, rows, what))?;
        let is_classifier = model.architecture().head.is_some();
        let settings = &model.recipe().train.clone();
        let (training, held_out) = match &validation {
            Some(validation) => (rows.clone(), Some(validation.clone())),
            None => rows.split(groups.as_deref(), settings, is_classifier)?,
        };
        // Other rows may lie a little outside a range that was taken from the training rows. Otherwise all rows are
        // checked, and before the split, so that a message counts them as the file does.
        let is_scaled = |scales: &[_]| !scales.is_empty();
        let checked =
            |is_scaled| if is_scaled { vec![&training] } else { [&rows].into_iter().chain(&validation).collect() };
        if settings.loss == Loss::Bce && model.recipe().has_decoder() {
            let whats = ["the `bce` loss", "`bce` on the validation data"];
            let mut parts = checked(is_scaled(&model.preprocessing().output().scales)).into_iter().zip(whats);
            parts.try_for_each(|(rows, what)| check_unit_range(rows.wanted(), what))?;
        }
        notes
            .extend(pretraining::prepare(&model, checked(is_scaled(&model.preprocessing().input.scales)).into_iter())?);
        let has_init = job.init.is_some() || context.init.is_some();
        if !has_init && is_centred(job, &model) {
            model = model.starting_at_mean(training.wanted())?;
        }
        if !has_init {
            model = model.predicting_like(training.inputs.as_ref())?;
        }
        let fingerprints = context.is_resumable.then(|| fingerprints(&model, &rows, validation.as_ref()));
        let mut fingerprints = fingerprints.transpose()?.unwrap_or_default();
        let mut target = None;
        if let Some(Adaptation { data, alignment }) = &job.adaptation {
            let rows = Rows::from(data.open_for(&model, &reading, monitor)?);
            notes
                .push(format!("Each step also takes a batch of the {} target rows, without their labels.", rows.len()));
            fingerprints.insert("the target domain".into(), fingerprint(rows.inputs.as_ref())?);
            fingerprints.insert("the alignment".into(), alignment.to_bits().into());
            target = Some((rows, *alignment));
        }
        // Rows without a label say nothing about a classifier.
        let held_out = held_out.filter(|rows| !is_classifier || rows.has_labels());
        notes.extend(supervision::describe(&model, &training)?);
        if settings.patience.is_some() && held_out.is_none() {
            return Err(Error::Recipe(
                "`patience` needs held-out rows to judge by; give validation data, or a `validation_split` above 0"
                    .into(),
            ));
        }
        if settings.score_patch.is_some() && !(model.recipe().has_decoder() && image_shapes(&model)[1].is_some()) {
            return Err(Error::Recipe("`score_patch` is for a model that gives images".into()));
        }
        // A residual model is meant to pass its input on.
        let bypasses = model.architecture().bypasses().into_iter().filter(|_| !model.recipe().is_residual());
        notes.extend(bypasses.map(|bypass| format!("Information passes round the code: {bypass}.")));
        notes.iter().for_each(|note| monitor.event(Event::Note(note)));
        Ok(Self { model, training, held_out, images: ImageOrigin::new(job), target, fingerprints, notes })
    }
}

/// Whether a model's output starts at the mean: where its weights are new, and the run chose how to scale its data.
fn is_centred(job: &Training, model: &Model) -> bool {
    let is_new = job.recipe.model().is_none() && model.recipe().pretrain.is_none();
    let is_dictionary = model.architecture().dictionary().is_some();
    is_new
        && (model.recipe().data.scaling == Some(Scaling::Auto)
            || !model.architecture().columns.is_empty()
            || is_dictionary)
}

fn validation(job: &Training, model: &Model, reading: &DataSettings, monitor: &dyn Monitor) -> Result<Option<Rows>> {
    let has_targets = job.data.as_ref().is_some_and(|data| data.targets.is_some());
    match &job.validation {
        Some(files) if files.targets.is_some() != has_targets => Err(Error::Data(
            "training and validation data need targets both or neither: `--targets` and `--validation-targets`".into(),
        )),
        Some(files) => Ok(Some(files.open_for(model, reading, monitor)?.into())),
        None if job.data.is_none() => Ok(Some(sample::held_out()?.into())),
        None => Ok(None),
    }
}

fn fingerprints(model: &Model, training: &Rows, validation: Option<&Rows>) -> Result<BTreeMap<String, u64>> {
    let mut hashes = BTreeMap::new();
    for (name, rows) in [("training", training)].into_iter().chain(validation.map(|rows| ("validation", rows))) {
        hashes.insert(format!("the {name} data"), fingerprint(rows.inputs.as_ref())?);
        if let Some(targets) = &rows.targets {
            hashes.insert(format!("the {name} targets"), fingerprint(targets.as_ref())?);
        }
        if let Some(labels) = rows.labels.as_ref().filter(|_| model.architecture().head.is_some()) {
            hashes.insert(format!("the {name} labels"), fingerprint(&labels.to_examples()?)?);
        }
    }
    let weights = model.weights().values().flat_map(|array| array.values()).copied().collect();
    hashes.insert("the starting weights".into(), fingerprint(&Examples::from_floats(Shape::Features(1), weights)?)?);
    Ok(hashes)
}
