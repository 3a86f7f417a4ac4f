//! The forward pass as a workload, checked against the host's outputs.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::host::{Network, pixels};
use super::rows::Rows;
use super::runner::{Runner, planned_flops, wrong};
use super::timing::Pace;
use crate::gpu::{Gpu, Memory, Program, StagingRing};
use crate::graph::Graph;
use crate::model::Model;
use crate::network::{DeviceWeights, Feed, Forward, Pass, Tiles, plan_slice, slice_rows};
use crate::nn::Entry;
use crate::plan::Plan;
use crate::recipe::{Architecture, Precision};
use crate::{Result, Shape};

const INPUT: &str = "bench.input";
const OUTPUT: &str = "bench.output";
/// The side of the squares of an output image that are checked.
const PATCH: usize = 12;

pub(super) struct Inference<'a> {
    model: &'a Model,
    /// The model's own, or those for a tile.
    layers: Architecture,
    /// How many tiles an image takes. Each is a row here.
    pub tiles: usize,
    memory: Memory,
    rows: Rows,
    /// The rows of a step.
    total_rows: usize,
    /// A program for a full slice, and one for a shorter last one.
    programs: (Program, Option<Program>),
    steps: Cell<u64>,
    /// For each example, some of the host's output values beside their indices.
    expected: Vec<Vec<(usize, f64)>>,
}

impl<'a> Inference<'a> {
    /// Images go through whole if the device's buffers hold them, and otherwise in the fewest tiles.
    pub fn new(gpu: &Gpu, model: &'a Model, batch_rows: usize) -> Result<Self> {
        let settings = &model.recipe().train;
        let DeviceWeights { mut memory, layout } = DeviceWeights::of(&gpu.with_precision(settings.precision), model)?;
        let target = memory.gpu().target().clone();
        let graph = |layers: &Architecture, rows| {
            let graph = Graph::new();
            let input = Feed::floats(layers.input).batch(&graph, INPUT, rows).values(layers.input);
            let output = Forward::new(layers).reconstruct(&mut Pass::new(&graph, &layout, rows, 0, false), input)?;
            output.channels_first().output(OUTPUT);
            Result::Ok(graph)
        };
        let plan = |layers: &Architecture, rows| plan_slice(&graph(layers, rows)?, rows, &layout, &target);
        let fits = |layers: &Architecture| Plan::unsplit(&graph(layers, 1)?, &target).map(drop);
        let whole = model.architecture();
        let cut = Tiles::cut(whole, Entry::Reconstruct, false, fits)
            .unwrap_or_else(|_| Tiles::whole(whole, Entry::Reconstruct));
        let (layers, tiles) = (cut.layers, cut.tiles.len());

        let total_rows = batch_rows.saturating_mul(tiles);
        let full_rows = slice_rows(total_rows, &target, |rows| plan(&layers, rows))?;
        let mut load = |rows| memory.load(plan(&layers, rows)?);
        let short_rows = Some(total_rows % full_rows).filter(|&rows| rows > 0);
        let programs = (load(full_rows)?, short_rows.map(load).transpose()?);
        let rows = Rows::new(&layers, &[layers.input], full_rows, settings.seed)?;
        memory.write(INPUT, &rows.values(0))?;
        Ok(Self { model, layers, tiles, memory, rows, total_rows, programs, steps: Cell::new(0), expected: Vec::new() })
    }

    /// The seconds of a step in each round, from an array on the host to an array on the host.
    pub fn time_round_trips(&self, pace: Pace) -> Result<Vec<f64>> {
        let (input, full_rows) = (self.rows.values(0), self.rows.order.len());
        let [row_bytes, row_values] = [4 * self.layers.input.values(), self.layers.output().values()];
        let mut ring = StagingRing::new(self.memory.gpu(), full_rows * row_bytes, full_rows * row_values)?;
        // Only an upload can now make the results right.
        self.poison(INPUT, input.len())?;
        let mut latest = Vec::new();
        let seconds = pace.time(|steps| {
            for _ in 0..steps {
                for (rows, program) in self.slice_programs() {
                    ring.send(&bytemuck::cast_slice(&input)[..rows * row_bytes], |load| {
                        load.take(&self.memory, INPUT, rows * row_bytes)?;
                        program.record(load.encoder);
                        load.give(&self.memory, OUTPUT, rows * row_values)
                    })?;
                }
                latest = ring.receive()?;
            }
            Ok(())
        })?;
        self.compare(&latest).map(|_| seconds)
    }

    /// Each slice's rows and program.
    fn slice_programs(&self) -> impl Iterator<Item = (usize, &Program)> {
        let ((full, short), rows) = (&self.programs, self.rows.order.len());
        let short = short.as_ref().map(|short| (self.total_rows % rows, short));
        std::iter::repeat_n((rows, full), self.total_rows / rows).chain(short)
    }

