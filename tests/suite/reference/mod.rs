//! What the kernels should compute, as plain loops over `f64`.

mod axes;
mod graph;
mod image;
mod model;
mod pooling;

use autoenc::Array;
use autoenc::recipe::Activation;
pub use graph::between;
pub use model::{batch_loss, slopes};

/// The error function, by Simpson's rule.
pub fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let (step, bell) = (x / 200.0, |t: f64| (-t * t).exp());
    let part = |from: f64| (bell(from) + 4.0 * bell(from + step / 2.0) + bell(from + step)) * step / 6.0;
    std::f64::consts::FRAC_2_SQRT_PI * (0..200).map(|at| part(f64::from(at) * step)).sum::<f64>()
}

/// A row-major tensor.
#[derive(Clone, Debug)]
pub struct Values {
    pub dims: Vec<usize>,
    pub data: Vec<f64>,
}

impl From<&Array> for Values {
    fn from(array: &Array) -> Self {
        Self::from_fn(array.dims(), |at| array.values()[at].into())
    }
}

impl Values {
    pub fn new(dims: &[usize], data: &[f64]) -> Self {
        assert_eq!(dims.iter().product::<usize>(), data.len());
        Self { dims: dims.to_vec(), data: data.to_vec() }
    }

    pub fn from_fn(dims: &[usize], value: impl FnMut(usize) -> f64) -> Self {
        Self { dims: dims.to_vec(), data: (0..dims.iter().product()).map(value).collect() }
    }

    pub fn zeros(dims: &[usize]) -> Self {
        Self::from_fn(dims, |_| 0.0)
    }

    pub fn columns(&self) -> usize {
        self.dims[self.dims.len() - 1]
    }

    pub fn reshape(&self, dims: &[usize]) -> Self {
        Self::new(dims, &self.data)
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self::from_fn(&self.dims, |at| function(self.data[at]))
    }

    /// `other` starts again whenever it runs out.
    pub fn zip(&self, other: &Self, function: impl Fn(f64, f64) -> f64) -> Self {
        Self::from_fn(&self.dims, |at| function(self.data[at], other.data[at % other.data.len()]))
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a + b)
    }

    pub fn times(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a * b)
    }

    pub fn activate(&self, activation: Activation) -> Self {
        let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
        let softplus = |x: f64| x.max(0.0) + (-x.abs()).exp().ln_1p();
        self.map(|x| match activation {
            Activation::Linear => x,
            Activation::Relu => x.max(0.0),
            Activation::LeakyRelu => x.max(0.01 * x),
            Activation::Sigmoid => sigmoid(x),
            Activation::Tanh => x.tanh(),
            Activation::Gelu => {
                0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044_715 * x.powi(3))).tanh())
            }
            Activation::Silu => x * sigmoid(x),
            Activation::Softplus => softplus(x),
            Activation::Elu => x.max(0.0) + x.min(0.0).exp_m1(),
            Activation::Selu => 1.050_700_987_355 * x.max(0.0) + 1.758_099_340_847 * x.min(0.0).exp_m1(),
            Activation::Mish => x * softplus(x).tanh(),
            Activation::Relu6 => x.clamp(0.0, 6.0),
            Activation::HardSigmoid => (x + 3.0).clamp(0.0, 6.0) / 6.0,
            Activation::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
            Activation::GeluErf => 0.5 * x * (1.0 + erf(x / 2f64.sqrt())),
        })
    }

    pub fn total(&self) -> f64 {
        self.data.iter().sum()
    }

    pub fn sum(&self) -> Self {
        Self::new(&[1], &[self.total()])
    }

    pub fn sum_over_rows(&self) -> Self {
        Self::from_fn(&[self.columns()], |column| self.data[column..].iter().step_by(self.columns()).sum())
    }

    pub fn fold_each_row(&self, combine: impl Fn(f64, f64) -> f64) -> Self {
        let len = self.data.len() / self.dims[0];
        Self::from_fn(&self.dims[..1], |row| self.data[row * len..][..len].iter().copied().reduce(&combine).unwrap())
    }

    pub fn stretch(&self, columns: usize) -> Self {
        Self::from_fn(&[self.data.len(), columns], |at| self.data[at / columns])
    }

    pub fn log_softmax(&self) -> Self {
        let totals = self.map(f64::exp).fold_each_row(|a, b| a + b);
        self.zip(&totals.stretch(self.data.len() / self.dims[0]), |x, total| x - total.ln())
    }

    /// Swaps the last two axes.
    pub fn transpose(&self) -> Self {
        let [ref outer @ .., rows, columns] = self.dims[..] else { panic!("{:?} is no matrix", self.dims) };
        Self::from_fn(&[outer, &[columns, rows]].concat(), |at| {
            let (matrix, column, row) = (at / (rows * columns), at / rows % columns, at % rows);
            self.data[(matrix * rows + row) * columns + column]
        })
    }

    pub fn product(&self, other: &Self, transposed: [bool; 2]) -> Self {
        let a = if transposed[0] { self.transpose() } else { self.clone() };
        let b = if transposed[1] { other.transpose() } else { other.clone() };
        let (depth, columns) = (b.dims[0], b.dims[1]);
        Self::from_fn(&[a.dims[0], columns], |at| {
            (0..depth).map(|k| a.data[at / columns * depth + k] * b.data[k * columns + at % columns]).sum()
        })
    }

    pub fn segment_log_softmax(&self, lengths: &[usize]) -> Self {
        let starts = (0..lengths.len()).map(|segment| lengths[..segment].iter().sum::<usize>() as isize);
        let parts = starts.zip(lengths).map(|(start, &length)| self.slice_columns(start, length).log_softmax());
        parts.reduce(|all, part| all.concat(&part)).unwrap()
    }

    pub fn slice_columns(&self, first: isize, count: usize) -> Self {
        self.slice(self.dims.len() - 1, first, count)
    }

    pub fn concat(&self, other: &Self) -> Self {
        self.concat_along(self.dims.len() - 1, other)
    }
}
