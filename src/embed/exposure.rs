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

    /// It reuses what it can of an `earlier` one.
    pub fn bind(&self, input: &View, earlier: Option<&Metering>) -> Result<Metering> {
        let (earlier_kernel, earlier_gathers) = match earlier {
            Some(Metering::Given(kernel)) => (Some(kernel), &[][..]),
            Some(Metering::Measured(gathers)) => (None, &gathers[..]),
            None => (None, &[][..]),
        };
        let (mut params, mut resources) = (Params::default(), vec![(2, self.result.as_entire_binding())]);
        let refuse = |fault: String| Err(Error::Data(fault));
        match (&input.exposure, &self.measuring) {
            (None, Some(Measuring { bands, .. })) => {
                let gather = |(index, (end, launches)): (usize, &(End, Vec<_>))| {
                    end.gather(input, launches, earlier_gathers.get(index).unwrap_or(&Conversion::default()))
                };
                return bands.iter().enumerate().map(gather).collect::<Result<_>>().map(Metering::Measured);
            }
            (None, None) => return refuse("the first input had an exposure, so this one needs one too".to_owned()),
            (Some(Exposure::Fixed(factor)), _) if factor.is_normal() && *factor > 0.0 => params.exposure = *factor,
            (Some(Exposure::Fixed(factor)), _) => {
                return refuse(format!("an exposure must be positive and finite, not {factor}"));
            }
            (Some(Exposure::Buffer(buffer)), _) => {
                let size = buffer.size();
                if size == 0 || !size.is_multiple_of(4) {
                    return refuse(format!("the exposure buffer's size of {size} bytes is no whole number of floats"));
                }
                check_storage(&self.gpu, "exposure", buffer)?;
                resources.push((1, buffer.as_entire_binding()));
            }
        }
        let variant = Variant { reads_exposure: resources.len() > 1, ..Variant::default() };
        Kernel::new(&self.gpu, "exposure", &variant, &resources, None, &[params], earlier_kernel).map(Metering::Given)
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
