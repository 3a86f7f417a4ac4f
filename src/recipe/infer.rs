//! Shape inference: from a recipe to its [`Architecture`].

use super::fields::unknown;
use super::{
    Activation, Architecture, Decoder, Head, Layer, LayerKind, Loss, Operation, Recipe, Source, Stage, geometry,
    hybrid, limits, mirror,
};
use crate::{Error, Pair, Result, Shape, Window};

impl Recipe {
    /// Checks the recipe and works out every shape, for examples of shape `input`.
    ///
    /// Where the recipe states its own input, the two must agree, except that images may be read as flat vectors of
    /// as many values, or the reverse; the recipe's shape is then used.
    pub fn architecture(&self, input: Shape) -> Result<Architecture> {
        let stated = self.model.input.unwrap_or(input);
        let one_is_flat = stated.size().is_none() || input.size().is_none();
        if stated != input && !(one_is_flat && stated.values() == input.values()) {
            return Err(Error::Recipe(format!(
                "the recipe's `input` is {stated}, but the data's examples are {input}; change `input` or leave it out"
            )));
        }
        self.architecture_for(stated)
    }

    /// The architecture for `input`, whatever input the recipe states.
    pub(crate) fn architecture_for(&self, input: Shape) -> Result<Architecture> {
        self.validate()?;
        if input.values() == 0 {
            return Err(Error::Recipe(format!("the input {input} is empty")));
        }
        check_size(input).map_err(|fault| Error::Limit(format!("the input {fault}")))?;

        let mut walk = Walk { input, stages: Vec::new(), names: vec![("input", Source::Input)], pools: Vec::new() };
        for (id, layer) in self.layers().take(if self.has_decoder() { usize::MAX } else { self.model.encoder.len() }) {
            let stage = walk.stage(&id, layer).map_err(|fault| Error::Recipe(layer.blame(&id, &fault)))?;
            check_size(stage.output).map_err(|fault| Error::Limit(layer.blame(&id, &format!("its output {fault}"))))?;
            walk.stages.push(stage);
        }
        let mut stages = walk.stages;
        if let Some(output) = self.mirrored_output().filter(|_| self.has_decoder()) {
            let tied = self.model.decoder == Decoder::Tied;
            stages.extend(mirror::decoder(&self.model, &stages, tied, output)?);
        }

        let (encoder_len, regularisers) = (self.model.encoder.len(), &self.train.regularisers);
        let head =
            self.classifier.as_ref().and_then(|table| Some(Head { method: table.method, classes: table.classes? }));
        let mut architecture = Architecture {
            variational: regularisers.variational,
            head,
            bounds_decoder: self.model.decoder == Decoder::Mirror && regularisers.shrinks_code(&stages[..encoder_len]),
            ..Architecture::plain(input, stages, encoder_len)
        };
        regularisers.check_encoder(&architecture)?;
        self.classifier.iter().try_for_each(|classifier| classifier.check_encoder(&architecture))?;
        if self.classifier.as_ref().is_some_and(|classifier| classifier.hybrid().is_some()) {
            hybrid::check_experts(&architecture, regularisers)?;
        }
        if self.train.loss == Loss::Bce && self.has_decoder() {
            end_on_sigmoid(&mut architecture)?;
        }
        check_parameters(&architecture)?;
        Ok(architecture)
    }
}

/// What is known part-way through the layers.
struct Walk<'a> {
    input: Shape,
    stages: Vec<Stage>,
    names: Vec<(&'a str, Source)>,
    /// The max pools that are not yet undone.
    pools: Vec<usize>,
}

impl<'a> Walk<'a> {
    fn stage(&mut self, id: &str, layer: &'a Layer) -> Result<Stage, String> {
        let input = self.stages.last().map_or(self.input, |stage| stage.output);
        let (operation, output) = self.operation(&layer.kind, input)?;
        if let Some(name) = &layer.name {
            if self.names.iter().any(|(known, _)| known == name) {
                return Err(format!("the name \"{name}\" is taken"));
            }
            self.names.push((name, Source::Stage(self.stages.len())));
        }
        let bias = match layer.kind {
            LayerKind::Dense { bias, .. } => bias,
            LayerKind::Conv(convolution) | LayerKind::Deconv { convolution, .. } => convolution.bias,
            _ => operation == Operation::BatchNorm,
        };
        Ok(Stage { id: id.into(), operation, activation: layer.activation, input, output, bias, tied_to: None })
    }

