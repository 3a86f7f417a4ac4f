//! Making buffers, counting their bytes, and trying smaller work when there is no room.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wgpu::BufferUsages;

use super::Gpu;
use crate::{Error, Result};

/// The most that one data set or index keeps on the device. A software driver's memory is the host's own.
const MAX_RESIDENT_BYTES: usize = 1 << 30;
const MAX_RESIDENT_SOFTWARE_BYTES: usize = 128 << 20;

/// The bytes of the live buffers, and the most that they may be.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    used: AtomicU64,
    limit: Option<u64>,
}

/// A buffer that is counted until its last clone is dropped.
#[derive(Clone, Debug)]
pub(crate) struct Allocation(pub(super) Arc<Counted>);

#[derive(Debug)]
pub(super) struct Counted {
    buffer: wgpu::Buffer,
    _charge: Charge,
    #[cfg(target_family = "wasm")]
    _destroyer: Option<super::destroying::Destroyer>,
}

impl Deref for Allocation {
    type Target = wgpu::Buffer;

    fn deref(&self) -> &wgpu::Buffer {
        &self.0.buffer
    }
}

#[derive(Debug)]
struct Charge {
    ledger: Arc<Ledger>,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.ledger.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Gpu {
    /// The same device, as if it had only `bytes` of memory for all that is made with the result and its clones.
    ///
    /// Work that needs more is cut smaller, as when the driver runs out. Pipelines and their parameters are not counted.
    pub fn with_memory_limit(&self, bytes: u64) -> Self {
        self.with_ledger(Some(bytes))
    }

    pub(super) fn with_ledger(&self, limit: Option<u64>) -> Self {
        Self { ledger: Arc::new(Ledger { limit, ..Ledger::default() }), ..self.clone() }
    }

    /// The size of the live buffers, as a [limit](Self::with_memory_limit) counts it.
    pub fn allocated_bytes(&self) -> u64 {
        self.ledger.used.load(Ordering::Relaxed)
    }

    /// Whether buffers made with `other` are on this device, and count towards the same limit.
    pub(crate) fn shares_memory_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.ledger, &other.ledger)
    }

    /// Whether what was made for `other` will do for this one.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.shares_memory_with(other) && (Arc::ptr_eq(&self.target, &other.target) || self.target == other.target)
    }

    /// Whether it was given a [limit](Self::with_memory_limit).
    pub(crate) fn has_memory_limit(&self) -> bool {
        self.ledger.limit.is_some()
    }

    /// One that the host writes starts out mapped, so that an upload need not wait.
    pub(crate) fn buffer(&self, label: &str, bytes: usize, usage: BufferUsages) -> Result<Allocation> {
        // Kernels read whole vectors.
        let size = bytes.max(1).next_multiple_of(16) as u64;
        if size > self.shared.abilities.limits.max_buffer_size {
            return Err(Error::Limit(format!(
                "`{label}` needs {size} bytes, more than one buffer of this adapter holds"
            )));
        }
        let used = self.ledger.used.fetch_add(size, Ordering::Relaxed);
        let charge = Charge { ledger: self.ledger.clone(), bytes: size };
        if let Some(limit) = self.ledger.limit.filter(|&limit| used + size > limit) {
            return Err(Error::OutOfMemory(format!(
                "the device's memory limit of {limit} bytes leaves no room for `{label}`, which needs {size} beside the \
                 {used} in use; raise the limit, or use a smaller model or images"
            )));
        }
        if self.target().is_software {
            // Such a driver does not survive an allocation that fails.
            crate::memory::check(&format!("the buffer `{label}`"), size)
                .map_err(|refusal| Error::OutOfMemory(refusal.to_string()))?;
        }
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation };
        let doing = format!("allocating {size} bytes for `{label}`");
        let buffer = self.guarded(&doing, || self.device().create_buffer(&descriptor))?;
        Ok(Allocation(Arc::new(Counted {
            #[cfg(target_family = "wasm")]
            _destroyer: self.destroyer(&buffer),
            buffer,
            _charge: charge,
        })))
    }

    /// Refuses unless `bytes` more can be had. wgpu does not tell how much is free, so this allocates them for a moment.
    pub(crate) fn check_room(&self, bytes: usize) -> Result<()> {
        let most = self.summary().max_buffer_bytes as usize / 16 * 16;
        let piece = |start| self.buffer("spare room", most.min(bytes - start), BufferUsages::STORAGE);
        (0..bytes).step_by(most).map(piece).collect::<Result<Vec<_>>>().map(drop)
    }

    /// Whether `bytes` that could also be streamed may stay on the device: they must leave as much again free.
    pub(crate) fn can_keep(&self, bytes: usize) -> bool {
        let most = if self.target().is_software { MAX_RESIDENT_SOFTWARE_BYTES } else { MAX_RESIDENT_BYTES };
        bytes <= most && self.check_room(2 * bytes).is_ok()
    }

    /// Makes the `attempt` at `size`, and at a `smaller` one for as long as memory runs out and there is one.
    pub(crate) fn shrinking<S, T>(
        &self,
        mut size: S,
        mut smaller: impl FnMut(&S) -> Option<S>,
        mut attempt: impl FnMut(&S) -> Result<T>,
    ) -> Result<T> {
        loop {
            match attempt(&size) {
                Err(refusal @ Error::OutOfMemory(_)) => size = smaller(&size).ok_or(refusal)?,
                result => return result,
            }
            // A dropped buffer is freed only once the commands that use it have run.
            self.poll(wgpu::PollType::wait_indefinitely())?;
        }
    }

    /// [`shrinking`](Self::shrinking) by halves, from `count` down to 1.
    pub(crate) fn halving<T>(&self, count: usize, mut attempt: impl FnMut(usize) -> Result<T>) -> Result<T> {
        self.shrinking(count, |&count| (count > 1).then(|| count.div_ceil(2)), |&count| attempt(count))
    }
}
