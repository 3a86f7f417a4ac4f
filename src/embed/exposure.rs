//! An HDR denoiser's exposure: the host's own, or measured on the whole frame before its tiles run.

use super::conversion::{Conversion, End, check_storage};
use super::kernel::{Kernel, Params, Variant};
use super::view::View;
use super::{Budget, Exposure};
use crate::gpu::{Gpu, Memory, Program, Recorder};
use crate::graph::Graph;
use crate::network::{Autoencoder, Forward, Pass, Tiles};
use crate::nn::{Architecture, Port};
use crate::plan::Plan;
use crate::{Error, Result, Shape};

/// Where the tiles' program finds the exposure.
#[derive(Debug)]
pub(super) struct Meter {
    gpu: Gpu,
    result: wgpu::Buffer,
    /// There is none if the host gave an exposure when it bound the model.
    measuring: Option<Measuring>,
}

#[derive(Debug)]
struct Measuring {
    program: Program,
    /// The frame is read in bands of rows that each fit a buffer, with a launch for each example.
    bands: Vec<(End, Vec<Params>)>,
}

/// A [`Meter`] that is bound to one input.
#[derive(Debug)]
pub(super) enum Metering {
    Given(Kernel),
    Measured(Vec<Conversion>),
}

impl Meter {
    /// For frames like `input`, which go through `fitted`.
    pub fn new(
        network: &Autoencoder,
        memory: &mut Memory,
        fitted: &Architecture,
        input: &View,
        budget: Budget,
    ) -> Result<Self> {
        memory.declare(Tiles::STATISTICS, fitted.shape_at(Port::Statistics).values())?;
        let measuring =
            input.exposure.is_none().then(|| Measuring::new(network, memory, fitted, input.examples, budget));
        let advise = |error| match error {
            Error::Limit(fault) => {
                Error::Limit(format!("to measure the exposure, {fault}; or give the input an exposure"))
            }
            other => other,
        };
        let (gpu, result) = (memory.gpu().clone(), memory.buffer(Tiles::STATISTICS)?.clone());
        Ok(Self { gpu, result, measuring: measuring.transpose().map_err(advise)? })
    }

    pub fn bind(&self, input: &View) -> Result<Metering> {
        let source = match (&input.exposure, &self.measuring) {
            (None, Some(Measuring { bands, .. })) => {
                let gather = |(end, launches): &(End, Vec<_>)| end.gather(input, launches, &Conversion::default());
                return bands.iter().map(gather).collect::<Result<_>>().map(Metering::Measured);
            }
            (None, None) => Err("the first input had an exposure, so this one needs one too".to_owned()),
            (Some(Exposure::Fixed(factor)), _) if factor.is_normal() && *factor > 0.0 => {
                Ok(self.gpu.constant_buffer("exposure", bytemuck::bytes_of(factor), wgpu::BufferUsages::STORAGE)?)
            }
            (Some(Exposure::Fixed(factor)), _) => Err(format!("an exposure must be positive and finite, not {factor}")),
            (Some(Exposure::Buffer(buffer)), _) if buffer.size() == 0 || !buffer.size().is_multiple_of(4) => {
                Err(format!("the exposure buffer's size of {} bytes is no whole number of floats", buffer.size()))
            }
            (Some(Exposure::Buffer(buffer)), _) => Ok(buffer.clone()),
        };
        let source = source.map_err(Error::Data)?;
        check_storage(&self.gpu, "exposure", &source)?;
        let resources = [(1, source.as_entire_binding()), (2, self.result.as_entire_binding())];
        let (variant, launches) = (Variant::default(), [Params::default()]);
        Kernel::new(&self.gpu, "exposure", &variant, &resources, None, &launches, None).map(Metering::Given)
    }

    pub fn record(&self, metering: &Metering, recorder: &mut Recorder, example: usize) {
        match metering {
            Metering::Given(kernel) => kernel.record(recorder, 0),
            Metering::Measured(gathers) => {
                gathers.iter().for_each(|gather| gather.record(recorder, example));
                self.measuring.iter().for_each(|measuring| measuring.program.record_in(recorder));
            }
        }
    }
}

impl Measuring {
    fn new(
        network: &Autoencoder,
        memory: &mut Memory,
        fitted: &Architecture,
        examples: usize,
        budget: Budget,
    ) -> Result<Self> {
        let (layers, weights, graph) = (fitted.unpadded(), network.weights(), Graph::new());
        let ((source, channels), [height, width]) =
            (layers.statistics_source()?, layers.input.size().unwrap_or([1; 2]));
        let band_rows = (weights.gpu().target().max_buffer_values / (width * channels)).max(1);
        let band = |top| (format!("band.{top}"), top, Shape::image(channels, band_rows.min(height - top), width));
        let bands = Vec::from_iter((0..height).step_by(band_rows).map(band));

        let variables = bands.iter().map(|(name, _, shape)| graph.variable(name.as_str(), shape.device_dims(1)));
        let (mut pass, mut forward) = (Pass::new(&graph, &weights.layout, 1, 0, false), Forward::new(&layers));
        if let Some(whole) = variables.reduce(|above, band| above.concat_along(1, band)) {
            forward.set_node(source, whole);
        }
        forward.get(&mut pass, Port::Statistics)?.output(Tiles::STATISTICS);
        pass.finish();
        let plan = budget.admit(Plan::new(&graph, weights.gpu().target())?, weights)?;
        let ends = Vec::from_iter(bands.iter().map(|(name, _, shape)| (name.clone(), shape.values())));
        let program = memory.load_with_ends(plan, &ends)?;

        let transform = &network.model().preprocessing().input;
        let bound = |(name, top, shape): &(String, usize, Shape)| {
            let mut end = End::new(memory, name, *shape, &transform.scales)?;
            end.takes_infinity = transform.takes_non_finite;
            let launch =
                |first_example| Params { corner: [0, *top as u32], first_example, rows: 1, ..Params::default() };
            Ok((end, (0..examples as u32).map(launch).collect()))
        };
        Ok(Self { program, bands: bands.iter().map(bound).collect::<Result<_>>()? })
    }
}
