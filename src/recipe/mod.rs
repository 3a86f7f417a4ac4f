//! What the user asked for: layers and training settings, as TOML or as typed values.
//!
//! ```
//! use autoenc::Shape;
//! use autoenc::recipe::{Activation, Layer, Recipe};
//!
//! let mut recipe = Recipe::new([Layer::conv(16, 3).stride(2).activation(Activation::Relu), Layer::dense(32)]);
//! recipe.set("epochs=3")?;
//! assert_eq!(recipe, Recipe::from_toml(&recipe.to_toml())?);
//! assert_eq!(recipe.architecture(Shape::image(1, 28, 28))?.code(), Shape::Features(32));
//! # Ok::<(), autoenc::Error>(())
//! ```

#[cfg(feature = "report")]
mod adapting;
mod architecture;
mod built_in;
mod classifier;
mod edit;
mod fields;
mod for_data;
mod geometry;
mod hybrid;
mod infer;
mod layer;
mod learners;
pub mod limits;
mod mirror;
mod pretrain;
mod properties;
mod read;
mod regularisers;
mod settings;
mod stack_layer;
mod tensors;
mod write;

pub use architecture::{Architecture, Operation, Source, Stage};
pub use classifier::{ClassifierSettings, Head, PseudoLabels};
#[cfg(feature = "report")]
pub(crate) use edit::Difference;
pub use hybrid::HybridSettings;
pub(crate) use hybrid::expert_tensor_names;
pub use layer::{Convolution, Layer, LayerKind, Padding, PerAxis};
pub use learners::{AutoencoderSettings, Inference, Learner, Method, RbmSettings, SparseSettings, Visible};
pub use pretrain::{LayerPlan, Pretrain};
#[cfg(feature = "report")]
pub(crate) use read::read_toml;
pub use regularisers::{Noise, Regularisers, Sparsity};
pub use settings::{ClassifierMethod, Loss, Optimizer, Precision, Schedule, TrainSettings, Unpooling};
pub use stack_layer::StackLayer;
pub use tensors::{Initial, MaxNorm, TensorSpec};

use crate::data::DataSettings;
pub use crate::graph::Activation;
use crate::{Error, Result, Shape};

/// A model and how to train it.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    /// The `[model]` table.
    pub model: ModelRecipe,
    /// The `[train]` table.
    pub train: TrainSettings,
    /// The `[pretrain]` table.
    pub pretrain: Option<Pretrain>,
    /// The `[data]` table.
    pub data: DataSettings,
    /// The `[classifier]` table.
    pub classifier: Option<ClassifierSettings>,
}

/// The layers of a model.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelRecipe {
    /// The shape of one example; taken from the data when `None`.
    pub input: Option<Shape>,
    /// The layers from the input to the code.
    pub encoder: Vec<Layer>,
    /// The layers from the code to the output.
    pub decoder: Decoder,
    /// How a mirrored or tied decoder undoes a max pool.
    pub unpooling: Unpooling,
    /// A mirrored or tied decoder's last activation; when `None`, sigmoid under [`Loss::Bce`] or for an RBM's binary
    /// visible units, and otherwise linear.
    pub output: Option<Activation>,
}

/// Where a decoder's layers come from.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Decoder {
    /// The encoder in reverse, with weights of its own.
    #[default]
    Mirror,
    /// The encoder in reverse, sharing its weights.
    Tied,
    /// Written out.
    Layers(Vec<Layer>),
}

impl Recipe {
    /// A recipe with this encoder, a mirrored decoder and default settings.
    pub fn new(encoder: impl IntoIterator<Item = Layer>) -> Self {
        let model = ModelRecipe {
            input: None,
            encoder: encoder.into_iter().collect(),
            decoder: Decoder::Mirror,
            unpooling: Unpooling::Repeat,
            output: None,
        };
        Self { model, train: TrainSettings::default(), pretrain: None, data: DataSettings::default(), classifier: None }
    }

    /// Replaces the decoder with these layers.
    #[must_use]
    pub fn with_decoder(mut self, layers: impl IntoIterator<Item = Layer>) -> Self {
        self.model.decoder = Decoder::Layers(layers.into_iter().collect());
        self
    }

