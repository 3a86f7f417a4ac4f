//! Plans for the kernels that only measure a device. All write the buffer `result`.

use super::access::Place;
use super::kernel::Kernel;
use super::{Dispatch, Plan, Target};
use crate::Result;
use crate::graph::Element;

/// Enough chains to hide the latency of arithmetic, and few enough for a CPU's 16 registers.
pub(crate) const CHAINS: usize = 12;
/// The multiply-adds along one chain.
pub(crate) const CHAIN_LENGTH: usize = 2048;

impl Plan {
    /// Chains of `x * a[0] + a[1]` in each of `threads`, from `(thread + chain) % 16`, and their sum.
    pub fn multiply_adds(threads: usize, target: &Target) -> Result<Self> {
        let mut kernel = Kernel::new("probes/multiply_add", 1, target);
        // LLVM lays the chains out one after another, and a CPU overlaps them only if they are short.
        let unrolled = if target.is_software { 4 } else { 32 };
        kernel.option("chains", CHAINS).option("unrolled", unrolled).param("turns", CHAIN_LENGTH / unrolled);
        kernel.input("source", &whole("a", 2), 1);
        probe(kernel, &[("a", 2)], threads, 2 * CHAINS * CHAIN_LENGTH)
    }

    /// The size of a subgroup. It needs the `SUBGROUP` feature.
    pub fn subgroup_size(target: &Target) -> Result<Self> {
        probe(Kernel::new("probes/subgroup_size", 1, target), &[], 1, 0)
    }

    /// The square matrix `a` times `b`, one result a thread.
    pub fn plain_product(side: usize, target: &Target) -> Result<Self> {
        let (mut kernel, len) = (Kernel::new("probes/plain_product", 1, target), side * side);
        kernel.param("side", side).input("a", &whole("a", len), 1).input("b", &whole("b", len), 1);
        probe(kernel, &[("a", len), ("b", len)], len, 2 * side)
    }
}

fn whole(name: &str, len: usize) -> Place {
    Place::whole(name, len, Element::Float)
}

fn probe(mut kernel: Kernel, inputs: &[(&str, usize)], threads: usize, flops_a_thread: usize) -> Result<Plan> {
    kernel.output("result", &whole("result", threads), 1);
    let flops = threads as u64 * flops_a_thread as u64;
    let dispatches = vec![Dispatch { flops, ..kernel.for_each_value("probe".to_owned(), threads)? }];
    let variables = inputs.iter().chain(&[("result", threads)]).map(|&(name, len)| (name.to_owned(), len)).collect();
    Ok(Plan { dispatches, scratch: Vec::new(), variables, tables: Default::default() })
}
