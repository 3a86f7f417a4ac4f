//! Picks the method and tile of each product before fusion, since the method decides what a node reads.

use std::collections::HashMap;

use super::job::Job;
use super::stencil::Stencil;
use super::{Method, Product, Target, Tiling};
use crate::graph::{Contents, NodeId};

/// How one product or convolution is computed.
pub(super) struct Route {
    pub product: Product,
    pub tiling: Tiling,
    pub work: Work,
}

pub(super) enum Work {
    General(Job),
    Direct(Stencil),
    Winograd(Stencil),
}

impl Route {
    /// The stencil, if one of its own methods computes it.
    pub fn stencil(&self) -> Option<&Stencil> {
        match &self.work {
            Work::General(_) => None,
            Work::Direct(stencil) | Work::Winograd(stencil) => Some(stencil),
        }
    }
}

pub(super) fn routes(graph: &Contents, target: &Target) -> HashMap<NodeId, Route> {
    let mut keeps_ties = vec![false; graph.nodes.len()];
    graph.unpooled.iter().for_each(|&pool| keeps_ties[pool] = true);
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        node.inputs.iter().for_each(|&input| keeps_ties[input] |= keeps_ties[id]);
    }

    let route = |id: NodeId| {
        // A plan that needs a larger result is refused. An input may be larger, if it is read on the fly.
        let node = &graph.nodes[id];
        let is_sane = |&input: &NodeId| graph.nodes[input].len() / 8 <= target.max_buffer_values;
        let fits = node.len() <= target.max_buffer_values && node.inputs.iter().all(is_sane);
        let job = fits.then(|| Job::of(graph, id, target))??;
        let stencil = Stencil::of(graph, id, keeps_ties[id]);
        let product = job.product(stencil.as_ref());
        let tiling = product.tiling(target);
        let work = match (tiling.method, stencil) {
            (Method::Direct, Some(stencil)) => Work::Direct(stencil),
            (Method::Winograd, Some(stencil)) => Work::Winograd(stencil),
            _ => Work::General(job),
        };
        Some((id, Route { product, tiling, work }))
    };
    (0..graph.nodes.len()).filter_map(route).collect()
}
