//! How much memory and work a host can spare.

use crate::network::DeviceWeights;
use crate::plan::Plan;
use crate::{Error, Result};

/// Caps on a binding's memory, and on its work in one call.
///
/// Binding cuts the work into pieces that keep to both, and fails if the smallest piece cannot. A piece is a tile of a
/// frame, or a slice of a batch. An inference can also stop within a piece, so its `flops` need smaller tiles only if
/// they are fewer than one workgroup does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// The device memory for a piece's input, output and intermediate results. Weights and the optimiser's state come
    /// on top. 512 MiB by default.
    pub memory_bytes: u64,
    /// The floating-point operations that one call of `record_some` may record, counting those of convolutions and
    /// dense layers. Unlimited by default.
    pub flops: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { memory_bytes: 512 << 20, flops: u64::MAX }
    }
}

impl Budget {
    /// What `plan` takes of [`memory_bytes`](Self::memory_bytes).
    pub(super) fn memory_of(plan: &Plan, weights: &DeviceWeights) -> u64 {
        let is_own = |name: &str| !weights.layout.banks.iter().any(|bank| name.starts_with(&bank.name));
        let variables = plan.variables.iter().filter(|(name, _)| is_own(name)).map(|(_, len)| len);
        variables.chain(&plan.scratch).map(|&len| (4 * len as u64).next_multiple_of(16)).sum()
    }

    /// Hands `plan` back if it keeps to the budget.
    pub(super) fn admit(self, plan: Plan, weights: &DeviceWeights) -> Result<Plan> {
        self.admit_parts(plan.flops(), plan, weights)
    }

    /// The same, if it can run in parts of no more than `flops`.
    pub(super) fn admit_parts(self, flops: u64, plan: Plan, weights: &DeviceWeights) -> Result<Plan> {
        let bytes = Self::memory_of(&plan, weights);
        for (field, needed, allowed) in [("memory_bytes", bytes, self.memory_bytes), ("flops", flops, self.flops)] {
            if needed > allowed {
                return Err(Error::Limit(format!("the budget's `{field}` is {allowed}, but one piece needs {needed}")));
            }
        }
        Ok(plan)
    }

    /// How many pieces like `plan` one call may record.
    pub(super) fn pieces(self, plan: &Plan) -> usize {
        usize::try_from(self.flops / plan.flops().max(1)).unwrap_or(usize::MAX).max(1)
    }
}
