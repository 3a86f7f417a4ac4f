//! The buffers for intermediate results, and who shares them.
//!
//! No program relies on what scratch holds before it runs, and a queue runs programs one after another. So programs
//! can share it from any thread, as long as each is submitted whole.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::Allocation;
use super::allocation::Counted;
use crate::Result;

/// A clone has the buffers that exist so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    own: Arc<Vec<Allocation>>,
    /// What one of its clones lends to the others, for as long as that one has it.
    lent: Arc<Mutex<Weak<Vec<Allocation>>>>,
    /// The buffers of the clones that pool theirs. Each lasts as long as a program uses it.
    pool: Arc<Mutex<Vec<Weak<Counted>>>>,
    /// If it pools: the most bytes that a program may hold through that.
    pooled_bytes: Option<u64>,
}

impl Scratch {
    pub fn buffers(&self) -> &[Allocation] {
        &self.own
    }

    pub fn holds(&self, buffer: &Allocation) -> bool {
        self.own.iter().any(|own| Arc::ptr_eq(&own.0, &buffer.0))
    }

    pub fn lend(&self) {
        *self.lent.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&self.own);
    }

    pub fn borrowed(&self) -> Option<Self> {
        let own = self.lent.lock().unwrap_or_else(PoisonError::into_inner).upgrade()?;
        Some(Self { own, ..self.clone() })
    }

    pub fn pooling(&self, bytes: u64) -> Self {
        Self { pooled_bytes: Some(bytes), ..self.clone() }
    }

    /// The size of the buffers that claiming `sizes` would add to its own.
    pub fn missing_bytes(&self, sizes: &[usize]) -> u64 {
        let found = best_fit(self.own.to_vec(), sizes).into_iter().zip(sizes);
        found.filter(|(found, _)| found.is_none()).map(|(_, &len)| 4 * len as u64).sum()
    }

    pub fn largest_pooled(&self) -> usize {
        let buffers = living(&self.pool.lock().unwrap_or_else(PoisonError::into_inner));
        buffers.iter().map(|buffer| buffer.size() as usize / 4).max().unwrap_or(0)
    }

    /// A different buffer for each of `sizes`, in values. `make` makes those that it lacks.
    pub fn claim(&mut self, sizes: &[usize], make: impl Fn(usize) -> Result<Allocation>) -> Result<Vec<Allocation>> {
        // The lock is held to the end, so that two threads that bind at once still share.
        let shared = self.pool.clone();
        let mut pool = self.pooled_bytes.map(|_| shared.lock().unwrap_or_else(PoisonError::into_inner));
        let pooled = pool.as_mut().map(|pool| {
            pool.retain(|buffer| buffer.strong_count() > 0);
            best_fit(living(pool), sizes)
        });
        let size = |(found, &len): (&Option<Allocation>, _)| found.as_ref().map_or(4 * len as u64, |it| it.size());
        let pooled = pooled.filter(|found| Some(found.iter().zip(sizes).map(size).sum()) <= self.pooled_bytes);

        let mut claimed = Vec::new();
        for (found, &len) in pooled.unwrap_or_else(|| best_fit(self.own.to_vec(), sizes)).into_iter().zip(sizes) {
            let is_new = found.is_none();
            let buffer = found.map_or_else(|| make(len), Ok)?;
            if let Some(pool) = pool.as_mut().filter(|_| is_new) {
                pool.push(Arc::downgrade(&buffer.0));
            }
            if !self.holds(&buffer) {
                Arc::make_mut(&mut self.own).push(buffer.clone());
            }
            claimed.push(buffer);
        }
        Ok(claimed)
    }
}

fn living(pool: &[Weak<Counted>]) -> Vec<Allocation> {
    pool.iter().filter_map(Weak::upgrade).map(Allocation).collect()
}

/// For each size, from the largest down, the smallest of the `free` buffers that holds it.
fn best_fit(mut free: Vec<Allocation>, sizes: &[usize]) -> Vec<Option<Allocation>> {
    free.sort_by_key(|buffer| buffer.size());
    let mut largest_first: Vec<_> = sizes.iter().copied().enumerate().collect();
    largest_first.sort_by_key(|&(_, len)| Reverse(len));
    let mut found = vec![None; sizes.len()];
    for (index, len) in largest_first {
        found[index] = free.iter().position(|buffer| buffer.size() >= 4 * len as u64).map(|at| free.remove(at));
    }
    found
}
