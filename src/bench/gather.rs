//! Checks the kernel that picks a batch from training data on the device.

use crate::gpu::{Gpu, Memory};
use crate::plan::Plan;
use crate::{Error, Random, Result};

const SOURCE_ROWS: usize = 100;
const ROWS: usize = 68;
/// Rows of single bytes, of words and of vectors.
const ROW_BYTES: [usize; 3] = [27, 12, 784];

/// Returns the number of runs, or an error that names the first wrong one.
pub(super) fn check_gathers(gpu: &Gpu) -> Result<usize> {
    let mut random = Random::new(0, 0);
    for row_bytes in ROW_BYTES {
        let source = Vec::from_iter((0..SOURCE_ROWS * row_bytes).map(|_| random.bits() as u8));
        let numbers = Vec::from_iter((0..ROWS).map(|_| random.below(SOURCE_ROWS) as u32));
        let mut memory = Memory::new(gpu);
        let plan = Plan::gather(["source", "numbers", "result"], SOURCE_ROWS, ROWS, row_bytes, gpu.target())?;
        let program = memory.load(plan)?;
        memory.write("source", &source)?;
        memory.write("numbers", &numbers)?;
        program.run()?;
        let wanted = numbers.iter().flat_map(|&row| &source[row as usize * row_bytes..][..row_bytes]);
        if !wanted.eq(bytemuck::cast_slice::<u32, u8>(&memory.read("result")?)) {
            return Err(Error::Device(format!("gathering rows of {row_bytes} bytes is wrong on {gpu:?}")));
        }
    }
    Ok(ROW_BYTES.len())
}
