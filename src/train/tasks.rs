//! Several models that share layers, trained at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::{Cost, Lesson, Objective, Trainer};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::{Batch, DeviceWeights, Pass};
use crate::nn::{Stage, TensorSpec};
use crate::recipe::TrainSettings;
use crate::{Error, Result, Weights};

/// Which end of their encoders several tasks have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    /// The layers at the input: for several questions about one kind of data. By default all of the encoder.
    #[default]
    Lower,
    /// The layers at the code, and the head if the classes are the same: for one question about several kinds of data.
    /// By default all but the first layer.
    Upper,
}

/// Models whose shared layers are one set of tensors. Those of the first keep their names.
#[derive(Clone, Debug)]
pub struct Tasks {
    models: Vec<Model>,
    /// For each model, the joint name of each of its tensors.
    names: Vec<Arc<BTreeMap<String, String>>>,
}

impl Tasks {
    /// How the joint names begin that are not the first model's.
    pub(crate) const PREFIX: &str = "task.";

    /// Lets `models` share `layers` of the encoder's `dense`, `conv` and `deconv` layers, each with the `batch_norm`
    /// after it. They start from the first model's weights. Running statistics stay each task's own.
    pub fn new(models: Vec<Model>, sharing: Sharing, layers: Option<usize>) -> Result<Self> {
        let [first, _, ..] = &models[..] else { return Err(Error::Recipe("there must be at least two tasks".into())) };
        let fewest = models.iter().map(|model| model.architecture().encoder_layers().len()).min().unwrap_or(0);
        let layers = layers.unwrap_or(fewest.saturating_sub(usize::from(sharing == Sharing::Upper)));
        if !(1..=fewest).contains(&layers) {
            let own = "`dense`, `conv` and `deconv` layers";
            return Err(Error::Recipe(format!(
                "tasks cannot share {layers} layers when an encoder has {fewest} {own}"
            )));
        }
        let shared = |model: &Model| {
            let all = model.architecture().encoder_layers();
            let start = if sharing == Sharing::Lower { 0 } else { all.len() - layers };
            Vec::from_iter(
                all[start..start + layers].iter().copied().flatten().filter(|it| !it.tensors.is_empty()).cloned(),
            )
        };
        let mut names = Vec::new();
        for (number, model) in models.iter().enumerate() {
            let mut ids = pair_up([model, first].map(|model| (model, shared(model))), number)?;
            let (head, classes) = (model.architecture().head, model.classes());
            if sharing == Sharing::Upper && head == first.architecture().head && classes == first.classes() {
                ids.insert("head".into(), "head".into());
            }
            let joint_name = |tensor: TensorSpec| {
                let twin = tensor.name.rsplit_once('.').and_then(|(id, part)| Some(format!("{}.{part}", ids.get(id)?)));
                let fits = |twin: &String| first.weights().get(twin).is_some_and(|it| it.dims() == tensor.dims);
                let own =
                    if number == 0 { tensor.name.clone() } else { format!("{}{number}.{}", Self::PREFIX, tensor.name) };
                let joint = twin.filter(|twin| tensor.trainable && fits(twin)).unwrap_or(own);
                (tensor.name, joint)
            };
            names.push(Arc::new(model.architecture().tensors().into_iter().map(joint_name).collect()));
        }
        Ok(Self { models, names })
    }

    /// Every tensor before training, under its joint name.
    pub fn weights(&self) -> Weights {
        let each = self.models.iter().zip(&self.names).rev();
        let mut weights = Weights::new();
        for (model, names) in each {
            weights.extend(model.weights().iter().map(|(name, array)| (names[name].clone(), array.clone())));
        }
        weights
    }

    /// Each task as a model of its own, with its tensors from the joint `weights`.
    pub fn models(&self, weights: &Weights) -> Result<Vec<Model>> {
        let own = |names: &BTreeMap<String, String>| {
            names.iter().filter_map(|(name, joint)| Some((name.clone(), weights.get(joint)?.clone()))).collect()
        };
        self.models.iter().zip(&self.names).map(|(model, names)| model.with_weights(own(names))).collect()
    }
}

