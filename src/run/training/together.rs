//! The phase that trains several tasks together.

use std::collections::BTreeMap;

use super::checkpoint::TASK_RECIPE;
use super::phase::{Phase, judge};
use super::setup::Setup;
use super::tasks::TaskList;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::DeviceWeights;
use crate::recipe::TrainSettings;
use crate::train::{Judgement, Sharing, Tasks, Trainer};
use crate::{Error, Random, Result};

/// The one phase of a run of several tasks.
pub(super) struct Together<'a> {
    pub list: &'a TaskList,
    pub setups: &'a [Setup],
    pub tasks: Tasks,
}

impl<'a> Together<'a> {
    pub fn new(list: &'a TaskList, setups: &'a [Setup]) -> Result<Self> {
        if setups.iter().any(|setup| setup.model.recipe().pretrain.is_some()) {
            return Err(Error::Recipe(
                "tasks take no [pretrain]; pre-train one model, and give it to `multitask --finetune`".into(),
            ));
        }
        let models = setups.iter().map(|setup| setup.model.clone()).collect();
        Ok(Self { list, setups, tasks: Tasks::new(models, list.shared, list.layers)? })
    }

    /// The first task's fingerprints, and those of all else that decides the result.
    pub fn fingerprints(&self) -> BTreeMap<String, u64> {
        let hash = |text: String| text.bytes().fold(0, |hash, byte| Random::new(hash, byte.into()).bits());
        let mut all = self.setups[0].fingerprints.clone();
        let sharing =
            (self.list.shared == Sharing::Upper, self.list.layers.unwrap_or(0), Vec::from_iter(self.weights()));
        all.insert("the shared layers or the tasks' weights".into(), hash(serde_json::json!(sharing).to_string()));
        for (number, setup) in (1..).zip(self.setups).skip(1) {
            all.extend(setup.fingerprints.iter().map(|(what, &hash)| (format!("{what} of task {number}"), hash)));
            all.insert(format!("{TASK_RECIPE} {number}"), hash(serde_json::json!(setup.model.metadata()).to_string()));
        }
        all
    }

    fn weights(&self) -> impl Iterator<Item = f32> {
        self.list.tasks.iter().map(|task| task.weight.unwrap_or(1.0))
    }
}

impl Phase for &Together<'_> {
    fn name(&self) -> String {
        "train".into()
    }

    fn settings(&self) -> &TrainSettings {
        &self.setups[0].model.recipe().train
    }

    fn trainer(&self, gpu: &Gpu, _model: &Model) -> Result<Trainer> {
        let lessons =
            self.setups.iter().map(|setup| setup.training.lesson(&setup.model)).collect::<Result<Vec<_>>>()?;
        let lessons = lessons.into_iter().zip(self.weights()).collect();
        Trainer::for_tasks(gpu, &self.tasks, lessons, &self.tasks.weights(), self.settings())
    }

    /// The weighted sum of the tasks' losses, and the mean of their accuracies.
    fn judge(&self, _model: &Model, trainer: &Trainer) -> Result<Option<Judgement>> {
        let (mut losses, mut accuracies) = (Vec::new(), Vec::new());
        let models = self.tasks.models(&trainer.state()?.weights)?;
        for ((model, setup), weight) in models.iter().zip(self.setups).zip(self.weights()) {
            let found = judge(model, &DeviceWeights::of(trainer.weights().gpu(), model)?, setup.held_out.as_ref())?;
            losses.extend(found.map(|found| found.loss * f64::from(weight)));
            accuracies.extend(found.and_then(|found| found.accuracy));
        }
        let accuracy = (!accuracies.is_empty()).then(|| accuracies.iter().sum::<f64>() / accuracies.len() as f64);
        Ok((!losses.is_empty()).then(|| Judgement { loss: losses.iter().sum(), squared_error: None, accuracy }))
    }
}
