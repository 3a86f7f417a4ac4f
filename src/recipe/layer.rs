//! One layer as the user writes it.

use super::{Activation, limits};
use crate::{Pair, Shape};

/// One layer of a recipe: `Layer::conv(16, 3).stride(2).activation(Activation::Relu)`.
///
/// A setting that this kind of layer does not have is reported by [`Recipe::validate`](super::Recipe::validate).
#[derive(Clone, Debug)]
pub struct Layer {
    /// What it computes.
    pub kind: LayerKind,
    /// Applied to its result.
    pub activation: Activation,
    /// What a later `concat` or `add` calls it.
    pub name: Option<String>,
    /// Where the recipe's text has it.
    pub(super) line: Option<usize>,
    /// A setting that was given to a kind of layer that lacks it.
    misplaced: Option<&'static str>,
}

/// What a [`Layer`] computes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum LayerKind {
    /// A matrix product on the flattened input.
    Dense {
        /// Values in the output.
        units: usize,
        /// Whether a learned bias is added.
        bias: bool,
    },
    /// Convolution.
    Conv(Convolution),
    /// Transposed convolution.
    Deconv {
        /// Its channels and geometry.
        convolution: Convolution,
        /// Rows and columns added at the bottom and the right.
        output_padding: Pair,
    },
    /// The maximum of each window.
    MaxPool {
        /// The window.
        size: Pair,
        /// The distance between windows.
        stride: Pair,
        /// How far windows may reach past each edge.
        padding: Pair,
        /// Whether a last, partial window is kept.
        ceil: bool,
    },
    /// The mean of each window.
    AvgPool {
        /// The window.
        size: Pair,
        /// The distance between windows.
        stride: Pair,
    },
    /// Undoes the latest max pool that is not yet undone.
    Unpool,
    /// Repeats each pixel.
    Upsample {
        /// How often.
        scale: Pair,
    },
    /// The same values under another shape.
    Reshape {
        /// The new shape.
        shape: Shape,
    },
    /// Appends an earlier result's channels.
    Concat {
        /// An earlier layer's name, or `"input"`.
        from: String,
    },
    /// Adds an earlier result.
    Add {
        /// An earlier layer's name, or `"input"`.
        from: String,
    },
    /// Normalises each channel.
    BatchNorm,
    /// Zeroes values at random while training.
    Dropout {
        /// The share of values zeroed.
        rate: f32,
    },
}

/// The settings that convolution and transposed convolution share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Convolution {
    /// Channels in the output.
    pub channels: usize,
    /// Taps along each axis.
    pub kernel: Pair,
    /// The distance between windows.
    pub stride: Pair,
    /// The zeros around the image.
    pub padding: Padding,
    /// The distance between taps.
    pub dilation: Pair,
    /// Whether a learned bias is added.
    pub bias: bool,
}

/// The zeros around a convolution's image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// This many on each side.
    Zeros(Pair),
    /// As many as make the size change by the stride alone. An odd one goes at the end.
    Same,
}

/// One number for both image axes, or `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerAxis(pub Pair);

impl From<usize> for PerAxis {
    fn from(both: usize) -> Self {
        Self([both; 2])
    }
}

impl From<Pair> for PerAxis {
    fn from(pair: Pair) -> Self {
        Self(pair)
    }
}

impl From<LayerKind> for Layer {
    fn from(kind: LayerKind) -> Self {
        Self { kind, activation: Activation::Linear, name: None, line: None, misplaced: None }
    }
}

/// Layers are equal whatever lines they were read from.
impl PartialEq for Layer {
    fn eq(&self, other: &Self) -> bool {
        (&self.kind, self.activation, &self.name) == (&other.kind, other.activation, &other.name)
    }
}

impl Convolution {
    fn new(channels: usize, kernel: Pair) -> Self {
        Self { channels, kernel, stride: [1; 2], padding: Padding::Zeros([0; 2]), dilation: [1; 2], bias: true }
    }
}

impl LayerKind {
    /// Its `type` in a recipe.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Dense { .. } => "dense",
            Self::Conv(_) => "conv",
            Self::Deconv { .. } => "deconv",
            Self::MaxPool { .. } => "max_pool",
            Self::AvgPool { .. } => "avg_pool",
            Self::Unpool => "unpool",
            Self::Upsample { .. } => "upsample",
            Self::Reshape { .. } => "reshape",
            Self::Concat { .. } => "concat",
            Self::Add { .. } => "add",
            Self::BatchNorm => "batch_norm",
            Self::Dropout { .. } => "dropout",
        }
    }
}

