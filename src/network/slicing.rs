//! How many rows go through the device at once, and how much work goes into one submission.

use super::Layout;
use crate::graph::Graph;
use crate::plan::{Plan, Target};
use crate::{Error, Result, Shape};

/// The most scratch memory for one slice.
const MAX_SLICE_BYTES: u64 = 2 << 30;
/// The tile budget: the most scratch memory for one tile of an image, and the most values that it takes or gives.
/// Those pass through several buffers on the host. Tiles repeat work where they overlap, so a GPU takes large ones.
/// A software driver's scratch is the host's memory too.
const TILE_BUDGET: (u64, usize) = (MAX_SLICE_BYTES, 20 << 20);
const SOFTWARE_TILE_BUDGET: (u64, usize) = (512 << 20, 2 << 20);
/// The most data and slices in one submission.
pub(super) const MAX_SUBMISSION_BYTES: usize = 32 << 20;
const MAX_SUBMISSION_SLICES: usize = 64;

/// Plans a slice of `rows`. Fewer rows are better than tensors in pieces, so it splits only where those cannot help:
/// for a single row, and for weights that are too large themselves.
pub(crate) fn plan_slice(graph: &Graph, rows: usize, layout: &Layout, target: &Target) -> Result<Plan> {
    let splits = rows == 1 || layout.banks.iter().any(|bank| bank.len > target.max_buffer_values);
    if splits { Plan::new(graph, target) } else { Plan::unsplit(graph, target) }
}

/// Whether `plan` is small enough for one slice.
pub(super) fn is_modest(plan: &Plan, target: &Target) -> bool {
    plan.scratch_bytes() <= MAX_SLICE_BYTES && plan.work() <= target.max_work
}

/// Whether a tile with this `plan`, and this input and output, keeps to the tile budget.
pub(super) fn is_small_tile(plan: &Plan, ends: [Shape; 2], target: &Target) -> bool {
    let (bytes, values) = if target.is_software { SOFTWARE_TILE_BUDGET } else { TILE_BUDGET };
    plan.scratch_bytes() <= bytes && ends.iter().all(|shape| shape.values() <= values)
}

/// The size of the fewest equal slices of `rows` that fit the device. `plan` plans a slice of a given size.
pub(crate) fn slice_rows(rows: usize, target: &Target, plan: impl Fn(usize) -> Result<Plan>) -> Result<usize> {
    most_rows(rows, target, plan).map(|fitting| equal_slice(rows, fitting))
}

/// The size of the fewest equal slices of `rows` that have at most `fitting` each.
pub(crate) fn equal_slice(rows: usize, fitting: usize) -> usize {
    rows.div_ceil(rows.div_ceil(fitting))
}

/// The most of `rows` that fit the device at once.
pub(crate) fn most_rows(rows: usize, target: &Target, plan: impl Fn(usize) -> Result<Plan>) -> Result<usize> {
    let fits = |rows| match plan(rows) {
        Ok(plan) => Ok(rows == 1 || is_modest(&plan, target)),
        Err(Error::Limit(_)) if rows > 1 => Ok(false),
        Err(error) => Err(error),
    };
    if fits(rows)? {
        return Ok(rows);
    }
    let (mut fitting, mut too_many) = (1, rows);
    while too_many - fitting > 1 {
        let middle = fitting.midpoint(too_many);
        *if fits(middle)? { &mut fitting } else { &mut too_many } = middle;
    }
    // The search never tries a single row, which may be too much as well.
    if fitting == 1 {
        plan(1)?;
    }
    Ok(fitting)
}

/// How many slices to submit together: enough to keep the device busy, and few enough to keep progress smooth.
/// A slice runs `plans` and moves `bytes` to or from the host.
pub(crate) fn slices_per_submission(plans: &[&Plan], bytes: usize, target: &Target) -> usize {
    let budget = target.max_work / if target.is_software { 40 } else { 4 };
    let by_work = budget / plans.iter().map(|plan| plan.work()).sum::<u64>().max(1);
    (by_work.min(MAX_SUBMISSION_SLICES as u64) as usize).min(MAX_SUBMISSION_BYTES / bytes.max(1)).max(1)
}
