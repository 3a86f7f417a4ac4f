//! Results that reach the host some frames later, without a stall.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use wgpu::{BufferUsages, TextureUsages};

use crate::gpu::{Allocation, Gpu, check_may_block, lost};
use crate::model::Model;
use crate::network::Autoencoder;
use crate::{Error, Result, Weights};

/// A device is seldom more frames than this behind its host.
pub(super) const IN_FLIGHT: usize = 3;
/// How long a callback that another thread's poll has picked up may take to run.
const CALLBACK_PATIENCE: Duration = Duration::from_secs(2);

/// The states of a [`Slot`].
const PENDING: u8 = 0;
const MAPPED: u8 = 1;
const FAILED: u8 = 2;
const NEVER_SUBMITTED: u8 = 3;

type Copy = Box<dyn Fn(&mut wgpu::CommandEncoder, &wgpu::Buffer) + Send + Sync>;
type Decode<T> = Box<dyn FnMut(&[u8]) -> Result<T> + Send + Sync>;

/// Brings copies of something on the device to the host.
///
/// [`record`](Self::record) a copy, submit the encoder, and [`receive`](Self::receive) it in a later frame. Copies arrive
/// while the host submits or polls, in the order in which they were recorded.
pub struct Readback<T> {
    gpu: Gpu,
    /// The first `in_flight` are in use, oldest first.
    slots: VecDeque<Slot>,
    in_flight: usize,
    copy: Copy,
    decode: Decode<T>,
}

struct Slot {
    buffer: Allocation,
    state: Arc<AtomicU8>,
}

/// Travels with an encoder, and so learns whether it is ever submitted.
struct Receipt {
    state: Arc<AtomicU8>,
    outcome: u8,
}

impl Receipt {
    fn sign(mut self, is_mapped: bool) {
        self.outcome = if is_mapped { MAPPED } else { FAILED };
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.state.store(self.outcome, Ordering::Release);
    }
}

impl Readback<Vec<f32>> {
    /// For the values in a buffer with the usage `COPY_SRC`.
    pub fn of_buffer(gpu: &Gpu, buffer: &wgpu::Buffer) -> Result<Self> {
        if !buffer.usage().contains(BufferUsages::COPY_SRC) {
            return Err(Error::Data("the buffer to read back lacks the usage COPY_SRC".to_owned()));
        }
        if buffer.size() == 0 || !buffer.size().is_multiple_of(4) {
            return Err(Error::Data(format!("a buffer of {} bytes holds no whole number of floats", buffer.size())));
        }
        Self::of_buffers(gpu, vec![buffer.clone()], IN_FLIGHT, |bytes| Ok(bytemuck::pod_collect_to_vec(bytes)))
    }
}

impl Readback<Vec<u8>> {
    /// For the bytes of a 2D texture with the usage `COPY_SRC`: its first mip level, row by row, without padding.
    pub fn of_texture(gpu: &Gpu, texture: &wgpu::Texture) -> Result<Self> {
        let (format, size) = (texture.format(), wgpu::Extent3d { depth_or_array_layers: 1, ..texture.size() });
        if !texture.usage().contains(TextureUsages::COPY_SRC) {
            return Err(Error::Data("the texture to read back lacks the usage COPY_SRC".to_owned()));
        }
        let is_plain = format.has_color_aspect() && !format.is_compressed() && texture.sample_count() == 1;
        let Some(texel_bytes) = format.block_copy_size(None).filter(|_| is_plain && size == texture.size()) else {
            return Err(Error::Data(
                "only an uncompressed colour texture of one layer and sample is read back".to_owned(),
            ));
        };
        let row_bytes = size.width * texel_bytes;
        let stride = row_bytes.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let (texture, bytes) = (texture.clone(), stride as usize * size.height as usize);
        let copy: Copy = Box::new(move |encoder, buffer| {
            let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(stride), ..Default::default() };
            encoder.copy_texture_to_buffer(texture.as_image_copy(), wgpu::TexelCopyBufferInfo { buffer, layout }, size);
        });
        let unpad = move |padded: &[u8]| {
            Ok(padded.chunks(stride as usize).map(|row| &row[..row_bytes as usize]).collect::<Vec<_>>().concat())
        };
        Self::new(gpu, bytes, IN_FLIGHT, copy, Box::new(unpad))
    }
}

