//! The decoder that `"mirror"` and `"tied"` stand for.

use super::{Activation, ModelRecipe, Operation, Stage, Unpooling, limits};
use crate::{Error, Result, Shape, Window};

/// Takes the `encoder`'s stages in reverse, back to exactly the input's shape.
pub(super) fn decoder(model: &ModelRecipe, encoder: &[Stage], tied: bool, output: Activation) -> Result<Vec<Stage>> {
    let mut decoder: Vec<Stage> = Vec::new();
    for (index, stage) in encoder.iter().enumerate().rev() {
        let blame = |fault: &str| model.encoder[index].blame(&stage.id, fault);
        let previous = encoder[..index].iter().rfind(|stage| stage.operation.has_kernel());
        // Activations and normalisation outside the first and last weights shape the input or the code, and are
        // not part of what a decoder undoes.
        let hidden = previous.is_some() && encoder[index + 1..].iter().any(|stage| stage.operation.has_kernel());

        let operation = match stage.operation {
            Operation::Dense => Operation::Dense,
            Operation::Conv(window) => Operation::Deconv(window),
            Operation::Deconv(window) => Operation::Conv(window),
            Operation::MaxPool(_) if model.unpooling == Unpooling::Indexed => Operation::Unpool { pool: index },
            Operation::MaxPool(window) | Operation::AvgPool(window) => {
                repeat(window).map_err(|fault| Error::Limit(blame(&fault)))?
            }
            Operation::Repeat { scale, .. } => {
                let [large, small] = [stage.output, stage.input].map(|shape| shape.size().unwrap_or([1; 2]));
                let (padding, dilation) = ([0; 2], [1; 2]);
                Operation::AvgPool(Window { kernel: scale, stride: scale, padding, dilation, large, small })
            }
            Operation::Reshape => Operation::Reshape,
            Operation::BatchNorm if hidden => Operation::BatchNorm,
            Operation::BatchNorm | Operation::Dropout { .. } => {
                if let Some(last) = decoder.last_mut().filter(|last| hidden && last.activation == Activation::Linear) {
                    last.activation = stage.activation;
                }
                continue;
            }
            Operation::Unpool { .. } | Operation::Concat(_) | Operation::Add(_) => {
                return Err(Error::Recipe(blame("it has no mirror image; write `decoder` out as a list of layers")));
            }
        };
        let activation = match (operation.has_kernel(), hidden) {
            (true, _) => previous.map_or(output, |previous| previous.activation),
            (false, true) => stage.activation,
            (false, false) => Activation::Linear,
        };
        let flat = Shape::Features(stage.input.values());
        let mirrored = Stage {
            id: format!("decoder.{}", decoder.len()),
            operation,
            activation,
            input: stage.output,
            output: if operation == Operation::Dense { flat } else { stage.input },
            bias: stage.bias,
            tied_to: (tied && operation.has_kernel()).then_some(index),
        };
        let needs_reshape = mirrored.output != stage.input;
        decoder.push(mirrored);
        if needs_reshape {
            decoder.push(Stage {
                id: format!("decoder.{}", decoder.len()),
                operation: Operation::Reshape,
                activation: Activation::Linear,
                input: flat,
                output: stage.input,
                bias: false,
                tied_to: None,
            });
        }
    }
    let Some(last) = decoder.last_mut() else {
        return Err(Error::Recipe("the encoder has no layer to mirror; add a `dense` or `conv` layer".into()));
    };
    if !encoder.iter().any(|stage| stage.operation.has_kernel()) {
        last.activation = output;
    }
    Ok(decoder)
}

/// Undoes a pool by repeating its values. The last one also fills whatever the pool left over.
fn repeat(window: Window) -> Result<Operation, String> {
    let Window { stride, padding, large, small, .. } = window;
    let copies = [0, 1].map(|axis| {
        let last_start = ((small[axis] - 1) * stride[axis]).saturating_sub(padding[axis]);
        large[axis].saturating_sub(last_start).max(stride[axis])
    });
    if copies[0].saturating_mul(copies[1]) > limits::WINDOW {
        return Err(format!("its mirror image repeats a value {copies:?} times, over the limit of {}", limits::WINDOW));
    }
    Ok(Operation::Repeat { scale: stride, offset: padding })
}
