//! `cargo bench`: the 1024-cubed product on each inner loop, beside a kernel that computes one result a thread.

use autoenc::bench::{plain_product, square_product};
use autoenc::gpu::Gpu;

const SIDE: u16 = 1024;

fn main() -> autoenc::Result<()> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.summary());
    let plain = plain_product(&gpu, SIDE)?;
    let mut rows = vec![("one result a thread", plain.clone())];
    for inner_loop in gpu.inner_loops() {
        rows.push((inner_loop.name(), square_product(&gpu.with_inner_loop(inner_loop.name())?, SIDE)?));
    }
    for (name, time) in rows {
        let (ms, gflops, ratio) = (time.median_ms, time.gflops.unwrap_or_default(), plain.median_ms / time.median_ms);
        println!("{SIDE}³ {name:20} {ms:9.2} ms {gflops:8.1} GFLOP/s {ratio:6.1}x");
    }
    Ok(())
}
