//! Assembles one dispatch: a template's options, its parameters, and a function to read or write each tensor.

use std::fmt::Write;

use serde::Serialize;

use super::{Buffer, Dispatch, Shader, Target};
use crate::graph::Element;
use crate::{Error, Result};

/// Where a tensor's values are.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub buffer: Buffer,
    pub offset: usize,
    pub len: usize,
    pub element: Element,
}

struct Binding {
    buffer: Buffer,
    element_type: &'static str,
    written: bool,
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

pub(super) struct Kernel<'a> {
    target: &'a Target,
    name: &'static str,
    /// How many neighbouring results a thread gives to `finish` at a time.
    pub width: usize,
    pub directives: &'static str,
    /// Functions that come before the template.
    pub code: String,
    options: serde_json::Map<String, serde_json::Value>,
    vectors: Vec<(String, [u32; 4])>,
    scalars: Vec<(String, u32)>,
    bindings: Vec<Binding>,
    bytes: u64,
}

impl<'a> Kernel<'a> {
    pub fn new(name: &'static str, width: usize, target: &'a Target) -> Self {
        let (code, options, vectors, scalars, bindings) = Default::default();
        let mut kernel =
            Self { target, name, width, directives: "", code, options, vectors, scalars, bindings, bytes: 0 };
        kernel.option("width", width).option("moves_pairs", target.moves_pairs);
        kernel
    }

    /// A value that the template sees. Each different one costs a pipeline.
    pub fn option(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        self.options.insert(name.to_owned(), serde_json::json!(value));
        self
    }

    /// A run-time `u32`. A negative step wraps round.
    pub fn param(&mut self, name: &str, value: usize) -> &mut Self {
        self.scalars.push((name.to_owned(), value as u32));
        self
    }

    /// Four run-time steps.
    pub fn steps(&mut self, name: &str, steps: [isize; 4]) -> &mut Self {
        self.vectors.push((name.to_owned(), steps.map(|step| step as u32)));
        self
    }

    /// A run-time divisor, in the form that `shared/divide.wgsl` takes.
    pub fn divisor(&mut self, name: &str, value: usize) -> &mut Self {
        let value = value.max(1) as u64;
        let shift = value.next_power_of_two().ilog2();
        let reciprocal = ((1u64 << (31 + shift)) / value + 1) as u32;
        self.vectors.push((name.to_owned(), [value as u32, reciprocal >> 16, reciprocal & 0xffff, shift]));
        self
    }

    /// Declares `fn name(ix)`, which reads `width` values from index `ix`, a multiple of `width`.
    pub fn input(&mut self, name: &str, place: &Place, width: usize) -> &mut Self {
        let result = type_name(place.element, width);
        let (parts, is_paired) = self.access(name, place, width, false);
        let value =
            if is_paired { format!("bitcast<{result}>(split_{width}({}))", parts[0]) } else { parts.join(", ") };
        let _ = writeln!(self.code, "fn {name}(ix: u32) -> {result} {{ return {result}({value}); }}");
        self
    }

    /// Declares `fn set_name(ix, value)`, the counterpart of [`input`](Self::input), for a `width` of 1 or 4.
    pub fn output(&mut self, name: &str, place: &Place, width: usize) -> &mut Self {
        let (parts, is_paired) = self.access(name, place, width, true);
        let stores: String = match &parts[..] {
            [whole] if is_paired => format!("{whole} = join_4(bitcast<vec4u>(value)); "),
            [whole] => format!("{whole} = value; "),
            parts => parts.iter().enumerate().map(|(i, part)| format!("{part} = value[{i}]; ")).collect(),
        };
        let _ = writeln!(self.code, "fn set_{name}(ix: u32, value: {}) {{ {stores}}}", type_name(place.element, width));
        self
    }

    /// The array elements that hold `width` values from `ix`: one vector where the place is aligned. Also whether
    /// that vector holds them in pairs, as `shared/pairs.wgsl` describes.
    fn access(&mut self, name: &str, place: &Place, width: usize, written: bool) -> (Vec<String>, bool) {
        let stored_width = if place.offset.is_multiple_of(width) { width } else { 1 };
        let is_paired = self.target.moves_pairs && stored_width > 1;
        let element_type = match stored_width {
            2 if is_paired => "u64",
            4 if is_paired => "vec2<u64>",
            _ => type_name(place.element, stored_width),
        };
        let known = self.bindings.iter().position(|b| b.buffer == place.buffer && b.element_type == element_type);
        let index = known.unwrap_or_else(|| {
            self.bindings.push(Binding { buffer: place.buffer.clone(), element_type, written });
            self.bindings.len() - 1
        });
        self.bindings[index].written |= written;
        self.bytes += 4 * place.len as u64;
        self.param(&format!("{name}_offset"), place.offset);
        let element =
            |first: usize| format!("buffer_{index}[(params.{name}_offset + ix + {first}u) / {stored_width}u]");
        ((0..width).step_by(stored_width).map(element).collect(), is_paired)
    }

    /// The dispatch of a template that includes `shared/each_value.wgsl`, for `len` results.
    pub fn for_each_value(mut self, label: String, len: usize) -> Result<Dispatch> {
        let target = self.target;
        let (threads, group_size) = (len / self.width, if target.is_software { 64 } else { 256 });
        self.option("group_size", group_size).param("threads", threads);
        self.dispatch(label, threads.div_ceil(group_size), 1)
    }

    /// The dispatch of at least `groups` workgroups in each of `layers`.
    pub fn dispatch(mut self, label: String, groups: usize, layers: usize) -> Result<Dispatch> {
        let target = self.target;
        let grid_height = groups.div_ceil(target.max_workgroups).max(1);
        let grid_width = groups.div_ceil(grid_height);
        if grid_height.max(layers) > target.max_workgroups || self.bindings.len() > target.max_bindings {
            return Err(Error::Limit(format!("{label} needs more workgroups or buffers than this adapter allows")));
        }
        self.param("grid_width", grid_width);

        let mut declarations = format!("{}struct Params {{\n", self.directives);
        declarations.extend(self.vectors.iter().map(|(name, _)| format!("    {name}: vec4u,\n")));
        declarations.extend(self.scalars.iter().map(|(name, _)| format!("    {name}: u32,\n")));
        declarations.push_str("}\n@group(0) @binding(0) var<uniform> params: Params;\n");
        for (index, Binding { buffer, element_type, .. }) in self.bindings.iter().enumerate() {
            // wgpu does not let one dispatch bind a buffer both ways.
            let written = self.bindings.iter().any(|other| other.written && other.buffer == *buffer);
            let (slot, access) = (index + 1, if written { "read_write" } else { "read" });
            let _ = writeln!(
                declarations,
                "@group(0) @binding({slot}) var<storage, {access}> buffer_{index}: array<{element_type}>;"
            );
        }
        declarations.push_str(&self.code);

        Ok(Dispatch {
            label,
            shader: Shader { kernel: self.name, options: self.options, declarations },
            params: self.vectors.iter().flat_map(|entry| entry.1).chain(self.scalars.iter().map(|s| s.1)).collect(),
            buffers: self.bindings.into_iter().map(|binding| binding.buffer).collect(),
            workgroups: [grid_width, grid_height, layers].map(|extent| extent as u32),
            flops: 0,
            bytes: self.bytes,
            product: None,
        })
    }
}
