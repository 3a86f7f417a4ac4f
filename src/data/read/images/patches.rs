//! Patches of images that are kept at their own sizes.

use crate::data::examples::check_read;
use crate::data::read::array::{Element, write_floats};
use crate::data::read::store::Store;
use crate::data::{Dataset, Encoding};
use crate::{Pair, Random, Result, Shape};

/// Where the patches of a set of images lie. Inputs and targets share one, which keeps them aligned.
#[derive(Clone)]
pub struct Tiling {
    pub patch: Pair,
    /// Each image's size, at least a patch.
    pub sizes: Vec<Pair>,
    /// Each image's first row, and last the number of rows.
    pub starts: Vec<usize>,
}

/// How many patches cover an image.
pub fn tiles(size: Pair, patch: Pair) -> usize {
    size[0].div_ceil(patch[0]) * size[1].div_ceil(patch[1])
}

impl Tiling {
    pub fn rows(&self) -> usize {
        self.starts[self.sizes.len()]
    }

    /// The image and the top left corner of a row. At draw 0, an image's first rows tile it if there are enough.
    pub fn locate(&self, row: usize, draw: u64) -> (usize, Pair) {
        let image = self.starts.partition_point(|&start| start <= row) - 1;
        let (index, count) = (row - self.starts[image], self.starts[image + 1] - self.starts[image]);
        let size = self.sizes[image];
        let room = [0, 1].map(|axis| size[axis] - self.patch[axis]);
        if draw == 0 && (index + 1..=count).contains(&tiles(size, self.patch)) {
            let across = size[1].div_ceil(self.patch[1]);
            let tile = [index / across, index % across];
            return (image, [0, 1].map(|axis| (tile[axis] * self.patch[axis]).min(room[axis])));
        }
        let mut random = Random::new(draw, row as u64);
        (image, room.map(|room| random.below(room + 1)))
    }
}

/// An image's `planes` as upright strips of a patch's width, each line by line with a line's channels together. So a
/// patch is at most two runs of bytes. A pixel of one channel has `bytes` bytes.
pub fn strips(planes: &[u8], [height, width]: Pair, patch_width: usize, bytes: usize) -> Vec<u8> {
    let mut strips = Vec::with_capacity(planes.len());
    for left in (0..width).step_by(patch_width) {
        for y in 0..height {
            for plane in planes.chunks_exact(height * width * bytes) {
                strips.extend_from_slice(&plane[(y * width + left) * bytes..][..patch_width.min(width - left) * bytes]);
            }
        }
    }
    strips
}

pub struct Patches {
    pub tiling: Tiling,
    /// How many times larger these images are than the tiling's, along each axis.
    pub zoom: usize,
    pub shape: Shape,
    pub store: Store,
    /// 8-bit, 16-bit or float pixels.
    pub element: Element,
    /// Where each image's [`strips`] begin in the store.
    pub offsets: Vec<u64>,
}

impl Patches {
    fn cut(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()> {
        let (image, corner) = self.tiling.locate(row, draw);
        let [[top, left], [height, width], patch] =
            [corner, self.tiling.sizes[image], self.tiling.patch].map(|pair| pair.map(|side| side * self.zoom));
        let (channels, bytes) = (self.shape.values() / (patch[0] * patch[1]), self.element.bytes);
        for start in (left / patch[1] * patch[1]..left + patch[1]).step_by(patch[1]) {
            let strip_width = patch[1].min(width - start);
            let offset = self.offsets[image] + ((start * height + top * strip_width) * channels * bytes) as u64;
            let lines = self.store.bytes(offset, patch[0] * channels * strip_width * bytes)?;
            let (first, end) = (left.max(start), (left + patch[1]).min(start + strip_width));
            for (index, line) in lines.chunks_exact(strip_width * bytes).enumerate() {
                let (y, channel) = (index / channels, index % channels);
                let part = &line[(first - start) * bytes..(end - start) * bytes];
                out[((channel * patch[0] + y) * patch[1] + first - left) * bytes..][..part.len()].copy_from_slice(part);
            }
        }
        Ok(())
    }
}

impl Dataset for Patches {
    fn len(&self) -> usize {
        self.tiling.rows()
    }

    fn shape(&self) -> Shape {
        self.shape
    }

    fn encoding(&self) -> Encoding {
        if self.element.bytes == 1 { Encoding::Byte } else { Encoding::Float }
    }

    fn read(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()> {
        check_read(self, row, out)?;
        if self.element.bytes == self.encoding().bytes() {
            return self.cut(row, draw, out);
        }
        let mut stored = vec![0; out.len() / 2];
        self.cut(row, draw, &mut stored)?;
        write_floats(self.element, 65535.0, &stored, out);
        Ok(())
    }
}
