//! What the axes of an array mean.

use crate::data::Layout;
use crate::data::read::{Request, fault};
use crate::{Result, Shape};

const SET_LAYOUT: &str = "set `data.layout` to \"nchw\" for channels first or \"nhwc\" for channels last";

/// How to read one row.
pub struct Axes {
    /// The shape that the model gets.
    pub shape: Shape,
    /// The row's shape as an image, if it is one.
    pub image: Option<Shape>,
    /// The extents of the stored row.
    pub dims: Vec<usize>,
    pub layout: Option<Layout>,
}

impl Axes {
    /// Interprets an array of extents `all`, rows first.
    pub fn new(request: Request, all: &[usize]) -> Result<Self> {
        let known = request.settings.layout.or(request.stored.and_then(|stored| stored.layout));
        let (own, layout) = match all[1..] {
            [] => (Shape::Features(1), None),
            [features] => (Shape::Features(features), None),
            [height, width] => (Shape::image(1, height, width), None),
            [a, b, c] => match layout(request, [a, b, c], known)? {
                Layout::Nchw => (Shape::image(a, b, c), Some(Layout::Nchw)),
                Layout::Nhwc => (Shape::image(c, a, b), Some(Layout::Nhwc)),
            },
            _ => {
                let forms = "[N, D], [N, H, W], [N, C, H, W] or [N, H, W, C]";
                return Err(fault(request.path, format_args!("the array is {all:?}, but data is {forms}")));
            }
        };
        let shape = request.shape.unwrap_or(own);
        let image = [shape, own].into_iter().find(|shape| shape.size().is_some());
        let mut axes = Self { shape, image, dims: all[1..].to_vec(), layout };
        let squeezed = |shape: Shape| shape.dims().into_iter().filter(|&dim| dim != 1).collect::<Vec<_>>();
        let mismatch = format!("its examples are {own}, but the model takes {shape}");
        match (own, shape) {
            _ if squeezed(own) == squeezed(shape) => {}
            _ if own.values() != shape.values() => return Err(fault(request.path, mismatch)),
            (_, Shape::Features(_))
            | (Shape::Features(_), Shape::Sequence { .. } | Shape::Image { channels: 1, .. }) => {}
            (Shape::Features(_), Shape::Image { channels, height, width }) => {
                axes.layout = known;
                match known {
                    None => return Err(fault(request.path, format_args!("{mismatch}; {SET_LAYOUT}"))),
                    Some(Layout::Nchw) => {}
                    Some(Layout::Nhwc) => axes.dims = vec![height, width, channels],
                }
            }
            _ => return Err(fault(request.path, mismatch)),
        }
        Ok(axes)
    }

    /// The stored axes in the order channels, height, width.
    pub fn order(&self) -> Vec<usize> {
        match (self.layout, self.dims.len()) {
            (Some(Layout::Nhwc), 3) => vec![2, 0, 1],
            (_, rank) => (0..rank).collect(),
        }
    }
}

fn layout(request: Request, [a, b, c]: [usize; 3], known: Option<Layout>) -> Result<Layout> {
    if let Some(layout) = request.settings.layout {
        return Ok(layout);
    }
    let expected = request.shape.filter(|shape| shape.size().is_some()).or(request.stored.and_then(|old| old.image));
    let (first, last) = match expected {
        Some(shape) => (shape == Shape::image(a, b, c), shape == Shape::image(c, a, b)),
        None if a <= 4 || c <= 4 => (a <= 4, c <= 4),
        // With many channels, only square images give a hint.
        None => (true, a == b && b != c),
    };
    match (first, last) {
        (true, false) => Ok(Layout::Nchw),
        (false, true) => Ok(Layout::Nhwc),
        _ if request.shape.is_some() => Ok(known.unwrap_or(Layout::Nchw)),
        _ => Err(fault(request.path, format_args!("the channels of [N, {a}, {b}, {c}] are ambiguous; {SET_LAYOUT}"))),
    }
}
