//! An imported model's decoder beside the `oidn` workload, in GFLOP/s: `cargo bench --bench decoder -- SOURCE [SIDE]`.

use std::time::Instant;

use autoenc::bench::Workload;
use autoenc::nn::Entry;
use autoenc::{Autoencoder, Examples, Gpu, Model, Random, Recipe, Result};

const ROUNDS: usize = 3;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let Some(source) = arguments.next() else {
        println!("Give a diffusers folder or an ONNX file, and the side of the image.");
        return Ok(());
    };
    let (side, gpu) = (arguments.next().and_then(|side| side.parse().ok()).unwrap_or(512), Gpu::new()?);
    let model = Model::import(source)?;
    let (layers, network) = (model.architecture().at([side; 2])?, Autoencoder::new(&gpu, &model)?);
    let mut random = Random::new(0, 0);
    let code = Examples::from_floats(layers.code(), (0..layers.code().values()).map(|_| random.normal()).collect())?;
    let oidn = Workload::new("oidn", Recipe::built_in("oidn")?, autoenc::bench::Mode::Inference)?
        .with_size(Workload::usual_size(&gpu))?;

    // The first call compiles.
    network.decode(&code)?;
    for _ in 0..ROUNDS {
        let start = Instant::now();
        network.decode(&code)?;
        let seconds = start.elapsed().as_secs_f64();
        let (ours, theirs) = (
            2e-9 * layers.multiplications(Entry::Decode) / seconds,
            oidn.time(&gpu, 10, false)?.measurements[0].gflops.unwrap_or(f64::NAN),
        );
        println!("decoder: {seconds:.2} s, {ours:.0} GFLOP/s; oidn: {theirs:.0} GFLOP/s; ratio {:.2}", ours / theirs);
    }
    Ok(())
}
