//! One kernel at one size: its graph, and the defining sum by which a sample of its results is checked.

use std::fmt;

use crate::gpu::{Gpu, Memory, Program};
use crate::graph::Graph;
use crate::plan::Plan;
use crate::{Error, Random, Result, Window};

/// How many results are checked, besides the first and the last.
const SAMPLES: usize = 200;
/// Relative to the sum of the terms' sizes. The inputs are exact in f16, so every inner loop is held to it.
const TOLERANCE: f64 = 2e-5;

#[derive(Clone, Copy, Debug)]
pub(super) enum Case {
    /// `[rows, columns, depth]`, and which factors are stored transposed.
    Product([usize; 3], [bool; 2]),
    /// Of a matrix of `[rows, columns]`.
    ColumnSums([usize; 2]),
    Conv(Layer),
    /// Transposed convolution, which is also convolution's input gradient.
    Deconv(Layer),
    WeightGradient(Layer),
    Pool(Layer),
    /// Unpooling needs its indices made first, so a pool comes with it.
    PoolAndUnpool(Layer),
}

/// A window over square images.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layer {
    pub batch: usize,
    pub side: usize,
    /// Of the large image and of the small one.
    pub channels: [usize; 2],
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Layer {
    fn window(&self) -> Window {
        let small = (self.side + 2 * self.padding - self.kernel) / self.stride + 1;
        let [kernel, stride, padding, large, small] =
            [self.kernel, self.stride, self.padding, self.side, small].map(|n| [n; 2]);
        Window { kernel, stride, padding, dilation: [1, 1], large, small }
    }

    /// The extents of the large image, the small one and the weight.
    fn dims(&self) -> [[usize; 4]; 3] {
        let (Self { batch, side, channels: [from, to], kernel, .. }, small) = (*self, self.window().small[0]);
        [[batch, side, side, from], [batch, small, small, to], [to, kernel, kernel, from]]
    }

    /// The large image's row or column under `tap` of the window at `small`, unless that is padding.
    fn covered(&self, small: usize, tap: usize) -> Option<usize> {
        (small * self.stride + tap).checked_sub(self.padding).filter(|&at| at < self.side)
    }

    /// The inverse of [`covered`](Self::covered).
    fn covering(&self, large: usize, tap: usize) -> Option<usize> {
        let reach = (large + self.padding).checked_sub(tap).filter(|reach| reach % self.stride == 0)?;
        Some(reach / self.stride).filter(|&at| at < self.window().small[0])
    }
}

fn digits(mut index: usize, dims: [usize; 4]) -> [usize; 4] {
    let mut digits = [0; 4];
    for axis in (0..4).rev() {
        (digits[axis], index) = (index % dims[axis], index / dims[axis]);
    }
    digits
}

fn index(digits: [usize; 4], dims: [usize; 4]) -> usize {
    digits.into_iter().zip(dims).fold(0, |index, (digit, dim)| index * dim + digit)
}

fn all(dims: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..dims.iter().product()).map(move |at: usize| [at / dims[2] / dims[1], at / dims[2] % dims[1], at % dims[2]])
}

impl Case {
    /// Plans the buffer `result` from `a` and `b`.
    pub fn plan(&self, gpu: &Gpu) -> Result<Plan> {
        let graph = Graph::new();
        let (a, b) = (|dims: &[usize]| graph.variable("a", dims), |dims: &[usize]| graph.variable("b", dims));
        let stored =
            |[rows, columns]: [usize; 2], transposed| if transposed { [columns, rows] } else { [rows, columns] };
        let result = match *self {
            Self::Product([m, n, k], flags) => {
                a(&stored([m, k], flags[0])).product(b(&stored([k, n], flags[1])), flags)
            }
            Self::ColumnSums(dims) => a(&dims).sum_over_rows(),
            Self::Conv(layer) => a(&layer.dims()[0]).conv(b(&layer.dims()[2]), layer.window()),
            Self::Deconv(layer) => a(&layer.dims()[1]).deconv(b(&layer.dims()[2]), layer.window()),
            Self::WeightGradient(layer) => {
                a(&layer.dims()[1]).conv_weight_gradient(b(&layer.dims()[0]), layer.window())
            }
            Self::Pool(layer) => a(&layer.dims()[0]).max_pool(layer.window()).0,
            Self::PoolAndUnpool(layer) => {
                let (pooled, switches) = a(&layer.dims()[0]).max_pool(layer.window());
                pooled.unpool(switches)
            }
        };
        result.output("result");
        Plan::new(&graph, gpu.target())
    }

