//! Flips, turns and swapped colours, the same for an image and its target.

use std::sync::Arc;

use super::lesson::Sides;
use crate::data::{Dataset, Encoding, Scale};
use crate::model::Model;
use crate::recipe::Augmentation;
use crate::{Error, Pair, Random, Result, Shape};

/// Sets these random numbers apart from those that place a patch.
const AUGMENTING: u64 = u64::from_be_bytes(*b"augment\0");

/// Inputs and targets under the `augment` of `model`'s recipe.
pub(super) fn augmented(model: &Model, (inputs, targets): Sides) -> Result<Sides> {
    let (kinds, layers, stored) = (&model.recipe().train.augment, model.architecture(), model.preprocessing());
    if kinds.is_empty() {
        return Ok((inputs, targets));
    }
    let size_of = |data: &Arc<dyn Dataset>, own: Shape, flattened: Option<Shape>| {
        let shapes = [data.shape(), own].into_iter().chain(flattened);
        let size = shapes.filter(|shape| shape.values() == data.shape().values()).find_map(Shape::size);
        size.ok_or_else(|| Error::Recipe(format!("`augment` is for images, not for examples of {}", data.shape())))
    };
    let size = size_of(&inputs, layers.input, stored.input.image)?;
    let target_size = targets.as_ref().map(|it| size_of(it, layers.output(), stored.output().image)).transpose()?;
    let are_square = [size].into_iter().chain(target_size).all(|[height, width]| height == width);
    let wrap = |source, size| Arc::new(Augmented { source, size, kinds: kinds.clone(), are_square }) as _;
    Ok((wrap(inputs, size), targets.zip(target_size).map(|(targets, size)| wrap(targets, size))))
}

struct Augmented {
    source: Arc<dyn Dataset>,
    size: Pair,
    kinds: Vec<Augmentation>,
    /// Whether inputs and targets both keep their shape under a quarter turn.
    are_square: bool,
}

impl Augmented {
    /// Copies an image's `values` to `out`, changed as `random` decides.
    fn change<T: Copy>(&self, mut random: Random, values: &[T], out: &mut [T]) {
        let ([height, width], has) = (self.size.map(|side| side as isize), |kind| self.kinds.contains(&kind));
        let (flips, turns, mut colours) = (random.below(2) == 1, random.below(4), [0, 1, 2]);
        let area = self.size[0] * self.size[1];
        if has(Augmentation::SwapColours) && matches!(values.len() / area, 3 | 4) {
            random.shuffle(&mut colours);
        }
        // Where the first pixel comes from, and the steps to the one below it and the one to its right.
        let (mut first, mut down, mut right) = match (has(Augmentation::Turn), self.are_square, turns) {
            (true, true, 1) => (width - 1, -1, width),
            (true, true, 3) => ((height - 1) * width, 1, -width),
            (true, _, 2 | 3) => (height * width - 1, -width, -1),
            _ => (0, width, 1),
        };
        if flips && has(Augmentation::Flip) {
            (first, down, right) = (first + (width - 1) * right, down, -right);
        }
        for (channel, plane) in out.chunks_exact_mut(area).enumerate() {
            let source = &values[colours.get(channel).unwrap_or(&channel) * area..][..area];
            for (line, y) in plane.chunks_exact_mut(self.size[1]).zip(0..) {
                let mut at = first + y * down;
                for value in line {
                    *value = source[at as usize];
                    at += right;
                }
            }
        }
    }
}

impl Dataset for Augmented {
    fn len(&self) -> usize {
        self.source.len()
    }

    fn shape(&self) -> Shape {
        self.source.shape()
    }

    fn encoding(&self) -> Encoding {
        self.source.encoding()
    }

    fn has_missing(&self) -> bool {
        self.source.has_missing()
    }

    fn scales(&self) -> &[Scale] {
        self.source.scales()
    }

    fn read(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()> {
        let (mut plain, random) = (vec![0; out.len()], Random::new(draw ^ AUGMENTING, row as u64));
        self.source.read(row, draw, &mut plain)?;
        match self.encoding() {
            Encoding::Byte => self.change(random, &plain, out),
            Encoding::Float => self.change(random, plain.as_chunks::<4>().0, out.as_chunks_mut().0),
        }
        Ok(())
    }
}
