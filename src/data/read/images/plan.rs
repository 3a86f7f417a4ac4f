//! Choosing the shape that a set of images is brought to.

use std::collections::BTreeMap;

use super::formats::{Depth, Probe};
use super::style::Style;
use crate::data::read::{Request, fault, limits};
use crate::data::{DataKind, Fit, Transform};
use crate::{Pair, Result, Shape};

/// Images up to this long keep their size.
const SMALL_SIDE: usize = 128;
/// The longer side of larger images once fitted, and the side of a patch.
const DEFAULT_SIDE: usize = 64;
/// Fewer large images than this are too few to learn from whole.
const FEW_IMAGES: usize = 500;

/// How a set of images becomes examples.
pub struct Plan {
    pub transform: Transform,
    pub style: Style,
    /// The size of one example: a fitted image or a patch.
    pub size: Pair,
    /// The shape that the model gets.
    pub shape: Shape,
}

impl Plan {
    /// `enlarges` tells whether the images have larger targets.
    pub fn new(request: Request, probes: &[Probe], enlarges: bool) -> Result<Self> {
        let Request { path, settings, stored, .. } = request;
        let asked = settings.patch.or(settings.size).filter(|_| stored.is_none());
        let keeps_resolution = enlarges || request.fitter.plan.keeps_resolution;
        let unasked =
            || default_size(probes, settings.fit.is_none() && (keeps_resolution || probes.len() < FEW_IMAGES));
        let (size, patches) = asked.map_or_else(unasked, |size| (size, settings.patch.is_some()));
        let own = Shape::image(settings.channels.unwrap_or_else(|| own_channels(probes)), size[0], size[1]);
        let image = match request.shape {
            None => own,
            Some(Shape::Features(values)) => {
                let [height, width] = usual_size(probes);
                let square =
                    |channels| Shape::image(channels, (values / channels).isqrt(), (values / channels).isqrt());
                let others = [own, Shape::image(own.channels(), height, width), square(own.channels()), square(1)];
                let mut shapes = stored.and_then(|stored| stored.image).into_iter().chain(others);
                let cause = format!("images of {own} do not give the model's {values} values; set `data.size`");
                shapes.find(|shape| shape.values() == values).ok_or_else(|| fault(path, cause))?
            }
            Some(Shape::Sequence { channels, length }) => Shape::image(1, channels, length),
            Some(shape) => shape,
        };
        let size = image.size().unwrap_or(size);
        let other_channels = stored.is_none() && settings.channels.is_some_and(|asked| asked != image.channels());
        if asked.is_some_and(|asked| asked != size) || other_channels {
            return Err(fault(path, format_args!("`[data]` asks for images of {own}, but the model takes {image}")));
        }
        limits::check(path, "values in one example", image.values() as u64, limits::EXAMPLE_VALUES)?;
        let transform = stored.cloned().unwrap_or(Transform {
            kind: DataKind::Images,
            pixels: true,
            image: Some(image),
            fit: settings.fit.unwrap_or_default(),
            background: settings.background,
            patches: settings.patch.is_some() || (patches && (request.shape.is_none() || keeps_resolution)),
            ..Transform::default()
        });
        let style = Style::new(&transform, image.channels())?;
        Ok(Self { transform, style, size, shape: request.shape.unwrap_or(image) })
    }

    /// Sentences on what becomes of these images. Sizes are given as width x height.
    pub fn notes(&self, probes: &[Probe]) -> Vec<String> {
        let count = |has: &dyn Fn(&Probe) -> bool| probes.iter().filter(|probe| has(probe)).count();
        let ([height, width], Style { channels, fit, background }) = (self.size, self.style);
        let fitted = match fit {
            Fit::Crop => format!("scaled and cropped around the centre to {width}x{height}"),
            Fit::Pad => format!("scaled and padded with {background:?} to {width}x{height}"),
            Fit::Stretch => format!("stretched to {width}x{height}"),
        };
        let changes = [
            (count(&|probe| !self.transform.patches && probe.size != self.size), fitted),
            (count(&|probe| probe.colour && channels == 1), "turned from colour to grey".into()),
            (count(&|probe| !probe.colour && channels > 1), "turned from grey to colour".into()),
            (count(&|probe| probe.alpha && channels != 4), format!("composited on the background {background:?}")),
        ];
        let changes = changes.into_iter().filter(|(count, _)| *count > 0);
        let notes = changes.map(|(count, change)| format!("Images {change}: {count} of {}.", probes.len()));
        let scaled = match count(&|probe| probe.depth == Depth::Float) {
            0 => "Pixels are scaled to [0, 1].",
            _ => "Pixels have 1 for white, and floats are not clamped.",
        };
        notes.chain([scaled.into()]).collect()
    }
}

pub fn own_channels(probes: &[Probe]) -> usize {
    if probes.iter().any(|probe| probe.colour) { 3 } else { 1 }
}

/// The commonest size; among equally common ones, the middle one.
fn usual_size(probes: &[Probe]) -> Pair {
    let mut counts = BTreeMap::new();
    for probe in probes {
        *counts.entry((limits::product(&probe.size), probe.size)).or_insert(0) += 1;
    }
    let most = counts.values().max();
    let sizes: Vec<Pair> = counts.iter().filter(|(_, count)| Some(*count) == most).map(|(key, _)| key.1).collect();
    sizes[(sizes.len() - 1) / 2]
}

/// An example's size, and whether it is a patch.
fn default_size(probes: &[Probe], may_cut: bool) -> (Pair, bool) {
    let usual = usual_size(probes);
    let longer = usual[0].max(usual[1]);
    let hold_patches = probes.iter().flat_map(|probe| probe.size).all(|side| side >= DEFAULT_SIDE);
    if longer <= SMALL_SIDE {
        (usual, false)
    } else if may_cut && hold_patches {
        ([DEFAULT_SIDE; 2], true)
    } else {
        // Multiples of 8 halve evenly through a convolutional encoder.
        (usual.map(|side| ((side * DEFAULT_SIDE / longer + 4) / 8).max(1) * 8), false)
    }
}
