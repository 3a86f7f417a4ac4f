//! Bytes that may be too many for one buffer.

use super::{Allocation, CommandEncoder};
use crate::Result;

/// One or more buffers. All but the last hold `page_bytes`.
#[derive(Clone, Debug)]
pub(super) struct Pages {
    pub buffers: Vec<Allocation>,
    pub page_bytes: usize,
}

impl Pages {
    /// `make` makes a buffer of a given size.
    pub fn new(bytes: usize, page_bytes: usize, make: impl Fn(usize) -> Result<Allocation>) -> Result<Self> {
        let sizes = (0..bytes.max(1)).step_by(page_bytes).map(|start| page_bytes.min(bytes - start));
        Ok(Self { buffers: sizes.map(make).collect::<Result<_>>()?, page_bytes })
    }

    pub fn single(buffer: Allocation) -> Self {
        Self { page_bytes: buffer.size() as usize, buffers: vec![buffer] }
    }

    /// Records a copy of `bytes` from the byte `start` on, to a byte of other pages.
    pub fn copy(&self, encoder: &mut CommandEncoder, start: usize, (to, offset): (&Self, usize), bytes: usize) {
        let mut done = 0;
        while done < bytes {
            let [(source, from, ahead), (sink, into, room)] = [self.locate(start + done), to.locate(offset + done)];
            let size = (bytes - done).min(ahead).min(room);
            encoder.copy_buffer_to_buffer(source, from, sink, into, size as u64);
            done += size;
        }
    }

    /// Has `queue` write `bytes` from the byte `start` on, before its next submission.
    pub fn write(&self, queue: &wgpu::Queue, start: usize, bytes: &[u8]) {
        let mut done = 0;
        while done < bytes.len() {
            let (sink, into, room) = self.locate(start + done);
            let size = room.min(bytes.len() - done);
            queue.write_buffer(sink, into, &bytes[done..][..size]);
            done += size;
        }
    }

    /// The buffer of a byte, its place there, and the bytes until the next buffer. wgpu refuses what passes the last.
    fn locate(&self, byte: usize) -> (&wgpu::Buffer, u64, usize) {
        let page = (byte / self.page_bytes).min(self.buffers.len() - 1);
        let offset = byte - page * self.page_bytes;
        let left = if page + 1 < self.buffers.len() { self.page_bytes - offset } else { usize::MAX };
        (&self.buffers[page], offset as u64, left)
    }
}
