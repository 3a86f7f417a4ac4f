//! The programs and buffers of a model's latest calls, which spare a call of the same size all planning and allocation.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::rows::RowMapper;
use super::{Autoencoder, Feed};
use crate::data::Dataset;
use crate::nn::Entry;
use crate::{Array, Result};

/// The most calls that are remembered, and the most device memory that they hold together.
const MOST_CALLS: usize = 8;
const MOST_BYTES: u64 = 256 << 20;

/// What a model computes for each row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Job {
    Entry(Entry),
    EncodeIndices,
    DecodeIndices,
    CheckColumns,
    CompleteColumns,
}

/// All that a call's programs depend on, besides the model.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Call {
    job: Job,
    feed: Feed,
    rows: usize,
}

impl Call {
    pub fn new(job: Job, data: &dyn Dataset) -> Self {
        Self { job, feed: Feed::of(data), rows: data.len() }
    }
}

/// The oldest call is first. Clones share them. A mapper is taken out while it runs, so threads never wait for each other.
#[derive(Clone, Default)]
pub(super) struct Kept(Arc<Mutex<Vec<(Call, RowMapper)>>>);

impl Kept {
    fn lock(&self) -> MutexGuard<'_, Vec<(Call, RowMapper)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self, call: Call) -> Option<RowMapper> {
        let mut all = self.lock();
        let at = all.iter().position(|(known, _)| *known == call)?;
        Some(all.remove(at).1)
    }

    fn put(&self, call: Call, mapper: RowMapper) {
        let mut all = self.lock();
        all.push((call, mapper));
        while all.len() > MOST_CALLS || all.iter().flat_map(|(_, it)| it.own_bytes).sum::<u64>() > MOST_BYTES {
            all.remove(0);
        }
    }
}

impl std::fmt::Debug for Kept {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Kept").finish_non_exhaustive()
    }
}

impl Autoencoder {
    /// Takes `data` through the mapper of an earlier such call, or else through the one that `make` gives.
    pub(super) async fn run_job(
        &self,
        job: Job,
        data: &dyn Dataset,
        make: impl FnOnce() -> Result<RowMapper>,
        sink: impl FnMut(Array) -> Result<()>,
    ) -> Result<()> {
        let call = Call::new(job, data);
        let mut mapper = self.kept.take(call).map_or_else(make, Ok)?;
        mapper.run(&[data], false, sink).await?;
        // Under a limit, other work may need the room.
        if mapper.own_bytes.is_some_and(|bytes| bytes <= MOST_BYTES) && !self.weights().gpu().has_memory_limit() {
            self.kept.put(call, mapper);
        }
        Ok(())
    }
}
