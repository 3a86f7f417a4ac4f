//! Training data that stays on the device, so that a step uploads only the numbers of its rows.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Slice, Stepper};
use crate::Result;
use crate::data::Dataset;
use crate::gpu::{Memory, Program};
use crate::network::{Feed, Wanted, gather};
use crate::plan::Plan;

/// The host holds about this much of the data at a time on its way to the device.
const PIECE_BYTES: usize = 16 << 20;

pub(super) struct Resident {
    pub memory: Memory,
    /// What fills the stepper's feeds, by the rows of a slice.
    gathers: HashMap<usize, Vec<Program>>,
}

impl Resident {
    /// The buffer that must hold a slice's row numbers when its gathers run.
    pub const NUMBERS: &str = "resident.numbers";

    /// Whether `data` can stay on the device of `stepper`, and gains by it.
    pub fn suits(stepper: &Stepper, data: &[Arc<dyn Dataset>]) -> bool {
        let gpu = stepper.memory().gpu();
        let sizes = Vec::from_iter(stepper.feeds().iter().map(|(feed, _)| feed.bytes(data[0].len())));
        // A software driver would hold a second copy in the same memory, and gather more slowly than the host.
        !gpu.target().is_software
            && data.iter().all(|data| data.is_fixed())
            && sizes.iter().all(|bytes| bytes / 4 <= gpu.target().max_buffer_values)
            && gpu.can_keep(sizes.iter().sum())
    }

    /// Uploads `data`, and prepares to fill the feeds of `stepper` for any of `slices`.
    pub fn new(stepper: &Stepper, data: &[Arc<dyn Dataset>], slices: &[Slice]) -> Result<Self> {
        let (mut memory, mut gathers) = (stepper.memory().clone(), HashMap::<_, Vec<_>>::new());
        let mut sizes = Vec::from_iter(slices.iter().map(|slice| slice.rows));
        // The largest makes the buffer of numbers.
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        sizes.dedup();
        for ((feed, name), data) in stepper.feeds().iter().zip(data) {
            let source = format!("resident.{name}");
            for &rows in &sizes {
                let names = [&source, Self::NUMBERS, name];
                let plan = Plan::gather(names, data.len(), rows, feed.row_bytes(), memory.gpu().target())?;
                gathers.entry(rows).or_default().push(memory.load(plan)?);
            }
            upload(&memory, &source, *feed, data.as_ref())?;
        }
        Ok(Self { memory, gathers })
    }

    pub fn gathers(&self, slice: Slice) -> impl Iterator<Item = &Program> {
        self.gathers.get(&slice.rows).into_iter().flatten()
    }
}

fn upload(memory: &Memory, name: &str, feed: Feed, data: &dyn Dataset) -> Result<()> {
    // Four rows are whole words.
    let (count, mut bytes) = (PIECE_BYTES.div_ceil(feed.row_bytes()).next_multiple_of(4), Vec::new());
    (0..data.len()).step_by(count).try_for_each(|first| {
        let rows = (first..data.len().min(first + count)).collect();
        gather(&[Wanted { feed, data, rows, draw: 0 }], false, &mut bytes)?;
        memory.write_at(name, first * feed.row_bytes(), &bytes)
    })
}