    /// Runs `plan`, which must compute this case, on random inputs and poisoned outputs, and checks what it gives.
    pub fn run_checked(&self, gpu: &Gpu, plan: Plan) -> Result<Program> {
        let (mut memory, mut random) = (Memory::new(gpu), Random::new(0, 0));
        let [a, b]: [Vec<f32>; 2] = ["a", "b"].map(|name| {
            let len = plan.variables.get(name).copied().unwrap_or(0);
            (0..len).map(|_| random.below(2048) as f32 / 1024.0 - 1.0).collect()
        });
        let poison = vec![f32::NAN; plan.variables["result"]];
        let program = memory.load(plan)?;
        let mut contents = [("a", &a), ("b", &b), ("result", &poison)].into_iter();
        contents.try_for_each(|(name, values)| if values.is_empty() { Ok(()) } else { memory.write(name, values) })?;
        memory.poison_scratch()?;
        program.run()?;

        let result = memory.read::<f32>("result")?;
        let unwritten = result.iter().position(|value| !value.is_finite());
        for at in
            unwritten.into_iter().chain([0, result.len() - 1]).chain((0..SAMPLES).map(|_| random.below(result.len())))
        {
            let terms = self.terms(at, &a, &b);
            let (wanted, size): (f64, f64) = (terms.iter().sum(), terms.iter().map(|term| term.abs()).sum());
            if unwritten.is_some() || (f64::from(result[at]) - wanted).abs() > TOLERANCE * size {
                let (got, how) = (result[at], &program.plan().dispatches[0].label);
                return Err(Error::Device(format!(
                    "{self} is wrong on {gpu:?}: result {at} is {got}, not {wanted} ({how})"
                )));
            }
        }
        Ok(program)
    }

    /// The numbers that add up to result `at`.
    fn terms(&self, at: usize, a: &[f32], b: &[f32]) -> Vec<f64> {
        let layer = match *self {
            Self::Product([m, n, k], transposed) => {
                let (row, column) = (at / n, at % n);
                let first = |depth| a[if transposed[0] { depth * m + row } else { row * k + depth }];
                let second = |depth| b[if transposed[1] { column * k + depth } else { depth * n + column }];
                return (0..k).map(|depth| f64::from(first(depth)) * f64::from(second(depth))).collect();
            }
            Self::ColumnSums([_, columns]) => {
                return a[at..].iter().step_by(columns).map(|&term| term.into()).collect();
            }
            Self::Conv(l) | Self::Deconv(l) | Self::WeightGradient(l) | Self::Pool(l) | Self::PoolAndUnpool(l) => l,
        };
        let ([large, small, weight], kernel) = (layer.dims(), layer.kernel);
        let product =
            |in_a, a_dims, in_b, b_dims| f64::from(a[index(in_a, a_dims)]) * f64::from(b[index(in_b, b_dims)]);
        let winner = |[n, y, x, c]: [usize; 4]| {
            let places = all([kernel, kernel, 1])
                .filter_map(|[i, j, _]| Some([n, layer.covered(y, i)?, layer.covered(x, j)?, c]));
            places.map(|place| index(place, large)).reduce(|best, next| if a[next] > a[best] { next } else { best })
        };
        match self {
            Self::Conv(_) => {
                let [n, y, x, to] = digits(at, small);
                let term = |[i, j, from]: [usize; 3]| {
                    Some(product(
                        [n, layer.covered(y, i)?, layer.covered(x, j)?, from],
                        large,
                        [to, i, j, from],
                        weight,
                    ))
                };
                all([kernel, kernel, large[3]]).filter_map(term).collect()
            }
            Self::Deconv(_) => {
                let [n, y, x, from] = digits(at, large);
                let term = |[i, j, to]: [usize; 3]| {
                    Some(product(
                        [n, layer.covering(y, i)?, layer.covering(x, j)?, to],
                        small,
                        [to, i, j, from],
                        weight,
                    ))
                };
                all([kernel, kernel, small[3]]).filter_map(term).collect()
            }
            Self::WeightGradient(_) => {
                let [to, i, j, from] = digits(at, weight);
                let term = |[n, y, x]: [usize; 3]| {
                    Some(product([n, y, x, to], small, [n, layer.covered(y, i)?, layer.covered(x, j)?, from], large))
                };
                all([small[0], small[1], small[2]]).filter_map(term).collect()
            }
            Self::PoolAndUnpool(_) => {
                let [n, y, x, c] = digits(at, large);
                let winners = all([kernel, kernel, 1])
                    .filter_map(|[i, j, _]| winner([n, layer.covering(y, i)?, layer.covering(x, j)?, c]));
                winners.filter(|&won| won == at).map(|won| a[won].into()).collect()
            }
            _ => winner(digits(at, small)).map(|won| a[won].into()).into_iter().collect(),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, layer) = match self {
            Self::Product([m, n, k], transposed) => {
                let [first, second] = transposed.map(|transposed| if transposed { 't' } else { 'n' });
                return write!(f, "product {m}x{n}x{k} {first}{second}");
            }
            Self::ColumnSums([rows, columns]) => return write!(f, "column sums {rows}x{columns}"),
            Self::Conv(layer) => ("conv", layer),
            Self::Deconv(layer) if layer.stride == 1 => ("conv input gradient", layer),
            Self::Deconv(layer) => ("deconv", layer),
            Self::WeightGradient(layer) => ("conv weight gradient", layer),
            Self::Pool(layer) => ("pool", layer),
            Self::PoolAndUnpool(layer) => ("pool and unpool", layer),
        };
        let Layer { batch, side, channels: [large, small], kernel, stride, .. } = layer;
        write!(f, "{name} {batch}x{side}x{side} {large}:{small} k{kernel} s{stride}")
    }
}
