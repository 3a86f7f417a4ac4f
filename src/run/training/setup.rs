//! From what was asked for to a model and the rows to train it on.

use std::collections::BTreeMap;
use std::path::Path;

use super::checkpoint::Checkpoint;
use super::{Adaptation, Training, fine_tuning, pretraining, supervision, transfer};
use crate::data::{Data, DataSettings, Examples, Preprocessing, Transform, check_unit_range, fingerprint};
use crate::model::{Model, load_weights};
use crate::recipe::{Layer, Loss, Recipe};
use crate::run::sources::reading;
use crate::run::{Event, Monitor, RecipeSource};
use crate::train::Rows;
use crate::{Error, Result, Shape, Weights, sample};

pub(super) struct Setup {
    /// The model before any training.
    pub model: Model,
    pub training: Rows,
    pub held_out: Option<Rows>,
    /// The domain to adapt to, and the weight of the alignment.
    pub target: Option<(Rows, f32)>,
    /// A hash of each thing that decides the result besides the recipe, under its name in messages.
    pub fingerprints: BTreeMap<String, u64>,
    pub notes: Vec<String>,
}

/// The training data, before any of it is held out.
pub(super) struct Opened {
    pub rows: Rows,
    pub groups: Option<Vec<usize>>,
    pub preprocessing: Preprocessing,
    pub notes: Vec<String>,
}

impl Opened {
    /// Keeps the rows of these `classes`, if any are named.
    pub fn keep_only(&mut self, classes: &[String]) -> Result<()> {
        if classes.is_empty() {
            return Ok(());
        }
        let (rows, places) = self.rows.of_classes(classes)?;
        self.notes.push(format!("Only the {} rows of {} are used.", rows.len(), classes.join(", ")));
        // Groups are numbered without gaps, in order.
        self.groups = self.groups.as_ref().map(|groups| {
            let runs = places.chunk_by(|&a, &b| groups[a] == groups[b]).enumerate();
            runs.flat_map(|(group, run)| vec![group; run.len()]).collect()
        });
        self.rows = rows;
        Ok(())
    }
}

impl Setup {
    /// `sharer` is a model whose lowest layers this one is to share, and so whose way of reading inputs.
    pub fn new(job: &Training, sharer: Option<&Model>, monitor: &dyn Monitor) -> Result<Self> {
        let (model, Opened { mut rows, groups, mut notes, .. }) = match &job.recipe {
            RecipeSource::FineTuning { model, from_scratch } => fine_tuning::start(job, model, *from_scratch, monitor)?,
            _ => start(job, sharer, monitor)?,
        };
        let mut validation = validation(job, &model, monitor)?;
        if !job.only.is_empty() {
            let of_classes =
                |rows: Rows| if rows.labels.is_some() { Ok(rows.of_classes(&job.only)?.0) } else { Result::Ok(rows) };
            validation = validation.map(of_classes).transpose()?;
        }
        supervision::match_labels(&model, &mut rows, "the training data")?;
        let what = "the validation data, whose labels `--validation-labels` gives";
        validation.iter_mut().try_for_each(|rows| supervision::match_labels(&model, rows, what))?;
        let is_classifier = model.architecture().head.is_some();
        let settings = &model.recipe().train;
        if settings.loss == Loss::Bce && model.recipe().has_decoder() {
            // Before the split, so that the message counts rows as the file does.
            check_unit_range(rows.wanted(), "the `bce` loss")?;
            validation.iter().try_for_each(|rows| check_unit_range(rows.wanted(), "`bce` on the validation data"))?;
        }
        notes.extend(pretraining::prepare(&model, std::iter::once(&rows).chain(&validation))?);
        let mut fingerprints = fingerprints(&model, &rows, validation.as_ref())?;
        let mut target = None;
        if let Some(Adaptation { data, alignment }) = &job.adaptation {
            let rows = Rows::from(data.open_for(&model, &model.recipe().data, monitor)?);
            notes
                .push(format!("Each step also takes a batch of the {} target rows, without their labels.", rows.len()));
            fingerprints.insert("the target domain".into(), fingerprint(rows.inputs.as_ref())?);
            fingerprints.insert("the alignment".into(), alignment.to_bits().into());
            target = Some((rows, *alignment));
        }
        let (training, held_out) = match validation {
            Some(validation) => (rows, Some(validation)),
            None => rows.split(groups.as_deref(), settings, is_classifier)?,
        };
        // Rows without a label say nothing about a classifier.
        let held_out = held_out.filter(|rows| !is_classifier || rows.has_labels());
        notes.extend(supervision::describe(&model, &training)?);
        if settings.patience.is_some() && held_out.is_none() {
            return Err(Error::Recipe(
                "`patience` needs held-out rows to judge by; give validation data, or a `validation_split` above 0"
                    .into(),
            ));
        }
        let bypasses = model.architecture().bypasses().into_iter();
        notes.extend(bypasses.map(|bypass| format!("Information passes round the code: {bypass}.")));
        notes.iter().for_each(|note| monitor.event(Event::Note(note)));
        Ok(Self { model, training, held_out, target, fingerprints, notes })
    }
}

