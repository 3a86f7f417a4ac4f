//! Recording dispatches in as few compute passes as can be.

use wgpu::{CommandEncoder, ComputePass, ComputePassTimestampWrites, RenderPass};

const LABEL: Option<&str> = Some("autoenc");

/// Where a host wants the times at which a call's work begins and ends.
#[derive(Clone, Debug)]
pub(crate) struct Timestamps {
    query_set: wgpu::QuerySet,
    beginning: Option<u32>,
    end: Option<u32>,
}

impl From<&ComputePassTimestampWrites<'_>> for Timestamps {
    fn from(writes: &ComputePassTimestampWrites) -> Self {
        let (beginning, end) = (writes.beginning_of_pass_write_index, writes.end_of_pass_write_index);
        Self { query_set: writes.query_set.clone(), beginning, end }
    }
}

/// Keeps a compute pass open until something else needs the encoder.
///
/// wgpu makes two command buffers of each pass, and Metal loses the device beyond 4,096 that are not yet submitted.
pub(crate) struct Recorder<'a> {
    pass: Option<ComputePass<'static>>,
    encoder: &'a mut CommandEncoder,
    timestamps: Option<Timestamps>,
}

impl<'a> Recorder<'a> {
    pub fn new(encoder: &'a mut CommandEncoder) -> Self {
        Self::timed(encoder, None)
    }

    pub fn timed(encoder: &'a mut CommandEncoder, timestamps: Option<&Timestamps>) -> Self {
        Self { pass: None, encoder, timestamps: timestamps.cloned() }
    }

    /// The open pass. Each dispatch in it sees what those before it wrote.
    pub fn pass(&mut self) -> &mut ComputePass<'static> {
        self.pass.get_or_insert_with(|| {
            let timestamp_writes = next_writes(&mut self.timestamps);
            let descriptor = wgpu::ComputePassDescriptor { label: LABEL, timestamp_writes };
            self.encoder.begin_compute_pass(&descriptor).forget_lifetime()
        })
    }

    /// A pass that draws over the colours or depths in `view`.
    pub fn render_pass(&mut self, view: &wgpu::TextureView) -> RenderPass<'_> {
        self.pass = None;
        let is_depth = view.texture().format().has_depth_aspect();
        let colour =
            [Some(wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops: kept() })];
        let depth = wgpu::RenderPassDepthStencilAttachment { view, depth_ops: Some(kept()), stencil_ops: None };
        let timestamp_writes = next_writes(&mut self.timestamps).map(|writes| wgpu::RenderPassTimestampWrites {
            query_set: writes.query_set,
            beginning_of_pass_write_index: writes.beginning_of_pass_write_index,
            end_of_pass_write_index: writes.end_of_pass_write_index,
        });
        self.encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            label: LABEL,
            color_attachments: if is_depth { &[] } else { &colour },
            depth_stencil_attachment: is_depth.then_some(depth),
            timestamp_writes,
            ..Default::default()
        })
    }

    /// Ends any open pass.
    pub fn encoder(&mut self) -> &mut CommandEncoder {
        self.pass = None;
        self.encoder
    }
}

fn kept<T>() -> wgpu::Operations<T> {
    wgpu::Operations { load: wgpu::LoadOp::Load, store: wgpu::StoreOp::Store }
}

/// Only the first pass writes the beginning. Every pass writes the end, so the last one's stays.
fn next_writes(timestamps: &mut Option<Timestamps>) -> Option<ComputePassTimestampWrites<'_>> {
    let Timestamps { query_set, beginning, end } = timestamps.as_mut()?;
    beginning.or(*end).map(|_| ComputePassTimestampWrites {
        query_set,
        beginning_of_pass_write_index: beginning.take(),
        end_of_pass_write_index: *end,
    })
}
