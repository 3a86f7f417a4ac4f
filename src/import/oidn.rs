//! Open Image Denoise's U-Nets, with all that its library does to their input and output.

use std::path::Path;

use super::{Imported, PATCH, tza};
use crate::data::Transform;
use crate::named::named;
use crate::nn::layers::Conv;
use crate::nn::{Activation, Architecture, Border, Filter, Geometry, Port, Role, Scope, Value};
use crate::{Array, Error, Result, Shape, Weights};

/// The network halves an image four times. Exposure is measured in bins of at most this side too.
const BLOCK: usize = 16;
/// The brightness that the curves for high dynamic range take to 1.
const BRIGHTEST: f32 = 65504.0;
/// Far below the largest float, so that sums of such values stay finite.
const LARGEST: f32 = 1e30;

named! {
    /// What the first three channels of a denoiser's input are.
    Denoiser {
        /// Linear colour of any brightness.
        Hdr = "hdr",
        /// sRGB-encoded colour in [0, 1].
        Ldr = "ldr",
        /// Linear albedo in [0, 1].
        Albedo = "albedo",
        /// Normals, or a directional lightmap, in [-1, 1].
        Normal = "normal",
        /// A linear lightmap of any brightness.
        Lightmap = "lightmap",
    }
}

/// `a y` up to the first knee, `b y^c + d` up to the second, and `e ln(y + f) + g` beyond.
struct Curve {
    knees: [f32; 2],
    linear: f32,
    power: [f32; 3],
    logarithm: [f32; 3],
}

/// Perceptually uniform.
const PU: Curve = Curve {
    knees: [1.579_457_6e-6, 3.220_876_3e-2],
    linear: 1412.8376,
    power: [1.645_931_7, 0.431_384_98, -2.941_396e-3],
    logarithm: [0.192_653_25, 6.260_261e-3, 0.998_620_15],
};
const SRGB: Curve = Curve {
    knees: [0.003_130_8, LARGEST],
    linear: 12.92,
    power: [1.055, 1.0 / 2.4, -0.055],
    logarithm: [1.0, 0.0, 0.0],
};

impl Curve {
    /// The two upper pieces share one logarithm. It gets only values from their range, so that gradients stay finite.
    fn apply<'n>(&self, y: Value<'n>) -> Value<'n> {
        let ([low, high], [b, c, d], [e, f, g]) = (self.knees, self.power, self.logarithm);
        let is_high = (high < LARGEST).then(|| y.greater(high));
        let logarithm = is_high.map_or(y, |is_high| y + is_high * f).max(low).ln();
        let lower = y.greater(low).select((logarithm * c).exp() * b + d, y * self.linear);
        is_high.map_or(lower, |is_high| is_high.select(logarithm * e + g, lower))
    }

    fn undo<'n>(&self, x: Value<'n>) -> Value<'n> {
        let ([b, c, d], [e, f, g]) = (self.power, self.logarithm);
        let [low, high] = [self.knees[0] * self.linear, b * self.knees[1].powf(c) + d];
        let lower = x.greater(low).select((((x.clamp(low, high) - d) / b).ln() / c).exp(), x / self.linear);
        if self.knees[1] == LARGEST { lower } else { x.greater(high).select(bounded_exp((x - g) / e) - f, lower) }
    }
}