/// The model before any training, and its data.
fn start(job: &Training, sharer: Option<&Model>, monitor: &dyn Monitor) -> Result<(Model, Opened)> {
    let given = job.recipe.load()?;
    let Start { model, weights, is_pretraining } = job.init.as_deref().map_or(Ok(Start::default()), Start::load)?;
    // With no recipe of its own, a run goes on with a whole model's recipe and preprocessing.
    let continued = model.as_ref().filter(|_| given.is_none());
    let mut recipe = given.or_else(|| continued.map(|model| model.recipe().clone()));
    if recipe.is_none() && job.data.is_none() {
        recipe = Some(Recipe::built_in("default")?);
    }
    if let Some(recipe) = &mut recipe {
        recipe.set_all(&job.overrides)?;
    }
    let draft = recipe.clone().map_or_else(|| draft(&job.overrides), Ok)?;
    // Weights mean nothing under another vocabulary, and kept layers nothing under another scaling.
    let lender = model.as_ref().filter(|model| job.keep.is_some() || model.preprocessing().input.vocabulary.is_some());
    let continued = continued.filter(|_| job.keep.is_none());
    let mut opened = open(job, &draft, continued, sharer.or(lender), monitor)?;
    opened.keep_only(&job.only)?;
    let Opened { rows, preprocessing, notes, .. } = &mut opened;
    let mut recipe = recipe.map_or_else(|| choose(rows, preprocessing, &job.overrides), Ok)?;
    if is_pretraining && recipe.pretrain.is_some() {
        notes.push("The checkpoint's pre-training was not finished, so it starts again from those weights.".into());
    } else {
        notes.extend(continued.and_then(|model| pretraining::skip_if_done(&mut recipe, model)));
    }
    supervision::settle_classes(&mut recipe, preprocessing, rows)?;

    let fresh = Model::new(recipe, rows.inputs.shape())?.with_preprocessing(preprocessing.clone())?;
    let model = match (job.keep, &model, job.init.as_ref().zip(weights)) {
        (Some(count), Some(source), _) => transfer::keep_layers(&fresh, source, count)?,
        (Some(_), None, _) => {
            return Err(Error::Recipe("`--keep` takes its layers from a model file, given by `--init`".into()));
        }
        (.., Some((path, weights))) => {
            fresh.with_weights(weights).map_err(|fault| Error::Model(format!("{}: {fault}", path.display())))?
        }
        _ => fresh,
    };
    Ok((model, opened))
}

/// What `--init` gives a run.
#[derive(Default)]
struct Start {
    /// The whole model, unless the file holds bare weights.
    model: Option<Model>,
    weights: Option<Weights>,
    /// Whether it is a checkpoint from before the end of pre-training.
    is_pretraining: bool,
}

impl Start {
    /// Reads a model file, a checkpoint or a bare safetensors file.
    fn load(path: &Path) -> Result<Self> {
        let (model, is_pretraining) = if let Ok(Checkpoint { model, progress, .. }) = Checkpoint::load(path) {
            let layers = model.recipe().pretraining(model.architecture())?.len();
            (model, progress.phase < layers)
        } else if let Ok(model) = Model::load(path) {
            (model, false)
        } else {
            return Ok(Self { weights: Some(load_weights(path)?), ..Self::default() });
        };
        Ok(Self { weights: Some(model.weights().clone()), model: Some(model), is_pretraining })
    }
}

