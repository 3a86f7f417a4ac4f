//! The named buffers that graphs read and assign, and the scratch buffers that their programs share.

use std::collections::BTreeMap;

use bytemuck::Pod;
use wgpu::BufferUsages;

use super::staging::Staging;
use super::{Gpu, Program};
use crate::graph::Graph;
use crate::plan::{Buffer, Plan};
use crate::{Error, Result};

/// Transfers go in pieces of this size, since running out of memory in one can lose the device.
const CHUNK_BYTES: usize = 16 << 20;

/// Buffers on a device. A clone shares the buffers that exist so far; those that it adds later are its own.
#[derive(Clone, Debug)]
pub struct Memory {
    gpu: Gpu,
    variables: BTreeMap<String, (wgpu::Buffer, usize)>,
    scratch: Vec<wgpu::Buffer>,
}

impl Memory {
    /// No buffers yet.
    pub fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), variables: BTreeMap::new(), scratch: Vec::new() }
    }

    /// The device.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// A clone that plans for `gpu`, which must be another view of the same device.
    pub(crate) fn planning_for(&self, gpu: Gpu) -> Self {
        Self { gpu, ..self.clone() }
    }

    /// Makes a buffer of `len` zeros, unless one of that name and at least that size exists.
    pub fn declare(&mut self, name: &str, len: usize) -> Result<()> {
        match self.variables.get(name) {
            Some(&(_, has)) if has < len => Err(Error::Graph(format!("`{name}` holds {has} values, not {len}"))),
            Some(_) => Ok(()),
            None => {
                self.variables.insert(name.to_owned(), (self.storage(name, len)?, len));
                Ok(())
            }
        }
    }

    /// The wgpu buffer behind a name. It can be bound as storage, and copied to and from.
    pub fn buffer(&self, name: &str) -> Result<&wgpu::Buffer> {
        self.entry(name).map(|entry| &entry.0)
    }

    /// The size of all its buffers.
    pub fn bytes(&self) -> u64 {
        self.variables.values().map(|entry| &entry.0).chain(&self.scratch).map(wgpu::Buffer::size).sum()
    }

    /// Plans `graph` for the device, makes the pipelines and buffers that it lacks, and binds them.
    pub fn compile(&mut self, graph: &Graph) -> Result<Program> {
        self.load(Plan::new(graph, self.gpu.target())?)
    }

    /// Makes the pipelines and buffers that `plan` lacks, and binds them. It must be a plan for this device.
    ///
    /// Only plans that come straight from [`Plan::new`] are accepted, since their shaders run without bounds checks.
    pub(crate) fn load(&mut self, plan: Plan) -> Result<Program> {
        for (name, &len) in &plan.variables {
            let table = plan.tables.get(name).filter(|_| !self.variables.contains_key(name));
            self.declare(name, len)?;
            table.map_or(Ok(()), |words| self.write(name, words))?;
        }
        let scratch = self.claim_scratch(&plan.scratch)?;
        let bound = plan.dispatches.iter().map(|dispatch| {
            let buffers = dispatch.buffers.iter().map(|buffer| match buffer {
                Buffer::Variable(name) => self.buffer(name).cloned(),
                Buffer::Scratch(index) => Ok(scratch[*index].clone()),
            });
            buffers.collect()
        });
        let bound = bound.collect::<Result<Vec<_>>>()?;
        Program::new(&self.gpu, plan, &bound)
    }

    /// A different buffer for each size. Programs run one after another, so they can all use the same ones.
    fn claim_scratch(&mut self, sizes: &[usize]) -> Result<Vec<wgpu::Buffer>> {
        let mut free = self.scratch.clone();
        free.sort_by_key(wgpu::Buffer::size);
        let mut largest_first: Vec<_> = sizes.iter().copied().enumerate().collect();
        largest_first.sort_by_key(|&(_, len)| std::cmp::Reverse(len));
        let mut claimed = BTreeMap::new();
        for (index, len) in largest_first {
            let buffer = match free.iter().position(|buffer| buffer.size() >= 4 * len as u64) {
                Some(position) => free.remove(position),
                None => self.storage("scratch", len).inspect(|new| self.scratch.push(new.clone()))?,
            };
            claimed.insert(index, buffer);
        }
        Ok(claimed.into_values().collect())
    }

    /// Writes `values` to the start of a buffer. `T` is `f32` or `u32`.
    pub fn write<T: Pod>(&self, name: &str, values: &[T]) -> Result<()> {
        let ((buffer, len), bytes) = (self.entry(name)?, bytemuck::cast_slice::<T, u8>(values));
        if bytes.len() > 4 * len || !bytes.len().is_multiple_of(4) {
            return Err(Error::Graph(format!("`{name}` holds {len} values of 4 bytes, not {} bytes", bytes.len())));
        }
        self.write_bytes(buffer, bytes)
    }

    /// Waits for submitted work, and reads a whole buffer. `T` is `f32` or `u32`.
    pub fn read<T: Pod>(&self, name: &str) -> Result<Vec<T>> {
        let (buffer, len) = self.entry(name)?;
        let staging = Staging::download(&self.gpu, CHUNK_BYTES.min(4 * len))?;
        let mut words = Vec::<u32>::with_capacity(*len);
        while words.len() < *len {
            let count = (len - words.len()).min(CHUNK_BYTES / 4);
            let submission = self.gpu.submit(|encoder| {
                encoder.copy_buffer_to_buffer(buffer, 4 * words.len() as u64, &staging.buffer, 0, 4 * count as u64);
                Ok(())
            })?;
            staging.start_mapping();
            self.gpu.wait(submission)?;
            staging.read(count, &mut words)?;
        }
        bytemuck::try_cast_vec(words).map_err(|_| Error::Graph(format!("`{name}` holds values of 4 bytes")))
    }

    /// Records the driver's own copy of one buffer to another of its size.
    pub(crate) fn record_copy(&self, encoder: &mut wgpu::CommandEncoder, from: &str, to: &str) -> Result<()> {
        encoder.copy_buffer_to_buffer(self.buffer(from)?, 0, self.buffer(to)?, 0, None);
        Ok(())
    }

    /// Fills the scratch buffers with NaN, so that a check notices a result that a kernel failed to write.
    pub fn poison_scratch(&self) -> Result<()> {
        self.scratch.iter().try_for_each(|buffer| self.write_bytes(buffer, &vec![0xff; buffer.size() as usize]))
    }

    fn write_bytes(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        let staging = Staging::upload(&self.gpu, CHUNK_BYTES.min(bytes.len()))?;
        for (index, chunk) in bytes.chunks(CHUNK_BYTES).enumerate() {
            staging.start_mapping();
            staging.write(chunk)?;
            self.gpu.submit(|encoder| {
                let offset = (index * CHUNK_BYTES) as u64;
                encoder.copy_buffer_to_buffer(&staging.buffer, 0, buffer, offset, chunk.len() as u64);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn entry(&self, name: &str) -> Result<&(wgpu::Buffer, usize)> {
        self.variables.get(name).ok_or_else(|| Error::Graph(format!("there is no buffer named `{name}`")))
    }

    fn storage(&self, label: &str, len: usize) -> Result<wgpu::Buffer> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.gpu.buffer(label, len.saturating_mul(4).min(usize::MAX - 16), usage)
    }
}
