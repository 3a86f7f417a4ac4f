//! The kernel suite, the adapter's ceilings, and the check of every kernel at awkward sizes.

use serde::{Deserialize, Serialize};

use super::case::{Case, Layer};
use super::deadline::Deadline;
use super::timing::time_rounds;
use super::{Measurement, Results};
use crate::gpu::{Gpu, Memory, Program};
use crate::plan::probes::{CHAIN_LENGTH, CHAINS};
use crate::plan::{Plan, Tiling};
use crate::{Error, Result};

/// The most that an adapter was seen to do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ceilings {
    /// The gigabytes read and written in a second by the driver's own buffer copy.
    pub copy_gb_per_s: f64,
    /// The f32 multiply-add rate with no memory traffic, a multiply-add counting as two. Tensor cores can pass it.
    pub multiply_add_gflops: f64,
}

impl Ceilings {
    /// Measures them, taking each one's best round.
    pub fn measure(gpu: &Gpu) -> Result<Self> {
        let target = gpu.target();
        let best_rate =
            |count: u64, seconds: Vec<f64>| count as f64 / seconds.into_iter().fold(f64::MAX, f64::min) / 1e9;

        // Larger than any cache.
        let (mut memory, len) = (Memory::new(gpu), target.max_buffer_values.min(32 << 20));
        memory.declare("from", len)?;
        memory.declare("to", len)?;
        memory.write("from", &vec![1f32; len])?;
        let copies = time_rounds(gpu, |encoder| memory.record_copy(encoder, "from", "to"))?;

        let threads = if target.is_software { 1 << 14 } else { 1 << 20 };
        let program = memory.load(Plan::multiply_adds(threads, target)?)?;
        memory.write("a", &[1f32, 2.0])?;
        program.run()?;
        let wanted =
            |thread: usize| (0..CHAINS).map(|chain| (thread + chain) % 16 + 2 * CHAIN_LENGTH).sum::<usize>() as f32;
        if !memory.read::<f32>("result")?.into_iter().eq((0..threads).map(wanted)) {
            return Err(Error::Device(format!("plain multiply-adds are wrong on {gpu:?}")));
        }
        let multiply_add_gflops = best_rate(program.plan().flops(), time_program(gpu, &program)?);
        Ok(Self { copy_gb_per_s: best_rate(8 * len as u64, copies), multiply_add_gflops })
    }

    fn share(&self, measurement: &Measurement) -> Option<f64> {
        let of_copying = measurement.gb_per_s.map(|rate| rate / self.copy_gb_per_s);
        measurement.gflops.map(|rate| rate / self.multiply_add_gflops).or(of_copying)
    }
}

/// Times products of square and of layer shapes, convolutions, their gradients, and pooling. `progress` sees each.
pub fn time_kernels(gpu: &Gpu, mut progress: impl FnMut(&Measurement)) -> Result<Results> {
    let ceilings = Ceilings::measure(gpu)?;
    let mut results = Results { ceilings: Some(ceilings), ..Results::on(gpu) };
    for case in suite(gpu.target().is_software) {
        let mut measurement = time_case(gpu, case.to_string(), case, case.plan(gpu)?)?;
        measurement.share_of_ceiling = ceilings.share(&measurement);
        progress(&measurement);
        results.measurements.push(measurement);
    }
    Ok(results)
}

/// Times the product of two square matrices.
pub fn square_product(gpu: &Gpu, side: u16) -> Result<Measurement> {
    let case = square(side.into());
    time_case(gpu, case.to_string(), case, case.plan(gpu)?)
}

/// Times the same product on the textbook kernel, which computes one result a thread.
pub fn plain_product(gpu: &Gpu, side: u16) -> Result<Measurement> {
    let case = square(side.into());
    // Planning the usual product refuses a size that the adapter cannot hold.
    case.plan(gpu)?;
    time_case(gpu, format!("{case}, one result a thread"), case, Plan::plain_product(side.into(), gpu.target())?)
}

