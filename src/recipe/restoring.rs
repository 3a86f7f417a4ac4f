//! Models that restore images: they add a learnt correction to their input, and start with none.

use super::{Decoder, Layer, Loss, Noise, Recipe, Regularisers};
use crate::data::{Dataset, Preprocessing, Transform};
use crate::{Result, Shape};

/// The input pixels that a run goes through, which keeps it to minutes on two cores.
const DENOISING_PIXELS: usize = 100_000_000;
const ENLARGING_PIXELS: usize = 19_000_000;
const DEFECT_PIXELS: usize = 80_000_000;
const MOST_EPOCHS: usize = 500;
const LEAST_HALVED_SIDE: usize = 64;
const LARGEST_ZOOM: usize = 8;
/// The most rows and values that tell whether targets are like their inputs.
const COMPARED: (usize, usize) = (64, 1 << 22);

impl Recipe {
    /// Whether its decoder has a layer that starts from zero, and ends by adding an earlier result.
    pub(crate) fn is_residual(&self) -> bool {
        let Decoder::Layers(layers) = &self.model.decoder else { return false };
        layers.iter().any(starts_from_zero) && layers.last().is_some_and(|last| last.kind == "add")
    }

    /// Whether these overrides, without a recipe, ask for no more than the removal of noise.
    pub(crate) fn only_denoises(&self, overrides: &[String]) -> bool {
        self.train.regularisers.noise.is_some() && self.suits_residual(overrides)
    }

    /// Whether this stand-in and its overrides ask for nothing that needs a code, or a mirrored decoder.
    fn suits_residual(&self, overrides: &[String]) -> bool {
        let keys = overrides.iter().filter_map(|it| Some(it.split_once('=')?.0.trim().trim_start_matches("model.")));
        let sets_layers = keys.into_iter().any(|key| ["encoder", "decoder", "unpooling", "output"].contains(&key));
        let (train, is_alone) = (&self.train, self.classifier.is_none() && self.pretrain.is_none());
        let has_penalty = Regularisers { noise: None, ..train.regularisers } != Regularisers::default();
        is_alone && !sets_layers && !has_penalty && matches!(train.loss, Loss::Mse | Loss::L1 | Loss::Ssim)
    }

    /// A residual recipe, if the job is to denoise photographs, to enlarge images, or to mend photographs by pairs.
    pub(super) fn for_restoring(
        inputs: &dyn Dataset,
        targets: Option<&dyn Dataset>,
        preprocessing: &Preprocessing,
        overrides: &[String],
    ) -> Result<Option<Self>> {
        let (asked, input, wanted) = (Self::stand_in(overrides)?, inputs.shape(), targets.unwrap_or(inputs));
        let Some(zoom) = zoom(input, wanted.shape()) else { return Ok(None) };
        let is_photograph = preprocessing.input.holds_photographs(input);
        let suits = match targets {
            None => is_photograph && asked.only_denoises(overrides),
            Some(_) => {
                (is_photograph || zoom > 1) && asked.suits_residual(overrides) && are_alike(inputs, wanted, zoom)?
            }
        };
        if !suits {
            return Ok(None);
        }
        let mut recipe = Self::built_in("photo-denoising")?;
        (recipe.model.input, recipe.train.regularisers.noise) = (Some(input), None);
        if targets.is_some() && zoom == 1 {
            // What sets such a pair apart may be a colour cast, or a blur in one direction.
            recipe.train.augment.clear();
        }
        if zoom > 1 {
            recipe.enlarge(zoom);
        }
        recipe.fit_residual(input, inputs.len(), zoom);
        Ok(Some(recipe))
    }

    /// Makes `photo-denoising` work at its input's resolution, and add to the input's bicubic enlargement.
    fn enlarge(&mut self, zoom: usize) {
        let Decoder::Layers(layers) = &mut self.model.decoder else { return };
        self.model.encoder.remove(0);
        layers.truncate(layers.len() - 2);
        layers.extend([
            Layer::new("pixel_shuffle").with("scale", zoom as i64).name("detail"),
            Layer::upsample(zoom).with("mode", "bicubic").input("input"),
            Layer::add("detail"),
        ]);
    }

