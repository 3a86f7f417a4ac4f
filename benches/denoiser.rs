//! An imported denoiser from texture to texture at 1080p: `cargo bench --bench denoiser -- FILE.tza`.

use autoenc::gpu::Precision;
use autoenc::{Gpu, Model, Result};

fn main() -> Result<()> {
    let Some(source) = std::env::args().skip(1).find(|argument| !argument.starts_with("--")) else {
        println!("Give a .tza file of Open Image Denoise.");
        return Ok(());
    };
    let (gpu, model) = (Gpu::new()?, Model::import(source)?);
    for precision in [Precision::F32, Precision::F16] {
        let frame = autoenc::bench::time_denoiser(&gpu.with_precision(precision), &model, [1080, 1920])?;
        let (time, share) = (frame.median_ms, 100.0 * frame.conversion_share.unwrap_or(f64::NAN));
        println!("{precision:?}, {}: {time:.1} ms, {share:.1}% of it in input, exposure and output", frame.name);
    }
    Ok(())
}
