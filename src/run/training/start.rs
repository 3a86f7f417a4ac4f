//! The recipe, the data and the weights that a run starts with.

use std::path::Path;

use super::checkpoint::Checkpoint;
use super::opening::{self, Opened, Precedent};
use super::{Training, choosing, pretraining, supervision, transfer};
use crate::data::{DataKind, DataSettings, Fitting, Preprocessing};
use crate::import::load_weights;
use crate::model::Model;
use crate::model::container::kind_of;
use crate::recipe::{Author, Recipe};
use crate::run::sources::settled_differences;
use crate::run::{Monitor, RecipeSource};
use crate::{Error, Result, Shape, Weights, memory};

/// The most copies of its weights that a run holds on the host, which is while it writes a checkpoint. A software
/// driver also keeps there the weights, their gradients and two moments.
const HOST_COPIES: u64 = 8;
const DEVICE_COPIES: u64 = 4;

/// What a run's start depends on besides what was asked for.
#[derive(Clone, Copy)]
pub(in crate::run) struct Context<'a> {
    pub monitor: &'a dyn Monitor,
    /// Whether the device's memory is the host's.
    pub is_software: bool,
    /// A model whose lowest layers this one is to share, and so whose way of reading inputs.
    pub sharer: Option<&'a Model>,
    /// Whether the run finishes a checkpoint of release 0.2, whose defaults were others.
    pub first_rules: bool,
    /// That checkpoint's model, if it is this task's.
    pub earlier: Option<&'a Model>,
    /// A model in memory to start from, in place of the job's `init`.
    pub init: Option<&'a Model>,
    /// Whether the run writes checkpoints, which must know its data again.
    pub is_resumable: bool,
}

impl<'a> Context<'a> {
    pub fn new(monitor: &'a dyn Monitor) -> Self {
        Self {
            monitor,
            is_software: false,
            sharer: None,
            first_rules: false,
            earlier: None,
            init: None,
            is_resumable: true,
        }
    }

    /// An untrained model, unless there is too little memory to train it.
    pub(super) fn new_model(&self, recipe: Recipe, input: Shape, preprocessing: &Preprocessing) -> Result<Model> {
        let layers = recipe.architecture(input)?;
        let copies = HOST_COPIES + if self.is_software { DEVICE_COPIES } else { 0 };
        memory::check(&format!("training {} parameters", layers.parameter_count()), copies * layers.weight_bytes())?;
        Model::new(recipe, input)?.with_preprocessing(preprocessing.clone())
    }
}

/// The model before any training, and its data.
pub(super) fn start(job: &Training, context: Context) -> Result<(Model, Opened)> {
    let Init { model, weights, is_pretraining } = match (context.init, &job.init) {
        (Some(model), _) => Init::of(model.clone(), false),
        (None, Some(path)) => Init::load(path)?,
        (None, None) => Init::default(),
    };
    let fit = |model: Model| match &job.data {
        Some(files) if job.keep.is_some() || model.is_imported() || matches!(job.recipe, RecipeSource::Chosen) => {
            let given = if model.is_imported() { job.recipe.load()? } else { None };
            let mut reading = given.unwrap_or_else(|| model.recipe().clone());
            reading.set_all(&job.overrides).ok();
            match reading.data.patch.or(reading.data.size).filter(|_| model.is_imported() && reads_images(job)) {
                Some(size) => model.fitted_to(model.architecture().input.with_size(size)),
                None => files.fit(&model, &reading.data, false),
            }
        }
        _ => Ok(model),
    };
    let model = model.map(fit).transpose()?;
    let (mut recipe, mut opened) = plan(job, model.as_ref(), context)?;
    let Opened { rows, preprocessing, notes, .. } = &mut opened;
    if is_pretraining && recipe.pretrain.is_some() {
        notes.push("The checkpoint's pre-training was not finished, so it starts again from those weights.".into());
    } else if matches!(job.recipe, RecipeSource::Chosen) && job.keep.is_none() {
        notes.extend(model.as_ref().and_then(|model| pretraining::skip_if_done(&mut recipe, model)));
    }
    supervision::settle_classes(&mut recipe, preprocessing, rows)?;
    model.iter().for_each(|source| recipe.pad_like(source.architecture(), rows.inputs.shape()));

    let fresh = context.new_model(recipe, rows.inputs.shape(), preprocessing)?;
    let model = match (job.keep, &model, weights) {
        (Some(count), Some(source), _) => transfer::keep_layers(&fresh, source, count)?,
        (Some(_), None, _) => {
            return Err(Error::Recipe("`--keep` takes its layers from a model file, given by `--init`".into()));
        }
        (.., Some(weights)) => {
            let path = job.init.as_deref().unwrap_or("the starting model".as_ref());
            fresh.with_weights(weights).map_err(|fault| Error::Model(format!("{}: {fault}", path.display())))?
        }
        _ => fresh,
    };
    Ok((model, opened))
}

