//! How a kernel reads and writes tensors: its bindings, and a WGSL function for each access.

use std::fmt::Write;

use super::{Buffer, Target};
use crate::graph::Element;

/// Where a tensor's values are.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub buffer: Buffer,
    pub offset: usize,
    pub len: usize,
    pub element: Element,
    /// Whether its floats are stored as f16.
    pub is_half: bool,
}

impl Place {
    /// The `len` values at the start of a named buffer.
    pub fn whole(name: &str, len: usize, element: Element) -> Self {
        Self { buffer: Buffer::Variable(name.to_owned()), offset: 0, len, element, is_half: false }
    }

    pub fn bytes(&self) -> usize {
        self.len * if self.is_half { 2 } else { 4 }
    }

    /// The WGSL type of `width` values as they are stored.
    pub fn stored_type(&self, width: usize) -> String {
        match width {
            _ if !self.is_half => type_name(self.element, width).to_owned(),
            1 => "f16".to_owned(),
            _ => format!("vec{width}h"),
        }
    }
}

/// The WGSL type of `width` values.
pub(super) fn type_name(element: Element, width: usize) -> &'static str {
    match (element, width) {
        (Element::Float, 4) => "vec4f",
        (Element::Float, 2) => "vec2f",
        (Element::Float, _) => "f32",
        (Element::Word, 4) => "vec4u",
        (Element::Word, _) => "u32",
    }
}

/// 4 if vectors of four never straddle a boundary at any of `extents`, otherwise 1.
pub(super) fn width_for(extents: &[usize]) -> usize {
    if extents.iter().all(|extent| extent.is_multiple_of(4)) { 4 } else { 1 }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Read,
    /// Reads without widening f16 to f32.
    ReadAsStored,
    /// Reads a `name_Raw`, which `name_values` turns into values of the stored type. A kernel can do other work between
    /// the two, while the load is on its way.
    ReadRaw,
    Write,
}

/// One function that moves `width` values at an index which is a multiple of `width`.
pub(super) struct Access {
    pub name: String,
    pub place: Place,
    pub width: usize,
    pub direction: Direction,
}

impl Access {
    fn aligned_width(&self) -> usize {
        if self.place.offset.is_multiple_of(self.width) { self.width } else { 1 }
    }
}

/// The buffers to bind from binding 1 on, and the WGSL that declares them and the `accesses`.
/// Under `moves_pairs`, vectors of 32-bit values move as `shared/pairs.wgsl` describes.
pub(super) fn declare(accesses: &[Access], target: &Target) -> (Vec<Buffer>, String) {
    let (mut bindings, mut code) = (Vec::<(Buffer, String)>::new(), String::new());
    for access @ Access { name, place, width, direction } in accesses {
        let sharers = || accesses.iter().filter(|other| other.place.buffer == place.buffer);
        let is_written = sharers().any(|other| other.direction == Direction::Write);
        // WebGPU lets a dispatch bind a writable buffer only once, so all accesses to it take the narrowest element.
        let narrowest = sharers().filter(|_| is_written).map(Access::aligned_width).min();
        let element_width = narrowest.unwrap_or(access.aligned_width());
        let is_paired = target.moves_pairs && element_width > 1 && !place.is_half;
        // A GPU's compiler takes a vector of f16 apart as soon as it is loaded, and so waits for it. It leaves words alone.
        let is_raw = *direction == Direction::ReadRaw;
        let is_in_words = is_raw && place.is_half && element_width > 1 && !is_written && !target.is_software;
        let element_type = match element_width {
            2 if is_in_words => "u32".to_owned(),
            4 if is_in_words => "vec2u".to_owned(),
            2 if is_paired => "u64".to_owned(),
            4 if is_paired => "vec2<u64>".to_owned(),
            _ => place.stored_type(element_width),
        };
        let binding = (place.buffer.clone(), element_type);
        let index = bindings.iter().position(|known| *known == binding).unwrap_or_else(|| {
            let (index, mode) = (bindings.len(), if is_written { "read_write" } else { "read" });
            let (slot, element) = (index + 1, &binding.1);
            let _ = writeln!(code, "@group(0) @binding({slot}) var<storage, {mode}> buffer_{index}: array<{element}>;");
            bindings.push(binding);
            index
        });

        let firsts = (0..*width).step_by(element_width);
        let element = |first| format!("buffer_{index}[(params.{name}_offset + ix + {first}u) / {element_width}u]");
        let (wide, stored) = (type_name(place.element, *width), place.stored_type(*width));
        let _ = if *direction == Direction::Write {
            let store = |first: usize| {
                let swizzle = (element_width < *width).then(|| format!(".{}", &"xyzw"[first..][..element_width]));
                let part = swizzle.unwrap_or_default();
                match is_paired {
                    true => format!(
                        "{} = join_{element_width}(bitcast<vec{element_width}u>(stored{part})); ",
                        element(first)
                    ),
                    false => format!("{} = stored{part}; ", element(first)),
                }
            };
            let rounded = match (place.is_half, width) {
                (false, _) => "value",
                (true, 1) => "to_half(vec4(value)).x",
                (true, _) => "to_half(value)",
            };
            let stores: String = firsts.map(store).collect();
            writeln!(code, "fn set_{name}(ix: u32, value: {wide}) {{ let stored = {rounded}; {stores}}}")
        } else {
            let unpaired = type_name(place.element, element_width);
            let load = |first| match is_paired {
                true => format!("bitcast<{unpaired}>(split_{element_width}({}))", element(first)),
                false => element(first),
            };
            let loads = firsts.map(load).collect::<Vec<_>>().join(", ");
            let (raw, values) = match width {
                2 if is_in_words => ("u32", "vec2h(unpack2x16float(raw))"),
                4 if is_in_words => ("vec2u", "vec4h(vec4(unpack2x16float(raw.x), unpack2x16float(raw.y)))"),
                _ => (stored.as_str(), "raw"),
            };
            if is_raw {
                let _ = writeln!(code, "alias {name}_Raw = {raw};");
                let _ = writeln!(code, "fn {name}_values(raw: {raw}) -> {stored} {{ return {values}; }}");
            }
            let result = if *direction == Direction::Read { wide } else { raw };
            writeln!(code, "fn {name}(ix: u32) -> {result} {{ return {result}({raw}({loads})); }}")
        };
    }
    (bindings.into_iter().map(|binding| binding.0).collect(), code)
}