/// A stand-in that holds the overrides which matter before the data is read, and so before layers can be chosen.
pub(in crate::run) fn draft(overrides: &[String]) -> Result<Recipe> {
    let is_about_layers = |assignment: &&String| {
        let key = assignment.trim_start().trim_start_matches("model.");
        ["encoder", "decoder", "unpooling", "output", "pretrain.layers", "layers"]
            .iter()
            .any(|part| key.starts_with(part))
    };
    let mut recipe = Recipe::new([Layer::dense(1)]);
    recipe.set_all(overrides.iter().filter(|assignment| !is_about_layers(assignment)))?;
    Ok(recipe)
}

/// The recipe that a run without one takes for `data`.
pub(in crate::run) fn recipe_for(data: &Data, overrides: &[String]) -> Result<Recipe> {
    choose(&data.clone().into(), &data.preprocessing, overrides)
}

fn choose(rows: &Rows, preprocessing: &Preprocessing, overrides: &[String]) -> Result<Recipe> {
    let mut recipe = Recipe::for_data(rows.inputs.as_ref(), rows.targets.as_deref(), preprocessing)?;
    recipe.set_all(overrides)?;
    // The warm-up was chosen for the whole run, and must not swallow a shortened one. Its own override still wins.
    let train = &mut recipe.train;
    let steps = rows.len().div_ceil(train.batch_size).saturating_mul(train.epochs);
    train.warmup_steps = (steps / 20).min(train.warmup_steps as usize) as u32;
    recipe.set_all(overrides)?;
    Ok(recipe)
}

/// Reads the data wholly as the `continued` model did, or its inputs as the `lender` of some layers did, or afresh.
fn open(
    job: &Training,
    recipe: &Recipe,
    continued: Option<&Model>,
    lender: Option<&Model>,
    monitor: &dyn Monitor,
) -> Result<Opened> {
    let Some(files) = &job.data else { return open_sample(recipe) };
    let settings = reading(recipe);
    let data = match (continued.filter(|model| model.recipe().data == recipe.data), lender) {
        (Some(model), _) => files.open_for(model, &recipe.data, monitor)?,
        (_, Some(lender)) => {
            let inputs = &transfer::inputs_of(lender, recipe)?;
            files.open(&settings, monitor, |source| source.open_like(inputs, lender.architecture().input))?
        }
        _ => files.open(&settings, monitor, |source| source.clone().fitted_to(&job.only).open(recipe.model.input))?,
    };
    let (groups, preprocessing, notes) = (data.groups.clone(), data.preprocessing.clone(), data.notes.clone());
    Ok(Opened { rows: data.into(), groups, preprocessing, notes })
}

pub(super) fn open_sample(recipe: &Recipe) -> Result<Opened> {
    if recipe.data != DataSettings::default() {
        return Err(Error::Recipe(
            "the `[data]` keys are for files, not for the built-in sample; give `--data`".into(),
        ));
    }
    let rows = Rows::from(sample::training()?);
    let input = Transform { pixels: true, image: Some(rows.inputs.shape()), ..Transform::default() };
    let preprocessing = Preprocessing { input, target: None, classes: sample::CLASS_NAMES.map(String::from).into() };
    let note = "The data is the built-in Fashion-MNIST sample. Its 8-bit pixels are scaled to [0, 1].";
    Ok(Opened { rows, groups: None, preprocessing, notes: vec![note.into()] })
}

fn validation(job: &Training, model: &Model, monitor: &dyn Monitor) -> Result<Option<Rows>> {
    let has_targets = job.data.as_ref().is_some_and(|data| data.targets.is_some());
    match &job.validation {
        Some(files) if files.targets.is_some() != has_targets => Err(Error::Data(
            "training and validation data need targets both or neither: `--targets` and `--validation-targets`".into(),
        )),
        Some(files) => Ok(Some(files.open_for(model, &model.recipe().data, monitor)?.into())),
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
