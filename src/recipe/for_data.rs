//! The recipe for data that comes without one.

use super::{Activation, Layer, Loss, PredictorSettings, Recipe, Schedule};
use crate::data::{DataSettings, Dataset, Preprocessing, Unit, is_in_unit_range};
use crate::nn::Entry;
use crate::{Pair, Result, Shape};

/// The arithmetic that a whole run should stay under: two minutes on a software driver with two cores.
const RUN_FLOPS: f64 = 5e12;
/// Enough steps for these small models to settle. Data of a few rows gets there by many epochs.
const RUN_STEPS: usize = 6000;
const TEXT_STEPS: usize = 300;
const MOST_EPOCHS: usize = 500;
const CODE_VALUES: usize = 32;
const HIDDEN: Activation = Activation::Silu;

impl Recipe {
    /// A recipe that suits the kind and size of `data`, which `preprocessing` describes.
    ///
    /// `targets` are the separate outputs to learn, if there are any. Float data is read once, to see whether it lies
    /// in [0, 1].
    pub fn for_data(data: &dyn Dataset, targets: Option<&dyn Dataset>, preprocessing: &Preprocessing) -> Result<Self> {
        let (input, wanted) = (data.shape(), targets.unwrap_or(data));
        if let Some(vocabulary) = preprocessing.input.vocabulary.as_ref().filter(|_| targets.is_none()) {
            return Self::for_text(vocabulary.unit, input, data.len());
        }
        if preprocessing.input.series.is_some() {
            return Self::for_series(input, data.len());
        }
        // A table's later rows may well lie outside the range of the first ones.
        let is_bounded =
            preprocessing.output().table.is_none() && is_in_unit_range(&preprocessing.output().scaled(wanted))?;
        let output = if is_bounded { Activation::Sigmoid } else { Activation::Linear };
        let spatial = input.size().filter(|size| size[0].max(size[1]) > 8);
        let mut recipe = match (spatial, targets.map(Dataset::shape)) {
            (Some(size), Some(target)) => match target.size().and_then(|to| whole_factor(size, to)) {
                Some(scale) => u_net(size, scale, target.channels(), output),
                None => dense_mapping(input, target, output),
            },
            (None, Some(target)) => dense_mapping(input, target, output),
            (Some(size), None) if preprocessing.input.patches || size[0].min(size[1]) > 64 => {
                fully_convolutional(input.channels(), size).with_output(output)
            }
            (Some(size), None) => convolutional(input, size).with_output(output),
            (None, None) => dense(input.values()).with_output(output),
        };
        if preprocessing.input.table.is_some() && input.size().is_none() && targets.is_none() {
            // Under squared error, the model would learn a table's few odd rows by heart, and so hide them.
            recipe.train.loss = Loss::L1;
            recipe.train.predictor = Some(PredictorSettings::for_rows(data.len()));
        }
        recipe.model.input = Some(input);
        // Left unset, it can still follow a loss or a pre-training method that is chosen later.
        recipe.model.output.take_if(|output| *output == Activation::Linear);
        recipe.schedule_for(input, data.len())?;
        Ok(recipe)
    }

    /// The built-in recipe, with enough steps for a small corpus.
    fn for_text(unit: Unit, input: Shape, rows: usize) -> Result<Self> {
        let mut recipe = Self::built_in(if unit == Unit::Word { "words" } else { "text" })?;
        (recipe.model.input, recipe.data) = (Some(input), DataSettings::default());
        let train = &mut recipe.train;
        train.epochs = TEXT_STEPS.div_ceil(rows.div_ceil(train.batch_size).max(1)).max(train.epochs);
        Ok(recipe)
    }

    pub(super) fn schedule_for(&mut self, input: Shape, rows: usize) -> Result<()> {
        // A multiplication and an addition, forward and for each of two gradients.
        let predicting =
            self.predictor().iter().flat_map(|it| it.tensors(input.values())).map(|it| it.values()).sum::<usize>();
        let multiplications = self.architecture(input)?.multiplications(Entry::Reconstruct) + predicting as f64;
        let affordable_rows = (RUN_FLOPS / (6.0 * multiplications)) as usize;
        let rows = rows.max(1);
        let train = &mut self.train;
        // Costly examples go in smaller batches, so that the run still makes enough steps.
        train.batch_size = (rows / 512).clamp(32, 256).min(affordable_rows / RUN_STEPS).max(8).next_power_of_two();
        let steps = rows.div_ceil(train.batch_size);
        train.epochs = RUN_STEPS.div_ceil(steps).max(10).min(affordable_rows / rows).clamp(2, MOST_EPOCHS);
        train.schedule = Schedule::Cosine;
        train.warmup_steps = (steps.saturating_mul(train.epochs) / 20).min(100) as u32;
        Ok(())
    }
}

