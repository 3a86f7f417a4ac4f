//! All that a run needs to go on, and its file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::history::History;
use super::steps::Steps;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::model::checkpoint::{BEST, KIND, PROGRESS};
use crate::model::container::{self, Container};
use crate::output::Place;
use crate::train::TrainingState;
use crate::{Error, Result, Weights};

/// The model's tensors have their usual names, and all others one of these prefixes, or [`BEST`].
const PHASE: &str = "run/phase/";
const MOMENTS: &str = "run/optimizer/";
const TASKS: &str = "run/tasks/";
const HISTORY: &str = "run/history";

/// How the fingerprint of a further task's recipe is named.
pub(super) const TASK_RECIPE: &str = "the recipe of task";

pub(super) struct Checkpoint {
    /// The model as it stands.
    pub model: Model,
    pub progress: Progress,
    pub history: History,
    /// The current phase's weights at its best epoch, under early stopping.
    pub best: Weights,
    /// Once several tasks are trained, their tensors that the first one's model lacks.
    pub tasks: Weights,
    /// The current phase's trainer, unless the phase has not begun.
    pub trainer: Option<TrainingState>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// A hash of each thing that decides the result besides the recipe, under its name in messages.
    pub fingerprints: BTreeMap<String, u64>,
    /// The adapter and its kernels, which decide the last bits.
    pub device: String,
    /// The tuned tilings, which do so too; none from release 0.2.0. They stay JSON, so that a checkpoint opens in a
    /// release whose tilings have another form.
    #[serde(default)]
    pub tilings: Option<BTreeMap<String, serde_json::Value>>,
    /// The rows in a slice of the current phase's batches, which do so too.
    #[serde(default)]
    pub slice_rows: Option<usize>,
    /// The phases that are finished.
    pub phase: usize,
    /// The steps that those skipped.
    pub skipped_steps: u64,
    /// The loss summed over the rows that the current epoch has had so far.
    pub epoch_loss: f64,
    pub epoch_rows: usize,
    /// The edition of the defaults that the run began under: 0 up to release 0.2, and 1 since.
    #[serde(default)]
    pub rules: u32,
}

/// A [`TrainingState`] without its tensors.
#[derive(Serialize, Deserialize)]
struct Counters {
    steps: u32,
    skipped_steps: u32,
    position: u32,
    scalar_bits: [u32; 4],
}

impl Checkpoint {
    /// A run that has not begun.
    pub fn new(model: Model, fingerprints: BTreeMap<String, u64>, device: String) -> Self {
        let rules = u32::from(!model.recipe().train.first_rules);
        let progress = Progress { fingerprints, device, rules, ..Progress::default() };
        Self {
            model,
            progress,
            history: History::default(),
            best: Weights::new(),
            tasks: Weights::new(),
            trainer: None,
        }
    }

    /// Notes the tuning of `gpu`, unless the run has one already.
    pub fn note_tuning(&mut self, gpu: &Gpu) {
        let tilings = gpu.target().tilings.iter().map(|(key, tiling)| (key.clone(), serde_json::json!(tiling)));
        self.progress.tilings.get_or_insert_with(|| tilings.collect());
    }

    /// `gpu` with the tuning that the run began under, if that is known.
    pub fn tuned(&self, gpu: &Gpu) -> Gpu {
        let Some(tilings) = self.progress.tilings.clone() else { return gpu.clone() };
        let known = tilings.into_iter().filter_map(|(key, tiling)| Some((key, serde_json::from_value(tiling).ok()?)));
        gpu.with_tilings(known.collect())
    }

    /// See [`TrainSettings::first_rules`](crate::recipe::TrainSettings).
    pub fn has_first_rules(&self) -> bool {
        self.progress.rules == 0
    }

    /// The steps that it holds of the current phase.
    pub fn step(&self) -> u64 {
        self.trainer.as_ref().map_or(0, |state| state.steps.into())
    }

    /// What sets this run apart from `other`, with this one's values first.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let [ours, theirs] = [self, other].map(|checkpoint| &checkpoint.progress.fingerprints);
        let mut names: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
        // These are hashes of a model file's metadata, which has grown since.
        names.retain(|name| !(self.has_first_rules() && name.starts_with(TASK_RECIPE)));
        let mut found: Vec<_> = names.into_iter().filter(|&name| ours.get(name) != theirs.get(name)).cloned().collect();
        found.extend(self.model.recipe().differences(other.model.recipe()));
        if found.is_empty() && self.model.preprocessing() != other.model.preprocessing() {
            found.push("the data's scaling, column names or classes".into());
        }
        found
    }

    pub fn save(&self, place: &Place) -> Result<()> {
        let (mut metadata, history) = (self.model.metadata(), self.history.to_array()?);
        metadata.insert(PROGRESS.into(), serde_json::json!(self.progress).to_string());
        let (own, steps) = (self.model.weights(), self.history.steps.to_tensors()?);
        let mut tensors = vec![(HISTORY.to_owned(), &history)];
        tensors.extend(own.iter().chain(&steps).map(|(name, array)| (name.clone(), array)));
        tensors.extend(self.best.iter().map(|(name, array)| (format!("{BEST}{name}"), array)));
        tensors.extend(self.tasks.iter().map(|(name, array)| (format!("{TASKS}{name}"), array)));
        if let Some(TrainingState { weights, moments, steps, skipped_steps, position, scalars }) = &self.trainer {
            let scalar_bits = scalars.map(f32::to_bits);
            let counters = Counters { steps: *steps, skipped_steps: *skipped_steps, position: *position, scalar_bits };
            metadata.insert("counters".into(), serde_json::json!(counters).to_string());
            let extra = weights.iter().filter(|(name, _)| !own.contains_key(*name));
            tensors.extend(extra.map(|(name, array)| (format!("{PHASE}{name}"), array)));
            tensors.extend(moments.iter().map(|(name, array)| (format!("{MOMENTS}{name}"), array)));
        }
        place.write(&Container::write(KIND, metadata, tensors.iter().map(|(name, array)| (name, *array)), &[]))
    }

    pub fn load(path: &Path) -> Result<Self> {
        container::load(path, |bytes| Self::from_container(Container::read(bytes, KIND, &[])?))
    }

    fn from_container(mut file: Container) -> Result<Self> {
        let damaged = |what: &str| Error::Model(format!("the checkpoint is damaged: its {what} cannot be read"));
        let progress = serde_json::from_str(file.text(PROGRESS)?).map_err(|_| damaged("progress"))?;
        let counters = file.metadata.get("counters").map(|text| serde_json::from_str::<Counters>(text));
        let counters = counters.transpose().map_err(|_| damaged("counters"))?;
        let history = file.tensors.remove(HISTORY).as_ref().and_then(History::from_array);
        let steps = Steps::take_from(&mut file.tensors).ok_or_else(|| damaged("log of steps"))?;
        let history = History { steps, ..history.ok_or_else(|| damaged("history"))? };
        let [mut weights, moments, best, tasks] = [PHASE, MOMENTS, BEST, TASKS].map(|prefix| {
            let taken = file.tensors.extract_if(.., |name, _| name.starts_with(prefix));
            taken.map(|(name, array)| (name[prefix.len()..].to_owned(), array)).collect::<Weights>()
        });
        let model = Model::from_container(file)?;
        let trainer = counters.map(|Counters { steps, skipped_steps, position, scalar_bits }| {
            weights.extend(model.weights().clone());
            TrainingState { weights, moments, steps, skipped_steps, position, scalars: scalar_bits.map(f32::from_bits) }
        });
        Ok(Self { model, progress, history, best, tasks, trainer })
    }
}
