//! Images at their own sizes.

use std::path::Path;

use image::DynamicImage;

use super::set::ImageSet;
use super::style::{Planes, Style};
use crate::data::read::listing::Listing;
use crate::data::{DataSettings, Transform};
use crate::{Array, Error, Result, Shape};

/// Image files that are decoded one at a time, each at its own size.
#[derive(Clone, Debug)]
pub struct ImageFiles {
    set: ImageSet,
    style: Style,
    /// The model's transform, and the same from pixels.
    stored: Transform,
    transform: Transform,
    /// Other images of the same frames, whose channels follow.
    guides: Vec<Self>,
    /// Whether levels stand for -1 to 1, as a normal map's do.
    is_signed: bool,
}

impl ImageFiles {
    pub(in crate::data::read) fn new(
        path: &Path,
        settings: &DataSettings,
        transform: &Transform,
        channels: usize,
    ) -> Result<Self> {
        let mut set = Self::listed(path, settings, Listing::images(path)?)?;
        set.settle()?;
        Self::of(set, transform, channels)
    }

    /// The set of a `listing`, ready to be settled.
    pub(super) fn listed(path: &Path, settings: &DataSettings, listing: Listing) -> Result<ImageSet> {
        let mut set = ImageSet::new(path, settings, listing)?;
        // The names must be final before the first image is read.
        if settings.skip_unreadable == Some(true) && path.is_dir() {
            set.survey()?;
        }
        Ok(set)
    }

    pub(super) fn of(set: ImageSet, transform: &Transform, channels: usize) -> Result<Self> {
        if ![0, 1, channels].contains(&transform.scales.len()) {
            return Err(Error::Data("the model's scaling is for images of one size".into()));
        }
        let style = Style::new(transform, channels)?;
        let (stored, transform) = (transform.clone(), transform.for_pixels());
        Ok(Self { set, style, stored, transform, guides: Vec::new(), is_signed: false })
    }

    /// Gives each image three more channels, from the one in its place at `path`. They are not scaled.
    #[cfg(feature = "report")]
    pub(crate) fn with_guide(mut self, path: &Path, is_signed: bool) -> Result<Self> {
        let on_black = Transform { background: Some([0; 3]), ..Transform::default() };
        let guide = Self { is_signed, ..Self::new(path, &DataSettings::default(), &on_black, 3)? };
        let refused = |cause: String| Err(Error::Data(format!("{}: {cause}", path.display())));
        let (own, theirs) = (&self.set.probes, &guide.set.probes);
        if own.len() != theirs.len() {
            return refused(format!("it has {} images for {} frames", theirs.len(), own.len()));
        }
        if let Some(at) = (0..own.len()).find(|&at| own[at].size != theirs[at].size) {
            return refused(format!("{} differs in size from {}", guide.set.names[at], self.set.names[at]));
        }
        self.guides.push(guide);
        Ok(self)
    }

    pub(super) fn shape(&self, index: usize) -> Shape {
        let [height, width] = self.set.probes[index].size;
        Shape::image(self.style.channels + 3 * self.guides.len(), height, width)
    }

    /// Each image's path below the folder, in sorted order. A file's pages end in `#` and their numbers.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.set.names.iter().map(String::as_str)
    }

    /// Sentences for a summary.
    pub fn notes(&self) -> Vec<String> {
        self.layers().flat_map(|it| it.set.notes()).collect()
    }

    /// Image `index` in the data's own units, shaped `[channels, height, width]`.
    pub fn read(&self, index: usize) -> Result<Array> {
        let mut values = self.in_model_units(index)?;
        self.stored.undo(self.shape(index), &mut values);
        Array::new(self.shape(index).dims(), values)
    }

    /// The same values as the model sees them.
    pub(crate) fn in_model_units(&self, index: usize) -> Result<Vec<f32>> {
        Ok(concatenated(self.layers().map(|it| Ok(it.numbers(index, it.decode(index)?))).collect::<Result<_>>()?))
    }

    /// Images of one size, at least one, as examples in the model's units.
    #[cfg(feature = "report")]
    pub(super) fn examples(&self, images: &[usize]) -> Result<std::sync::Arc<dyn crate::data::Dataset>> {
        let mut values = Vec::new();
        images.iter().try_for_each(|&image| self.in_model_units(image).map(|mut own| values.append(&mut own)))?;
        let examples = crate::data::Examples::from_floats(self.shape(images[0]), values)?;
        Ok(std::sync::Arc::new(self.stored.marked(Box::new(examples))))
    }

    /// Each image's size, and the format that a folder of outputs gives it.
    #[cfg(feature = "report")]
    pub(crate) fn headers(&self) -> Vec<(crate::Pair, super::Format)> {
        self.set.probes.iter().map(|probe| (probe.size, probe.output_format())).collect()
    }

    /// Decodes image `index`, and gives a function from a corner and a size to that part as the model's numbers.
    /// Those of the whole image would take up to four times the memory of its pixels.
    #[cfg(feature = "report")]
    pub(crate) fn windows(&self, index: usize) -> Result<impl Fn([usize; 2], [usize; 2]) -> Vec<f32> + Sync> {
        let layers = self.layers().map(|it| Ok((it, it.decode(index)?))).collect::<Result<Vec<_>>>()?;
        Ok(move |corner: [usize; 2], size: [usize; 2]| {
            let [[top, left], [height, width]] = [corner, size].map(|pair| pair.map(|side| side as u32));
            let part =
                |(it, pixels): &(&Self, DynamicImage)| it.numbers(index, pixels.crop_imm(left, top, width, height));
            concatenated(layers.iter().map(part).collect())
        })
    }

    fn layers(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.guides)
    }

    /// If image `index` is unreadable, the error names every file that is.
    fn decode(&self, index: usize) -> Result<DynamicImage> {
        if index >= self.set.probes.len() {
            return Err(Error::Data(format!("there is no image {index}")));
        }
        self.set.decode(index).map_err(|error| {
            let mut set = self.set.clone();
            set.survey().and_then(|()| set.settle()).err().unwrap_or(error)
        })
    }

    fn numbers(&self, index: usize, pixels: DynamicImage) -> Vec<f32> {
        let [height, width] = [pixels.height() as usize, pixels.width() as usize];
        let planes = self.style.planes(pixels, self.set.probes[index].premultiplied, [height, width]);
        let is_shifted = self.is_signed && matches!(planes, Planes::Levels(_));
        let mut values = planes.into_floats();
        if is_shifted {
            values.iter_mut().for_each(|value| *value = 2.0 * *value - 1.0);
        }
        self.transform.apply(Shape::image(self.style.channels, height, width), &mut values);
        values
    }
}

/// The first part is not copied.
fn concatenated(parts: Vec<Vec<f32>>) -> Vec<f32> {
    let joined = parts.into_iter().reduce(|mut all, part| {
        all.extend(part);
        all
    });
    joined.unwrap_or_default()
}
