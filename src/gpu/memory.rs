//! The named buffers that graphs read and assign, and the scratch buffers that their programs share.

use std::collections::BTreeMap;

use bytemuck::Pod;
use wgpu::BufferUsages;

use super::pages::Pages;
use super::scratch::Scratch;
use super::staging::Staging;
use super::{Allocation, Gpu, Program, block_on};
use crate::graph::{Graph, MOST_PAGES};
use crate::plan::{Buffer, Plan};
use crate::{Error, Result};

/// Transfers go in pieces of at most this size, since running out of memory in one can lose the device.
const CHUNK_BYTES: usize = 16 << 20;

/// Buffers on a device. A clone shares the buffers that exist so far; those that it adds later are its own.
///
/// A named buffer that is too large for one binding is stored as several pages.
#[derive(Clone, Debug)]
pub struct Memory {
    gpu: Gpu,
    variables: BTreeMap<String, (Pages, usize)>,
    scratch: Scratch,
}

impl Memory {
    /// No buffers yet.
    pub fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), variables: BTreeMap::new(), scratch: Scratch::default() }
    }

    /// The device.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// A clone that plans for `gpu`, which must be another view of the same device.
    pub(crate) fn planning_for(&self, gpu: Gpu) -> Self {
        Self { gpu, ..self.clone() }
    }

    /// Lets all its clones, earlier ones too, [borrow](Self::borrowing_scratch) its present scratch buffers.
    pub(crate) fn lend_scratch(&self) {
        self.scratch.lend();
    }

    /// A clone with the scratch buffers that are on loan, if any are.
    pub(crate) fn borrowing_scratch(&self) -> Option<Self> {
        Some(Self { scratch: self.scratch.borrowed()?, ..self.clone() })
    }

    /// A clone that shares scratch buffers with the other such clones, as long as no program then holds over `bytes`.
    pub(crate) fn pooling_scratch(&self, bytes: u64) -> Self {
        Self { scratch: self.scratch.pooling(bytes), ..self.clone() }
    }

    /// The values in the largest scratch buffer that such clones have.
    pub(crate) fn largest_pooled(&self) -> usize {
        self.scratch.largest_pooled()
    }

    /// Takes `other`'s named buffers, in place of any of the same names, for the programs that it makes from now on.
    pub(crate) fn adopt(&mut self, other: &Self) {
        self.variables.extend(other.variables.clone());
    }

    /// Makes a buffer of `len` zeros, unless one of that name and at least that size exists.
    pub fn declare(&mut self, name: &str, len: usize) -> Result<()> {
        match self.variables.get(name) {
            Some(&(_, has)) if has < len => Err(Error::Graph(format!("`{name}` holds {has} values, not {len}"))),
            Some(_) => Ok(()),
            None => {
                let page_len = self.gpu.target().max_buffer_values;
                if len > page_len.saturating_mul(MOST_PAGES).min(usize::MAX / 4) {
                    return Err(Error::Limit(format!("`{name}` would hold {len} values, too many for this adapter")));
                }
                let pages = Pages::new(4 * len, 4 * page_len, |bytes| storage(&self.gpu, name, bytes / 4))?;
                self.variables.insert(name.to_owned(), (pages, len));
                Ok(())
            }
        }
    }

    /// The wgpu buffer behind a name. It can be bound as storage, and copied to and from.
    ///
    /// A name with several pages gives [`Error::Limit`].
    pub fn buffer(&self, name: &str) -> Result<&wgpu::Buffer> {
        match &self.pages(name)?.buffers[..] {
            [only] => Ok(only),
            _ => Err(too_large(name)),
        }
    }

    /// Whether there is a buffer of this name.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    pub(super) fn pages(&self, name: &str) -> Result<&Pages> {
        self.entry(name).map(|entry| &entry.0)
    }

    /// The size of all its buffers.
    pub fn bytes(&self) -> u64 {
        let named = self.variables.values().flat_map(|entry| &entry.0.buffers);
        let named = named.filter(|buffer| !self.scratch.holds(buffer));
        named.chain(self.scratch.buffers()).map(|buffer| buffer.size()).sum()
    }

    /// Plans `graph` for the device, makes the pipelines and buffers that it lacks, and binds them.
    pub fn compile(&mut self, graph: &Graph) -> Result<Program> {
        self.load(Plan::new(graph, self.gpu.target())?)
    }

    /// Makes the pipelines and buffers that `plan` lacks, and binds them. It must be a plan for this device.
    ///
    /// Only plans that come straight from [`Plan::new`] are accepted, since their shaders run without bounds checks.
    pub(crate) fn load(&mut self, plan: Plan) -> Result<Program> {
        self.load_with_ends(plan, &[])
    }

    /// Likewise, with scratch buffers for the named `ends` of these lengths. They hold nothing from one run to the next.
    pub(crate) fn load_with_ends(&mut self, plan: Plan, ends: &[(String, usize)]) -> Result<Program> {
        if let Some((name, _)) = ends.iter().find(|(_, len)| *len > self.gpu.target().max_buffer_values) {
            return Err(too_large(name));
        }
        let sizes = Vec::from_iter(plan.scratch.iter().copied().chain(ends.iter().map(|(_, len)| *len)));
        let scratch = self.scratch.claim(&sizes, |len| storage(&self.gpu, "scratch", len))?;
        for ((name, len), buffer) in ends.iter().zip(&scratch[plan.scratch.len()..]) {
            self.variables.insert(name.clone(), (Pages::single(buffer.clone()), *len));
        }
        for (name, &len) in &plan.variables {
            let table = plan.tables.get(name).filter(|_| !self.has(name));
            self.declare(name, table.map_or(len, Vec::len))?;
            table.map_or(Ok(()), |words| self.write(name, words))?;
        }
        let bound = plan.dispatches.iter().map(|dispatch| {
            let buffers = dispatch.buffers.iter().map(|buffer| match buffer {
                Buffer::Variable(name) => self.pages(name).map(|pages| pages.buffers[0].clone()),
                Buffer::Page(name, page) => self.pages(name).map(|pages| pages.buffers[*page].clone()),
                Buffer::Scratch(index) => Ok(scratch[*index].clone()),
            });
            buffers.collect()
        });
        let bound = bound.collect::<Result<Vec<_>>>()?;
        Program::new(&self.gpu, plan, &bound)
    }

    /// The size of the scratch buffers that loading `plan` would make.
    pub(crate) fn missing_scratch_bytes(&self, plan: &Plan) -> u64 {
        self.scratch.missing_bytes(&plan.scratch)
    }

    /// Writes `values` to the start of a buffer. `T` is `f32` or `u32`.
    pub fn write<T: Pod>(&self, name: &str, values: &[T]) -> Result<()> {
        self.write_at(name, 0, bytemuck::cast_slice(values))
    }

    /// Writes `bytes` from the byte `offset` on. Both are whole words.
    pub(crate) fn write_at(&self, name: &str, offset: usize, bytes: &[u8]) -> Result<()> {
        let ((pages, len), end) = (self.entry(name)?, offset + bytes.len());
        if end > 4 * len || !bytes.len().is_multiple_of(4) {
            return Err(Error::Graph(format!("`{name}` holds {len} values of 4 bytes, not {end} bytes")));
        }
        self.write_bytes(pages, offset, bytes)
    }

    /// Waits for submitted work, and reads a whole buffer. `T` is `f32` or `u32`.
    pub fn read<T: Pod>(&self, name: &str) -> Result<Vec<T>> {
        block_on(self.read_async(name))
    }

    /// [`read`](Self::read) without blocking.
    pub async fn read_async<T: Pod>(&self, name: &str) -> Result<Vec<T>> {
        let (pages, len) = self.entry(name)?;
        let (staging, count) = self.staging(4 * len, Staging::download)?;
        let mut words = vec![0u32; *len];
        for (index, chunk) in words.chunks_mut(count / 4).enumerate() {
            let submission = self.gpu.submit(|encoder| {
                pages.copy(encoder, index * count, (&staging.pages, 0), 4 * chunk.len());
                Ok(())
            })?;
            staging.start_mapping();
            staging.read(submission, chunk).await?;
        }
        bytemuck::try_cast_vec(words).map_err(|_| Error::Graph(format!("`{name}` holds values of 4 bytes")))
    }

    /// Records the driver's own copy of one buffer to another of its size.
    pub(crate) fn record_copy(&self, encoder: &mut wgpu::CommandEncoder, from: &str, to: &str) -> Result<()> {
        let (pages, len) = self.entry(from)?;
        pages.copy(encoder, 0, (self.pages(to)?, 0), 4 * len);
        Ok(())
    }

    /// Submits such a copy.
    pub(crate) fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.gpu.submit(|encoder| self.record_copy(encoder, from, to)).map(drop)
    }

    /// Fills the scratch buffers with NaN, so that a check notices a result that a kernel failed to write.
    pub fn poison_scratch(&self) -> Result<()> {
        self.scratch.buffers().iter().try_for_each(|buffer| {
            self.write_bytes(&Pages::single(buffer.clone()), 0, &vec![0xff; buffer.size() as usize])
        })
    }

    /// Each chunk gets a new staging buffer, since using one again would mean waiting for the device.
    fn write_bytes(&self, pages: &Pages, offset: usize, bytes: &[u8]) -> Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            let (staging, count) = self.staging(bytes.len() - done, Staging::upload)?;
            let (chunk, start) = (&bytes[done..][..count], offset + done);
            if self.gpu.is_hosts {
                // A submission from another thread would make the host's `Surface::configure` fail. The queue stages
                // the bytes itself, in the room that has just been found. It would not notice a lost device, so
                // one word goes into the staging buffer first.
                staging.write(&chunk[..4])?;
                drop(staging);
                self.gpu.guarded("uploading", || pages.write(self.gpu.queue(), start, chunk))?;
            } else {
                staging.write(chunk)?;
                self.gpu.submit(|encoder| {
                    staging.pages.copy(encoder, 0, (pages, start), count);
                    Ok(())
                })?;
            }
            done += count;
        }
        Ok(())
    }

    /// Staging for as many of `bytes` as a chunk and the device's memory allow, and how many those are.
    fn staging(&self, bytes: usize, make: fn(&Gpu, usize) -> Result<Staging>) -> Result<(Staging, usize)> {
        self.gpu.halving(bytes.clamp(4, CHUNK_BYTES) / 4, |words| Ok((make(&self.gpu, 4 * words)?, 4 * words)))
    }

    fn entry(&self, name: &str) -> Result<&(Pages, usize)> {
        self.variables.get(name).ok_or_else(|| Error::Graph(format!("there is no buffer named `{name}`")))
    }
}

fn storage(gpu: &Gpu, label: &str, len: usize) -> Result<Allocation> {
    gpu.buffer(label, 4 * len, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
}

fn too_large(name: &str) -> Error {
    Error::Limit(format!("`{name}` is too large for one buffer of this adapter"))
}
