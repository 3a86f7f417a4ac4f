//! Streams data sets through a graph that gives a result for each row.

use super::slicing::MAX_SUBMISSION_BYTES;
use super::{Batch, DeviceWeights, Feed, Pass, slice_rows, slices_per_submission};
use crate::data::Dataset;
use crate::gpu::Conveyor;
use crate::graph::{Graph, Tensor};
use crate::plan::Plan;
use crate::{Array, Result};

/// Enough rows to fill a GPU with a small model.
const MAX_ROWS: usize = 1024;
const RESULT: &str = "rows.result";

impl DeviceWeights {
    /// Runs the graph that `build` makes, in inference mode, over every row of `data`, which is read side by side.
    ///
    /// `build` gets a batch of each data set, and returns a tensor with a row for each of theirs. `sink` gets those
    /// rows in order, some at a time, with any image's channels first. `seed` keys the pass's random numbers.
    pub fn map_rows(
        &self,
        data: &[&dyn Dataset],
        seed: u64,
        build: impl for<'g> Fn(&mut Pass<'g>, &[Batch<'g>]) -> Result<Tensor<'g>>,
        mut sink: impl FnMut(Array) -> Result<()>,
    ) -> Result<()> {
        let (feeds, target) = (Feed::of_all(data)?, self.gpu().target());
        let names: Vec<_> = (0..feeds.len()).map(|index| format!("rows.{index}")).collect();
        let plan = |rows: usize| {
            let graph = Graph::new();
            let batches: Vec<_> = feeds.iter().zip(&names).map(|(feed, name)| feed.batch(&graph, name, rows)).collect();
            let mut pass = Pass::new(&graph, &self.layout, rows, seed, false);
            let result = build(&mut pass, &batches)?.channels_first();
            let row_dims = result.dims()[1..].to_vec();
            result.reshape([&[rows], &row_dims[..]].concat()).output(RESULT);
            pass.finish();
            Result::Ok((Plan::new(&graph, target)?, row_dims))
        };

        let total = data[0].len();
        // Inputs and results have staging buffers too, so large examples go in smaller numbers.
        let row_bytes =
            feeds.iter().map(|feed| feed.bytes(1)).sum::<usize>().max(4 * plan(1)?.1.iter().product::<usize>());
        let most_rows = (MAX_SUBMISSION_BYTES / row_bytes).clamp(1, MAX_ROWS);
        let rows = slice_rows(total.min(most_rows), target, |rows| Ok(plan(rows)?.0))?;
        let mut memory = self.memory.clone();
        feeds.iter().zip(&names).try_for_each(|(feed, name)| memory.declare(name, feed.bytes(rows) / 4))?;
        let (full, row_dims) = plan(rows)?;
        let full = memory.load(full)?;
        let short = (!total.is_multiple_of(rows)).then(|| memory.load(plan(total % rows)?.0)).transpose()?;

        let row_values: usize = row_dims.iter().product();
        let upload_bytes: usize = feeds.iter().map(|feed| feed.bytes(rows)).sum();
        let together = slices_per_submission(&[full.plan()], upload_bytes.max(4 * rows * row_values), target);
        let together = together.min(total.div_ceil(rows));
        let mut conveyor = Conveyor::new(self.gpu(), together * upload_bytes, together * rows * row_values)?;
        let mut deliver = |values: Vec<f32>| match values.len() / row_values {
            0 => Ok(()),
            count => sink(Array::new([&[count], &row_dims[..]].concat(), values)?),
        };

        let mut upload = Vec::new();
        for first in (0..total).step_by(together * rows) {
            let slices = (first..total).step_by(rows).take(together).map(|start| start..total.min(start + rows));
            upload.clear();
            for slice in slices.clone() {
                feeds.iter().zip(data).try_for_each(|(feed, &data)| feed.read(data, slice.clone(), 0, &mut upload))?;
            }
            deliver(conveyor.send(&upload, |load| {
                for count in slices.map(|slice| slice.len()) {
                    feeds
                        .iter()
                        .zip(&names)
                        .try_for_each(|(feed, name)| load.take(&memory, name, feed.bytes(count)))?;
                    short.as_ref().filter(|_| count < rows).unwrap_or(&full).record(load.encoder);
                    load.give(&memory, RESULT, count * row_values)?;
                }
                Ok(())
            })?)?;
        }
        deliver(conveyor.receive()?)
    }
}
