//! A Rust application in a browser, with a device and textures of its own. `tests/host.test.ts` runs it.

use autoenc::embed::{Budget, Readback, TrainingOptions};
use autoenc::{Autoencoder, Gpu, Model, wgpu};
use wasm_bindgen::prelude::*;
use wgpu::TextureUsages;
use wgpu::util::DeviceExt;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = requestAnimationFrame)]
    fn request_animation_frame(callback: &js_sys::Function);
}

#[wasm_bindgen]
pub struct Host {
    gpu: Gpu,
    network: Autoencoder,
    input: wgpu::Texture,
    output: wgpu::Texture,
}

#[wasm_bindgen]
impl Host {
    /// For a model from colour to colour, and a frame of RGBA `pixels`.
    pub async fn open(model: Vec<u8>, pixels: Vec<u8>, width: u32, height: u32) -> Result<Host, JsError> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let adapter = instance.request_adapter(&Default::default()).await?;
        let (device, queue) = adapter.request_device(&Default::default()).await?;
        let descriptor = wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: wgpu::TextureFormat::Rgba8Unorm,
            usage: TextureUsages::TEXTURE_BINDING | TextureUsages::RENDER_ATTACHMENT | TextureUsages::COPY_SRC,
            view_formats: &[],
        };
        let input = device.create_texture_with_data(&queue, &descriptor, Default::default(), &pixels);
        let gpu = Gpu::from_host(&device, &queue, None)?;
        let network = Autoencoder::new(&gpu, &Model::from_bytes(&model)?)?;
        Ok(Self { gpu, network, input, output: device.create_texture(&descriptor) })
    }

    /// Draws the model's output in one frame, and gives its pixels.
    pub async fn draw(&self) -> Result<Vec<u8>, JsError> {
        let denoiser = self.network.bind_reconstruct(&self.input, &self.output, Budget::default())?;
        self.frame(Readback::of_texture(&self.gpu, &self.output)?, |encoder| denoiser.record(encoder)).await
    }

    /// Trains on the frame, and gives each step's loss.
    pub async fn train(&self, steps: usize) -> Result<Vec<f32>, JsError> {
        let mut training = self.network.bind_training(&self.input, &self.input, TrainingOptions::default())?;
        let losses = training.loss_readback()?;
        let losses = self.frame(losses, |encoder| training.record_steps(encoder, steps)).await?;
        Ok(losses.iter().map(|step| step.loss).collect())
    }

    /// What some calls that block say instead.
    pub fn refusals(&self) -> Result<Vec<String>, JsError> {
        let errors =
            [Gpu::new().err(), self.network.weights().download().err(), self.network.model_readback()?.wait().err()];
        Ok(errors.iter().flatten().map(ToString::to_string).collect())
    }
}

impl Host {
    /// Submits a frame with a copy, and looks for that copy in each later frame.
    async fn frame<T>(
        &self,
        mut readback: Readback<T>,
        record: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<T, JsError> {
        let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
        record(&mut encoder);
        readback.record(&mut encoder);
        self.gpu.queue().submit([encoder.finish()]);
        loop {
            if let Some(copy) = readback.receive()? {
                return Ok(copy);
            }
            let next_frame = js_sys::Promise::new(&mut |resolve, _| request_animation_frame(&resolve));
            let _ = wasm_bindgen_futures::JsFuture::from(next_frame).await;
        }
    }
}
