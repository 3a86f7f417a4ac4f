//! Timing a program's dispatches by the device's own clock.

use std::time::{Duration, Instant};

use wgpu::BufferUsages;

use super::program::Launch;
use super::staging::Staging;
use super::{Gpu, Program, block_on, check_may_block};
use crate::{Error, Result};

/// Each launch gets a pass of its own, and Metal loses the device beyond 2,048 passes in one submission.
const LAUNCHES_TOGETHER: usize = 512;

impl Gpu {
    /// Whether the device has a clock to [profile](Program::profile) by.
    pub fn has_timestamps(&self) -> bool {
        self.device().features().contains(wgpu::Features::TIMESTAMP_QUERY)
    }
}

impl Program {
    /// Runs it once, and returns the time that each dispatch took by the device's own clock. A dispatch has none if
    /// its timestamps cannot be right.
    pub fn profile(&self) -> Result<Vec<Option<Duration>>> {
        check_may_block()?;
        if !self.gpu.has_timestamps() {
            return Err(Error::Device(format!("{} has no timestamps to profile with", self.gpu.summary().name)));
        }
        let (period, mut times) = (self.gpu.queue().get_timestamp_period(), Vec::new());
        for launches in self.launches.chunks(LAUNCHES_TOGETHER) {
            let start = Instant::now();
            let (ticks, waited) = (timestamps(&self.gpu, launches)?, start.elapsed());
            times.extend(ticks.as_chunks().0.iter().map(|&pair| sound_time(pair, period, waited)));
        }
        Ok(times)
    }
}

/// The clock before and after each launch.
fn timestamps(gpu: &Gpu, launches: &[Launch]) -> Result<Vec<u64>> {
    let count = 2 * launches.len();
    let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: count as u32 };
    let query_set = &gpu.guarded("making timestamps", || gpu.device().create_query_set(&descriptor))?;
    gpu.run(|encoder| {
        for (index, launch) in (0..).zip(launches) {
            let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(2 * index),
                end_of_pass_write_index: Some(2 * index + 1),
            });
            launch.record(
                &mut encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes }),
            );
        }
        Ok(())
    })?;

    // Metal often gives zeros for timestamps that are resolved in the submission that takes them.
    let resolved = gpu.buffer("timestamps", 8 * count, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
    let staging = Staging::download(gpu, 8 * count)?;
    let submission = gpu.submit(|encoder| {
        encoder.resolve_query_set(query_set, 0..count as u32, &resolved, 0);
        encoder.copy_buffer_to_buffer(&resolved, 0, &staging.pages.buffers[0], 0, 8 * count as u64);
        Ok(())
    })?;
    staging.start_mapping();
    let mut ticks = vec![0; count];
    block_on(staging.read(submission, &mut ticks)).map(|()| ticks)
}

/// The time between two readings of a clock that ticks every `period` nanoseconds, unless one was not taken, the clock
/// stood still or ran backwards, or it is far longer than the host `waited`.
fn sound_time([start, end]: [u64; 2], period: f32, waited: Duration) -> Option<Duration> {
    let time = Duration::from_nanos((end.checked_sub(start)? as f64 * f64::from(period)) as u64);
    (start > 0 && !time.is_zero() && time <= 2 * waited).then_some(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_that_cannot_be_right_give_no_time() {
        let time = |ticks| sound_time(ticks, 2.5, Duration::from_micros(1));
        assert_eq!(time([100, 140]), Some(Duration::from_nanos(100)));
        assert_eq!([[0, 0], [0, 140], [100, 0], [100, 100], [140, 100], [100, u64::MAX]].map(time), [None; 6]);
    }
}
