//! The forms that do not block, under an executor that knows nothing of the device.

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use autoenc::gpu::{Gpu, GpuOptions, Memory};
use autoenc::graph::Graph;
use autoenc::nn::Entry;
use autoenc::{Autoencoder, Error, Layer, Model, Recipe, Shape, Trainer};

use crate::device::{Host, gpu};
use crate::nn::random_examples;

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
fn training_and_inference_give_what_their_blocking_forms_give() {
    let model = Model::new(Recipe::new([Layer::conv(2, 3)]), Shape::image(1, 5, 5)).unwrap();
    let examples = random_examples(Shape::image(1, 5, 5), 20);
    let [mut trainer, mut blocking] =
        [(); 2].map(|()| Trainer::new(&gpu(), &model, Arc::new(examples.clone()), None).unwrap());
    run(trainer.advance_async(3, |_| ControlFlow::Continue(()))).unwrap();
    blocking.advance(3, |_| ControlFlow::Continue(())).unwrap();
    let [network, wanted] = [trainer, blocking].map(|it| Autoencoder::with_weights(&model, it.weights()));
    let output = run(network.run_async(Entry::Reconstruct, &examples)).unwrap();
    assert_eq!(output, wanted.reconstruct(&examples).unwrap());
    assert_ne!(output, Autoencoder::new(&gpu(), &model).unwrap().reconstruct(&examples).unwrap());
}

#[test]
fn a_run_with_patience_finishes_and_is_restored_under_any_executor() {
    let mut recipe = Recipe::new([Layer::dense(3)]);
    recipe.set_all(["epochs=3", "patience=1", "validation_split=0.2", "l1=0.1"]).unwrap();
    let (model, examples) = (Model::new(recipe, Shape::Features(8)).unwrap(), random_examples(Shape::Features(8), 50));
    let mut trainer = Trainer::new(&gpu(), &model, Arc::new(examples), None).unwrap();
    let start = run(trainer.state_async()).unwrap();
    let wanted = trainer.finish().unwrap();
    run(trainer.restore_async(&start)).unwrap();
    assert_eq!(run(trainer.finish_async()).unwrap(), wanted);
    assert_ne!(wanted, start.weights);
}

#[test]
fn a_trainer_goes_on_from_a_state_after_its_future_was_dropped() {
    let model = Model::new(Recipe::new([Layer::dense(50)]), Shape::Features(100)).unwrap();
    let mut trainer = Trainer::new(&gpu(), &model, Arc::new(random_examples(Shape::Features(100), 500)), None).unwrap();
    let start = trainer.state().unwrap();
    let wanted = trainer.finish().unwrap();
    trainer.restore(&start).unwrap();
    let future = trainer.advance_async(u32::MAX.into(), |_| ControlFlow::Continue(()));
    assert!(pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    trainer.restore(&start).unwrap();
    assert_eq!(trainer.finish().unwrap(), wanted);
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
