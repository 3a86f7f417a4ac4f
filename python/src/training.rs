//! Training, all at once or a part at a time.

use std::collections::BTreeMap;
use std::path::PathBuf;

use autoenc::run::{self, Learner, RecipeSource};
use autoenc::train::TrainingState;
use autoenc::{Array, Recipe, Weights};
use numpy::{PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::call::{Caller, Options};
use crate::data::{Data, Floats, to_numpy, to_python};
use crate::errors::exception;
use crate::model::Model;

/// What `autoenc train` would be asked.
#[pyclass(frozen, module = "autoenc._native")]
pub struct Training {
    job: run::Training,
    init: Option<autoenc::Model>,
}

#[derive(FromPyObject)]
enum Init<'py> {
    Model(Bound<'py, Model>),
    File(PathBuf),
}

/// A [`TrainingState`] in values that Python can pickle.
#[derive(FromPyObject, IntoPyObject)]
struct State<'py>(Tensors<'py>, Tensors<'py>, [u32; 3], [f32; 4]);

type Tensors<'py> = BTreeMap<String, Floats<'py>>;

#[pymethods]
impl Training {
    /// `recipe` is TOML, a file, or the name of a built-in one.
    #[new]
    fn new(
        recipe: Option<PathBuf>,
        overrides: Vec<String>,
        init: Option<Init>,
        data: Data,
        targets: Option<Data>,
    ) -> PyResult<Self> {
        let recipe = match recipe {
            Some(name) => match name.to_str().filter(|text| text.contains('\n')) {
                Some(text) => RecipeSource::Given(Recipe::from_toml(text).map_err(exception)?.into()),
                None => RecipeSource::Named(name),
            },
            None => RecipeSource::Chosen,
        };
        let job = run::Training { recipe, overrides, data: Some(data.with_targets(targets)), ..Default::default() };
        Ok(match init {
            Some(Init::Model(model)) => Self { job, init: Some(model.get().inner().clone()) },
            Some(Init::File(path)) => Self { job: run::Training { init: Some(path), ..job }, init: None },
            None => Self { job, init: None },
        })
    }

    /// The model, each epoch's losses, and the notes.
    fn fit<'py>(&self, py: Python<'py>, options: Options) -> PyResult<(Model, Bound<'py, PyAny>, Vec<String>)> {
        let fitted = options.run(py, |gpu| self.job.fit(gpu, self.init.as_ref(), &Caller))?;
        Ok((Model::of(fitted.model), to_python(py, &fitted.epochs)?, fitted.notes))
    }

    /// Takes an `earlier` model, or else a new one, once over the data. It gives the model, its state, the loss and
    /// the notes.
    fn learn<'py>(
        &self,
        py: Python<'py>,
        options: Options,
        earlier: Option<Bound<'py, Model>>,
        state: Option<State<'py>>,
    ) -> PyResult<(Model, Option<State<'py>>, f32, Vec<String>)> {
        let state = state.map(State::into_rust).transpose()?;
        let earlier = earlier.map(|model| Learner { model: model.get().inner().clone(), state });
        let (learner, loss, notes) = options.run(py, |gpu| {
            let mut learner = earlier.map_or_else(|| Learner::new(&self.job, gpu, self.init.as_ref(), &Caller), Ok)?;
            let loss = self.job.data.as_ref().map_or(Ok(0.0), |data| learner.learn(gpu, data, &Caller))?;
            Ok((learner, loss, Caller::notes()))
        })?;
        Ok((Model::of(learner.model), learner.state.map(|state| State::of(py, state)).transpose()?, loss, notes))
    }
}

impl<'py> State<'py> {
    fn of(py: Python<'py>, state: TrainingState) -> PyResult<Self> {
        let tensors =
            |all: Weights| all.into_iter().map(|(name, it)| Ok((name, to_numpy(py, it)?))).collect::<PyResult<_>>();
        let TrainingState { weights, moments, steps, skipped_steps, position, scalars } = state;
        Ok(Self(tensors(weights)?, tensors(moments)?, [steps, skipped_steps, position], scalars))
    }

    fn into_rust(self) -> PyResult<TrainingState> {
        let array = |values: Floats| Array::new(values.shape(), values.to_vec()?).map_err(exception);
        let tensors = |all: Tensors| all.into_iter().map(|(name, it)| Ok((name, array(it)?))).collect::<PyResult<_>>();
        let Self(weights, moments, [steps, skipped_steps, position], scalars) = self;
        Ok(TrainingState {
            weights: tensors(weights)?,
            moments: tensors(moments)?,
            steps,
            skipped_steps,
            position,
            scalars,
        })
    }
}
