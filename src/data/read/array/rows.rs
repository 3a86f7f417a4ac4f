//! Stored rows as a data set, converted as they are read.

use std::borrow::Cow;

use super::element::{Element, Kind};
use crate::data::dataset::widen;
use crate::data::examples::check_read;
use crate::data::read::store::Store;
use crate::data::{Dataset, Encoding};
use crate::{Result, Shape};

pub struct Rows {
    pub store: Store,
    pub element: Element,
    pub len: usize,
    pub shape: Shape,
    /// What each value is divided by.
    pub divisor: f32,
    /// For each value of an example, its place in the stored row; none if they are in order.
    pub places: Option<Vec<u32>>,
}

impl Rows {
    /// Row `row` as it is stored.
    pub fn stored(&self, row: usize) -> Result<Cow<'_, [u8]>> {
        self.store.bytes(row as u64 * self.row_bytes() as u64, self.row_bytes())
    }

    pub fn row_bytes(&self) -> usize {
        self.shape.values() * self.element.bytes
    }

    /// Whether the store holds the values as the engine takes them.
    fn is_ready(&self) -> bool {
        self.encoding() == Encoding::Byte || (self.element == Element::native(Kind::Float, 4) && self.divisor == 1.0)
    }
}

impl Dataset for Rows {
    fn len(&self) -> usize {
        self.len
    }

    fn shape(&self) -> Shape {
        self.shape
    }

    fn encoding(&self) -> Encoding {
        if self.element.white() == Some(255.0) && self.divisor == 255.0 { Encoding::Byte } else { Encoding::Float }
    }

    fn is_fixed(&self) -> bool {
        true
    }

    fn read(&self, row: usize, _draw: u64, out: &mut [u8]) -> Result<()> {
        check_read(self, row, out)?;
        if self.is_ready() {
            self.store.read(row as u64 * out.len() as u64, out)?;
        } else {
            write_floats(self.element, self.divisor, &self.stored(row)?, out);
        }
        match (&self.places, self.encoding()) {
            (None, _) => {}
            (Some(places), Encoding::Byte) => reorder(out, places),
            (Some(places), Encoding::Float) => reorder(out.as_chunks_mut::<4>().0, places),
        }
        Ok(())
    }

    fn read_f64(&self, row: usize, draw: u64, out: &mut [f64]) -> Result<()> {
        let is_narrow = self.element.bytes < 4 || (self.element.kind, self.element.bytes) == (Kind::Float, 4);
        if is_narrow || row >= self.len || out.len() != self.shape.values() {
            return widen(self, row, draw, out);
        }
        let mut slots = out.iter_mut();
        self.element.decode(&self.stored(row)?, |value| {
            slots.next().into_iter().for_each(|slot| *slot = value / f64::from(self.divisor));
        });
        self.places.iter().for_each(|places| reorder(out, places));
        Ok(())
    }
}

/// Converts `stored` values to native `f32` in `out`.
pub fn write_floats(element: Element, divisor: f32, stored: &[u8], out: &mut [u8]) {
    let mut slots = out.as_chunks_mut().0.iter_mut();
    element.decode(stored, |value| {
        if let Some(slot) = slots.next() {
            *slot = (value as f32 / divisor).to_ne_bytes();
        }
    });
}

fn reorder<T: Copy>(values: &mut [T], places: &[u32]) {
    let stored = values.to_vec();
    values.iter_mut().zip(places).for_each(|(value, &place)| *value = stored[place as usize]);
}

/// The places of a stored row's values when its axes, of extents `dims`, are taken in the order `axes`.
pub fn places(dims: &[usize], axes: &[usize], fortran: bool) -> Option<Vec<u32>> {
    if !fortran && axes.is_sorted() {
        return None;
    }
    let places = axes.iter().fold(vec![0], |outer: Vec<u32>, &axis| {
        let stride: usize = if fortran { &dims[..axis] } else { &dims[axis + 1..] }.iter().product();
        outer.iter().flat_map(|&start| (0..dims[axis]).map(move |index| start + (index * stride) as u32)).collect()
    });
    (!places.is_sorted()).then_some(places)
}
