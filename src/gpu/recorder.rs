//! Recording dispatches in as few compute passes as can be.

use wgpu::{CommandEncoder, ComputePass};

/// Keeps a compute pass open until something else needs the encoder.
///
/// wgpu makes two command buffers of each pass, and Metal loses the device beyond 4,096 that are not yet submitted.
pub(crate) struct Recorder<'a> {
    pass: Option<ComputePass<'static>>,
    encoder: &'a mut CommandEncoder,
}

impl<'a> Recorder<'a> {
    pub fn new(encoder: &'a mut CommandEncoder) -> Self {
        Self { pass: None, encoder }
    }

    /// The open pass. Each dispatch in it sees what those before it wrote.
    pub fn pass(&mut self) -> &mut ComputePass<'static> {
        let descriptor = wgpu::ComputePassDescriptor { label: Some("autoenc"), timestamp_writes: None };
        self.pass.get_or_insert_with(|| self.encoder.begin_compute_pass(&descriptor).forget_lifetime())
    }

    /// Ends any open pass.
    pub fn encoder(&mut self) -> &mut CommandEncoder {
        self.pass = None;
        self.encoder
    }
}
