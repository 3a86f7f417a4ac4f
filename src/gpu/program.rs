//! A plan bound to pipelines and buffers, ready to be recorded any number of times.

use std::num::NonZeroU64;
use std::time::Duration;

use wgpu::BufferUsages;

use super::staging::Staging;
use super::{Allocation, CommandEncoder, Gpu, Recorder};
use crate::plan::Plan;
use crate::{Error, Result};

/// A compiled graph. [`Memory::compile`](super::Memory::compile) makes one.
#[derive(Debug)]
pub struct Program {
    gpu: Gpu,
    plan: Plan,
    launches: Vec<Launch>,
    /// The bindings keep these alive, so they must stay counted.
    _buffers: Vec<Allocation>,
}

#[derive(Debug)]
struct Launch {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    workgroups: [u32; 3],
}

impl Launch {
    fn record(&self, pass: &mut wgpu::ComputePass) {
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

    /// Runs it once, and returns the time that each dispatch took by the device's own clock.
    pub fn profile(&self) -> Result<Vec<Duration>> {
        if !self.gpu.device().features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(Error::Device(format!("{} has no timestamps to profile with", self.gpu.summary().name)));
        }
        let mut times = Vec::new();
        for launches in self.launches.chunks(wgpu::QUERY_SET_MAX_QUERIES as usize / 2) {
            let nanoseconds = |pair: &[u64]| {
                pair[1].saturating_sub(pair[0]) as f64 * f64::from(self.gpu.queue().get_timestamp_period())
            };
            times.extend(
                self.timestamps(launches)?.chunks(2).map(|pair| Duration::from_nanos(nanoseconds(pair) as u64)),
            );
        }
        Ok(times)
    }

    /// The clock before and after each launch, which gets a pass of its own for that.
    fn timestamps(&self, launches: &[Launch]) -> Result<Vec<u64>> {
        let (gpu, count) = (&self.gpu, 2 * launches.len());
        let resolved = gpu.buffer("timestamps", 8 * count, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        let staging = Staging::download(gpu, 8 * count)?;
        let submission = gpu.submit(|encoder| {
            let descriptor =
                wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: count as u32 };
            let query_set = &gpu.device().create_query_set(&descriptor);
            for (index, launch) in (0..).zip(launches) {
                let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                    query_set,
                    beginning_of_pass_write_index: Some(2 * index),
                    end_of_pass_write_index: Some(2 * index + 1),
                });
                launch.record(
                    &mut encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes }),
                );
            }
            encoder.resolve_query_set(query_set, 0..count as u32, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, &staging.buffer, 0, 8 * count as u64);
            Ok(())
        })?;
        staging.start_mapping();
        gpu.wait(submission)?;
        let mut ticks = Vec::new();
        staging.read(count, &mut ticks).map(|()| ticks)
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
