//! One layer as the user writes it.

use std::sync::Arc;

use serde_value::DeserializerError as Fault;
use toml::Table;

use super::Activation;
use super::fields::{describe, from_plain};
use crate::error::unknown;
use crate::nn::layers::BuiltIn;
use crate::nn::{Module, PerAxis};
use crate::{Error, Result, Shape};

/// The keys that every layer takes.
pub(super) const COMMON_KEYS: [&str; 4] = ["type", "activation", "name", "input"];

/// One layer of a recipe: `Layer::conv(16, 3).stride(2).activation(Activation::Relu)`.
///
/// A setting that this type of layer does not have is reported by [`Recipe::validate`](super::Recipe::validate).
#[derive(Clone, Debug)]
pub struct Layer {
    /// Applied to its result.
    pub activation: Activation,
    /// What later layers call it, and what its tensors are called in weights that are brought in.
    pub name: Option<String>,
    /// The name of the earlier layer that it reads, or `"input"`. By default it reads the one before it.
    pub input: Option<String>,
    pub(super) kind: String,
    pub(super) keys: Table,
    pub(super) custom: Option<Arc<dyn Module>>,
    /// Where the recipe's text has it.
    pub(super) line: Option<usize>,
}

/// Layers are equal whichever defaults they spell out, and whatever lines they were read from.
impl PartialEq for Layer {
    fn eq(&self, other: &Self) -> bool {
        let form = |it: &Self| (it.built_in().ok(), it.custom.as_ref().map(|module| format!("{module:?}")));
        (&self.kind, self.activation, &self.name, &self.input, form(self))
            == (&other.kind, other.activation, &other.name, &other.input, form(other))
    }
}

macro_rules! setters {
    ($($(#[$doc:meta])* $key:ident: $type:ty,)+) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $key(self, to: impl Into<$type>) -> Self {
            self.with(stringify!($key), to.into())
        }
    )+};
}

impl Layer {
    /// A layer of any `type` that a recipe can name: `Layer::new("group_norm").with("groups", 8)`.
    pub fn new(kind: impl Into<String>) -> Self {
        let (activation, name, input, keys, custom, line) = Default::default();
        Self { kind: kind.into(), activation, name, input, keys, custom, line }
    }

    /// A layer of your own, which messages call a `kind`.
    pub fn custom(kind: impl Into<String>, module: impl Module + 'static) -> Self {
        Self { custom: Some(Arc::new(module)), ..Self::new(kind) }
    }

    /// A fully connected layer.
    pub fn dense(units: usize) -> Self {
        Self::new("dense").with("units", PerAxis::from(units))
    }

    /// A convolution to `channels` channels.
    pub fn conv(channels: usize, kernel: impl Into<PerAxis>) -> Self {
        Self::new("conv").with("channels", PerAxis::from(channels)).with("kernel", kernel.into())
    }

    /// A transposed convolution to `channels` channels.
    pub fn deconv(channels: usize, kernel: impl Into<PerAxis>) -> Self {
        Self { kind: "deconv".into(), ..Self::conv(channels, kernel) }
    }

    /// Max pooling, by default over windows that do not overlap.
    pub fn max_pool(size: impl Into<PerAxis>) -> Self {
        Self::new("max_pool").with("size", size.into())
    }

    /// Average pooling, by default over windows that do not overlap.
    pub fn avg_pool(size: impl Into<PerAxis>) -> Self {
        Self::new("avg_pool").with("size", size.into())
    }

    /// Puts values back where the latest max pool not yet undone found its maxima.
    pub fn unpool() -> Self {
        Self::new("unpool")
    }

    /// Nearest-neighbour upsampling.
    pub fn upsample(scale: impl Into<PerAxis>) -> Self {
        Self::new("upsample").with("scale", scale.into())
    }

    /// The same values under another shape.
    pub fn reshape(shape: Shape) -> Self {
        Self::new("reshape").with("shape", Vec::from_iter(shape.dims().into_iter().map(PerAxis::from)))
    }