    fn operation(&mut self, kind: &LayerKind, input: Shape) -> Result<(Operation, Shape), String> {
        let size =
            || input.size().ok_or_else(|| format!("it needs an image but gets {input}; put a `reshape` before it"));
        let fits =
            |window: Option<Window>| window.ok_or_else(|| format!("its window is larger than its input {input}"));
        let image = |channels, [height, width]: Pair| Shape::image(channels, height, width);
        Ok(match *kind {
            LayerKind::Dense { units, .. } => (Operation::Dense, Shape::Features(units)),
            LayerKind::Conv(convolution) => {
                let window = fits(geometry::conv(&convolution, size()?))?;
                (Operation::Conv(window), image(convolution.channels, window.small))
            }
            LayerKind::Deconv { convolution, output_padding } => {
                let window = geometry::deconv(&convolution, output_padding, size()?)
                    .ok_or_else(|| format!("its `padding` leaves no output from its input {input}"))?;
                (Operation::Deconv(window), image(convolution.channels, window.large))
            }
            LayerKind::MaxPool { size: kernel, stride, padding, ceil } => {
                let window = fits(geometry::pool(kernel, stride, padding, ceil, size()?))?;
                self.pools.push(self.stages.len());
                (Operation::MaxPool(window), image(input.channels(), window.small))
            }
            LayerKind::AvgPool { size: kernel, stride } => {
                let window = fits(geometry::pool(kernel, stride, [0; 2], false, size()?))?;
                (Operation::AvgPool(window), image(input.channels(), window.small))
            }
            LayerKind::Unpool => {
                let pool = self.pools.pop().ok_or("no `max_pool` before it is left to undo")?;
                let Stage { id, input: large, output: small, .. } = &self.stages[pool];
                if input != *small {
                    return Err(format!("it undoes {id}, so it needs that pool's output {small}, but gets {input}"));
                }
                (Operation::Unpool { pool }, *large)
            }
            LayerKind::Upsample { scale } => {
                let size = size()?;
                let large = [0, 1].map(|axis| size[axis].saturating_mul(scale[axis]));
                (Operation::Repeat { scale, offset: [0; 2] }, image(input.channels(), large))
            }
            LayerKind::Reshape { shape } => {
                let (has, needs) = (input.values(), shape.values());
                if has != needs {
                    return Err(format!("{shape} holds {needs} values, but its input {input} has {has}"));
                }
                (Operation::Reshape, shape)
            }
            LayerKind::Concat { ref from } => {
                let (source, earlier) = self.source(from)?;
                if earlier.size() != input.size() {
                    return Err(format!("its input {input} and \"{from}\" {earlier} may differ in channels only"));
                }
                let channels = input.channels() + earlier.channels();
                (
                    Operation::Concat(source),
                    input.size().map_or(Shape::Features(channels), |size| image(channels, size)),
                )
            }
            LayerKind::Add { ref from } => {
                let (source, earlier) = self.source(from)?;
                if earlier != input {
                    return Err(format!("its input {input} and \"{from}\" {earlier} must have the same shape"));
                }
                (Operation::Add(source), input)
            }
            LayerKind::BatchNorm => (Operation::BatchNorm, input),
            LayerKind::Dropout { rate } => (Operation::Dropout { rate }, input),
        })
    }

    fn source(&self, name: &str) -> Result<(Source, Shape), String> {
        match self.names.iter().find(|(known, _)| *known == name) {
            Some(&(_, Source::Input)) => Ok((Source::Input, self.input)),
            Some(&(_, Source::Stage(index))) => Ok((Source::Stage(index), self.stages[index].output)),
            None => {
                Err(unknown("earlier layer", name, &self.names.iter().map(|&(known, _)| known).collect::<Vec<_>>()))
            }
        }
    }
}

fn check_size(shape: Shape) -> Result<(), String> {
    if shape.values() > limits::EXAMPLE_VALUES {
        return Err(format!("{shape} has more than the limit of {} values", limits::EXAMPLE_VALUES));
    }
    Ok(())
}

fn check_parameters(architecture: &Architecture) -> Result<()> {
    let mut total = 0usize;
    for tensor in architecture.tensors() {
        total = total.saturating_add(tensor.values());
        if total > limits::PARAMETERS {
            return Err(Error::Limit(format!(
                "{} of shape {:?} takes the model past the limit of {} parameters; make the layer or its input smaller",
                tensor.name,
                tensor.dims,
                limits::PARAMETERS
            )));
        }
    }
    Ok(())
}

/// Moves the final sigmoid past any stages that only copy values, so that the last stage holds the logits.
fn end_on_sigmoid(architecture: &mut Architecture) -> Result<()> {
    let copies = |stage: &Stage| stage.operation.only_copies() && stage.activation == Activation::Linear;
    let decoder = &mut architecture.stages[architecture.encoder_len..];
    let last = decoder.len() - 1;
    let index = decoder.iter().rposition(|stage| !copies(stage)).unwrap_or(last);
    let Stage { id, operation, activation, .. } = &decoder[index];
    if *activation != Activation::Sigmoid {
        return Err(Error::Recipe(format!(
            "`loss = \"bce\"` needs a final sigmoid, but the model ends in {id} ({}), which is {activation}; end it with \
             a sigmoid, or use `loss = \"mse\"`",
            operation.name()
        )));
    }
    decoder[index].activation = Activation::Linear;
    decoder[last].activation = Activation::Sigmoid;
    Ok(())
}
