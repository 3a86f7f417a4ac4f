//! A trained model.

use std::path::PathBuf;

use autoenc::Pair;
use autoenc::nn::Port;
use autoenc::run::{SavedModel, Scoring};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::arrow::Columns;
use crate::call::{Caller, Options};
use crate::data::{Data, Floats, to_numpy, to_python};
use crate::errors::exception;
use crate::index::Index;

#[pyclass(frozen, module = "autoenc._native")]
pub struct Model(SavedModel<'static>);

/// A column's place, the rows of its holes, and a value for each.
type Holes<'py> = (usize, Vec<usize>, Vec<Bound<'py, PyAny>>);

impl Model {
    pub fn of(model: autoenc::Model) -> Self {
        Self(SavedModel::new(model, &Caller))
    }

    pub fn inner(&self) -> &autoenc::Model {
        self.0.model()
    }
}

#[pymethods]
impl Model {
    #[new]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        py.detach(|| autoenc::Model::from_bytes(bytes)).map(Self::of).map_err(exception)
    }

    fn __getnewargs__(&self, py: Python) -> (Vec<u8>,) {
        (py.detach(|| self.inner().to_bytes()),)
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| autoenc::Model::load(path)).map(Self::of).map_err(exception)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.inner().save(path)).map_err(exception)
    }

    fn reading(&self, overrides: Vec<String>) -> PyResult<Self> {
        self.0.clone().with_overrides(&overrides).map(Self).map_err(exception)
    }

    #[getter]
    fn recipe(&self) -> String {
        self.inner().recipe().to_toml()
    }

    #[getter]
    fn shapes(&self) -> (Vec<usize>, Vec<usize>) {
        let layers = self.inner().architecture();
        (layers.input.dims(), layers.code().dims())
    }

    /// The values in what `encode` gives for one example.
    #[getter]
    fn code_values(&self) -> usize {
        let layers = self.inner().architecture();
        if self.is_discrete() { layers.shape_at(Port::Indices) } else { layers.code() }.values()
    }

    #[getter]
    fn parameters(&self) -> usize {
        self.inner().architecture().parameter_count()
    }

    #[getter]
    fn is_discrete(&self) -> bool {
        self.inner().architecture().codebook_size().is_some()
    }

    /// The name of each value of an output, if those are a table's or words.
    #[getter]
    fn output_names(&self) -> Option<Vec<String>> {
        self.inner().preprocessing().output().value_names()
    }

    fn encode<'py>(&self, py: Python<'py>, options: Options, data: Data) -> PyResult<Floats<'py>> {
        to_numpy(py, options.run(py, |gpu| self.0.encoded(gpu, &data.0))?)
    }

    fn decode<'py>(&self, py: Python<'py>, options: Options, codes: Data, size: Option<Pair>) -> PyResult<Floats<'py>> {
        to_numpy(py, options.run(py, |gpu| self.0.decoded(gpu, &codes.0, size))?)
    }

    fn reconstruct<'py>(&self, py: Python<'py>, options: Options, data: Data) -> PyResult<Floats<'py>> {
        to_numpy(py, options.run(py, |gpu| self.0.reconstructed(gpu, &data.0))?)
    }

    fn score<'py>(
        &self,
        py: Python<'py>,
        options: Options,
        data: Data,
        targets: Option<Data>,
    ) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let job = Scoring { top: 0, auroc: false, ..Scoring::new(data.with_targets(targets)) };
        Ok(PyArray1::from_vec(py, options.run(py, |gpu| self.0.score(gpu, &job))?.scores))
    }

    /// The scores, and all else that `score --json` prints.
    fn anomalies<'py>(
        &self,
        py: Python<'py>,
        options: Options,
        data: Data,
        reference: Option<Data>,
        false_alarms: f64,
        top: usize,
    ) -> PyResult<(Bound<'py, PyArray1<f32>>, Bound<'py, PyAny>)> {
        let reference = reference.map(|rows| rows.0);
        let job = Scoring { reference, false_alarms, top, auroc: false, ..Scoring::new(data.0) };
        let mut found = options.run(py, |gpu| self.0.score(gpu, &job))?;
        Ok((PyArray1::from_vec(py, std::mem::take(&mut found.scores)), to_python(py, &found)?))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        options: Options,
        data: Data,
        targets: Option<Data>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let files = data.with_targets(targets);
        to_python(py, &options.run(py, |gpu| self.0.measure(gpu, &files))?)
    }

    fn classify(&self, py: Python, options: Options, data: Data) -> PyResult<Vec<(Option<String>, f32)>> {
        let rows = options.run(py, |gpu| self.0.classified(gpu, &data.0))?;
        Ok(rows.into_iter().map(|row| (row.class, row.probability)).collect())
    }

    fn fill<'py>(&self, py: Python<'py>, options: Options, table: Bound<'py, PyAny>) -> PyResult<Vec<Holes<'py>>> {
        let columns = Columns::of(&table)?;
        let table = columns.to_table(py)?.into();
        let holes = options.run(py, |gpu| self.0.filled(gpu, &table))?.into_iter().map(|filled| {
            let values = filled.cells.iter().map(|(_, text)| columns.value(py, filled.column, text));
            Ok((filled.column, filled.cells.iter().map(|&(row, _)| row).collect(), values.collect::<PyResult<_>>()?))
        });
        holes.collect()
    }

    fn index(&self, py: Python, options: Options, data: Data, distance: &str) -> PyResult<Index> {
        let distance = distance.parse().map_err(exception)?;
        options.run(py, |gpu| self.0.indexed(gpu, &data.0, distance)).map(Index::of)
    }
}
