//! The library's calls as JavaScript sees them. `lib/` wraps these in the package's own classes.

mod data;
mod network;
mod training;

use autoenc::Gpu;
use autoenc::gpu::GpuOptions;
use wasm_bindgen::prelude::*;

type Result<T> = std::result::Result<T, JsError>;

#[wasm_bindgen]
pub struct Device(Gpu);

#[wasm_bindgen]
impl Device {
    pub async fn open(memory_limit: Option<f64>) -> Result<Device> {
        let gpu = Gpu::open_async(&GpuOptions::default()).await?;
        gpu.destroy_dropped_buffers();
        Ok(Self(memory_limit.map_or(gpu.clone(), |bytes| gpu.with_memory_limit(bytes as u64))))
    }

    #[wasm_bindgen(js_name = isSoftware)]
    pub fn is_software(&self) -> bool {
        self.0.target().is_software
    }

    pub fn destroy(&self) {
        self.0.device().destroy();
    }
}

/// A panic would leave its call's promise pending for ever, so `report` is told of it.
#[wasm_bindgen(js_name = onPanic)]
pub fn on_panic(#[wasm_bindgen(unchecked_param_type = "(message: string) => void")] report: js_sys::Function) {
    std::panic::set_hook(Box::new(move |panic| drop(report.call1(&JsValue::NULL, &panic.to_string().into()))));
}
