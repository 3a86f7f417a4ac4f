//! Streams data through the device: the host fills one submission while the device works on the one before.

use super::staging::Staging;
use super::{CommandEncoder, Gpu, Memory, block_on};
use crate::Result;

/// Two sets of staging buffers, used in turn. Nothing is allocated on the device after [`new`](Self::new).
pub(crate) struct StagingRing {
    gpu: Gpu,
    slots: Vec<Slot>,
}

struct Slot {
    upload: Staging,
    download: Staging,
    /// The submission that uses it, and how many values that gives.
    in_flight: Option<(wgpu::SubmissionIndex, usize)>,
}

/// One submission being recorded.
pub(crate) struct Load<'a> {
    pub encoder: &'a mut CommandEncoder,
    slot: &'a Slot,
    taken_bytes: usize,
    given_values: usize,
}

impl Load<'_> {
    /// Copies the next `bytes` of the upload, rounded up to whole words, to the start of a buffer.
    pub fn take(&mut self, memory: &Memory, name: &str, bytes: usize) -> Result<()> {
        let size = bytes.next_multiple_of(4);
        self.slot.upload.pages.copy(self.encoder, self.taken_bytes, (memory.pages(name)?, 0), size);
        self.taken_bytes += size;
        Ok(())
    }

    /// Appends a buffer's first `count` values to what the submission gives back.
    pub fn give(&mut self, memory: &Memory, name: &str, count: usize) -> Result<()> {
        memory.pages(name)?.copy(self.encoder, 0, (&self.slot.download.pages, 4 * self.given_values), 4 * count);
        self.given_values += count;
        Ok(())
    }
}

impl StagingRing {
    /// For submissions that take at most `upload_bytes` and give at most `download_values`.
    pub fn new(gpu: &Gpu, upload_bytes: usize, download_values: usize) -> Result<Self> {
        Self::with_slots(gpu, 2, upload_bytes, download_values)
    }

    /// Likewise with one or two sets. With one, [`send`](Self::send) waits for its own submission.
    pub fn with_slots(gpu: &Gpu, slots: usize, upload_bytes: usize, download_values: usize) -> Result<Self> {
        let slot = |_| {
            let (upload, download) =
                (Staging::upload(gpu, upload_bytes)?, Staging::download(gpu, 4 * download_values)?);
            Result::Ok(Slot { upload, download, in_flight: None })
        };
        Ok(Self { gpu: gpu.clone(), slots: (0..slots).map(slot).collect::<Result<_>>()? })
    }

    /// Submits what `record` records, then waits for the submission before it and returns what that one gives.
    pub fn send(&mut self, upload: &[u8], record: impl FnOnce(&mut Load) -> Result<()>) -> Result<Vec<f32>> {
        block_on(self.send_async(upload, record))
    }

    /// [`send`](Self::send) without blocking.
    pub async fn send_async(
        &mut self,
        upload: &[u8],
        record: impl FnOnce(&mut Load) -> Result<()>,
    ) -> Result<Vec<f32>> {
        // A future that was dropped may have left its result here.
        self.take_result().await?;
        let (slot, mut given) = (&mut self.slots[0], 0);
        slot.upload.mapped(None).await?;
        slot.upload.write(upload)?;
        let submission = self.gpu.submit(|encoder| {
            let mut load = Load { encoder, slot, taken_bytes: 0, given_values: 0 };
            record(&mut load).map(|()| given = load.given_values)
        });
        slot.upload.start_mapping();
        slot.in_flight = Some((submission?, given));
        slot.download.start_mapping();
        self.receive_async().await
    }

    /// Waits for the latest submission and returns what it gives; nothing if it was received already.
    pub fn receive(&mut self) -> Result<Vec<f32>> {
        block_on(self.receive_async())
    }

    /// [`receive`](Self::receive) without blocking.
    pub async fn receive_async(&mut self) -> Result<Vec<f32>> {
        self.slots.rotate_left(1);
        self.take_result().await
    }

    async fn take_result(&mut self) -> Result<Vec<f32>> {
        let slot = &mut self.slots[0];
        let Some((submission, count)) = slot.in_flight.clone() else { return Ok(Vec::new()) };
        let mut values = vec![0.0; count];
        let read = slot.download.read(submission, &mut values).await;
        slot.in_flight = None;
        read.map(|()| values)
    }
}
