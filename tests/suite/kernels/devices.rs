//! An application's own device, and devices that are unfit or gone.

use autoenc::gpu::{Gpu, GpuOptions, Memory};
use autoenc::graph::Graph;
use autoenc::plan::InnerLoop;
use autoenc::{Error, wgpu};

use super::case::Case;
use super::products::{Extents, FORMS};
use super::resampling::{pools, repeats};
use crate::device::{Host, gpu};

#[test]
fn a_host_device_with_default_limits_and_no_features() {
    let gpu = Host::new().gpu().with_software_rules(false);
    assert_eq!(gpu.inner_loops(), [InnerLoop::Tiled]);
    assert_eq!((gpu.target().max_bindings, gpu.target().max_buffer_values), (8, 32 << 20));
    assert!(gpu.with_inner_loop("broadcast").unwrap_err().to_string().contains("it has: tiled"));

    let graph = Graph::new();
    let mut case = Case::new(&graph, 0);
    let kinds = ["matmul_nt", "deconv", "conv_weight_gradient", "conv_taps"];
    FORMS.iter().filter(|form| kinds.contains(&form.0)).for_each(|form| form.1(&mut case, Extents::Fours));
    pools(&mut case, Extents::Fours);
    repeats(&mut case, Extents::Odd);
    case.check(&gpu);
}

#[test]
fn a_host_device_below_the_default_limits_is_refused_by_the_limits_name() {
    let host = Host::with_limits(wgpu::Limits { max_storage_buffers_per_shader_stage: 4, ..Default::default() });
    let error = Gpu::from_host(&host.device, &host.queue, None).unwrap_err();
    assert!(error.to_string().contains("max_storage_buffers_per_shader_stage = 4"), "{error}");
}

#[test]
fn an_unknown_adapter_is_refused_with_a_list_of_the_known() {
    let error = Gpu::open(&GpuOptions { adapter: Some("abacus".to_owned()), ..Default::default() }).unwrap_err();
    assert!(error.to_string().contains(&gpu().summary().name), "{error}");
}

#[test]
fn a_destroyed_device_gives_errors_and_never_zeros() {
    let (host, graph) = (Host::new(), Graph::new());
    let mut memory = Memory::new(&host.gpu());
    (graph.variable("x", [3]) + 1.0).output("y");
    let program = memory.compile(&graph).unwrap();
    program.run().unwrap();
    assert_eq!(memory.read::<f32>("y").unwrap(), [1.0; 3]);

    host.device.destroy();
    for (call, result) in [
        ("read", memory.read::<f32>("y").map(drop)),
        ("run", program.run()),
        ("write", memory.write("x", &[1f32; 3])),
        ("compile", memory.compile(&graph).map(drop)),
    ] {
        assert!(matches!(&result, Err(Error::Device(message)) if message.contains("lost")), "{call}: {result:?}");
    }
}

#[test]
fn misused_memory_gives_errors() {
    let mut memory = Memory::new(&gpu());
    memory.declare("x", 2).unwrap();
    assert!(memory.read::<f32>("y").is_err());
    assert!(memory.write("x", &[0f32; 3]).is_err());
    assert!(memory.declare("x", 3).is_err());
    assert!(matches!(memory.declare("vast", usize::MAX), Err(Error::Limit(_))));
}
