//! Assembles one dispatch: a template's options, its parameters, and the tensors that it reads and writes.

use std::fmt::Write;

use serde::Serialize;

use super::access::{self, Access, Direction, Place};
use super::{Dispatch, InnerLoop, Shader, Target};
use crate::{Error, Result};

/// The threads of a workgroup on a GPU, where nothing speaks for another number.
pub(super) const GROUP_SIZE: usize = 256;

/// A number that a template reads through a function, so that it can be a constant or a parameter.
#[derive(Clone, Copy, Debug)]
pub(super) enum Number {
    /// Part of the code. A negative one wraps round.
    Constant(isize),
    /// A run-time value, which costs no pipeline when it changes.
    Parameter(isize),
}

pub(super) struct Kernel<'a> {
    pub target: &'a Target,
    name: &'static str,
    /// How many neighbouring results a thread gives to `finish` at a time.
    pub width: usize,
    /// Functions that come before the template.
    pub code: String,
    /// What a template adds to its workgroup's layer.
    pub first_layer: usize,
    options: serde_json::Map<String, serde_json::Value>,
    vectors: Vec<(String, [u32; 4])>,
    scalars: Vec<(String, u32)>,
    accesses: Vec<Access>,
    uses_matrices: bool,
}

impl<'a> Kernel<'a> {
    pub fn new(name: &'static str, width: usize, target: &'a Target) -> Self {
        let (code, first_layer, options, vectors, scalars, accesses, uses_matrices) = Default::default();
        let mut kernel =
            Self { target, name, width, code, first_layer, options, vectors, scalars, accesses, uses_matrices };
        kernel.option("width", width).option("moves_pairs", target.moves_pairs);
        kernel
    }

    /// A value that the template sees. Each different one costs a pipeline.
    pub fn option(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        self.options.insert(name.to_owned(), serde_json::json!(value));
        self
    }

    /// Tells the template which inner loop to use, and the side of any cooperative matrices.
    pub fn inner_loop(&mut self, inner_loop: InnerLoop) -> &mut Self {
        if let InnerLoop::Cooperative(cores) = inner_loop {
            self.uses_matrices = true;
            self.option("side", cores.side);
        }
        self.option("inner_loop", inner_loop.name())
    }

    /// A run-time `u32`. A negative step wraps round.
    pub fn param(&mut self, name: &str, value: usize) -> &mut Self {
        self.scalars.push((name.to_owned(), value as u32));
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

    /// A channel count or part of a window's geometry. A GPU gains from a constant; a software driver loses more by
    /// compiling for each layer.
    pub fn geometry(&self, value: isize) -> Number {
        if self.target.is_software { Number::Parameter(value) } else { Number::Constant(value) }
    }

    /// Declares `fn name()`, which gives one number or a vector of them.
    pub fn numbers<const N: usize>(&mut self, name: &str, numbers: [Number; N]) -> &mut Self {
        let parts = Vec::from_iter(numbers.into_iter().enumerate().map(|(index, number)| match number {
            Number::Constant(value) => format!("{}u", value as u32),
            Number::Parameter(value) => {
                self.param(&format!("{name}_{index}"), value as usize);
                format!("params.{name}_{index}")
            }
        }));
        let result = if N == 1 { "u32".to_owned() } else { format!("vec{N}u") };
        let _ = writeln!(self.code, "fn {name}() -> {result} {{ return {result}({}); }}", parts.join(", "));
        self
    }

    /// Declares `fn name()` for a divisor, and `fn over_name(n)`, which divides four numbers by it.
    pub fn extent(&mut self, name: &str, extent: Number) -> &mut Self {
        let (value, quotient) = match extent {
            Number::Constant(value) => (format!("{}u", value.max(1)), format!("n / {}u", value.max(1))),
            Number::Parameter(value) => {
                self.divisor(name, value as usize);
                (format!("params.{name}.x"), format!("quotient4(n, params.{name})"))
            }
        };
        let _ = writeln!(self.code, "fn {name}() -> u32 {{ return {value}; }}");
        let _ = writeln!(self.code, "fn over_{name}(n: vec4u) -> vec4u {{ return {quotient}; }}");
        self
    }

    /// Declares `fn name(ix)`, which reads `width` values from index `ix`, a multiple of `width`.
    pub fn input(&mut self, name: &str, place: &Place, width: usize) -> &mut Self {
        self.access(name, place, width, Direction::Read)
    }

    /// Declares `fn set_name(ix, value)`, the counterpart of [`input`](Self::input), for a `width` of 1 or 4.
    pub fn output(&mut self, name: &str, place: &Place, width: usize) -> &mut Self {
        self.access(name, place, width, Direction::Write)
    }

    pub fn access(&mut self, name: &str, place: &Place, width: usize, direction: Direction) -> &mut Self {
        self.accesses.push(Access { name: name.to_owned(), place: place.clone(), width, direction });
        self.param(&format!("{name}_offset"), place.offset)
    }

    /// The dispatch of a template that includes `shared/each_value.wgsl`, for `len` results.
    pub fn for_each_value(mut self, label: String, len: usize) -> Result<Dispatch> {
        let (threads, group_size) = (len / self.width, if self.target.is_software { 64 } else { GROUP_SIZE });
        self.option("group_size", group_size).param("threads", threads);
        self.dispatch(label, threads.div_ceil(group_size), 1)
    }

    /// The dispatch of at least `groups` workgroups in each of `layers`.
    pub fn dispatch(mut self, label: String, groups: usize, layers: usize) -> Result<Dispatch> {
        let target = self.target;
        let (buffers, accesses) = access::declare(&self.accesses, target);
        let grid_height = groups.div_ceil(target.max_workgroups).max(1);
        let grid_width = groups.div_ceil(grid_height);
        if grid_height.max(layers) > target.max_workgroups || buffers.len() > target.max_bindings {
            return Err(Error::Limit(format!("{label} needs more workgroups or buffers than this adapter allows")));
        }
        let uses_half = self.uses_matrices || self.accesses.iter().any(|access| access.place.is_half);
        let first_layer = self.first_layer;
        self.param("grid_width", grid_width).option("uses_half", uses_half);
        // `Dispatch::part` relies on these being the last two parameters.
        self.param("first_group", 0).param("first_layer", first_layer);
        self.option("converts_to_nearest", target.converts_to_nearest);

        let directives = [(uses_half, "enable f16;\n"), (self.uses_matrices, "enable wgpu_cooperative_matrix;\n")];
        let mut declarations: String =
            directives.into_iter().filter_map(|(is_on, line)| is_on.then_some(line)).collect();
        declarations.push_str("struct Params {\n");
        declarations.extend(self.vectors.iter().map(|(name, _)| format!("    {name}: vec4u,\n")));
        declarations.extend(self.scalars.iter().map(|(name, _)| format!("    {name}: u32,\n")));
        declarations.extend(["}\n@group(0) @binding(0) var<uniform> params: Params;\n", &accesses, &self.code]);

        Ok(Dispatch {
            label,
            shader: Shader { kernel: self.name, options: self.options, declarations },
            params: self.vectors.iter().flat_map(|entry| entry.1).chain(self.scalars.iter().map(|s| s.1)).collect(),
            buffers,
            workgroups: [grid_width, grid_height, layers].map(|extent| extent as u32),
            flops: 0,
            bytes: self.accesses.iter().map(|access| access.place.bytes() as u64).sum(),
            product: None,
        })
    }
}