impl Layer {
    /// A fully connected layer.
    pub fn dense(units: usize) -> Self {
        LayerKind::Dense { units, bias: true }.into()
    }

    /// A convolution to `channels` channels.
    pub fn conv(channels: usize, kernel: impl Into<PerAxis>) -> Self {
        LayerKind::Conv(Convolution::new(channels, kernel.into().0)).into()
    }

    /// A transposed convolution to `channels` channels.
    pub fn deconv(channels: usize, kernel: impl Into<PerAxis>) -> Self {
        LayerKind::Deconv { convolution: Convolution::new(channels, kernel.into().0), output_padding: [0; 2] }.into()
    }

    /// Max pooling, by default over windows that do not overlap.
    pub fn max_pool(size: impl Into<PerAxis>) -> Self {
        let PerAxis(size) = size.into();
        LayerKind::MaxPool { size, stride: size, padding: [0; 2], ceil: false }.into()
    }

    /// Average pooling, by default over windows that do not overlap.
    pub fn avg_pool(size: impl Into<PerAxis>) -> Self {
        let PerAxis(size) = size.into();
        LayerKind::AvgPool { size, stride: size }.into()
    }

    /// Puts values back where the latest max pool not yet undone found its maxima.
    pub fn unpool() -> Self {
        LayerKind::Unpool.into()
    }

    /// Nearest-neighbour upsampling.
    pub fn upsample(scale: impl Into<PerAxis>) -> Self {
        LayerKind::Upsample { scale: scale.into().0 }.into()
    }

    /// The same values under another shape.
    pub fn reshape(shape: Shape) -> Self {
        LayerKind::Reshape { shape }.into()
    }

    /// Appends the channels of the layer named `from`, or of `"input"`.
    pub fn concat(from: impl Into<String>) -> Self {
        LayerKind::Concat { from: from.into() }.into()
    }

    /// Adds the output of the layer named `from`, or `"input"`.
    pub fn add(from: impl Into<String>) -> Self {
        LayerKind::Add { from: from.into() }.into()
    }

    /// Batch normalisation.
    pub fn batch_norm() -> Self {
        LayerKind::BatchNorm.into()
    }

    /// Dropout of this share of the values.
    pub fn dropout(rate: f32) -> Self {
        LayerKind::Dropout { rate }.into()
    }

    /// Sets the activation.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Names the layer, for a later [`concat`](Self::concat) or [`add`](Self::add).
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the stride of a convolution or a pool.
    #[must_use]
    pub fn stride(mut self, to: impl Into<PerAxis>) -> Self {
        if let LayerKind::MaxPool { stride, .. } | LayerKind::AvgPool { stride, .. } = &mut self.kind {
            *stride = to.into().0;
            return self;
        }
        self.with_convolution("stride", |convolution| convolution.stride = to.into().0)
    }

    /// Sets the padding of a convolution or a max pool.
    #[must_use]
    pub fn padding(mut self, to: impl Into<PerAxis>) -> Self {
        if let LayerKind::MaxPool { padding, .. } = &mut self.kind {
            *padding = to.into().0;
            return self;
        }
        self.with_convolution("padding", |convolution| convolution.padding = Padding::Zeros(to.into().0))
    }

    /// Gives a convolution [`Padding::Same`].
    #[must_use]
    pub fn same(self) -> Self {
        self.with_convolution("same", |convolution| convolution.padding = Padding::Same)
    }

    /// Sets the dilation of a convolution.
    #[must_use]
    pub fn dilation(self, to: impl Into<PerAxis>) -> Self {
        self.with_convolution("dilation", |convolution| convolution.dilation = to.into().0)
    }

    /// Sets whether a dense layer or a convolution has a bias.
    #[must_use]
    pub fn bias(mut self, to: bool) -> Self {
        if let LayerKind::Dense { bias, .. } = &mut self.kind {
            *bias = to;
            return self;
        }
        self.with_convolution("bias", |convolution| convolution.bias = to)
    }

