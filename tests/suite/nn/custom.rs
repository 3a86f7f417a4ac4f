//! Layers and losses from outside the crate.

use std::sync::Arc;

use autoenc::embed::{Budget, Frame};
use autoenc::nn::{Entry, Initial, Module, Scope, Value};
use autoenc::{Autoencoder, Layer, Model, Recipe, Result, Shape, Trainer};

use super::{random_examples, reconstruction, stirred};
use crate::data::files::all_values;
use crate::device::gpu;
use crate::embed::{buffer, floats, submit};
use crate::gradients::models::check_model;
use crate::recipe::text::assert_mentions;
use crate::run::folder::Folder;
use crate::train::assert_close;

const SHAPE: Shape = Shape::image(3, 4, 6);

#[derive(Debug)]
struct Formula(for<'n> fn(&Scope<'n>, Value<'n>) -> Value<'n>);

impl Module for Formula {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        Ok(self.0(scope, x))
    }
}

fn around(formula: Formula) -> Recipe {
    let mut recipe =
        Recipe::new([Layer::conv(4, 3).same(), Layer::custom("own", formula)]).with_decoder([Layer::conv(3, 1)]);
    recipe.set_all(["validation_split=0", "learning_rate=0.02", "batch_size=4"]).unwrap();
    recipe
}

fn snake() -> Recipe {
    let layer = Formula(|scope, x| {
        x + (scope.parameter("frequency", [x.size(1)], Initial::Constant(1.0)).per_channel(x) * x).sin().square()
    });
    around(layer).with_loss(|output, target| ((output - target).square() + 0.01).sqrt())
}

#[test]
fn a_model_with_them_trains_on_without_their_code() {
    let (examples, live) = (Arc::new(random_examples(SHAPE, 8)), Model::new(snake(), SHAPE).unwrap());
    let loaded = Model::from_bytes(&live.to_bytes()).unwrap();
    let [first, second] =
        [&live, &loaded].map(|model| Trainer::new(&gpu(), model, examples.clone(), None).unwrap().finish().unwrap());
    assert_eq!(first, second);
    assert_ne!(first["encoder.1.frequency"], live.weights()["encoder.1.frequency"]);

    let trained = loaded.with_weights(first).unwrap();
    let loss = |model| Autoencoder::new(&gpu(), model).unwrap().evaluate(examples.as_ref(), None).unwrap().loss;
    assert!(loss(&trained) < 0.5 * loss(&live));
    let errors =
        reconstruction(&gpu(), &trained, &examples).into_values().into_iter().zip(all_values(examples.as_ref()));
    let by_hand: f32 = errors.map(|(output, target)| ((output - target).powi(2) + 0.01).sqrt()).sum();
    assert_close("the loss", &[by_hand / 8.0], &[loss(&trained)], 1e-5);
}

#[test]
fn the_command_takes_such_a_model_and_its_export_gives_the_same() {
    let (folder, model, examples) =
        (Folder::new(), stirred(Model::new(snake(), SHAPE).unwrap()), random_examples(SHAPE, 8));
    folder.write("own.safetensors", model.to_bytes());
    folder.write_examples("images.npy", &examples);
    folder.succeeds("train --init own.safetensors --data images.npy --out more.safetensors --no-reports");
    let loss = |name| folder.json(&format!("evaluate {name}.safetensors images.npy"))["loss"].as_f64().unwrap();
    assert!(loss("more") < 0.5 * loss("own"));
    folder.fails(
        "train --init own.safetensors --data images.npy --set model.encoder=[{type='dense',units=1}]",
        1,
        &["cannot be changed"],
    );

    folder.write("own.onnx", model.to_onnx(Entry::Reconstruct).unwrap());
    let [exported, own] =
        [Model::import(folder.path("own.onnx")).unwrap(), model].map(|it| reconstruction(&gpu(), &it, &examples));
    assert_close("the export", exported.values(), own.values(), 1e-5);
}

#[test]
fn it_binds_to_frames_of_any_size_in_tiles() {
    let (gpu, shape) = (gpu(), Shape::image(3, 30, 41));
    let model = Model::from_bytes(&stirred(Model::new(snake(), SHAPE).unwrap()).to_bytes()).unwrap();
    let (examples, network) = (random_examples(shape, 1), Autoencoder::new(&gpu, &model).unwrap());
    let [input, output] = [(); 2].map(|()| buffer(&gpu, &all_values(&examples)));
    let budget = Budget { memory_bytes: 20_000, ..Budget::default() };
    let bound = network.bind_reconstruct(Frame::buffer(&input, shape), Frame::buffer(&output, shape), budget).unwrap();
    submit(&gpu, |encoder| bound.record(encoder));
    assert!(bound.pieces() > 2);
    assert_close("the frame", &floats(&gpu, &output), network.reconstruct(&examples).unwrap().values(), 1e-5);
}

#[test]
fn general_operations_have_their_gradients() {
    for formula in [
        Formula(|_, x| x * x.amax([1, 3]).erf() + x.sum([2]).expand(x.extents()).permute([0, 1, 3, 2]).transpose()),
        Formula(|_, x| x.gather(3, x.top_k(2)).concat(3, x.slice(3, 1, 4).softmax(2))),
        Formula(|_, x| x.matmul(x.transpose()).matmul(x) * 0.1),
    ] {
        let mut recipe = around(formula);
        recipe.train.batch_size = 3;
        check_model(Model::new(recipe, SHAPE).unwrap(), 0.0);
    }
}

#[test]
fn a_size_taken_as_a_plain_number_keeps_the_model_to_that_size() {
    let takes_any = |formula| Model::new(around(formula), SHAPE).unwrap().architecture().takes_any_size();
    assert!(takes_any(Formula(|_, x| x - x.mean(2..4))));
    assert!(!takes_any(Formula(|_, x| x - x.sum(2..4) / (x.size(2) * x.size(3)) as f32)));
}

#[test]
fn a_formula_that_cannot_work_is_refused_with_its_layer() {
    for (formula, part) in [
        (Formula(|_, x| x - x.mean([0])), "mixes the examples"),
        (Formula(|_, x| x.permute([2, 1, 0, 3]).avg_pool(autoenc::nn::Geometry::new(1))), "mixes the examples"),
        (Formula(|_, x| x.slice(1, x.extent(9).max(0), 1)), "Slice does not fit"),
        (Formula(|_, x| x + x.transpose()), "does not fit [4, 4, 6] and [4, 6, 4]"),
        (Formula(|_, x| x.slice(9, 0, 1).permute([0, 0]).sum([7]).reshape([5])), "Slice does not fit"),
    ] {
        assert_mentions(Model::new(around(formula), SHAPE).unwrap_err(), &["encoder.1 (own)", part]);
    }
    let by_name = Recipe::from_toml(&snake().to_toml()).unwrap();
    assert_mentions(by_name.architecture(SHAPE).unwrap_err(), &["graph = \"custom\"", "model file"]);
}
