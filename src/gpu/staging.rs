//! Buffers that the host can map, for moving values to and from the device.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use wgpu::{BufferUsages, MapMode, WriteOnly};

use super::{Allocation, Gpu, lost};
use crate::Result;
use crate::threads::{self, PIECE_BYTES};

pub(super) struct Staging {
    pub buffer: Allocation,
    gpu: Gpu,
    /// Whether the latest request to map succeeded, once that is known.
    outcome: Arc<(Mutex<Option<bool>>, Condvar)>,
}

impl Staging {
    pub fn upload(gpu: &Gpu, bytes: usize) -> Result<Self> {
        Ok(Self::of(gpu, gpu.buffer("staging", bytes, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC)?))
    }

    pub fn download(gpu: &Gpu, bytes: usize) -> Result<Self> {
        Ok(Self::of(gpu, gpu.buffer("staging", bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?))
    }

    /// Uses an unmapped `buffer` that an earlier one had.
    pub fn of(gpu: &Gpu, buffer: Allocation) -> Self {
        Self { buffer, gpu: gpu.clone(), outcome: Arc::default() }
    }

    /// Asks for the buffer to be mapped once the submitted commands that use it have run.
    pub fn start_mapping(&self) {
        let outcome = self.outcome.clone();
        let report = move |result: Result<(), wgpu::BufferAsyncError>| {
            *outcome.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(result.is_ok());
            outcome.1.notify_all();
        };
        let mode = if self.buffer.usage().contains(BufferUsages::MAP_READ) { MapMode::Read } else { MapMode::Write };
        // A refusal reaches the callback too.
        let _ = self.gpu.guarded("mapping a buffer", || self.buffer.map_async(mode, .., report));
    }

    /// Waits for the mapping, without waiting for commands submitted later.
    pub fn await_mapping(&self) -> Result<()> {
        loop {
            self.gpu.poll(wgpu::PollType::Poll)?;
            let outcome = self.outcome.0.lock().unwrap_or_else(PoisonError::into_inner);
            // Another thread's poll may be the one that runs the callback.
            let waited = self.outcome.1.wait_timeout_while(outcome, Duration::from_millis(1), |known| known.is_none());
            if let Some(is_mapped) = waited.unwrap_or_else(PoisonError::into_inner).0.take() {
                return if is_mapped { Ok(()) } else { Err(lost()) };
            }
        }
    }

    /// Puts `bytes` at the start, once the requested mapping is there, and hands the buffer back to the device.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.await_mapping()?;
        let mut view = self.buffer.get_mapped_range_mut(..).map_err(|_| lost())?;
        let (pieces, mut rest) = view.slice(..bytes.len()).into_chunks::<PIECE_BYTES>();
        let (sources, last) = bytes.as_chunks::<PIECE_BYTES>();
        threads::for_each_piece(pieces.into_iter().zip(sources), |(to, from)| {
            WriteOnly::<[u8]>::from(to).copy_from_slice(from)
        });
        rest.copy_from_slice(last);
        drop(view);
        self.gpu.guarded("uploading", || self.buffer.unmap())
    }

    /// Fills `values` from the start, likewise.
    pub fn read<T: bytemuck::Pod>(&self, values: &mut [T]) -> Result<()> {
        self.await_mapping()?;
        let view = self.buffer.get_mapped_range(..).map_err(|_| lost())?;
        let bytes = bytemuck::cast_slice_mut(values);
        threads::copy(bytes, &view[..bytes.len()]);
        drop(view);
        self.gpu.guarded("reading back", || self.buffer.unmap())
    }
}