    /// Fits a built-in residual recipe's channels to images of this `shape`, and its epochs to so many `rows`.
    pub(super) fn fit_residual(&mut self, shape: Shape, rows: usize, zoom: usize) {
        let (Some([height, width]), Decoder::Layers(layers)) = (shape.size(), &mut self.model.decoder) else { return };
        let is_shuffle = |layer: &&mut Layer| layer.kind.starts_with("pixel_");
        // Halving needs even sides, and leaves too little of a small image to learn from.
        let (halves, mut block) = ([height, width].iter().all(|&side| side % 2 == 0 && side >= LEAST_HALVED_SIDE), 1);
        for shuffle in self.model.encoder.iter_mut().chain(layers.iter_mut()).filter(is_shuffle) {
            if zoom == 1 && !halves {
                shuffle.keys.insert("scale".into(), 1.into());
            }
            block = shuffle.keys.get("scale").and_then(toml::Value::as_integer).unwrap_or(1).saturating_pow(2);
        }
        if let Some(last) = layers.iter_mut().rfind(|layer| starts_from_zero(layer)) {
            last.keys.insert("channels".into(), block.saturating_mul(shape.channels() as i64).into());
        }
        let pixels = match self.train.regularisers.noise {
            Some(Noise::Scratches { .. }) => DEFECT_PIXELS,
            _ if zoom > 1 => ENLARGING_PIXELS,
            _ if halves => DENOISING_PIXELS,
            _ => DENOISING_PIXELS / 4,
        };
        let in_epoch = rows.saturating_mul(height * width).max(1);
        self.train.epochs = ((pixels + in_epoch / 2) / in_epoch).clamp(1, MOST_EPOCHS);
    }

    /// Gives a chosen residual model's targets the scales of its inputs, since it adds to those. Tells whether it did.
    pub(crate) fn share_scales(&self, Preprocessing { input, target, .. }: &mut Preprocessing) -> bool {
        let Some(target) = target.as_mut().filter(|_| self.is_residual()) else { return false };
        (target.scales, target.scaling) = (input.scales.clone(), input.scaling);
        true
    }
}

fn starts_from_zero(layer: &Layer) -> bool {
    layer.keys.get("init").and_then(toml::Value::as_str) == Some("zeros")
}

/// How many times larger the `target` is along both axes, if it has the same channels.
fn zoom(input: Shape, target: Shape) -> Option<usize> {
    let size = input.size()?;
    (1..=LARGEST_ZOOM).find(|zoom| target == input.with_size(size.map(|side| side * zoom)))
}

/// Whether the inputs, in the data's own units, are a better guess at their targets than the targets' mean is.
fn are_alike(inputs: &dyn Dataset, targets: &dyn Dataset, zoom: usize) -> Result<bool> {
    let unscaled = Transform { in_f64: true, ..Transform::default() };
    let (inputs, targets) = (unscaled.scaled(inputs), unscaled.scaled(targets));
    let [_, width] = inputs.shape().size().unwrap_or([1; 2]);
    let rows = inputs.len().min(COMPARED.0).min(COMPARED.1.div_ceil(targets.shape().values()));
    let (mut pairs, centre) = (Vec::new(), zoom / 2);
    for row in (0..rows).map(|at| at * inputs.len() / rows) {
        let (small, large) = (inputs.values(row)?, targets.values(row)?);
        let beside = |at: usize| large[(at / width * zoom + centre) * width * zoom + at % width * zoom + centre];
        pairs.extend(small.iter().enumerate().map(|(at, &value)| [value, beside(at)].map(f64::from)));
    }
    let mean = pairs.iter().map(|pair| pair[1]).sum::<f64>() / pairs.len() as f64;
    Ok(pairs.iter().map(|[input, target]| (mean - target).powi(2) - (input - target).powi(2)).sum::<f64>() > 0.0)
}
