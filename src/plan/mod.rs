//! From a graph to a flat list of dispatches: fusion, the choice of kernels and tiles, and buffer reuse.
//!
//! A [`Plan`] is plain data, made from a [`Target`] description without touching a device.

mod access;
mod contraction;
mod direct;
mod epilogue;
mod fuse;
mod gather;
mod grouped;
mod half;
mod job;
mod kernel;
mod lookup;
mod lower;
mod packing;
pub(crate) mod probes;
mod product;
mod reduce;
mod routes;
mod scratch;
mod shader;
mod sparse;
mod spread;
mod stencil;
mod target;
mod tile;
mod tiling;
mod winograd;

use std::collections::BTreeMap;
use std::fmt;

pub(crate) use epilogue::formula;
pub use shader::Shader;
pub use target::{InnerLoop, Target, TensorCores};
pub use tiling::{Method, Product, Tiling};

use crate::graph::{Contents, Graph, Op, depth_first, page_of, split};
use crate::{Error, Result};

/// The dispatches that compute a graph, in order.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The work.
    pub dispatches: Vec<Dispatch>,
    /// The size in 4-byte words of each scratch buffer. Intermediate results whose lives do not overlap share one.
    pub scratch: Vec<usize>,
    /// The least size in values of each named buffer that the dispatches use.
    pub variables: BTreeMap<String, usize>,
    /// The contents of those that are constants.
    pub tables: BTreeMap<String, Vec<u32>>,
}

/// One launch of a kernel.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// What it computes, for people.
    pub label: String,
    /// The code.
    pub shader: Shader,
    /// The contents of the uniform buffer at binding 0.
    pub params: Vec<u32>,
    /// The storage buffers at bindings 1 and up.
    pub buffers: Vec<Buffer>,
    /// The grid of workgroups.
    pub workgroups: [u32; 3],
    /// The floating-point operations of its product by the plain formula, which a method may undercut; 0 for none.
    pub flops: u64,
    /// The size of the tensors that it reads and writes.
    pub bytes: u64,
    /// The product that it is part of, whose tiling can be tuned.
    pub product: Option<Product>,
}

impl Dispatch {
    /// In floating-point operations, counting a byte moved as ten.
    pub(crate) fn work(&self) -> u64 {
        self.flops + 10 * self.bytes
    }
}

/// A buffer that a dispatch binds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Buffer {
    /// The buffer of this name, or its first page.
    Variable(String),
    /// A later page of a named buffer that is too large for one binding. Each page holds as much as one can.
    Page(String, usize),
    /// An index into [`Plan::scratch`].
    Scratch(usize),
}

impl Plan {
    /// Plans everything that `graph`'s assignments depend on.
    ///
    /// A tensor too large for one of the target's buffers is computed in pieces. Only one that would take more than
    /// 1,024 buffers gives [`Error::Limit`].
    pub fn new(graph: &Graph, target: &Target) -> Result<Self> {
        match Self::unsplit(graph, target) {
            Err(Error::Limit(_)) => Self::in_pieces(graph, target),
            planned => planned,
        }
    }

    fn in_pieces(graph: &Graph, target: &Target) -> Result<Self> {
        let pieces = split(&*graph.contents()?, target.max_buffer_values)?;
        let pieces = pieces.contents()?;
        let (by_node, by_piece) = (Self::of(&pieces, target)?, Self::of(&depth_first(&pieces), target)?);
        let mut plan = std::cmp::min_by_key(by_node, by_piece, Self::scratch_bytes);
        for (name, len) in std::mem::take(&mut plan.variables) {
            let (name, page) = page_of(&name);
            let size = plan.variables.entry(name.to_owned()).or_default();
            *size = (page * target.max_buffer_values + len).max(*size);
        }
        for buffer in plan.dispatches.iter_mut().flat_map(|dispatch| &mut dispatch.buffers) {
            if let Buffer::Variable(name) = buffer
                && let (name, page @ 1..) = page_of(name)
            {
                *buffer = Buffer::Page(name.to_owned(), page);
            }
        }
        Ok(plan)
    }

    /// The same, except that a tensor too large for one buffer gives [`Error::Limit`].
    pub fn unsplit(graph: &Graph, target: &Target) -> Result<Self> {
        Self::of(&*graph.contents()?, target)
    }

    fn of(contents: &Contents, target: &Target) -> Result<Self> {
        let fusion = fuse::Fusion::new(contents, target);
        let (mut dispatches, temporaries) = lower::lower(contents, &fusion, target)?;
        let scratch = scratch::share_by_lifetime(&mut dispatches, &temporaries, target);

        let mut variables = BTreeMap::new();
        let assigned = contents.assignments.iter().map(|assignment| assignment.variable);
        for node in fusion.live_nodes().chain(assigned).map(|id| &contents.nodes[id]) {
            if let Op::Variable(region) = &node.op {
                let end = region.offset.saturating_add(node.len());
                check_fits(end, target)?;
                let size = variables.entry(region.buffer.clone()).or_default();
                *size = end.max(*size);
            }
        }
        Ok(Self { dispatches, scratch, variables, tables: contents.tables.clone() })
    }

    /// The floating-point operations of all its matrix products.
    pub fn flops(&self) -> u64 {
        self.dispatches.iter().map(|dispatch| dispatch.flops).sum()
    }

    /// The bytes that its dispatches read and write.
    pub fn traffic_bytes(&self) -> u64 {
        self.dispatches.iter().map(|dispatch| dispatch.bytes).sum()
    }

    /// The [work](Dispatch::work) of all its dispatches.
    pub(crate) fn work(&self) -> u64 {
        self.dispatches.iter().map(Dispatch::work).sum()
    }

    /// The size of its scratch buffers.
    pub fn scratch_bytes(&self) -> u64 {
        self.scratch.iter().map(|&values| 4 * values as u64).sum()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dispatches.iter().try_for_each(|dispatch| writeln!(f, "{} {:?}", dispatch.label, dispatch.buffers))
    }
}

fn check_fits(values: usize, target: &Target) -> Result<()> {
    if values <= target.max_buffer_values {
        return Ok(());
    }
    Err(Error::Limit(format!(
        "a tensor of {values} values is beyond this adapter's {} for one buffer; use smaller images, fewer channels \
         or units, or another adapter",
        target.max_buffer_values
    )))
}