/// Two hidden layers, and a code of a quarter of the values, up to [`CODE_VALUES`].
fn dense(values: usize) -> Recipe {
    let wide = hidden_width(values);
    let layers = [wide, wide / 2].map(|units| Layer::dense(units).activation(HIDDEN));
    let mut recipe = Recipe::new(layers.into_iter().chain([Layer::dense(code_values(values))]));
    recipe.train.learning_rate = if values > 256 { 1e-3 } else { 3e-3 };
    recipe
}

/// For targets that are no image of the input's size. There is no narrow code, as it would only lose detail.
fn dense_mapping(input: Shape, target: Shape, output: Activation) -> Recipe {
    let hidden = Layer::dense(hidden_width(input.values().max(target.values()))).activation(HIDDEN);
    let last = Layer::dense(target.values()).activation(output);
    let reshape = target.size().map(|_| Layer::reshape(target));
    Recipe::new([hidden.clone(), hidden.clone()]).with_decoder([hidden, last].into_iter().chain(reshape))
}

fn hidden_width(values: usize) -> usize {
    let most = if values > 1 << 16 { 64 } else { 512 };
    (values.min(most) * 4).next_power_of_two().clamp(64, most)
}

fn code_values(values: usize) -> usize {
    values.div_ceil(4).max(2).min(values.saturating_sub(1)).clamp(1, CODE_VALUES)
}

/// Halves small images until little is left, and makes a dense code of that.
fn convolutional(input: Shape, mut size: Pair) -> Recipe {
    // Colour photographs overfit a wide dense layer, so they are halved once more than grey images.
    let smallest = if input.channels() == 1 { 7 } else { 4 };
    let mut layers = Vec::new();
    while size[0].max(size[1]) > smallest {
        let channels = [16, 32, 32].get(layers.len()).copied().unwrap_or(64);
        layers.push(halving(channels, &mut size).activation(HIDDEN));
    }
    layers.push(Layer::dense(code_values(input.values())));
    let mut recipe = Recipe::new(layers);
    recipe.train.learning_rate = 4e-3;
    recipe
}

/// A code of a quarter of the height and width, which works at any size.
fn fully_convolutional(channels: usize, mut size: Pair) -> Recipe {
    // A narrow image shrinks less, and gets fewer channels, so that its code stays smaller than itself.
    let shrinking: usize = size.iter().map(|&side| (side / 2).clamp(1, 4)).product();
    let code_channels = channels.saturating_mul(2).clamp(4, 64).min(channels.saturating_mul(shrinking) / 2).max(1);
    let first = halving((2 * code_channels).max(32), &mut size).activation(HIDDEN);
    let mut recipe = Recipe::new([first, halving(code_channels, &mut size)]);
    recipe.train.learning_rate = 5e-3;
    recipe
}

/// A convolution that halves each axis of `size` that is long enough.
fn halving(channels: usize, size: &mut Pair) -> Layer {
    let stride = size.map(|side| if side >= 4 { 2 } else { 1 });
    *size = [size[0] / stride[0], size[1] / stride[1]];
    Layer::conv(channels, stride.map(|stride| stride + 2)).stride(stride).padding(1)
}

/// How many times larger `to` is than `from` along each axis, if those are small whole numbers.
fn whole_factor(from: Pair, to: Pair) -> Option<Pair> {
    let factor = [0, 1].map(|axis| to[axis] / from[axis].max(1));
    (0..2).all(|axis| factor[axis] <= 16 && factor[axis] * from[axis] == to[axis]).then_some(factor)
}

/// Two levels with skips. Unpooling restores odd sizes exactly, so the skips line up at any size.
fn u_net(size: Pair, scale: Pair, channels: usize, output: Activation) -> Recipe {
    let conv = |channels| Layer::conv(channels, 3).padding(1).activation(Activation::Relu);
    let pool = Layer::max_pool(size.map(|side| side.min(2))).ceil(true);
    let encoder = [conv(16).name("full"), pool.clone(), conv(32).name("half"), pool, conv(32)];
    let mut decoder = vec![Layer::unpool(), Layer::concat("half"), conv(16), Layer::unpool(), Layer::concat("full")];
    decoder.push(conv(16));
    if scale != [1; 2] {
        decoder.push(Layer::deconv(16, scale).stride(scale).activation(Activation::Relu));
    }
    decoder.push(conv(channels).activation(output));
    let mut recipe = Recipe::new(encoder).with_decoder(decoder);
    recipe.train.learning_rate = 3e-3;
    recipe
}