fn bounded_exp(x: Value<'_>) -> Value<'_> {
    x.min(LARGEST.ln()).exp()
}

impl Denoiser {
    /// By the names of the published files.
    fn of_name(path: &Path) -> Result<Self> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let has = |word: &str| name.split(|letter: char| !letter.is_alphanumeric()).any(|own| own == word);
        Ok(match (has("rtlightmap"), has("hdr"), has("ldr"), has("alb"), has("nrm")) {
            (true, true, ..) => Self::Lightmap,
            (true, ..) | (_, false, false, false, true) => Self::Normal,
            (_, true, false, ..) => Self::Hdr,
            (_, false, true, ..) => Self::Ldr,
            (_, false, false, true, false) => Self::Albedo,
            _ => {
                return Err(Error::Model(
                    "its name does not tell what it denoises; give its kind, such as hdr or ldr".into(),
                ));
            }
        })
    }

    fn is_hdr(self) -> bool {
        matches!(self, Self::Hdr | Self::Lightmap)
    }

    /// What the curve gives for the brightest value.
    fn peak(self) -> f32 {
        let [e, f, g] = PU.logarithm;
        if self == Self::Hdr { e * (BRIGHTEST + f).ln() + g } else { BRIGHTEST.ln_1p() }
    }

    /// From exposed values to the network's.
    fn compress(self, x: Value<'_>) -> Value<'_> {
        match self {
            Self::Hdr => PU.apply(x) / self.peak(),
            Self::Lightmap => (x + 1.0).ln() / self.peak(),
            Self::Albedo => SRGB.apply(x),
            Self::Normal => x * 0.5 + 0.5,
            Self::Ldr => x,
        }
    }

    fn expand(self, x: Value<'_>) -> Value<'_> {
        match self {
            Self::Hdr => PU.undo(x * self.peak()),
            Self::Lightmap => bounded_exp(x * self.peak()) - 1.0,
            Self::Albedo => SRGB.undo(x).min(1.0),
            Self::Normal => (x * 2.0 - 1.0).min(1.0),
            Self::Ldr => x.min(1.0),
        }
    }

    /// `x` within its range.
    fn clamp(self, x: Value<'_>) -> Value<'_> {
        x.clamp(if self == Self::Normal { -1.0 } else { 0.0 }, if self.is_hdr() { LARGEST } else { 1.0 })
    }
}

/// `x` with NaN as 0, and infinity as a large number.
fn finite(x: Value<'_>) -> Value<'_> {
    x.is_finite().select(x, x.greater(LARGEST).select(LARGEST, (-x).greater(LARGEST).select(-LARGEST, 0.0)))
}

pub(super) fn import(path: &Path, kind: Option<Denoiser>) -> Result<Imported> {
    let weights = tza::read(&super::read(path)?)?;
    let kind = kind.map_or_else(|| Denoiser::of_name(path), Ok)?;
    let is_large = weights.contains_key("enc_conv1b.weight");
    let channels = width(&weights, if is_large { "enc_conv1a" } else { "enc_conv0" }, 1)?;
    if ![3, 6, 9].contains(&channels) {
        return Err(Error::Model(format!("the network takes {channels} channels, not 3, 6 or 9")));
    }
    let graph = Architecture::trace(Shape::image(channels, PATCH, PATCH), &|scope, x| {
        trace(scope, x, kind, &weights, is_large)
    })?;
    let input = Transform { takes_non_finite: true, ..Transform::default() };
    Ok(Imported {
        source: "Open Image Denoise",
        graph,
        weights,
        files: Vec::new(),
        input,
        learning_rate: 1e-4,
        batch_size: 8,
    })
}

/// The output (0) or input (1) channels of a convolution.
fn width(weights: &Weights, layer: &str, axis: usize) -> Result<usize> {
    let found = weights.get(&format!("{layer}.weight")).and_then(|weight| weight.dims().get(axis).copied());
    found.ok_or_else(|| Error::Model(format!("this is no U-Net of Open Image Denoise: it lacks `{layer}.weight`")))
}

fn trace<'n>(scope: &Scope<'n>, image: Value<'n>, kind: Denoiser, weights: &Weights, is_large: bool) -> Result<()> {
    let convs = |x: Value<'n>, name: &str, parts: &[&str]| {
        parts.iter().map(|part| format!("{name}{part}")).try_fold(x, |x, name| {
            scope.layer(
                &name,
                "conv",
                &Conv::square(width(weights, &name, 0)?, 3, 1, [1, 1], true),
                x,
                Activation::Relu,
            )
        })
    };
    let [height, across] = image.image_size();
    let exposure = kind.is_hdr().then(|| exposure(scope, kind.clamp(finite(image.slice(1, 0, 3))))).transpose()?;
    let compress = |x: Value<'n>| kind.compress(exposure.map_or(x, |exposure| (x * exposure).min(LARGEST)));
    let pad = |x: Value<'n>, axis| {
        x.pad(axis, [0.into(), image.extent(axis).div_ceil(BLOCK) * BLOCK - image.extent(axis)], Border::Reflect)
    };
    let prepare = |_: &Scope<'n>| {
        let x = finite((2..4).fold(image, pad));
        let (colour, channels) = (compress(kind.clamp(x)), image.size(1));
        if channels == 3 {
            return Ok(("prepare", Role::Other, colour));
        }
        // Each channel picks its own formula, so that the padding and all formulas are one pass over the image.
        // Albedo beside a colour goes through no curve, normals go from [-1, 1] to [0, 1], and 0 marks the colour.
        let gains = (0..channels).map(|at| [0.0, 1.0, 0.5][at / 3]);
        let gain = scope.constant(Array::new([channels, 1, 1], gains.collect())?);
        Ok(("prepare", Role::Other, gain.select((x * gain - gain + 1.0).clamp(0.0, 1.0), colour)))
    };

    let mut skips = vec![scope.stage("input", image, Activation::Linear, prepare)?];
    let mut x = if is_large { skips[0] } else { convs(skips[0], "enc_conv0", &[""])? };
    for level in 1..=4 {
        x = convs(x, &format!("enc_conv{level}"), if is_large { &["a", "b"] } else { &[""] })?;
        x = scope.stage(&format!("pool{level}"), x, Activation::Linear, |_| {
            Ok(("max_pool", Role::Resamples, x.max_pool(Geometry::blocks([2, 2]))))
        })?;
        skips.push(x);
    }
    x = convs(x, "enc_conv5", &["a", "b"])?;
    scope.mark(Port::Code, x);
    for level in (1..=4).rev() {
        let joined = |_: &Scope<'n>| {
            Ok(("concat", Role::Other, x.upsample([2, 2], Filter::Nearest).concat(1, skips[level - 1])))
        };
        x = convs(
            scope.stage(&format!("join{level}"), x, Activation::Linear, joined)?,
            &format!("dec_conv{level}"),
            &["a", "b"],
        )?;
    }
    x = convs(x, if is_large { "dec_conv1c" } else { "dec_conv0" }, &[""])?;
    let output = scope.stage("output", x, Activation::Linear, |_| {
        let expanded = kind.expand(x.slice(2, 0, height).slice(3, 0, across));
        Ok(("restore", Role::Other, exposure.map_or(expanded, |exposure| expanded / exposure)))
    })?;
    scope.mark(Port::Output, output);
    // On the network's own scale, a highlight does not outweigh the rest of the image.
    scope.loss(|output, target| (compress(output) - compress(kind.clamp(finite(target)))).abs())
}

/// The factor that takes the geometric mean of the bins' luminance to middle grey. Black bins do not count.
fn exposure<'n>(scope: &Scope<'n>, colour: Value<'n>) -> Result<Value<'n>> {
    let shares = scope.constant(Array::new([3, 1, 1], vec![0.212_671, 0.715_160, 0.072_169])?);
    let bins = (colour.resize(colour.image_size().map(|side| side.div_ceil(BLOCK)), Filter::Bins) * shares).sum([1]);
    let is_lit = bins.greater(1e-8);
    let (count, total) = (is_lit.sum(2..4), is_lit.select(bins.max(1e-8).ln(), 0.0).sum(2..4));
    let exposure = count.select(0.18 / (total / count.max(1.0)).exp(), 1.0);
    scope.mark(Port::Statistics, exposure);
    Ok(exposure)
}
