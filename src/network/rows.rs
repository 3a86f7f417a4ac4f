//! Streams data sets through a graph that gives a result for each row.

use std::cell::RefCell;
use std::collections::HashMap;

use super::slicing::MAX_SUBMISSION_BYTES;
use super::{
    Batch, DeviceWeights, Feed, Pass, Wanted, equal_slice, gather, plan_slice, slice_rows, slices_per_submission,
};
use crate::data::Dataset;
use crate::gpu::{Memory, Program, Recorder, StagingRing, block_on};
use crate::graph::{Graph, Tensor};
use crate::plan::Plan;
use crate::{Array, Error, Result, threads};

/// Enough rows to fill a GPU with a small model.
const MAX_ROWS: usize = 1024;
/// The most scratch memory to add to a trainer's. It lets a model that trains on small batches be judged in larger ones.
const MAX_ADDED_SCRATCH_BYTES: u64 = 32 << 20;
const RESULT: &str = "rows.result";

impl DeviceWeights {
    /// Runs the graph that `build` makes, in inference mode, over every row of `data`, which is read side by side.
    ///
    /// `build` gets a batch of each data set, and returns a tensor with a row for each of theirs. `sink` gets those
    /// rows in order, some at a time, with any image's channels first. `seed` keys the pass's random numbers.
    ///
    /// While these weights have a trainer, it works in that one's scratch memory.
    pub fn map_rows(
        &self,
        data: &[&dyn Dataset],
        seed: u64,
        build: impl for<'g> Fn(&mut Pass<'g>, &[Batch<'g>]) -> Result<Tensor<'g>>,
        sink: impl FnMut(Array) -> Result<()>,
    ) -> Result<()> {
        block_on(self.map_rows_async(data, seed, build, sink))
    }

    pub(crate) async fn map_rows_async(
        &self,
        data: &[&dyn Dataset],
        seed: u64,
        build: impl for<'g> Fn(&mut Pass<'g>, &[Batch<'g>]) -> Result<Tensor<'g>>,
        sink: impl FnMut(Array) -> Result<()>,
    ) -> Result<()> {
        let feeds = Feed::of_all(data)?;
        RowMapper::new(self, &feeds, data[0].len(), seed, build)?.run(data, false, sink).await
    }
}

/// All that [`DeviceWeights::map_rows`] needs on the device.
pub(super) struct RowMapper {
    memory: Memory,
    feeds: Vec<(Feed, String)>,
    row_dims: Vec<usize>,
    /// The rows of a slice, and its program. The last slice may be shorter.
    rows: usize,
    full: Program,
    short: Option<Program>,
    slices_per_submission: usize,
    ring: StagingRing,
    upload: Vec<u8>,
    /// The size of the buffers that are its own. One that works in a trainer's has none to tell.
    pub own_bytes: Option<u64>,
}

impl RowMapper {
    /// For `total` rows of `feeds`, in slices that are as large as the device and its memory allow.
    pub fn new(
        weights: &DeviceWeights,
        feeds: &[Feed],
        total: usize,
        seed: u64,
        build: impl for<'g> Fn(&mut Pass<'g>, &[Batch<'g>]) -> Result<Tensor<'g>>,
    ) -> Result<Self> {
        let (gpu, target) = (weights.gpu(), weights.gpu().target());
        let feeds = Vec::from_iter(feeds.iter().enumerate().map(|(index, &feed)| (feed, format!("rows.{index}"))));
        let graph = |rows: usize| {
            let graph = Graph::new();
            let batches: Vec<_> = feeds.iter().map(|(feed, name)| feed.batch(&graph, name, rows)).collect();
            let mut pass = Pass::new(&graph, &weights.layout, rows, seed, false);
            let result = build(&mut pass, &batches)?.channels_first();
            let row_dims = result.dims()[1..].to_vec();
            result.reshape([&[rows], &row_dims[..]].concat()).output(RESULT);
            pass.finish();
            Result::Ok((graph, row_dims))
        };
        let plans = RefCell::new(HashMap::<usize, Plan>::new());
        let plan = |rows: usize| {
            let known = plans.borrow().get(&rows).cloned();
            let keep = |plan: &Plan| drop(plans.borrow_mut().insert(rows, plan.clone()));
            known.map_or_else(|| plan_slice(&graph(rows)?.0, rows, &weights.layout, target).inspect(keep), Ok)
        };
        let upload_bytes = |rows| feeds.iter().map(|(feed, _)| feed.bytes(rows)).sum::<usize>();

        let row_dims = graph(1)?.1;
        let row_values: usize = row_dims.iter().product();
        // Inputs and results have staging buffers too, so large examples go in smaller numbers.
        let most_rows = (MAX_SUBMISSION_BYTES / upload_bytes(1).max(4 * row_values).max(1)).clamp(1, MAX_ROWS);
        let borrowed = weights.memory.borrowing_scratch();
        let fitting = slice_rows(total.min(most_rows), target, |rows| match (plan(rows)?, &borrowed) {
            (plan, Some(memory)) if rows > 1 && memory.missing_scratch_bytes(&plan) > MAX_ADDED_SCRATCH_BYTES => {
                Err(Error::Limit("a slice does not fit the trainer's scratch memory".to_owned()))
            }
            (plan, _) => Ok(plan),
        })?;

        gpu.halving(fitting, |most| {
            let rows = equal_slice(fitting, most);
            // A trainer's step could come between the submissions of a long program.
            let is_short = plan(rows)?.work() <= target.max_work;
            let mut memory = borrowed.as_ref().filter(|_| is_short).unwrap_or(&weights.memory).clone();
            feeds.iter().try_for_each(|(feed, name)| memory.declare(name, feed.bytes(rows) / 4))?;
            let full = memory.load(plan(rows)?)?;
            let short = (!total.is_multiple_of(rows)).then(|| memory.load(plan(total % rows)?)).transpose()?;
            let (slices, bytes, values) = (total.div_ceil(rows), upload_bytes(rows), rows * row_values);
            let together = slices_per_submission(&[full.plan()], bytes.max(4 * values), target).min(slices);
            let (slices_per_submission, ring) = gpu.halving(together, |count| {
                Ok((count, StagingRing::with_slots(gpu, slices.div_ceil(count).min(2), count * bytes, count * values)?))
            })?;
            let (feeds, row_dims) = (feeds.clone(), row_dims.clone());
            let staged = 2 * slices_per_submission * (bytes + 4 * values);
            let own_bytes = borrowed.is_none().then(|| memory.bytes() - weights.memory.bytes() + staged as u64);
            let upload = Vec::new();
            Ok(Self { memory, feeds, row_dims, rows, full, short, slices_per_submission, ring, upload, own_bytes })
        })
    }

    /// Takes `data` through, which must be what it was made for. See [`gather`] for `in_order`.
    pub async fn run(
        &mut self,
        data: &[&dyn Dataset],
        in_order: bool,
        mut sink: impl FnMut(Array) -> Result<()>,
    ) -> Result<()> {
        let (rows, together) = (self.rows, self.slices_per_submission);
        let Self { memory, feeds, row_dims, full, short, ring, upload, .. } = self;
        let (total, row_values) = (data[0].len(), row_dims.iter().product::<usize>());
        let mut deliver = |values: Vec<f32>| match values.len() / row_values {
            0 => Ok(()),
            count => {
                if memory.gpu().target().rounds_to_half() {
                    refuse_overflow(&values)?;
                }
                sink(Array::new([&[count], &row_dims[..]].concat(), values)?)
            }
        };
        for first in (0..total).step_by(together * rows) {
            let slices = (first..total).step_by(rows).take(together).map(|start| start..total.min(start + rows));
            let wanted = slices.clone().flat_map(|slice| {
                let feeds = feeds.iter().zip(data);
                feeds.map(move |(&(feed, _), &data)| Wanted { feed, data, rows: slice.clone().collect(), draw: 0 })
            });
            gather(&Vec::from_iter(wanted), in_order, upload)?;
            let sent = ring.send_async(upload, |load| {
                for count in slices.map(|slice| slice.len()) {
                    feeds.iter().try_for_each(|(feed, name)| load.take(memory, name, feed.bytes(count)))?;
                    short
                        .as_ref()
                        .filter(|_| count < rows)
                        .unwrap_or(full)
                        .record_in_parts(&mut Recorder::new(load.encoder));
                    load.give(memory, RESULT, count * row_values)?;
                }
                Ok(())
            });
            deliver(sent.await?)?;
        }
        deliver(ring.receive_async().await?)
    }
}

fn refuse_overflow(values: &[f32]) -> Result<()> {
    // A piece does not stop early, so that it runs on vectors.
    threads::try_for_each(values.chunks(threads::PIECE_BYTES / 4), |piece| {
        match piece.iter().fold(true, |so_far, value| so_far & value.is_finite()) {
            true => Ok(()),
            false => {
                Err(Error::Limit("a result is not finite, most likely since f16 ends at 65,504; use f32".to_owned()))
            }
        }
    })
}
