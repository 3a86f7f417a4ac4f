//! From a recipe to its graph.

use std::fmt;
use std::sync::Arc;

use super::mirror::Mirror;
use super::{Activation, Architecture, Decoder, Layer, Loss, Recipe, Unpooling, hybrid};
use crate::nn::{Initial, MaxNorm, Port, Scope, Value, decisive};
use crate::{Error, Result, Shape};

/// Stands before `weight` and `bias` in the names of a variational code's further tensors.
const LOG_VARIANCE: &str = "log_variance_";

/// A loss of the user's own: from an output and its target to the terms that are added up.
#[derive(Clone)]
pub(crate) struct CustomLoss(pub Arc<dyn for<'n> Fn(Value<'n>, Value<'n>) -> Value<'n> + Send + Sync>);

impl fmt::Debug for CustomLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CustomLoss")
    }
}

impl PartialEq for CustomLoss {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Recipe {
    /// Checks the recipe and traces its layers, for examples of shape `input`.
    ///
    /// Where the recipe states its own input, the two must agree, except that images may be read as flat vectors of
    /// as many values, or the reverse; the recipe's shape is then used.
    pub fn architecture(&self, input: Shape) -> Result<Architecture> {
        let stated = self.model.input.unwrap_or(input);
        if !input.can_be_read_as(stated) {
            return Err(Error::Recipe(format!(
                "the recipe's `input` is {stated}, but the data's examples are {input}; change `input` or leave it out"
            )));
        }
        self.validate()?;
        let (regularisers, stored) = (&self.train.regularisers, self.stored_graph(stated)?);
        let trace = |input: Shape| {
            Architecture::trace(input, &|scope, x| {
                stored
                    .as_ref()
                    .map_or_else(|| self.trace_layers(scope, x), |stored| scope.replay(stored, self.has_decoder()))?;
                if let Some(CustomLoss(terms)) = self.model.loss.as_ref().filter(|_| self.has_decoder()) {
                    scope.loss(terms.as_ref())?;
                }
                self.classifier.iter().try_for_each(|classifier| classifier.trace_head(scope))
            })
        };
        let like = |fitted: &Architecture| trace(fitted.padded_input()).map(|graph| graph.padding_like(fitted));
        // A model that was fitted to this size may pad its input for its layers, unless those have changed since.
        let lines_up = |graph: &Architecture| !self.has_decoder() || graph.unpadded().zoom().is_some();
        let padded = || like(self.model.stored.as_deref().filter(|own| own.input == stated)?).ok().filter(lines_up);
        let mut graph = match &stored {
            Some(stored) => like(stored)?,
            None => padded().map_or_else(|| trace(stated), Ok)?,
        };
        if stored.is_none() {
            scale_weights(&mut graph);
        }
        if self.model.decoder == Decoder::Mirror && regularisers.shrinks_code(graph.encoder()) {
            bound_decoder(&mut graph);
        }
        self.add_predictor(&mut graph)?;
        graph.check_quantisers()?;
        regularisers.check_encoder(&graph)?;
        self.classifier.iter().try_for_each(|classifier| classifier.check_encoder(&graph))?;
        if self.classifier.as_ref().is_some_and(|classifier| classifier.hybrid().is_some()) {
            hybrid::check_class_rbms(&graph, regularisers)?;
        }
        self.check_loss(&graph).map(|()| graph)
    }

    /// Keeps a model's `graph` if that says more than the layers do: it stands in for them, or pads its input.
    pub(crate) fn remember(&mut self, graph: &Architecture) {
        self.model.stored = (self.model.graph.is_some() || graph.padded.is_some()).then(|| graph.clone().into());
    }

    /// Takes over the padding that a `source` model needs for examples of shape `input`, if these layers need it too.
    #[cfg(feature = "report")]
    pub(crate) fn pad_like(&mut self, source: &Architecture, input: Shape) {
        let Some(fitted) = source.fitted_to(input).ok().filter(|fitted| fitted.padded.is_some()) else { return };
        let lines_up = |own: Architecture| !self.has_decoder() || own.zoom() == fitted.zoom();
        if self.model.graph.is_none() && !self.architecture(input).is_ok_and(lines_up) {
            self.model.stored = Some(fitted.into());
        }
    }

    /// The graph that stands in for its layers, for examples of shape `input`.
    fn stored_graph(&self, input: Shape) -> Result<Option<Architecture>> {
        let (Some(source), None) = (&self.model.graph, self.model.encoder.first()) else { return Ok(None) };
        let lacking =
            format!("`graph = \"{source}\"` stands for the layers in a model file, which a run must start from");
        self.model.stored.as_ref().ok_or(Error::Recipe(lacking))?.fitted_to(input).map(Some)
    }