impl Autoencoder {
    /// For the model with the weights that are on the device, to save what training has learnt. One copy can be under
    /// way at a time.
    pub fn model_readback(&self) -> Result<Readback<Model>> {
        let (model, layout) = (self.model().clone(), self.weights().layout.clone());
        let banks = layout.banks.iter().map(|bank| self.weights().memory.buffer(&bank.name).cloned());
        Readback::of_buffers(self.weights().gpu(), banks.collect::<Result<_>>()?, 1, move |bytes| {
            let (values, mut start, mut weights) = (bytemuck::pod_collect_to_vec(bytes), 0, Weights::new());
            for (index, bank) in layout.banks.iter().enumerate() {
                weights.extend(layout.unpack(index, "", &values[start..])?);
                start += bank.len;
            }
            model.with_weights(weights)
        })
    }
}

impl<T> Readback<T> {
    /// `decode` gets the contents of `sources`, one after another.
    pub(super) fn of_buffers(
        gpu: &Gpu,
        sources: Vec<wgpu::Buffer>,
        slots: usize,
        mut decode: impl FnMut(&[u8]) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        let bytes = sources.iter().map(|source| source.size() as usize).sum();
        let copy: Copy = Box::new(move |encoder, buffer| {
            let mut offset = 0;
            for source in &sources {
                encoder.copy_buffer_to_buffer(source, 0, buffer, offset, source.size());
                offset += source.size();
            }
        });
        Self::new(gpu, bytes, slots, copy, Box::new(move |padded| decode(&padded[..bytes])))
    }

    fn new(gpu: &Gpu, bytes: usize, slots: usize, copy: Copy, decode: Decode<T>) -> Result<Self> {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let slot = |_| gpu.buffer("read-back", bytes, usage).map(|buffer| Slot { buffer, state: Arc::default() });
        Ok(Self { gpu: gpu.clone(), slots: (0..slots).map(slot).collect::<Result<_>>()?, in_flight: 0, copy, decode })
    }

    /// Records a copy, unless as many as it can hold (three) are still to be received. Tells whether it did.
    pub fn record(&mut self, encoder: &mut wgpu::CommandEncoder) -> bool {
        self.forget_dropped();
        let Some(Slot { buffer, state }) = self.slots.get(self.in_flight) else { return false };
        state.store(PENDING, Ordering::Release);
        let receipt = Receipt { state: state.clone(), outcome: NEVER_SUBMITTED };
        (self.copy)(encoder, buffer);
        let sign = self.gpu.once_checked(move |is_mapped| receipt.sign(is_mapped));
        encoder.map_buffer_on_submit(buffer, wgpu::MapMode::Read, .., move |result| sign(result.is_ok()));
        self.in_flight += 1;
        true
    }

    /// The oldest copy, if it has arrived. This neither polls nor waits. A lost device gives an error.
    pub fn receive(&mut self) -> Result<Option<T>> {
        self.forget_dropped();
        let slot = &self.slots[0];
        let result = match (self.in_flight, slot.state.load(Ordering::Acquire)) {
            (1.., MAPPED) => {
                let decoded =
                    slot.buffer.get_mapped_range(..).map_err(|_| lost()).and_then(|bytes| (self.decode)(&bytes));
                self.gpu.guarded("reading back", || slot.buffer.unmap()).and(decoded)
            }
            (1.., FAILED) => Err(self.gpu.failure()),
            _ => return Ok(None),
        };
        self.slots.rotate_left(1);
        self.in_flight -= 1;
        result.map(Some)
    }

    /// Blocks until the device has done all submitted work, and receives the oldest copy. A browser cannot do this.
    pub fn wait(&mut self) -> Result<T> {
        check_may_block()?;
        self.gpu.poll(wgpu::PollType::wait_indefinitely())?;
        let start = Instant::now();
        loop {
            match self.receive()? {
                Some(value) => return Ok(value),
                None if self.in_flight > 0 && start.elapsed() < CALLBACK_PATIENCE => std::thread::yield_now(),
                None => return Err(Error::Data("there is no copy to wait for: record one, and submit it".to_owned())),
            }
        }
    }

    /// Frees the slots whose encoders were dropped.
    fn forget_dropped(&mut self) {
        for index in (0..self.in_flight).rev() {
            if self.slots[index].state.load(Ordering::Acquire) == NEVER_SUBMITTED {
                self.slots.make_contiguous()[index..].rotate_left(1);
                self.in_flight -= 1;
            }
        }
    }
}

impl<T> std::fmt::Debug for Readback<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Readback").field("in_flight", &self.in_flight).finish_non_exhaustive()
    }
}
