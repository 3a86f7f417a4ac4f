//! Checks that NaN and infinity are passed on and seen, that huge finite values stay finite, and how f16 is rounded.
//!
//! Training relies on the first two to notice a step that overflowed. WGSL promises none of them, and some drivers
//! compile with fast math.

use super::host::activate;
use crate::gpu::{Gpu, Memory};
use crate::graph::{Graph, Tensor};
use crate::recipe::{Activation, Precision};
use crate::{Error, Result, Window};

const NOT_FINITE: [f32; 4] = [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
/// The side of the matrices.
const SIDE: usize = 16;

/// What a result must be.
#[derive(Clone, Copy, Debug)]
enum Wanted {
    /// Near this value if it is finite, and otherwise not finite either.
    Value(f64),
    /// Not finite, unless it is this value after all: the planner may keep a tensor in f32.
    Overflow(f64),
    /// This very value.
    Exactly(f64),
}

impl Wanted {
    fn admits(self, got: f32) -> bool {
        let is_near = |value: f64| (f64::from(got) - value).abs() <= 2e-3 * value.abs().max(1.0);
        match self {
            Self::Value(value) if value.is_finite() => is_near(value),
            Self::Value(_) => !got.is_finite(),
            Self::Overflow(value) => !got.is_finite() || is_near(value),
            Self::Exactly(value) => f64::from(got) == value,
        }
    }
}

/// Checks the guards with the kernels that `gpu` uses at `precision`. Returns the number of runs, or an error that
/// names the first wrong one.
pub fn check_guards(gpu: &Gpu, precision: Precision) -> Result<usize> {
    check_guards_at(&gpu.with_precision(precision), precision)
}

/// The same for a `gpu` that is set to `precision` already.
pub(super) fn check_guards_at(gpu: &Gpu, precision: Precision) -> Result<usize> {
    let largest = if precision == Precision::F16 { half::f16::MAX.to_f32() } else { f32::MAX };
    let mut guards = Guards { gpu, runs: 0 };
    guards.functions(largest)?;
    guards.max_pool(largest)?;
    guards.products(precision)?;
    if gpu.target().stores_half {
        guards.rounding()?;
    }
    Ok(guards.runs)
}

struct Guards<'a> {
    gpu: &'a Gpu,
    runs: usize,
}

impl Guards<'_> {
    fn functions(&mut self, largest: f32) -> Result<()> {
        let sizes = [largest, largest.sqrt(), 1000.0, 100.0, 45.0, 1.0];
        let inputs = [&NOT_FINITE[..], &sizes, &sizes.map(|size| -size)].concat();
        for &activation in Activation::ALL {
            let wanted = inputs.iter().map(|&x| match activate(activation, x.into()) {
                y if y.is_finite() && y > f32::MAX.into() => Wanted::Overflow(y),
                y => Wanted::Value(y),
            });
            self.check(activation.name(), &[inputs.len()], &inputs, wanted, |x| x.activate(activation))?;
        }
        let wanted = inputs.iter().map(|x| Wanted::Value(x.is_finite().into()));
        self.check("is_finite", &[inputs.len()], &inputs, wanted, |x| x.is_finite()).map(drop)
    }

    /// Each channel has one odd value among ones, at one of the four taps.
    fn max_pool(&mut self, largest: f32) -> Result<()> {
        let odd = Vec::from_iter(NOT_FINITE.into_iter().chain([largest, -largest]).flat_map(|value| [value; 4]));
        let at_tap = |tap| odd.iter().enumerate().map(move |(at, &value)| if at % 4 == tap { value } else { 1.0 });
        let inputs = Vec::from_iter((0..4).flat_map(at_tap));
        let wanted = odd.iter().map(|&value| Wanted::Value(if value < 1.0 { 1.0 } else { value.into() }));
        let window =
            Window { kernel: [2; 2], stride: [2; 2], padding: [0; 2], dilation: [1; 2], large: [2; 2], small: [1; 2] };
        self.check("max_pool", &[1, 2, 2, odd.len()], &inputs, wanted, |x| x.max_pool(window).0).map(drop)
    }

    /// Two layers in a row, so that the first one's result is stored. All values of a factor are the same.
    fn products(&mut self, precision: Precision) -> Result<()> {
        fn layers(x: Tensor<'_>) -> Tensor<'_> {
            x.matmul(x).activate(Activation::Relu).matmul_transposed(x)
        }
        // Too large as a factor under f16, and too large once it is squared.
        let huge = if precision == Precision::F16 { [1e5, 300.0] } else { [f32::MAX, 1e30] };
        for value in [0.5, f32::NAN, f32::INFINITY].into_iter().chain(huge) {
            let exact = (SIDE * SIDE) as f64 * f64::from(value).powi(3);
            let wanted = if huge.contains(&value) { Wanted::Overflow(exact) } else { Wanted::Value(exact) };
            let (name, inputs) = (format!("a product of factors of {value:e}"), [value; SIDE * SIDE]);
            let results = self.check(&name, &[SIDE; 2], &inputs, inputs.map(|_| wanted), layers)?;
            let seen = results.iter().map(|result| Wanted::Value(result.is_finite().into()));
            self.check(&format!("is_finite of {name}"), &[SIDE; 2], &inputs, seen, |x| layers(x).is_finite())?;
        }
        Ok(())
    }

    /// The cube of a diagonal matrix, whose square is stored as f16. The last two squares lie halfway between two of those.
    fn rounding(&mut self) -> Result<()> {
        let diagonal =
            Vec::from_iter((1..SIDE - 1).map(|at| 29 * at).chain([480, 544]).map(|steps| 1.0 + steps as f32 / 1024.0));
        let inputs =
            Vec::from_iter((0..SIDE * SIDE).map(|at| if at / SIDE == at % SIDE { diagonal[at / SIDE] } else { 0.0 }));
        let wanted = inputs.iter().map(|&x| Wanted::Exactly(half::f16::from_f32(x * x).to_f64() * f64::from(x)));
        self.check("rounding to f16", &[SIDE; 2], &inputs, wanted, |x| x.matmul(x).matmul(x)).map(drop)
    }

    /// Runs `function` on `inputs`, and returns its results if they are as `wanted`.
    fn check(
        &mut self,
        name: &str,
        dims: &[usize],
        inputs: &[f32],
        wanted: impl IntoIterator<Item = Wanted>,
        function: impl for<'g> Fn(Tensor<'g>) -> Tensor<'g>,
    ) -> Result<Vec<f32>> {
        let (gpu, graph, mut memory) = (self.gpu, Graph::new(), Memory::new(self.gpu));
        function(graph.variable("x", dims)).output("result");
        let program = memory.compile(&graph)?;
        memory.write("x", inputs)?;
        program.run()?;
        self.runs += 1;
        let results = memory.read::<f32>("result")?;
        match results.iter().zip(wanted).enumerate().find(|&(_, (&got, wanted))| !wanted.admits(got)) {
            None => Ok(results),
            Some((at, (got, Wanted::Value(wanted) | Wanted::Overflow(wanted) | Wanted::Exactly(wanted)))) => {
                Err(Error::Device(format!(
                    "a floating-point guard fails on {gpu:?}: result {at} of {name} is {got:e}, not {wanted:e}"
                )))
            }
        }
    }
}