/// Checks every kernel at awkward sizes with the inner loop of `gpu`. Returns the number of runs, or an error that names
/// the first wrong one.
pub(super) fn check_cases(gpu: &Gpu, deadline: Deadline) -> Result<usize> {
    let mut runs = 0;
    for (number, case) in awkward_cases().into_iter().enumerate() {
        deadline.check()?;
        let plan = case.plan(gpu)?;
        let product = plan.dispatches.iter().find_map(|dispatch| dispatch.product);
        case.run_checked(gpu, plan)?;
        runs += 1;
        let Some(product) = product else { continue };
        // The cases take turns with the tiles, since each pairing is a pipeline to compile.
        let tilings = product.candidates(gpu.target());
        let tiling: Tiling = tilings[number % tilings.len()];
        let forced = gpu.with_tilings([(product.key(gpu.target().inner_loop), tiling)].into());
        case.run_checked(&forced, case.plan(&forced)?)?;
        runs += 1;
    }
    Ok(runs)
}

fn time_case(gpu: &Gpu, name: String, case: Case, plan: Plan) -> Result<Measurement> {
    let program = case.run_checked(gpu, plan)?;
    Ok(Measurement::new(name, time_program(gpu, &program)?, program.plan().flops(), program.plan().traffic_bytes()))
}

fn time_program(gpu: &Gpu, program: &Program) -> Result<Vec<f64>> {
    time_rounds(gpu, |encoder| {
        program.record(encoder);
        Ok(())
    })
}

fn square(side: usize) -> Case {
    Case::Product([side; 3], [false; 2])
}

fn layer(batch: usize, side: usize, channels: [usize; 2], [kernel, stride, padding]: [usize; 3]) -> Layer {
    Layer { batch, side, channels, kernel, stride, padding }
}

fn convolutions(layer: Layer) -> [Case; 3] {
    [Case::Conv(layer), Case::Deconv(layer), Case::WeightGradient(layer)]
}

/// A dense layer's forward product and its two gradients.
fn dense(batch: usize, inputs: usize, units: usize) -> [Case; 3] {
    [
        Case::Product([batch, units, inputs], [false, true]),
        Case::Product([batch, inputs, units], [false, false]),
        Case::Product([units, inputs, batch], [true, false]),
    ]
}

/// The layer shapes are the three workloads'.
fn suite(is_software: bool) -> Vec<Case> {
    let sides: &[usize] = if is_software { &[256, 1024] } else { &[256, 1024, 4096] };
    let pool = layer(32, 64, [32, 32], [2, 2, 0]);
    let mut cases: Vec<_> = sides.iter().copied().map(square).collect();
    cases.extend(dense(256, 784, 1000));
    cases.extend(convolutions(layer(32, 32, [32, 64], [3, 1, 1])));
    cases.extend(convolutions(layer(32, 64, [3, 32], [3, 1, 1])));
    cases.extend([Case::Deconv(layer(128, 28, [32, 32], [3, 2, 1])), Case::Pool(pool), Case::PoolAndUnpool(pool)]);
    cases
}

/// Sizes that are ragged against every tile, reach each width of load and both paths for few channels, and are deep
/// enough to split.
fn awkward_cases() -> Vec<Case> {
    let mut cases = [dense(132, 1100, 140), dense(67, 531, 131)].concat();
    cases.extend(convolutions(layer(5, 13, [36, 40], [3, 2, 1])));
    cases.extend(convolutions(layer(3, 15, [7, 10], [4, 1, 2])));
    cases.extend(convolutions(layer(3, 17, [12, 3], [3, 1, 1])));
    cases.push(Case::Deconv(layer(3, 17, [3, 16], [4, 2, 1])));
    cases.extend([[5000, 12], [300, 7], [70_001, 1], [262_144, 1]].map(Case::ColumnSums));
    for pool in [layer(3, 13, [8, 8], [2, 2, 0]), layer(3, 13, [5, 5], [3, 2, 1])] {
        cases.extend([Case::Pool(pool), Case::PoolAndUnpool(pool)]);
    }
    cases
}
