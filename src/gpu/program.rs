//! A plan bound to pipelines and buffers, ready to be recorded any number of times.

use std::num::NonZeroU64;
use std::ops::Range;

use wgpu::BufferUsages;

use super::{Allocation, CommandEncoder, Gpu, Recorder, block_on};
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
        self.record_range(recorder, 0..self.launches.len());
    }

    /// Likewise for some of its dispatches.
    pub(crate) fn record_range(&self, recorder: &mut Recorder, dispatches: Range<usize>) {
        self.launches[dispatches].iter().for_each(|launch| launch.record(recorder.pass()));
    }

    /// Whether it is too much work for one submission.
    pub(crate) fn is_long(&self) -> bool {
        self.plan.work() > self.gpu.target().max_work
    }

    /// Records one run, and if it [is long](Self::is_long) submits all but the last part, lest the driver reset.
    /// Other threads' work may come between the parts, so such a program must not share its scratch buffers.
    pub(crate) fn record_in_parts(&self, recorder: &mut Recorder) {
        let mut work = 0;
        for (launch, dispatch) in self.launches.iter().zip(&self.plan.dispatches) {
            if work > 0 && work + dispatch.work() > self.gpu.target().max_work {
                let fresh = self.gpu.device().create_command_encoder(&Default::default());
                self.gpu.queue().submit([std::mem::replace(recorder.encoder(), fresh).finish()]);
                work = 0;
            }
            work += dispatch.work();
            launch.record(recorder.pass());
        }
    }

    /// Runs it once and waits.
    pub fn run(&self) -> Result<()> {
        block_on(self.run_async())
    }

    /// [`run`](Self::run) without blocking.
    pub async fn run_async(&self) -> Result<()> {
        let record = |encoder: &mut CommandEncoder| {
            self.record(encoder);
            Ok(())
        };
        self.gpu.run_async(record).await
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::Memory;
    use crate::graph::Graph;

    #[test]
    fn a_long_program_submits_all_but_its_last_part_while_it_is_recorded() {
        let (gpu, graph) = (Gpu::new().unwrap().retarget(|target| target.max_work = 1), Graph::new());
        let first = graph.variable("x", [4]) + 1.0;
        first.output("first");
        first.sum().output("last");
        let mut memory = Memory::new(&gpu);
        let program = memory.compile(&graph).unwrap();
        let read = |name| memory.read::<f32>(name).unwrap()[0];
        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        program.record_in_parts(&mut Recorder::new(&mut encoder));
        assert_eq!((program.is_long(), read("first"), read("last")), (true, 1.0, 0.0));
        gpu.queue().submit([encoder.finish()]);
        assert_eq!(read("last"), 4.0);
    }
}
