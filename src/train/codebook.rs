//! Training a `vq` layer: its entries follow the vectors that choose them, and those are drawn to their entries.

use crate::Result;
use crate::graph::Tensor;
use crate::network::{Forward, Pass};
use crate::nn::Port;
use crate::nn::codes::VectorQuantiser;
use crate::recipe::Regularisers;

const COMMITMENT: f32 = 0.25;
/// The most that one step counts in the running means.
const MOST_RATE: f32 = 0.05;
/// With few vectors in a batch, those means reach back until they hold about this many for each entry.
const REMEMBERED: f32 = 10.0;
/// An entry that is chosen less than this share of its due is moved to a vector of the batch.
const LEAST_USAGE: f32 = 0.05;

/// Updates the codebook of the encoder that `forward` has run, if it has one, and gives the commitment loss's terms.
pub(super) fn train<'g>(
    settings: &Regularisers,
    forward: &mut Forward<'_, 'g>,
    pass: &mut Pass<'g>,
) -> Result<Option<Tensor<'g>>> {
    let layers = forward.architecture();
    let Some(quantiser) = layers.vector_quantiser() else { return Ok(None) };
    let (input, indices) = (forward.node(pass, quantiser.stage.nodes[0])?, forward.get(pass, Port::Indices)?);
    let is_learnt = |name: &&String| layers.tensors.iter().any(|tensor| tensor.trainable && tensor.name == **name);
    let learnt = Vec::from_iter(layers.encoder().iter().flat_map(|stage| &stage.tensors).filter(is_learnt));
    // A frozen encoder keeps its codes.
    if pass.is_training() && (learnt.is_empty() || learnt.iter().any(|name| pass.trains(name))) {
        // A sequence is the one shape whose channels are not last on the device.
        let [vectors, indices] = [input, indices].map(|x| if x.dims().len() == 3 { x.transpose() } else { x });
        let count = indices.count();
        update(&quantiser, pass, vectors.reshape([count, vectors.count() / count]), indices.reshape([count, 1]))?;
    }
    let distances = (input - forward.node(pass, quantiser.stage.nodes[1])?.detach()).square();
    Ok(Some(distances * settings.commitment.unwrap_or(COMMITMENT)))
}

fn update<'g>(
    quantiser: &VectorQuantiser,
    pass: &mut Pass<'g>,
    vectors: Tensor<'g>,
    indices: Tensor<'g>,
) -> Result<()> {
    pass.needs_whole_batch("`vq`");
    let (codebook, usage) = (pass.statistic(quantiser.codebook)?, pass.statistic(quantiser.usage)?);
    let (graph, count, entries) = (pass.graph(), vectors.rows(), codebook.rows());
    let due = count as f32 / entries as f32;
    let rate = MOST_RATE.min(due / REMEMBERED);

    let shares = graph.constant(rate / due, [count, 1]);
    let gained = shares.sparse_column_sums(indices, entries).reshape([entries, 1]);
    let used = usage.reshape([entries, 1]) * (1.0 - rate) + gained;
    let pull = shares.sparse_product_transposed(indices, vectors, entries) - codebook * gained;
    let moved = codebook + pull / used.max(LEAST_USAGE);

    // No entry has been used at the start, so the first step draws the codebook from the data.
    let drawn = (pass.uniform([entries, 1]) * count as f32).floor().min((count - 1) as f32);
    let is_kept = used.greater(LEAST_USAGE);
    codebook.assign(is_kept.select(moved, graph.constant(1.0, [entries, 1]).sparse_product(drawn, vectors)));
    usage.assign(is_kept.select(used, 1.0));
    Ok(())
}