    /// Appends the channels of the layer named `from`, or of `"input"`.
    pub fn concat(from: impl Into<String>) -> Self {
        Self::new("concat").with("from", from.into())
    }

    /// Adds the output of the layer named `from`, or `"input"`.
    pub fn add(from: impl Into<String>) -> Self {
        Self::new("add").with("from", from.into())
    }

    /// Batch normalisation.
    pub fn batch_norm() -> Self {
        Self::new("batch_norm")
    }

    /// Dropout of this share of the values.
    pub fn dropout(rate: f32) -> Self {
        // Through text, which keeps an `f32` short.
        Self::new("dropout").with("rate", rate.to_string().parse().unwrap_or(f64::NAN))
    }

    /// Sets any of its keys.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<toml::Value>) -> Self {
        self.keys.insert(key.into(), value.into());
        self
    }

    /// Sets the activation.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Names the layer.
    #[must_use]
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Starts a branch: it reads the layer of this `name`, or `"input"`, instead of the one before it.
    #[must_use]
    pub fn input(self, name: impl Into<String>) -> Self {
        Self { input: Some(name.into()), ..self }
    }

    /// Pads a convolution so that the size changes by the stride alone.
    #[must_use]
    pub fn same(self) -> Self {
        self.with("padding", "same")
    }

    setters! {
        /// Sets the stride of a convolution or a pool.
        stride: PerAxis,
        /// Sets the padding of a convolution or a max pool.
        padding: PerAxis,
        /// Sets the dilation of a convolution.
        dilation: PerAxis,
        /// Sets the output padding of a transposed convolution.
        output_padding: PerAxis,
        /// Sets whether a dense layer or a convolution has a bias.
        bias: bool,
        /// Sets whether a max pool keeps a last, partial window.
        ceil: bool,
    }

    /// Its `type` in a recipe.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Its keys, read and checked. An error gives the keys that lead to the fault, and a message about the layer `id`.
    pub(super) fn read_keys(&self, id: &str) -> Result<BuiltIn, (Vec<String>, String)> {
        let tagged = serde_value::to_value(std::collections::BTreeMap::from([(&self.kind, &self.keys)]));
        let place = format!("{id} ({})", self.kind);
        let mut layer: BuiltIn = from_plain(tagged.unwrap_or(serde_value::Value::Unit)).map_err(|(keys, fault)| {
            let keys = keys.get(1..).unwrap_or_default();
            match fault {
                Fault::UnknownVariant(kind, valid) if keys.is_empty() => {
                    (vec!["type".into()], format!("{id}: {}", unknown("layer type", &kind, valid)))
                }
                Fault::UnknownField(key, valid) => {
                    (keys.into(), format!("{place}: {}", unknown("key", &key, &[valid, &COMMON_KEYS].concat())))
                }
                other => (keys.into(), describe(id, keys, other)),
            }
        })?;
        layer.settle().map(|()| layer).map_err(|fault| (Vec::new(), format!("{place}: {fault}")))
    }

    pub(super) fn built_in(&self) -> Result<BuiltIn> {
        self.read_keys("a layer").map_err(|(_, fault)| Error::Recipe(fault))
    }

    /// What it computes, as the layer `id`.
    pub(super) fn module(&self, id: &str) -> Result<Arc<dyn Module>> {
        match (&self.custom, self.keys.keys().next()) {
            (Some(module), None) => Ok(module.clone()),
            (Some(_), Some(key)) => Err(self.blame(id, Error::Recipe(format!("it has no `{key}`")))),
            (None, _) => self.read_keys(id).map(BuiltIn::module).map_err(|(_, fault)| Error::Recipe(fault)),
        }
    }

    pub(super) fn only_reshapes(&self) -> bool {
        self.kind == "reshape" && self.activation == Activation::Linear
    }

    /// Puts an `error` on this layer.
    pub(super) fn blame(&self, id: &str, error: Error) -> Error {
        let line = self.line.map(|line| format!("line {line}: ")).unwrap_or_default();
        error.map(|fault| format!("{line}{id} ({}): {fault}", self.kind))
    }
}
