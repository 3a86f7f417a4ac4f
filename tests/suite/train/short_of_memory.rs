//! Work is cut smaller when the device runs out of memory, and evaluation shares the trainer's.

use autoenc::Error;
use autoenc::data::Dataset;
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::train::Trainer;

use super::{assert_close, dataset, model, steps, trainer_on_noise, uniform_values};
use crate::device::gpu;
use crate::run::folder::{Folder, assert_has};

/// Its activations take far more memory than its weights.
fn convolutional(layer: &str) -> Model {
    model(&format!(
        "model.input = [1, 32, 32]
        model.encoder = [{{ type = 'conv', channels = 16, kernel = 1, activation = 'tanh' }}, {layer}]
        model.decoder = [{{ type = 'conv', channels = 1, kernel = 1 }}]
        train = {{ batch_size = 16, optimizer = 'sgd', learning_rate = 1e-5, validation_split = 0.5 }}"
    ))
}

const LIMIT: u64 = 1 << 20;

#[test]
fn training_and_evaluation_shrink_to_the_limit_and_free_all_that_they_took() {
    let (model, limited) = (convolutional(""), gpu().with_memory_limit(LIMIT));
    let [wanted, found] =
        [(gpu().with_memory_limit(u64::MAX), false), (limited.clone(), true)].map(|(gpu, is_short)| {
            let mut trainer = trainer_on_noise(&gpu, &model, 40);
            assert_eq!(trainer.stepper().is_short_of_memory(), is_short);
            assert_eq!([trainer.stepper().slices(16).count() > 1, gpu.allocated_bytes() <= LIMIT], [is_short; 2]);
            let losses = steps(&mut trainer, 4).into_iter().map(|report| report.loss);
            let held_out = trainer.held_out_loss().unwrap().unwrap() as f32;
            let weights = trainer.state().unwrap().weights.into_values().flat_map(|array| array.into_values());
            Vec::from_iter(losses.chain([held_out]).chain(weights))
        });
    assert_close("the losses and weights", &found, &wanted, 1e-4);
    assert_eq!(limited.allocated_bytes(), 0);
}

#[test]
fn what_cannot_shrink_far_enough_is_refused_with_a_mend_that_works() {
    let trainer = |limit, model: &Model| {
        let data = dataset(model.architecture().input, uniform_values(32 * 1024));
        Trainer::new(&gpu().with_memory_limit(limit), model, data, None)
    };
    let error = trainer(50_000, &convolutional("")).err().unwrap();
    assert!(matches!(error, Error::OutOfMemory(_)) && !error.to_string().contains("batch_size"), "{error}");
    assert_has(&error.to_string(), &["50000 bytes", "raise the limit"]);

    let model = convolutional("{ type = 'batch_norm' }");
    let message = trainer(2 * LIMIT, &model).err().unwrap().to_string();
    assert_has(&message, &["`batch_norm`", "`batch_size` to at most"]);
    let mut recipe = model.recipe().clone();
    recipe.train.batch_size = message.rsplit(' ').next().unwrap().parse().unwrap();
    let smaller = Model::new(recipe, model.architecture().input).unwrap();
    assert_eq!(steps(&mut trainer(2 * LIMIT, &smaller).unwrap(), 1).len(), 1);
}

#[test]
fn evaluation_works_in_the_trainers_scratch_memory() {
    let (model, gpu) = (convolutional(""), gpu().with_memory_limit(u64::MAX));
    let trainer = trainer_on_noise(&gpu, &model, 32);
    let network = Autoencoder::with_weights(&model, trainer.weights());
    // The hidden layer takes 64 KiB for each row, and all else 24.
    let added_bytes = |rows: usize| {
        let data: &dyn Dataset = &*dataset(model.architecture().input, vec![0.5; rows * 1024]);
        let (before, mut during) = (gpu.allocated_bytes(), 0);
        let note = |_| {
            during = gpu.allocated_bytes();
            Ok(())
        };
        network.reconstruct_into(data, note).unwrap();
        during - before
    };
    let shared = added_bytes(16);
    assert!(added_bytes(1024) < 64 << 20, "slices shrink rather than add much");
    drop(trainer);
    assert!(added_bytes(16) >= shared + 16 * (64 << 10));
}

#[test]
fn an_image_goes_through_in_tiles_that_fit() {
    let model = convolutional("{ type = 'conv', channels = 4, kernel = 3, padding = 1 }");
    let images = dataset(autoenc::Shape::image(1, 60, 70), uniform_values(2 * 60 * 70));
    // One whole image's first layer takes 268,800 bytes.
    let [wanted, found] = [gpu(), gpu().with_memory_limit(100_000)]
        .map(|gpu| Autoencoder::new(&gpu, &model).unwrap().reconstruct(images.as_ref()).unwrap());
    assert_close("the images", found.values(), wanted.values(), 1e-5);
}

#[test]
fn the_command_takes_a_limit_and_says_when_it_slices() {
    let folder = Folder::new();
    folder.write("wide.toml", "model.encoder = [{ type = 'dense', units = 3000 }]\ntrain.epochs = 1");
    let line = "train wide.toml --data data.npy --out m.safetensors --no-reports --memory-limit";
    folder.fails(&format!("{line} 0"), 1, &["raise the limit"]);
    let output = folder.command(&format!("{line} 1")).output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stderr), &["short of memory", "in slices of"]);
    assert!(output.status.success());
}
