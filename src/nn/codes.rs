//! The parts of a graph that make its code sparse or discrete, for training, reports and exports to find.

use super::op::{Id, Node, Op};
use super::{Architecture, Port, Stage, limits};
use crate::{Array, Error, Result, Weights};

/// The vector that a dictionary subtracts from its input, and adds to its output.
pub(crate) const PRE_BIAS: &str = "pre_bias";
/// For each of a dictionary's units, the rows of the batches since it last fired.
pub(crate) const IDLE_ROWS: &str = "idle_rows";
/// The entries of a `vq` layer, and how often each is chosen of late, where 1 is a fair share.
pub(crate) const CODEBOOK: &str = "codebook";
pub(crate) const USAGE: &str = "usage";
/// The chosen directions overlap, so at full strength a new dictionary's output would overshoot its input.
const ENCODER_GAIN: f32 = 0.4;

/// The nodes of a `top_k` layer that ends an encoder.
#[derive(Clone, Copy)]
pub(crate) struct SparseCode {
    /// Its input, `[rows, units]`.
    pub scores: Id,
    /// What it keeps, and of which units: both `[rows, k]`.
    pub values: Id,
    pub positions: Id,
    pub units: usize,
    pub k: usize,
}

/// The names of the tensors of a top-k sparse autoencoder with one layer each way.
#[derive(Clone, Copy)]
pub(crate) struct Dictionary<'a> {
    pub code: SparseCode,
    /// `[units, features]`.
    pub weight: &'a str,
    pub bias: Option<&'a str>,
    pub pre_bias: &'a str,
    pub idle_rows: &'a str,
    /// The decoder's `[units, features]`, which a classifier may lack.
    pub directions: Option<&'a str>,
}

/// A `vq` layer.
pub(crate) struct VectorQuantiser<'a> {
    pub stage: &'a Stage,
    pub codebook: &'a str,
    pub usage: &'a str,
}

impl Architecture {
    pub(crate) fn sparse_code(&self) -> Option<SparseCode> {
        let stage = self.encoder().last().filter(|stage| stage.kind == "top_k")?;
        let &Node(Op::Scatter(units), ref inputs) = &self.nodes[stage.nodes[1]] else { return None };
        let &Node(Op::TopK(k), ref ranked) = &self.nodes[inputs[1]] else { return None };
        Some(SparseCode { scores: ranked[0], values: inputs[0], positions: inputs[1], units, k })
    }

    pub(crate) fn dictionary(&self) -> Option<Dictionary<'_>> {
        let [dense, _] = self.encoder() else { return None };
        let is_stored = |name: &String| self.tensors.iter().any(|tensor| tensor.name == *name);
        self.stages.iter().flat_map(|stage| &stage.tensors).all(is_stored).then_some(())?;
        Some(Dictionary {
            code: self.sparse_code()?,
            weight: dense.tensor("weight")?,
            bias: dense.tensor("bias"),
            pre_bias: dense.tensor(PRE_BIAS)?,
            idle_rows: dense.tensor(IDLE_ROWS)?,
            directions: self.decoder().first().and_then(|stage| stage.tensor("weight")),
        })
    }

    pub(crate) fn vector_quantiser(&self) -> Option<VectorQuantiser<'_>> {
        let stage = self.encoder().last().filter(|stage| stage.kind == "vq")?;
        Some(VectorQuantiser { stage, codebook: stage.tensor(CODEBOOK)?, usage: stage.tensor(USAGE)? })
    }

    /// For a discrete code, how many values each of its [indices](Port::Indices) can take.
    pub fn codebook_size(&self) -> Option<usize> {
        self.codebook_size.filter(|&size| size <= limits::CODEBOOK_ENTRIES && self.ports.contains_key(&Port::Indices))
    }

    /// Refuses a quantiser whose indices would not be the code.
    pub(crate) fn check_quantisers(&self) -> Result<()> {
        let last = self.encoder().len() - 1;
        match self.stages.iter().enumerate().find(|&(at, stage)| at != last && ["fsq", "vq"].contains(&&*stage.kind)) {
            Some((_, Stage { id, kind, .. })) => {
                Err(Error::Recipe(format!("{id} ({kind}) makes the code, so it must be the encoder's last layer")))
            }
            None => Ok(()),
        }
    }
}

impl Dictionary<'_> {
    /// Turns each unit's direction to where its encoder looks, which leaves far fewer units dead than a random one.
    pub fn start(&self, weights: &mut Weights) {
        let (Some(name), Some(mut directions)) = (self.directions, weights.get(self.weight).cloned()) else { return };
        let features = directions.values().len() / self.code.units;
        for row in directions.values_mut().chunks_mut(features) {
            let length = row.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
            row.iter_mut().for_each(|value| *value /= length);
        }
        weights.insert(name.into(), directions);
        weights.get_mut(self.weight).into_iter().flat_map(Array::values_mut).for_each(|value| *value *= ENCODER_GAIN);
    }
}