    fn trace_layers<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<()> {
        let (model, ids) = (&self.model, |part: &'static str| move |at| format!("{part}.{at}"));
        if self.is_dictionary() {
            return self.trace_dictionary(scope, x);
        }
        let code = trace_list(scope, &model.encoder, ids("encoder"), x)?;
        scope.mark(Port::Code, code);
        if self.has_decoder() {
            let output = match (&model.decoder, self.mirrored_output().unwrap_or_default()) {
                (Decoder::Layers(layers), _) => trace_list(scope, layers, ids("decoder"), code)?,
                (decoder, output) => {
                    let (tied, indexed) = (*decoder == Decoder::Tied, model.unpooling == Unpooling::Indexed);
                    Mirror { tied, indexed, output, last: None }.trace(scope, &model.encoder, code)?
                }
            };
            scope.mark(Port::Output, output);
        }
        if self.train.regularisers.variational { trace_log_variance(scope, &model.encoder) } else { Ok(()) }
    }

    fn check_loss(&self, graph: &Architecture) -> Result<()> {
        let (Ok(output), last) = (graph.port(Port::Output), decisive(graph.decoder())) else { return Ok(()) };
        match self.train.loss {
            Loss::Custom => graph.port(Port::Loss).map(drop),
            Loss::Ssim if graph.output().size().is_none() => Err(Error::Recipe(format!(
                "`loss = \"ssim\"` needs an image as the output, but the model gives {}",
                graph.output()
            ))),
            Loss::Bce if graph.logits(output).is_none() => {
                let end = last
                    .map(|it| format!(", but the model ends in {} ({}), which is {}", it.id, it.kind, it.activation));
                Err(Error::Recipe(format!(
                    "`loss = \"bce\"` needs a final sigmoid{}; end it with a sigmoid, or use `loss = \"mse\"`",
                    end.unwrap_or_default()
                )))
            }
            _ => Ok(()),
        }
    }
}

/// Takes `x` through `layers`, each under the id that its position gives.
pub(super) fn trace_list<'n>(
    scope: &Scope<'n>,
    layers: &[Layer],
    id_at: impl Fn(usize) -> String,
    x: Value<'n>,
) -> Result<Value<'n>> {
    layers.iter().enumerate().try_fold(x, |previous, (at, layer)| {
        let id = id_at(at);
        let module = layer.module(&id)?;
        let trace = || {
            let x = layer.input.as_ref().map_or(Ok(previous), |name| scope.earlier(name))?;
            let output = scope.layer(&id, &layer.kind, module.as_ref(), x, layer.activation)?;
            layer.name.iter().try_for_each(|name| scope.name(name, output)).map(|()| output)
        };
        trace().map_err(|error| layer.blame(&id, error))
    })
}

/// Runs the last of the `encoder`'s layers again with tensors of its own. Every variance starts small and the same.
pub(super) fn trace_log_variance(scope: &Scope, encoder: &[Layer]) -> Result<()> {
    let (stage, known) = (scope.graph().stages[encoder.len() - 1].clone(), scope.graph().tensors.len());
    if !stage.has_weights() || stage.activation != Activation::Linear {
        return Err(Error::Recipe(format!(
            "`variational` needs an encoder that ends in a `dense` or `conv` layer without an activation, but it ends \
             in {} ({}, {})",
            stage.id, stage.kind, stage.activation
        )));
    }
    let (module, own) = (encoder[encoder.len() - 1].module(&stage.id)?, scope.child(&stage.id).prefixed(LOG_VARIANCE));
    scope.mark(Port::LogVariance, module.forward(&own, scope.value(stage.nodes[0]))?);
    for tensor in &mut scope.graph_mut().tensors[known..] {
        tensor.initial = Initial::Constant(if tensor.name.ends_with("bias") { -2.0 } else { 0.0 });
    }
    Ok(())
}

/// Scales each layer's starting weights to make up for what the activation after them takes from the signal. The last
/// weights feed the loss, where a larger start only means a larger error.
fn scale_weights(graph: &mut Architecture) {
    let starts = Vec::from_iter((0..graph.stages.len()).filter(|&at| graph.stages[at].has_weights()));
    for layer in starts.windows(2).map(|ends| &graph.stages[ends[0]..ends[1]]) {
        let gain = match layer.iter().map(|stage| stage.activation).find(|&it| it != Activation::Linear) {
            None | Some(Activation::Tanh | Activation::Selu) => 1.0,
            Some(Activation::Sigmoid | Activation::HardSigmoid) => 4.0,
            Some(_) => std::f32::consts::SQRT_2,
        };
        for tensor in graph.tensors.iter_mut().filter(|tensor| layer[0].tensor("weight") == Some(&tensor.name)) {
            if let Initial::Uniform(bound) = &mut tensor.initial {
                *bound *= gain;
            }
        }
    }
}

/// Keeps the decoder's weights from growing, so that a penalty on the code cannot be escaped. Each is capped at the
/// length that it starts with on average, or at 1 if that is more.
fn bound_decoder(graph: &mut Architecture) {
    for stage in Vec::from(graph.decoder()).iter().filter(|stage| stage.has_weights()) {
        let axis = usize::from(stage.kind != "deconv");
        for tensor in graph.tensors.iter_mut().filter(|tensor| stage.tensor("weight") == Some(&tensor.name)) {
            if let (Initial::Uniform(bound), 2 | 4) = (tensor.initial, tensor.dims.len()) {
                let length = bound * ((tensor.values() / tensor.dims[axis]) as f32 / 3.0).sqrt();
                tensor.max_norm = Some(MaxNorm { axis, length: length.max(1.0), is_exact: false });
            }
        }
    }
}