    /// Sets the last activation of a mirrored or tied decoder.
    #[must_use]
    pub fn with_output(mut self, activation: Activation) -> Self {
        self.model.output = Some(activation);
        self
    }

    /// Checks that every setting is in its range. [`architecture`](Self::architecture) checks the shapes too.
    pub fn validate(&self) -> Result<()> {
        if let Some((key, fault)) = self.fault() {
            return Err(Error::Recipe(format!("`{key}` {fault}")));
        }
        self.data.validate()?;
        self.layers().try_for_each(|(id, layer)| layer.check().map_err(|fault| Error::Recipe(layer.blame(&id, &fault))))
    }

    /// The first key outside the layers that is out of range, and what is wrong with it.
    fn fault(&self) -> Option<(String, String)> {
        let regularisers = || self.train.regularisers.fault().map(|(key, fault)| (format!("train.{key}"), fault));
        self.model_fault()
            .or_else(|| self.train.fault())
            .or_else(|| self.classifier.as_ref()?.fault())
            .or_else(|| self.patch_fault())
            .map(|(key, fault)| (key.into(), fault))
            .or_else(regularisers)
            .or_else(|| self.pretrain.as_ref()?.fault(self))
    }

    fn patch_fault(&self) -> Option<(&'static str, String)> {
        let fault = "is not for a classifier, which gives a class to a whole image; set `data.size` instead";
        self.classifier.as_ref().and(self.data.patch).map(|_| ("data.patch", fault.into()))
    }

    fn model_fault(&self) -> Option<(&'static str, String)> {
        let model = &self.model;
        if model.encoder.is_empty() {
            return Some(("model.encoder", "needs at least one layer".into()));
        }
        if self.layers().count() > limits::LAYERS {
            return Some(("model", format!("has more layers than the limit of {}", limits::LAYERS)));
        }
        if let Decoder::Layers(layers) = &model.decoder {
            let unused = |mend| format!("is for a \"mirror\" or \"tied\" decoder; in a list of layers, {mend}");
            if layers.is_empty() {
                return Some(("model.decoder", "needs at least one layer".into()));
            }
            let last = layers.iter().rfind(|layer| !layer.only_reshapes()).map(|layer| layer.activation);
            if model.output.is_some() && model.output != last {
                return Some(("model.output", unused("give the last layer an `activation` instead")));
            }
            if model.unpooling == Unpooling::Indexed && !layers.iter().any(|layer| layer.kind == LayerKind::Unpool) {
                return Some(("model.unpooling", unused("write an `unpool` layer instead")));
            }
        }
        None
    }

    /// Whether the model has a decoder. A classifier does only if it goes on learning to reconstruct.
    pub fn has_decoder(&self) -> bool {
        self.classifier.as_ref().is_none_or(ClassifierSettings::has_decoder)
    }

    /// The layers that are written out, each with its id.
    fn layers(&self) -> impl Iterator<Item = (String, &Layer)> {
        let decoder = match &self.model.decoder {
            Decoder::Layers(layers) => &layers[..],
            Decoder::Mirror | Decoder::Tied => &[],
        };
        [("encoder", &self.model.encoder[..]), ("decoder", decoder)]
            .into_iter()
            .flat_map(|(part, layers)| layers.iter().enumerate().map(move |(i, layer)| (format!("{part}.{i}"), layer)))
    }

    /// The last activation of a mirrored or tied decoder; `None` for one that is written out.
    pub(crate) fn mirrored_output(&self) -> Option<Activation> {
        let output = || self.model.output.unwrap_or_else(|| self.default_output());
        (!matches!(self.model.decoder, Decoder::Layers(_))).then(output)
    }

    /// What the loss needs, or else what the lowest layer's pre-training does.
    fn default_output(&self) -> Activation {
        match self.train.loss {
            Loss::Bce => Activation::Sigmoid,
            Loss::CrossEntropy => Activation::Linear,
            Loss::Mse | Loss::L1 => {
                self.pretrain.as_ref().and_then(Pretrain::visible).map_or(Activation::Linear, Visible::activation)
            }
        }
    }
}
