//! The plain way to find defects: PCA of small patches, and an image's worst one as its score.

use super::judged_images::JudgedImages;
use crate::apply::crop;
use crate::data::{Dataset, Examples};
use crate::report::Pca;
use crate::{Error, Pair, Random, Result, Shape};

const SIDE: usize = 8;
const COMPONENTS: usize = 16;
/// The patches that it is fitted to.
const SAMPLE: usize = 4000;

pub(super) struct PatchPca {
    pca: Pca,
    /// The shape of flattened examples as images.
    image: Option<Shape>,
}

impl PatchPca {
    pub fn fit(training: JudgedImages, image: Option<Shape>) -> Result<Self> {
        let (training, mut random) = (training.spread(SAMPLE), Random::new(0, 0));
        let (each, mut values, mut channels) = (SAMPLE.div_ceil(training.chosen.len().max(1)), Vec::new(), 1);
        for rows in training.batches() {
            let inputs = rows?.inputs;
            let (shape, room) = room_in(inputs.shape(), image)?;
            channels = shape.channels();
            for row in 0..inputs.len() {
                let image = inputs.values(row)?;
                (0..each).for_each(|_| {
                    values.extend(crop(&image, shape, room.map(|room| random.below(room + 1)), [SIDE; 2]));
                });
            }
        }
        let patches = Examples::with_missing(Shape::image(channels, SIDE, SIDE), values)?;
        Ok(Self { pca: Pca::fit(&patches, COMPONENTS, 0)?, image })
    }

    /// The largest error among the half-overlapping patches of each of `images`.
    pub fn scores(&self, images: &dyn Dataset) -> Result<Vec<f32>> {
        let (shape, room) = room_in(images.shape(), self.image)?;
        let starts = |room: usize| (0..room).step_by(SIDE / 2).chain([room]);
        let score = |row: usize| {
            let image = images.values(row)?;
            starts(room[0]).try_fold(0f32, |worst, top| {
                let line = Vec::from_iter(starts(room[1]).map(|left| crop(&image, shape, [top, left], [SIDE; 2])));
                let errors =
                    self.pca.squared_errors(&Examples::with_missing(shape.with_size([SIDE; 2]), line.concat())?)?;
                Ok(errors.into_iter().fold(worst, |worst, error| worst.max(error as f32)))
            })
        };
        (0..images.len()).map(score).collect()
    }
}

/// The examples' shape as images, and how far a patch can move within one.
fn room_in(shape: Shape, flattened: Option<Shape>) -> Result<(Shape, Pair)> {
    let shape = shape.size().map_or(flattened.unwrap_or(shape), |_| shape);
    match shape.size().filter(|size| size[0].min(size[1]) >= SIDE) {
        Some(size) => Ok((shape, size.map(|side| side - SIDE))),
        None => Err(Error::Report(format!("examples of {shape} hold no patch of {SIDE}x{SIDE}"))),
    }
}
