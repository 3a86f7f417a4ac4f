//! Codes to search.

use std::path::PathBuf;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use autoenc::run::{Query, SavedIndex};
use pyo3::prelude::*;

use crate::call::{Caller, Options};
use crate::data::Data;
use crate::errors::exception;

/// Its lock is taken only without the GIL, which a thread that holds the lock may be waiting for.
#[pyclass(frozen, module = "autoenc._native")]
pub struct Index(RwLock<SavedIndex<'static>>);

/// A row, its score, and its name, label and snippet.
type Hit = (usize, f64, Option<String>, Option<String>, Option<String>);

impl Index {
    pub fn of(index: autoenc::apply::Index) -> Self {
        Self(SavedIndex::new(index, &Caller).into())
    }

    fn read(&self) -> RwLockReadGuard<'_, SavedIndex<'static>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn hits(&self, py: Python, options: Options, query: Query, by: &str, top: usize) -> PyResult<Vec<Vec<Hit>>> {
        let by = by.parse().map_err(exception)?;
        let found = options.run(py, |gpu| self.read().search_by(gpu, &query, by, top))?;
        let hit = |it: autoenc::run::Match| (it.hit.row, it.hit.score, it.entry.name, it.entry.label, it.entry.snippet);
        Ok(found.results.into_iter().map(|matches| matches.into_iter().map(hit).collect()).collect())
    }
}

#[pymethods]
impl Index {
    #[new]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        py.detach(|| autoenc::apply::Index::from_bytes(bytes)).map(Self::of).map_err(exception)
    }

    fn __getnewargs__(&self, py: Python) -> PyResult<(Vec<u8>,)> {
        Ok((py.detach(|| self.read().index().to_bytes()).map_err(exception)?,))
    }

    fn __len__(&self, py: Python) -> usize {
        py.detach(|| self.read().index().len())
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| autoenc::apply::Index::load(path)).map(Self::of).map_err(exception)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.read().index().save(path)).map_err(exception)
    }

    fn add(&self, py: Python, options: Options, data: Data) -> PyResult<()> {
        options.run(py, |gpu| self.0.write().unwrap_or_else(PoisonError::into_inner).add(gpu, &data.0))
    }

    fn search(&self, py: Python, options: Options, queries: Data, by: &str, top: usize) -> PyResult<Vec<Vec<Hit>>> {
        let query = queries.0.inputs_in_memory.map_or(Query::Data(queries.0.inputs), Query::InMemory);
        self.hits(py, options, query, by, top)
    }

    fn search_text(&self, py: Python, options: Options, text: String, by: &str, top: usize) -> PyResult<Vec<Vec<Hit>>> {
        self.hits(py, options, Query::Text(text), by, top)
    }

    fn search_like(&self, py: Python, options: Options, row: Row, by: &str, top: usize) -> PyResult<Vec<Vec<Hit>>> {
        let query = match row {
            Row::Number(number) => Query::Row(number),
            Row::Name(name) => Query::Like(name),
        };
        self.hits(py, options, query, by, top)
    }
}

#[derive(FromPyObject)]
enum Row {
    Number(usize),
    Name(String),
}
