//! Buffers that the host can map, for moving values to and from the device.

use wgpu::{BufferUsages, MapMode, SubmissionIndex, WriteOnly};

use super::pages::Pages;
use super::waiting::Callbacks;
use super::{Gpu, lost};
use crate::Result;
use crate::threads::{self, PIECE_BYTES};

pub(super) struct Staging {
    pub pages: Pages,
    gpu: Gpu,
    mappings: Callbacks,
}

/// A browser's queue takes bytes straight from wasm's memory. wgpu would copy a mapping into that and out again.
const MAPS_UPLOADS: bool = cfg!(not(target_family = "wasm"));

impl Staging {
    /// It starts out ready to be written.
    pub fn upload(gpu: &Gpu, bytes: usize) -> Result<Self> {
        let filling = if MAPS_UPLOADS { BufferUsages::MAP_WRITE } else { BufferUsages::COPY_DST };
        Self::new(gpu, bytes, filling | BufferUsages::COPY_SRC)
    }

    pub fn download(gpu: &Gpu, bytes: usize) -> Result<Self> {
        Self::new(gpu, bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
    }

    fn new(gpu: &Gpu, bytes: usize, usage: BufferUsages) -> Result<Self> {
        let page_bytes = usize::try_from(gpu.shared.abilities.limits.max_buffer_size).unwrap_or(usize::MAX) / 16 * 16;
        Ok(Self::of(gpu, Pages::new(bytes, page_bytes, |bytes| gpu.buffer("staging", bytes, usage))?))
    }

    /// Uses unmapped `pages` that an earlier one had.
    pub fn of(gpu: &Gpu, pages: Pages) -> Self {
        Self { pages, gpu: gpu.clone(), mappings: Callbacks::default() }
    }

    /// Asks for the buffers to be mapped once the submitted commands that use them have run. A download also waits for
    /// those that do not.
    pub fn start_mapping(&self) {
        let is_download = self.pages.buffers[0].usage().contains(BufferUsages::MAP_READ);
        if is_download {
            let report = self.mappings.expect();
            self.gpu.queue().on_submitted_work_done(|| report(true));
        } else if !MAPS_UPLOADS {
            return;
        }
        for buffer in &self.pages.buffers {
            let mode = if is_download { MapMode::Read } else { MapMode::Write };
            let report = self.gpu.once_checked(self.mappings.expect());
            // A refusal reaches the callback too.
            let _ = self.gpu.guarded("mapping a buffer", || buffer.map_async(mode, .., |it| report(it.is_ok())));
        }
    }

    /// Waits for any mapping that was asked for. It is quicker if told of the `submission` that comes before that.
    pub async fn mapped(&self, submission: Option<SubmissionIndex>) -> Result<()> {
        self.mappings.wait(&self.gpu, submission).await
    }

    /// Puts `bytes` at the start of the mapped buffers, and hands those back to the device.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let pages = self.pages.buffers.iter().zip(bytes.chunks(self.pages.page_bytes));
        if !MAPS_UPLOADS {
            let write = || pages.for_each(|(buffer, bytes)| self.gpu.queue().write_buffer(buffer, 0, bytes));
            return self.gpu.guarded("uploading", write);
        }
        for (buffer, bytes) in pages {
            let mut view = buffer.get_mapped_range_mut(..).map_err(|_| lost())?;
            let (pieces, mut rest) = view.slice(..bytes.len()).into_chunks::<PIECE_BYTES>();
            let (sources, last) = bytes.as_chunks::<PIECE_BYTES>();
            threads::for_each_piece(pieces.into_iter().zip(sources), |(to, from)| {
                WriteOnly::<[u8]>::from(to).copy_from_slice(from)
            });
            rest.copy_from_slice(last);
        }
        self.unmap("uploading")
    }

    /// Waits for the mapping that follows `submission`, and fills `values` from the start likewise.
    pub async fn read<T: bytemuck::Pod>(&self, submission: SubmissionIndex, values: &mut [T]) -> Result<()> {
        self.mapped(Some(submission)).await?;
        let chunks = bytemuck::cast_slice_mut::<_, u8>(values).chunks_mut(self.pages.page_bytes);
        for (buffer, bytes) in self.pages.buffers.iter().zip(chunks) {
            threads::copy(bytes, &buffer.get_mapped_range(..).map_err(|_| lost())?[..bytes.len()]);
        }
        self.unmap("reading back")
    }

    fn unmap(&self, doing: &str) -> Result<()> {
        self.gpu.guarded(doing, || self.pages.buffers.iter().for_each(|buffer| buffer.unmap()))
    }
}
