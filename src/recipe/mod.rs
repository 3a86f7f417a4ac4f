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

mod adapting;
mod build;
mod built_in;
mod classifier;
mod dictionary;
mod draft;
mod edit;
mod fields;
mod for_data;
mod for_series;
mod hybrid;
mod layer;
mod learners;
mod mirror;
mod predictor;
mod pretrain;
mod read;
mod regularisers;
mod restoring;
mod settings;
mod stack_layer;
mod write;

pub use crate::gpu::Precision;
pub use classifier::{ClassifierSettings, PseudoLabels};
#[cfg(feature = "report")]
pub(crate) use draft::Author;
pub use draft::Draft;
#[cfg(feature = "report")]
pub(crate) use edit::Difference;
pub use hybrid::HybridSettings;
pub(crate) use hybrid::class_rbm_tensor_names;
pub use layer::Layer;
pub use learners::{AutoencoderSettings, CodeSearch, Learner, Method, RbmSettings, SparseSettings, Visible};
pub use predictor::PredictorSettings;
pub(crate) use predictor::{PREDICTOR, Statistic};
pub use pretrain::{LayerPlan, Pretrain};
#[cfg(feature = "report")]
pub(crate) use read::read_toml;
pub use regularisers::{Noise, Regularisers, Sparsity};
pub use settings::{Augmentation, ClassifierMethod, Loss, Optimizer, Schedule, TrainSettings, Unpooling};
pub use stack_layer::StackLayer;

use std::sync::Arc;

use crate::data::DataSettings;
pub use crate::graph::Activation;
pub use crate::nn::Architecture;
use crate::nn::{Value, limits};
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
#[derive(Clone, Debug, Default, PartialEq)]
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
    /// Where the graph came from that stands in for the layers, such as an imported model's.
    pub(crate) graph: Option<String>,
    /// That graph, once a model file has given it.
    pub(crate) stored: Option<Arc<Architecture>>,
    loss: Option<build::CustomLoss>,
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
        let model = ModelRecipe { encoder: encoder.into_iter().collect(), ..ModelRecipe::default() };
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

    /// Trains with a loss of your own. It gets the output and the target, and gives terms that are added up, with the
    /// rows on their first axis. The model file stores it with the layers.
    #[must_use]
    pub fn with_loss(
        mut self,
        terms: impl for<'n> Fn(Value<'n>, Value<'n>) -> Value<'n> + Send + Sync + 'static,
    ) -> Self {
        (self.train.loss, self.model.loss) = (Loss::Custom, Some(build::CustomLoss(Arc::new(terms))));
        self
    }

    /// A recipe whose layers are a finished `graph`, which came from `source`.
    #[cfg(feature = "files")]
    pub(crate) fn of_graph(source: &str, graph: Architecture) -> Self {
        let mut recipe = Self::new([]).with_decoder([]);
        (recipe.model.input, recipe.model.graph) = (Some(graph.input), Some(source.into()));
        recipe.model.stored = Some(graph.into());
        recipe
    }

    /// What its text has in place of layers, if it cannot state those.
    pub(crate) fn graph_source(&self) -> Option<&str> {
        let is_custom = self.model.loss.is_some() || self.layers().any(|(_, layer)| layer.custom.is_some());
        self.model.graph.as_deref().or(is_custom.then_some("custom"))
    }

    /// For each layer with a `name`: that, and the layer's id.
    pub(crate) fn names(&self) -> impl Iterator<Item = (&str, String)> {
        self.layers().filter_map(|(id, layer)| Some((layer.name.as_deref()?, id)))
    }

    /// Checks that every setting is in its range. [`architecture`](Self::architecture) checks the shapes too.
    pub fn validate(&self) -> Result<()> {
        if let Some((key, fault)) = self.fault() {
            return Err(Error::Recipe(format!("`{key}` {fault}")));
        }
        self.data.validate()?;
        self.layers().try_for_each(|(id, layer)| layer.module(&id).map(drop))
    }

    /// The first key outside the layers that is out of range, and what is wrong with it.
    fn fault(&self) -> Option<(String, String)> {
        let regularisers = || self.train.regularisers.fault().map(|(key, fault)| (format!("train.{key}"), fault));
        self.model_fault()
            .or_else(|| self.train.fault())
            .or_else(|| self.train.predictor.as_ref()?.fault())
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
        if model.graph.is_some() {
            let is_alone = self.layers().next().is_none() && model.output.is_none();
            return (!is_alone).then(|| ("model.graph", "stands for all the layers, which cannot be changed".into()));
        }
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
            if model.unpooling == Unpooling::Indexed && !layers.iter().any(|layer| layer.kind == "unpool") {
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
            Loss::Mse | Loss::L1 | Loss::Ssim | Loss::Custom => {
                self.pretrain.as_ref().and_then(Pretrain::visible).map_or(Activation::Linear, Visible::activation)
            }
        }
    }
}