/// For each of a task's shared stages, the id of the first task's.
fn pair_up(sides: [(&Model, Vec<Stage>); 2], number: usize) -> Result<BTreeMap<String, String>> {
    let [own_forms, first_forms] = sides.each_ref().map(|(model, stages)| {
        let form = |stage: &Stage| {
            let (dims, bias) =
                (model.weights()[&stage.tensors[0]].dims(), if stage.has_bias() { "" } else { " and no bias" });
            format!("{} with weights of {dims:?}{bias}", stage.kind)
        };
        Vec::from_iter(stages.iter().map(form)).join(", ")
    });
    let [(_, own), (_, first)] = sides;
    if own_forms != first_forms {
        let task = number + 1;
        return Err(Error::Recipe(format!(
            "the shared layers are {first_forms} in task 1, but {own_forms} in task {task}"
        )));
    }
    Ok(own.iter().zip(&first).map(|(own, first)| (own.id.clone(), first.id.clone())).collect())
}

impl Trainer {
    /// Trains `tasks` from the joint `weights`, each on its lesson, whose cost is multiplied by the number beside it.
    ///
    /// A step takes a batch of every task. An epoch is one of the longest, and shorter ones repeat.
    pub fn for_tasks(
        gpu: &Gpu,
        tasks: &Tasks,
        lessons: Vec<(Lesson, f32)>,
        weights: &Weights,
        settings: &TrainSettings,
    ) -> Result<Self> {
        let misfit = || Error::Recipe("each task needs the lesson of its own model, with a weight above 0".into());
        let len = lessons.iter().map(|(lesson, _)| lesson.rows()).max().unwrap_or(0);
        let (mut tensors, mut data) = (Vec::<TensorSpec>::new(), Vec::new());
        if lessons.len() != tasks.names.len() || !lessons.iter().all(|&(_, weight)| weight > 0.0 && weight.is_finite())
        {
            return Err(misfit());
        }
        for ((lesson, _), names) in lessons.iter().zip(&tasks.names) {
            for tensor in &lesson.tensors {
                let name = names.get(&tensor.name).ok_or_else(misfit)?.clone();
                if tensors.iter().all(|known| known.name != name) {
                    tensors.push(TensorSpec { name, ..tensor.clone() });
                }
            }
            data.extend(lesson.clone().repeated_to(len).data);
        }
        let objective = Arc::new(Joint(lessons.into_iter().zip(tasks.names.clone()).collect()));
        Self::with_objective(&DeviceWeights::new(gpu, &tensors, weights)?, objective, data, settings)
    }
}

/// A lesson with its weight, and its tensors' joint names.
type Task = ((Lesson, f32), Arc<BTreeMap<String, String>>);

/// The sum of the tasks' costs. The feeds are those of each in turn.
struct Joint(Vec<Task>);

impl Objective for Joint {
    fn cost<'g>(&self, pass: &mut Pass<'g>, mut batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        let mut total = Cost::from(pass.graph().constant(0.0, [1]));
        for (number, ((lesson, weight), names)) in (1..).zip(&self.0) {
            let own = batches.split_off(..lesson.data.len()).unwrap_or_default();
            let cost = pass.weighing(&format!("task_{number}_"), *weight, |pass| {
                pass.renaming(names, |pass| lesson.objective.cost(pass, own))
            })?;
            total.minimised = total.minimised + cost.minimised.sum() * *weight;
            total.reported = total.reported + cost.reported.sum() * *weight;
        }
        Ok(total)
    }

    /// The first task that has the tensor decides.
    fn rate_factor(&self, tensor: &str) -> f32 {
        let rate = |((lesson, _), names): &Task| {
            Some(lesson.objective.rate_factor(names.iter().find(|(_, joint)| *joint == tensor)?.0))
        };
        self.0.iter().find_map(rate).unwrap_or(1.0)
    }
}
