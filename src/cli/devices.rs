//! `autoenc devices`.

use crate::Result;
use indicatif::HumanBytes;

use super::console::Console;
use super::text::columns;

pub fn run(console: &Console) -> Result<()> {
    let adapters = crate::gpu::adapters()?;
    let mut rows = vec![["", "name", "kind", "back end", "driver", "largest tensor", "kernels"].map(String::from)];
    rows.extend(adapters.iter().cloned().enumerate().map(|(number, adapter)| {
        let (largest, kernels) = (HumanBytes(adapter.max_buffer_bytes).to_string(), adapter.inner_loops.join(", "));
        [number.to_string(), adapter.name, adapter.kind, adapter.backend, adapter.driver, largest, kernels]
    }));
    console.answer(&serde_json::json!({ "adapters": adapters }), &columns(&rows))
}