    /// Sets the output padding of a transposed convolution.
    #[must_use]
    pub fn output_padding(mut self, to: impl Into<PerAxis>) -> Self {
        match &mut self.kind {
            LayerKind::Deconv { output_padding, .. } => *output_padding = to.into().0,
            _ => self.misplaced = Some("output_padding"),
        }
        self
    }

    /// Sets whether a max pool keeps a last, partial window.
    #[must_use]
    pub fn ceil(mut self, to: bool) -> Self {
        match &mut self.kind {
            LayerKind::MaxPool { ceil, .. } => *ceil = to,
            _ => self.misplaced = Some("ceil"),
        }
        self
    }

    fn with_convolution(mut self, key: &'static str, change: impl FnOnce(&mut Convolution)) -> Self {
        match &mut self.kind {
            LayerKind::Conv(convolution) | LayerKind::Deconv { convolution, .. } => change(convolution),
            _ => self.misplaced = Some(key),
        }
        self
    }

    pub(super) fn only_reshapes(&self) -> bool {
        matches!(self.kind, LayerKind::Reshape { .. }) && self.activation == Activation::Linear
    }

    /// A message that puts `fault` on this layer.
    pub(super) fn blame(&self, id: &str, fault: &str) -> String {
        let line = self.line.map(|line| format!("line {line}: ")).unwrap_or_default();
        format!("{line}{id} ({}): {fault}", self.kind.name())
    }

    /// Checks the ranges of its settings, which keeps all later arithmetic on them from overflowing.
    pub(super) fn check(&self) -> Result<(), String> {
        if let Some(key) = self.misplaced {
            return Err(format!("this type of layer has no `{key}`"));
        }
        match self.kind {
            LayerKind::Dense { units, .. } => within("units", &[units], 1, limits::EXAMPLE_VALUES),
            LayerKind::Conv(convolution) => check_convolution(convolution),
            LayerKind::Deconv { convolution, output_padding } => {
                check_convolution(convolution)?;
                let Convolution { stride, dilation, padding, .. } = convolution;
                if padding == Padding::Same && output_padding != [0; 2] {
                    return Err("`padding = \"same\"` decides the size, so leave out `output_padding`".into());
                }
                if (0..2).any(|axis| output_padding[axis] >= stride[axis].max(dilation[axis])) {
                    return Err(format!(
                        "`output_padding` {output_padding:?} must be under the stride {stride:?} or the dilation \
                         {dilation:?}"
                    ));
                }
                Ok(())
            }
            LayerKind::MaxPool { size, stride, padding, .. } => {
                check_window("size", size, stride)?;
                if (0..2).any(|axis| padding[axis] > size[axis] / 2) {
                    return Err(format!("`padding` {padding:?} must be at most half of `size` {size:?}"));
                }
                Ok(())
            }
            LayerKind::AvgPool { size, stride } => check_window("size", size, stride),
            LayerKind::Upsample { scale } => check_window("scale", scale, scale),
            LayerKind::Dropout { rate } if !(0.0..1.0).contains(&rate) => {
                Err(format!("`rate` must be at least 0 and under 1, not {rate}"))
            }
            _ => Ok(()),
        }
    }
}

fn within(key: &str, numbers: &[usize], least: usize, most: usize) -> Result<(), String> {
    match numbers.iter().find(|number| !(least..=most).contains(number)) {
        Some(number) => Err(format!("`{key}` must be from {least} to the limit of {most}, not {number}")),
        None => Ok(()),
    }
}

fn check_window(key: &str, size: Pair, stride: Pair) -> Result<(), String> {
    within(key, &size, 1, limits::WINDOW)?;
    if size[0] * size[1] > limits::WINDOW {
        return Err(format!("`{key}` {size:?} covers more than the limit of {} pixels", limits::WINDOW));
    }
    within("stride", &stride, 1, limits::WINDOW)
}

fn check_convolution(convolution: Convolution) -> Result<(), String> {
    within("channels", &[convolution.channels], 1, limits::EXAMPLE_VALUES)?;
    check_window("kernel", convolution.kernel, convolution.stride)?;
    within("dilation", &convolution.dilation, 1, limits::WINDOW)?;
    match convolution.padding {
        Padding::Zeros(padding) => within("padding", &padding, 0, limits::WINDOW),
        Padding::Same => Ok(()),
    }
}
