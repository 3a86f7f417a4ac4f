//! `cargo bench`: what noise and an L1 penalty add to a step, and steps of CD-1 and top-k beside dense ones of their size.

use autoenc::bench::{Measurement, Mode, Workload};
use autoenc::gpu::Gpu;
use autoenc::recipe::Recipe;
use autoenc::{Error, Result};

/// The workloads take turns this often, so that a change in the machine's speed meets them all.
const TURNS: usize = 3;
/// The first layer of `deep` and its mirror image, at the same batch size.
const ONE_LAYER: &str = "[model]\ninput = [784]\nencoder = [{ type = 'dense', units = 1000, activation = 'sigmoid' }]\n\
                         [train]\nloss = 'bce'\nbatch_size = 256";
/// A dictionary for sentence embeddings, and a dense autoencoder of the same width.
const WIDE: [&str; 2] = ["model.input=[384]", "model.encoder.0.units=8192"];
const DENSE_TWIN: [&str; 2] = ["revival=0", "model.encoder=[{type='dense',units=1,activation='relu'}]"];

fn changed(mut recipe: Recipe, changes: &[&str]) -> Result<Recipe> {
    recipe.set_all(changes).map(|()| recipe)
}

fn main() -> Result<()> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.summary());
    let (deep, one_layer) = (Recipe::built_in("deep")?, Recipe::from_toml(ONE_LAYER)?);
    let top_k = Recipe::built_in("top-k")?;
    let with_noise = |noise| changed(deep.clone(), &[noise, "l1=0.01"]);
    let workloads = [
        Workload::new("deep", deep.clone(), Mode::Training)?,
        Workload::new("deep, masking and L1,", with_noise("noise={type='mask',rate=0.3}")?, Mode::Training)?,
        Workload::new("deep, Gaussian noise and L1,", with_noise("noise={type='gaussian',std=0.3}")?, Mode::Training)?,
        Workload::new("784-1000-784", one_layer.clone(), Mode::Training)?,
        Workload::new("784-1000 CD-1", changed(one_layer, &["pretrain.method=rbm"])?, Mode::Pretraining)?,
        Workload::new("384-8192-384, top 32,", changed(top_k.clone(), &WIDE)?, Mode::Training)?,
        Workload::new("384-8192-384", changed(changed(top_k, &DENSE_TWIN)?, &WIDE)?, Mode::Training)?,
    ];

    let steps = if gpu.target().is_software { 10 } else { 500 };
    let mut turns: [Vec<Measurement>; 7] = Default::default();
    for _ in 0..TURNS {
        for (workload, times) in workloads.iter().zip(&mut turns) {
            times.extend(workload.time(&gpu, steps, false)?.measurements);
        }
    }
    let middle = turns.map(|mut times| {
        times.sort_by(|a, b| a.median_ms.total_cmp(&b.median_ms));
        times.swap_remove(TURNS / 2)
    });
    let rate = |time: &Measurement| time.gflops.ok_or_else(|| Error::Report(format!("{} has no products", time.name)));
    for time in &middle {
        println!("{:56} {:9.3} ms {:8.1} GFLOP/s", time.name, time.median_ms, rate(time)?);
    }
    let [plain, masked, gaussian, dense, contrastive, sparse, wide] = &middle;
    let [masked, gaussian] = [masked, gaussian].map(|time| 100.0 * (time.median_ms / plain.median_ms - 1.0));
    println!("Noise and L1 add {masked:.1}% with masking, and {gaussian:.1}% with Gaussian noise.");
    println!("CD-1 reaches {:.0}% of the dense step's GFLOP/s.", 100.0 * rate(contrastive)? / rate(dense)?);
    println!("A top-k step takes {:.0}% of the time of a dense one.", 100.0 * sparse.median_ms / wide.median_ms);
    Ok(())
}
