//! The forms that do not block, under an executor that knows nothing of the device.

use autoenc::Error;
use autoenc::gpu::{Gpu, GpuOptions, Memory};
use autoenc::graph::Graph;

use crate::device::Host;

fn run<T>(future: impl Future<Output = T> + Send) -> T {
    pollster::block_on(future)
}

#[test]
fn opening_running_and_reading_complete() {
    let mut memory = Memory::new(&run(Gpu::open_async(&GpuOptions::default())).unwrap());
    let graph = Graph::new();
    let x = graph.variable("x", [300, 300]);
    x.matmul(x).sum_each_row().output("sums");
    let program = memory.compile(&graph).unwrap();
    memory.write("x", &vec![0.5f32; 300 * 300]).unwrap();
    run(program.run_async()).unwrap();
    assert_eq!(run(memory.read_async::<f32>("sums")).unwrap(), [22_500.0; 300]);
}

#[test]
fn a_destroyed_device_ends_a_future_with_an_error() {
    let host = Host::new();
    let mut memory = Memory::new(&host.gpu());
    memory.declare("x", 3).unwrap();
    host.device.destroy();
    assert!(matches!(run(memory.read_async::<f32>("x")), Err(Error::Device(_))));
    assert!(matches!(run(memory.gpu().run_async(|_| Ok(()))), Err(Error::Device(_))));
}