/// The recipe and the data of a run that starts from the model `init`, or from none.
pub(in crate::run) fn plan(job: &Training, init: Option<&Model>, context: Context) -> Result<(Recipe, Opened)> {
    // With no recipe of its own, a run goes on with a whole model's.
    let (mut recipe, author) = match (job.recipe.load()?, init, context.earlier) {
        // Release 0.2 had another model under this name.
        (Some(given), _, Some(model)) if job.recipe.is_built_in() && given.is_residual() => {
            (model.recipe().clone(), Author::User)
        }
        (Some(given), ..) if job.recipe.is_built_in() => (given, Author::BuiltIn),
        (Some(given), ..) => (given, Author::User),
        (None, Some(model), _) | (None, None, Some(model)) => (model.recipe().clone(), Author::User),
        _ if job.data.is_none() => (Recipe::built_in("default")?, Author::BuiltIn),
        _ => (Recipe::stand_in(&job.overrides)?, Author::Chosen),
    };
    if let Some(model) = init.filter(|model| recipe.model.graph.is_some() && model.recipe().model.graph.is_some()) {
        recipe.model = model.recipe().model.clone();
    }
    if author == Author::BuiltIn && !context.first_rules {
        choosing::drop_idle_keys(job, &mut recipe);
    }
    if author != Author::Chosen {
        recipe.set_all(&job.overrides)?;
    }
    // An imported model has no size to which images should be scaled, however else they are to be read.
    if let Some(model) = init.filter(|model| model.is_imported() && model.preprocessing().input.patches)
        && let DataSettings { patch: None, size: None, fit: None, .. } = recipe.data
        && recipe.model.graph.is_some()
        && recipe.classifier.is_none()
        && reads_images(job)
        && !reads_alike(&recipe, model)
    {
        recipe.data.patch = model.architecture().input.size();
    }
    let mut fitting = choosing::fitting(job, &recipe, author);
    if context.first_rules {
        fitting = Fitting { validation_split: 0.0, scaling: None, ..fitting };
    }
    let mut opened = opening::open(job, &recipe, precedent(job, &recipe, init, context), fitting, context.monitor)?;
    if context.first_rules {
        let Preprocessing { input, target, .. } = &mut opened.preprocessing;
        [input].into_iter().chain(target).for_each(|side| side.softmax = false);
    }
    opened.keep_only(&job.only)?;
    let training = match job.validation.is_some() || context.first_rules {
        true => opened.rows.clone(),
        false => opened.rows.split(opened.groups.as_deref(), &recipe.train, recipe.classifier.is_some())?.0,
    };
    let recipe = match author {
        Author::User => recipe,
        Author::BuiltIn => recipe.adapted(&opened.preprocessing, training.wanted(), &job.overrides)?,
        Author::Chosen => Recipe::chosen(
            training.inputs.as_ref(),
            training.targets.as_deref(),
            &opened.preprocessing,
            &job.overrides,
        )?,
    };
    if author == Author::Chosen && recipe.share_scales(&mut opened.preprocessing) {
        opened.rescale_targets();
    }
    // Tasks that share layers must also share the scales.
    if init.is_some() && job.tasks.is_none() && context.sharer.is_none() && recipe.has_decoder() {
        opened.refit(&recipe, &training)?;
    }
    Ok((recipe, opened))
}

fn precedent<'a>(job: &Training, recipe: &Recipe, init: Option<&'a Model>, context: Context<'a>) -> Precedent<'a> {
    let stored = |model: &'a Model| &model.preprocessing().input;
    let lent = |of| Precedent::Inputs { of: context.earlier.unwrap_or(of), targets: context.earlier.is_some() };
    let goes_on = matches!(job.recipe, RecipeSource::Chosen) || recipe.model.graph.is_some();
    match (context.sharer, init, context.earlier) {
        (Some(sharer), ..) => lent(sharer),
        (_, Some(model), _) if job.keep.is_some() => lent(model),
        (_, Some(model), _) if goes_on && reads_alike(recipe, model) => {
            Precedent::Whole(context.earlier.unwrap_or(model))
        }
        (.., Some(earlier)) => Precedent::Scales(earlier),
        (_, Some(of), _) if stored(of).series.is_some() => Precedent::Inputs { of, targets: true },
        (_, Some(of), _) if stored(of).table.is_some() || stored(of).vocabulary.is_some() => {
            Precedent::Inputs { of, targets: true }
        }
        (_, Some(model), _) if *stored(model) != Default::default() => match recipe.data.scaling {
            Some(asked) if Some(asked) != model.recipe().data.scaling => Precedent::None,
            _ => Precedent::Scales(model),
        },
        _ => Precedent::None,
    }
}

fn reads_images(job: &Training) -> bool {
    job.data.as_ref().is_some_and(|files| files.source().kind().is_ok_and(|it| it == DataKind::Images))
}

/// Whether `recipe` asks for data to be read as `model`'s was.
fn reads_alike(recipe: &Recipe, model: &Model) -> bool {
    let asked = Recipe { data: recipe.data.clone(), ..model.recipe().clone() };
    settled_differences(model.recipe(), &asked).next().is_none()
}

/// What `--init` gives a run.
#[derive(Default)]
struct Init {
    /// The whole model, unless the file holds bare weights.
    model: Option<Model>,
    weights: Option<Weights>,
    /// Whether it is a checkpoint from before the end of pre-training.
    is_pretraining: bool,
}

impl Init {
    /// Reads a model file, a checkpoint or bare weights.
    fn load(path: &Path) -> Result<Self> {
        let (model, is_pretraining) = match kind_of(path)?.as_deref() {
            None => return Ok(Self { weights: Some(load_weights(path)?), ..Self::default() }),
            Some(crate::model::checkpoint::KIND) => {
                let Checkpoint { model, progress, .. } = Checkpoint::load(path)?;
                let layers = model.recipe().pretraining(model.architecture())?.len();
                (model, progress.phase < layers)
            }
            Some(_) => (Model::load(path)?, false),
        };
        Ok(Self::of(model, is_pretraining))
    }

    fn of(model: Model, is_pretraining: bool) -> Self {
        Self { weights: Some(model.weights().clone()), model: Some(model), is_pretraining }
    }
}
