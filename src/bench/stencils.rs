//! Checks what only the 3x3 kernels do: reading their sources on the fly, and pooling. Each of their tiles must give
//! what the general product gives in f32 from stored tensors, which the other checks hold to the host.

use super::deadline::Deadline;
use crate::gpu::{Gpu, Memory};
use crate::graph::{Graph, Tensor};
use crate::plan::{Method, Plan, Product, Tiling};
use crate::recipe::Precision;
use crate::{Error, Pair, Random, Result, Window};

const BATCH: usize = 2;
const SIZE: Pair = [38, 42];
const HALF: Pair = [SIZE[0] / 2, SIZE[1] / 2];
const SAME: Window =
    Window { kernel: [3; 2], stride: [1; 2], padding: [1; 2], dilation: [1; 2], large: SIZE, small: SIZE };
const POOL: Window = Window { kernel: [2; 2], stride: [2; 2], padding: [0; 2], small: HALF, ..SAME };
/// Relative to the largest result.
const TOLERANCE: f32 = 2e-5;

/// 23 channels, as a U-Net's last block gets them.
fn joined(graph: &Graph) -> Tensor<'_> {
    let upsampled = graph.variable("coarse", [BATCH, HALF[0], HALF[1], 20]).repeat([2; 2], [0; 2], SIZE);
    upsampled.concat(graph.variable("planes", [BATCH, 3, SIZE[0], SIZE[1]]).channels_last())
}

/// 12 channels.
fn unpooled(graph: &Graph) -> Tensor<'_> {
    let switches = graph.variable("pooled", [BATCH, SIZE[0], SIZE[1], 12]).max_pool(POOL).1;
    graph.variable("values", [BATCH, HALF[0], HALF[1], 12]).unpool(switches)
}

const LAYERS: [fn(&Graph) -> Tensor<'_>; 3] = [
    |graph| joined(graph).conv(graph.variable("weight", [40, 3, 3, 23]), SAME).max_pool(POOL).0,
    |graph| unpooled(graph).deconv(graph.variable("weight", [12, 3, 3, 5]), SAME),
    |graph| unpooled(graph).conv_weight_gradient(joined(graph), SAME),
];

/// Returns the number of runs, or an error that names the first wrong one.
pub(super) fn check_stencils(gpu: &Gpu, deadline: Deadline) -> Result<usize> {
    let mut runs = 0;
    for layer in LAYERS {
        let graph = Graph::new();
        layer(&graph).output("result");
        let product = Plan::new(&graph, gpu.target())?.dispatches.iter().find_map(|dispatch| dispatch.product);
        let product = product.ok_or_else(|| Error::Graph("a convolution was planned without tiles".into()))?;
        // Under f16 the general product would round what it hands to the pool. Its tilings come first.
        let single = gpu.with_precision(Precision::F32);
        let wanted = run(&single, &graph, &product, product.candidates(single.target())[0])?;
        let allowed = TOLERANCE * wanted.iter().fold(0f32, |largest, value| largest.max(value.abs()));
        for tiling in product.candidates(gpu.target()).into_iter().filter(|tiling| tiling.method != Method::General) {
            deadline.check()?;
            let found = run(gpu, &graph, &product, tiling)?;
            if !found.iter().zip(&wanted).all(|(found, wanted)| (found - wanted).abs() < allowed) {
                let name = product.key(gpu.target().inner_loop);
                return Err(Error::Device(format!("{name} is wrong on {gpu:?} ({tiling})")));
            }
            runs += 1;
        }
    }
    Ok(runs)
}

/// On inputs that f16 holds exactly.
fn run(gpu: &Gpu, graph: &Graph, product: &Product, tiling: Tiling) -> Result<Vec<f32>> {
    let mut memory = Memory::new(&gpu.with_tilings([(product.key(gpu.target().inner_loop), tiling)].into()));
    let (program, mut random) = (memory.compile(graph)?, Random::new(0, 0));
    for (name, &len) in &program.plan().variables {
        memory.write(name, &Vec::from_iter((0..len).map(|_| random.below(2048) as f32 / 1024.0 - 1.0)))?;
    }
    memory.write("result", &vec![f32::NAN; program.plan().variables["result"]])?;
    memory.poison_scratch()?;
    program.run()?;
    memory.read("result")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sound_kernels_pass_at_each_precision() {
        for &precision in Precision::ALL {
            let gpu = Gpu::new().unwrap().with_precision(precision);
            assert!(check_stencils(&gpu, Deadline::NONE).unwrap() >= 2, "{precision}");
        }
    }
}
