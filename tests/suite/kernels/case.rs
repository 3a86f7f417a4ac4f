//! A graph with its inputs and the results that it should give.

use autoenc::Random;
use autoenc::gpu::{Gpu, Memory};
use autoenc::graph::{Graph, Region, Tensor};
use autoenc::plan::{Plan, Target};

use super::products::Extents;
use crate::device::{checked_gpu, gpu};
use crate::reference::Values;

/// Fills each result's buffer beforehand: it must be gone from the result, and still be there on both sides of it.
const POISON: f32 = -7.7e33;
const GUARD_VALUES: usize = 67;

pub struct Case<'g> {
    pub graph: &'g Graph,
    pub random: Random,
    /// Where in its buffer each tensor made from now on starts.
    pub offset: usize,
    inputs: Vec<(Region, Values)>,
    results: Vec<Expected>,
}

struct Expected {
    name: String,
    region: Region,
    values: Values,
    tolerance: f64,
}

impl<'g> Case<'g> {
    pub fn new(graph: &'g Graph, seed: u64) -> Self {
        Self { graph, random: Random::new(seed, 0), offset: 8, inputs: Vec::new(), results: Vec::new() }
    }

    /// A whole number from `least` to `most`.
    pub fn between(&mut self, least: usize, most: usize) -> usize {
        least + self.random.below(most - least + 1)
    }

    pub fn given(&mut self, values: Values) -> (Tensor<'g>, Values) {
        let region = Region { buffer: format!("input {}", self.inputs.len()), offset: self.offset };
        self.inputs.push((region.clone(), values.clone()));
        (self.graph.variable(region, values.dims.clone()), values)
    }

    /// Random eighths in [-1, 1]. f16 holds them and f32 holds their sums of products, so every order of summing, on
    /// every inner loop, gives the same bits.
    pub fn eighths(&mut self, dims: &[usize]) -> (Tensor<'g>, Values) {
        let values = Values::from_fn(dims, |_| self.random.below(17) as f64 / 8.0 - 1.0);
        self.given(values)
    }

    /// Random values in (-1, 1) that use all of f32's bits.
    pub fn floats(&mut self, dims: &[usize]) -> (Tensor<'g>, Values) {
        let values = Values::from_fn(dims, |_| f64::from(2.0 * self.random.uniform() - 1.0));
        self.given(values)
    }

    pub fn expect_exactly(&mut self, name: &str, tensor: Tensor<'g>, values: Values) {
        self.expect_within(0.0, name, tensor, values);
    }

    /// `tolerance` is absolute for values under 1, and relative for the rest.
    pub fn expect_within(&mut self, tolerance: f64, name: &str, tensor: Tensor<'g>, values: Values) {
        self.graph.check().unwrap();
        assert_eq!(tensor.dims(), values.dims, "the shape of {name}");
        let region = Region { buffer: format!("result {}", self.results.len()), offset: self.offset };
        self.graph.variable(region.clone(), tensor.dims()).assign(tensor);
        self.results.push(Expected { name: name.to_owned(), region, values, tolerance });
    }

    pub fn plan(&self, target: &Target) -> Plan {
        Plan::new(self.graph, target).unwrap()
    }

    /// Runs it with NaN round the inputs and in the scratch buffers, and compares every result.
    pub fn check(&self, gpu: &Gpu) {
        assert!(!self.results.is_empty());
        let mut memory = Memory::new(gpu);
        let mut fill = |region: &Region, inside: Vec<f32>, guard: f32| {
            let values = [vec![guard; region.offset], inside, vec![guard; GUARD_VALUES]].concat();
            memory.declare(&region.buffer, values.len()).unwrap();
            memory.write(&region.buffer, &values).unwrap();
        };
        for (region, values) in &self.inputs {
            fill(region, values.data.iter().map(|&value| value as f32).collect(), f32::NAN);
        }
        for result in &self.results {
            fill(&result.region, vec![POISON; result.values.data.len()], POISON);
        }
        let program = memory.compile(self.graph).unwrap();
        memory.poison_scratch().unwrap();
        program.run().unwrap();

        for result in &self.results {
            if let Some(fault) = result.fault(&memory.read(&result.region.buffer).unwrap()) {
                let (name, dims, inner_loop) = (&result.name, &result.values.dims, gpu.target().inner_loop);
                panic!("{name} {dims:?}: {fault}\non {gpu:?} with {inner_loop:?}:\n{}", program.plan());
            }
        }
    }
}

/// Checks what `build` adds at odd extents and at those of vectors, as planned for a CPU and for a GPU.
pub fn check_at_both_widths(build: impl Fn(&mut Case, Extents)) {
    for extents in Extents::BOTH {
        let graph = Graph::new();
        let mut case = Case::new(&graph, 2);
        build(&mut case, extents);
        case.check(&gpu().with_software_rules(extents == Extents::Odd));
        case.check(&checked_gpu().with_software_rules(extents == Extents::Fours));
    }
}

impl Expected {
    fn fault(&self, buffer: &[f32]) -> Option<String> {
        let (before, rest) = buffer.split_at(self.region.offset);
        let (found, after) = rest.split_at(self.values.data.len());
        if before.iter().chain(after).any(|&guard| guard != POISON) {
            return Some("a value outside the result was written".to_owned());
        }
        let agrees = |found: f64, wanted: f64| {
            found == wanted
                || (found.is_nan() && wanted.is_nan())
                || (found - wanted).abs() / wanted.abs().max(1.0) <= self.tolerance
        };
        let at = found.iter().zip(&self.values.data).position(|(&found, &wanted)| !agrees(found.into(), wanted))?;
        Some(format!("value {at} is {}, not {}", found[at], self.values.data[at]))
    }
}
