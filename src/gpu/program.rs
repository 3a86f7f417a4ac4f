//! A plan bound to pipelines and buffers, ready to be recorded any number of times.

use std::num::NonZeroU64;

use wgpu::BufferUsages;

use super::{Allocation, CommandEncoder, Gpu, Recorder};
use crate::Result;
use crate::plan::Plan;

/// A compiled graph. [`Memory::compile`](super::Memory::compile) makes one.
#[derive(Debug)]
pub struct Program {
    pub(super) gpu: Gpu,
    plan: Plan,
    pub(super) launches: Vec<Launch>,
    /// The bindings keep these alive, so they must stay counted.
    _buffers: Vec<Allocation>,
}

#[derive(Debug)]
pub(super) struct Launch {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    workgroups: [u32; 3],
}

impl Launch {
    pub fn record(&self, pass: &mut wgpu::ComputePass) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(self.workgroups[0], self.workgroups[1], self.workgroups[2]);
    }
}

impl Program {
    /// `buffers` holds each dispatch's storage buffers.
    pub(super) fn new(gpu: &Gpu, plan: Plan, buffers: &[Vec<Allocation>]) -> Result<Self> {
        let shaders: Vec<_> = plan.dispatches.iter().map(|dispatch| &dispatch.shader).collect();
        let pipelines = gpu.shared.pipelines.get(gpu, &shaders)?;
        let (params, stride) = params_buffer(gpu, &plan)?;
        let launch = |index: usize| {
            let own_params =
                wgpu::BufferBinding { buffer: &params, offset: index as u64 * stride, size: NonZeroU64::new(stride) };
            let storage = buffers[index].iter().map(|buffer| buffer.as_entire_binding());
            let resources = std::iter::once(wgpu::BindingResource::Buffer(own_params)).chain(storage);
            let entries: Vec<_> =
                (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
            let (dispatch, pipeline) = (&plan.dispatches[index], &pipelines[index]);
            let descriptor =
                wgpu::BindGroupDescriptor { label: Some(&dispatch.label), layout: &pipeline.layout, entries: &entries };
            let bindings = gpu.device().create_bind_group(&descriptor);
            Launch { pipeline: pipeline.pipeline.clone(), bindings, workgroups: dispatch.workgroups }
        };
        let launches = gpu.guarded("binding buffers", || (0..plan.dispatches.len()).map(launch).collect())?;
        Ok(Self { gpu: gpu.clone(), plan, launches, _buffers: buffers.concat() })
    }

    /// What it runs.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Records one run, as one compute pass. It creates nothing on the device, and neither submits nor waits.
    pub fn record(&self, encoder: &mut CommandEncoder) {
        self.record_in(&mut Recorder::new(encoder));
    }

    /// Records one run in the pass that `recorder` has open.
    pub(crate) fn record_in(&self, recorder: &mut Recorder) {
        self.launches.iter().for_each(|launch| launch.record(recorder.pass()));
    }

    /// Runs it once and waits.
    pub fn run(&self) -> Result<()> {
        self.gpu.run(|encoder| {
            self.record(encoder);
            Ok(())
        })
    }
}

/// All dispatches' parameters in one buffer, and the distance in bytes from one's to the next's.
fn params_buffer(gpu: &Gpu, plan: &Plan) -> Result<(wgpu::Buffer, u64)> {
    let longest = plan.dispatches.iter().map(|dispatch| 4 * dispatch.params.len()).max().unwrap_or(4);
    let stride = longest.next_multiple_of(gpu.shared.abilities.limits.min_uniform_buffer_offset_alignment as usize);
    let mut words = vec![0; stride / 4 * plan.dispatches.len().max(1)];
    for (own, dispatch) in words.chunks_mut(stride / 4).zip(&plan.dispatches) {
        own[..dispatch.params.len()].copy_from_slice(&dispatch.params);
    }
    Ok((gpu.constant_buffer("params", bytemuck::cast_slice(&words), BufferUsages::UNIFORM)?, stride as u64))
}