    fn poison(&self, name: &str, len: usize) -> Result<()> {
        self.memory.write(name, &vec![f32::NAN; len])
    }

    /// Refuses `outputs` that are not all finite, or too far from the host's. Returns their PSNR in decibels.
    fn compare(&self, outputs: &[f32]) -> Result<f64> {
        let gpu = self.memory.gpu();
        if let Some(at) = outputs.iter().position(|value| !value.is_finite()) {
            return Err(wrong(gpu, format_args!("output {at} is not finite")));
        }
        let rows = outputs.chunks_exact(self.layers.output().values()).zip(&self.rows.order);
        let pairs = rows.flat_map(|(row, &example)| {
            self.expected.get(example).into_iter().flatten().map(|&(at, wanted)| (f64::from(row[at]), wanted))
        });
        let (mut count, mut squares, mut peak, mut worst) = (0.0, 0.0, 0f64, (0f64, 0f64));
        for (got, wanted) in pairs {
            (count, squares, peak) = (count + 1.0, squares + (got - wanted).powi(2), peak.max(wanted.abs()));
            if (got - wanted).abs() > (worst.0 - worst.1).abs() {
                worst = (got, wanted);
            }
        }
        let decibels = if squares == 0.0 { f64::INFINITY } else { 10.0 * (peak * peak * count / squares).log10() };
        let (least, (got, wanted)) = (self.least_decibels(), worst);
        if decibels >= least {
            return Ok(decibels);
        }
        Err(wrong(
            gpu,
            format_args!(
                "its outputs match the host's to {decibels:.0} dB, not {least}; one is {got:.6} for {wanted:.6}"
            ),
        ))
    }

    fn least_decibels(&self) -> f64 {
        // Rounding can pick another of two nearly equal maxima, and unpooling then puts the value somewhere else.
        let unpools = self.layers.stages.iter().any(|stage| stage.kind == "unpool");
        match (self.model.recipe().train.precision, unpools) {
            (Precision::F32, false) => 80.0,
            (Precision::F16, false) => 50.0,
            (Precision::F32, true) => 40.0,
            (Precision::F16, true) => 25.0,
        }
    }
}

impl Runner for Inference<'_> {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn slices(&self) -> Result<Vec<Vec<&Program>>> {
        Ok(self.slice_programs().map(|(_, program)| vec![program]).collect())
    }

    fn steps(&self) -> &Cell<u64> {
        &self.steps
    }

    fn check_first_step(&mut self) -> Result<String> {
        let network = Network::new(&self.layers, self.model.weights())?;
        if let Some(network) = &network {
            let outputs = |(input, _)| network.outputs(input, sampled_pixels(self.layers.output()));
            self.expected = self.rows.examples().map(outputs).collect();
        }
        let outputs = self.memory.read(OUTPUT)?;
        let decibels = self.compare(&outputs)?;
        // Later steps must write them again.
        self.poison(OUTPUT, outputs.len())?;
        Ok(match network {
            Some(_) => format!("outputs match the host's to {decibels:.0} dB"),
            None => "outputs are finite; the host cannot compute these layers, so they are not compared".into(),
        })
    }

    fn check_later_steps(&self) -> Result<()> {
        self.compare(&self.memory.read(OUTPUT)?).map(drop)
    }

    /// What tiles compute twice, where they overlap, counts once.
    fn flops(&self) -> Result<u64> {
        let (whole, computed) = (pixels(self.model.architecture().input), self.tiles * pixels(self.layers.input));
        Ok((u128::from(planned_flops(&self.slices()?)) * whole as u128 / computed as u128) as u64)
    }
}

/// Squares in the first corner, the middle and the last corner.
fn sampled_pixels(output: Shape) -> BTreeSet<usize> {
    let [height, width] = output.size().unwrap_or([1; 2]);
    let span = |length: usize, halves: usize| (length.saturating_sub(PATCH) * halves / 2..length).take(PATCH);
    (0..=2).flat_map(|at| span(height, at).flat_map(move |y| span(width, at).map(move |x| y * width + x))).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::recipe::{Layer, Recipe};

    pub fn tiny_model() -> Model {
        Model::new(Recipe::new([Layer::dense(6)]), Shape::Features(20)).unwrap()
    }

    #[test]
    fn a_step_that_was_dropped_or_is_slightly_wrong_is_refused() {
        let model = tiny_model();
        let mut runner = Inference::new(&Gpu::new().unwrap(), &model, 3).unwrap();
        assert!(runner.check_first_step().unwrap_err().to_string().contains("wrong results"));
        runner.run(1).unwrap();
        let mut outputs = runner.memory.read::<f32>(OUTPUT).unwrap();
        runner.check_first_step().unwrap();
        assert!(runner.check_later_steps().unwrap_err().to_string().contains("not finite"));
        outputs[59] += 0.01;
        assert!(runner.compare(&outputs).unwrap_err().to_string().contains("not 80"));
    }
}
