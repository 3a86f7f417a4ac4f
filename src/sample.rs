//! The built-in sample: 6,000 small grey pictures of clothes, so that a first run needs no download.
//!
//! They are the first images of [Fashion-MNIST](https://github.com/zalandoresearch/fashion-mnist), copyright 2017
//! Zalando SE, under the MIT licence.
//!
//! ```
//! use autoenc::data::Dataset;
//!
//! let (images, labels) = autoenc::sample::training()?;
//! assert_eq!(images.len(), 5000);
//! assert_eq!(labels.names[labels.classes[0] as usize], "Ankle boot");
//! # Ok::<(), autoenc::Error>(())
//! ```

use std::io::Read;

use flate2::read::GzDecoder;

use crate::data::{Examples, Labels};
use crate::{Error, Result, Shape};

/// The name of each class, by number.
pub const CLASS_NAMES: [&str; 10] =
    ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"];

/// The first 5,000 training images, of the shape `[1, 28, 28]`, and their labels.
pub fn training() -> Result<(Examples, Labels)> {
    unpack(
        include_bytes!("../assets/fashion-mnist/training-images-idx3-ubyte.gz"),
        include_bytes!("../assets/fashion-mnist/training-labels-idx1-ubyte.gz"),
    )
}

/// The first 1,000 test images, of the shape `[1, 28, 28]`, and their labels.
pub fn held_out() -> Result<(Examples, Labels)> {
    unpack(
        include_bytes!("../assets/fashion-mnist/held-out-images-idx3-ubyte.gz"),
        include_bytes!("../assets/fashion-mnist/held-out-labels-idx1-ubyte.gz"),
    )
}

fn unpack(images: &[u8], labels: &[u8]) -> Result<(Examples, Labels)> {
    let examples = Examples::from_bytes(Shape::image(1, 28, 28), idx_values(images, 3)?)?;
    let classes = idx_values(labels, 1)?.into_iter().map(i32::from).collect();
    Ok((examples, Labels { classes, names: CLASS_NAMES.map(String::from).into() }))
}

/// What follows the header of a gzipped IDX file: four bytes, and four more for each axis.
fn idx_values(gzipped: &[u8], axes: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    GzDecoder::new(gzipped).read_to_end(&mut bytes).map_err(Error::io("the built-in sample"))?;
    Ok(bytes.split_off(4 + 4 * axes))
}
