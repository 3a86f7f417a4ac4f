//! From a recipe to its architecture: shapes, mirroring, limits and the choice of a recipe for data.

use autoenc::data::{Dataset, Examples, Preprocessing, Subset};
use autoenc::model::Model;
use autoenc::nn::Product;
use autoenc::recipe::{Activation, Architecture, Decoder, Layer, Loss, Recipe, Unpooling};
use autoenc::{Error, Shape};

use super::text::{EVERY_LAYER, assert_mentions};

const MNIST: Shape = Shape::image(1, 28, 28);

/// Each decoder stage as `type shape activation`.
fn decoder(architecture: &Architecture) -> Vec<String> {
    let stages = architecture.decoder();
    stages.iter().map(|stage| format!("{} {} {}", stage.kind, stage.output, stage.activation)).collect()
}

#[test]
fn sizes_follow_pytorch() {
    for (layer, size, expected) in [
        (Layer::conv(1, [3, 2]).stride([2, 3]).padding([1, 0]).dilation([2, 1]), [11, 9], [5, 3]),
        (Layer::conv(1, [4, 2]).same().dilation([1, 3]), [7, 5], [7, 5]),
        (Layer::deconv(1, [3, 2]).stride([2, 3]).padding([1, 0]).output_padding([1, 2]), [4, 3], [8, 10]),
        (Layer::deconv(1, 2).dilation(2).output_padding(1), [3, 1], [6, 4]),
        (Layer::max_pool(2), [5, 4], [2, 2]),
        (Layer::max_pool(2).ceil(true), [5, 1], [3, 1]),
        // Rounding up would start a last window in the padding.
        (Layer::max_pool(2).padding(1).ceil(true), [5, 4], [3, 3]),
        (Layer::avg_pool(3).stride([1, 2]), [6, 8], [4, 3]),
        (Layer::upsample([2, 3]), [2, 2], [4, 6]),
        // PyTorch has no "same" for these, so they follow Keras.
        (Layer::conv(1, 3).stride(2).same(), [7, 8], [4, 4]),
        (Layer::deconv(1, [3, 4]).stride([2, 1]).same(), [7, 8], [14, 8]),
    ] {
        let input = Shape::image(1, size[0], size[1]);
        let architecture = Recipe::new([layer.clone()]).architecture(input).unwrap();
        assert_eq!((architecture.code().size(), architecture.output()), (Some(expected), input), "{layer:?}");
    }
    let even = Recipe::new([Layer::conv(1, [4, 2]).same()]).architecture(MNIST).unwrap();
    assert!(matches!(even.stages[0].product, Some(Product::Conv(window)) if window.padding == [1, 0]));
}

#[test]
fn a_mirror_reverses_the_encoder() {
    let mut recipe = Recipe::new([
        Layer::conv(4, 3).stride(2).bias(false).activation(Activation::Relu),
        Layer::max_pool(2),
        Layer::dropout(0.5),
        Layer::dense(9).activation(Activation::Tanh),
        Layer::dense(2).activation(Activation::Gelu),
    ]);
    recipe.train.loss = Loss::Bce;
    let mirror = recipe.architecture(MNIST).unwrap();
    let expected = [
        "dense [9] tanh",
        "dense [144] relu",
        "reshape [4, 6, 6] linear",
        "upsample [4, 13, 13] linear",
        "deconv [1, 28, 28] sigmoid",
    ];
    assert_eq!(decoder(&mirror), expected);
    let decoder_tensors = |architecture: &Architecture| -> Vec<String> {
        let tensors = architecture.tensors().into_iter();
        tensors
            .filter_map(|tensor| Some(format!("{} {:?}", tensor.name.strip_prefix("decoder.")?, tensor.dims)))
            .collect()
    };
    assert_eq!(
        decoder_tensors(&mirror),
        ["0.weight [9, 2]", "0.bias [9]", "1.weight [144, 9]", "1.bias [144]", "4.weight [4, 1, 3, 3]"]
    );
    assert!(mirror.bypasses().is_empty());

    (recipe.model.decoder, recipe.model.unpooling) = (Decoder::Tied, Unpooling::Indexed);
    let tied = recipe.architecture(MNIST).unwrap();
    assert_eq!(decoder_tensors(&tied), ["0.bias [9]", "1.bias [144]"]);
    assert_eq!(
        tied.bypasses(),
        ["decoder.3 (unpool) takes the indices of encoder.1, which say where each maximum was"]
    );
}

#[test]
fn a_mirror_normalises_between_its_weights_only() {
    let norm = || Layer::batch_norm().activation(Activation::Relu);
    let recipe = Recipe::new([norm(), Layer::dense(6), norm(), Layer::dense(3), norm()]);
    let architecture = recipe.architecture(Shape::Features(8)).unwrap();
    assert_eq!(decoder(&architecture), ["dense [6] linear", "batch_norm [6] relu", "dense [8] linear"]);
}

#[test]
fn under_bce_only_copying_may_follow_the_sigmoid() {
    let mut recipe = Recipe::new([Layer::avg_pool(2), Layer::dense(3)]);
    recipe.train.loss = Loss::Bce;
    let expected = ["dense [196] sigmoid", "reshape [1, 14, 14] linear", "upsample [1, 28, 28] linear"];
    assert_eq!(decoder(&recipe.architecture(MNIST).unwrap()), expected);
    assert_mentions(recipe.with_output(Activation::Tanh).architecture(MNIST).unwrap_err(), &["bce", "sigmoid", "tanh"]);
}

#[test]
fn layers_that_do_not_fit_are_named_with_their_shapes() {
    for (right, wrong, parts) in [
        ("[3, 2, 2]", "[3, 2, 3]", &["line 15", "decoder.1 (reshape)", "18", "[12]"][..]),
        ("[3, 2, 2]", "[12]", &["line 16", "needs an image", "[12]"]),
        ("scale = [2, 1]", "scale = 2", &["line 18", "encoder.1", "[3, 4, 3]", "[3, 4, 7]"]),
        ("size = [2, 1]", "size = 5", &["line 9", "larger than its input [3, 4, 3]"]),
        ("from = \"skip\"", "from = \"skp\"", &["line 19", "did you mean `skip`"]),
        ("from = \"skip\"", "from = \"input\"", &["line 19", "[3, 6, 8]", "[2, 6, 8]"]),
        ("name = \"skip\"", "name = \"input\"", &["line 6", "taken"]),
        ("[2, 6, 8]", "[2, 8, 6]", &["`input` is [2, 8, 6]", "[2, 6, 8]"]),
    ] {
        let recipe = Recipe::from_toml(&EVERY_LAYER.replace(right, wrong)).unwrap();
        assert_mentions(recipe.architecture(Shape::image(2, 6, 8)).unwrap_err(), parts);
    }
    assert_mentions(Recipe::new([Layer::unpool()]).architecture(MNIST).unwrap_err(), &["no `max_pool`"]);
    assert_mentions(Recipe::new([Layer::add("input")]).architecture(MNIST).unwrap_err(), &["write `decoder` out"]);
}

#[test]
fn huge_models_are_refused() {
    for (layers, input) in [
        (vec![Layer::dense(1)], Shape::image(usize::MAX, usize::MAX, 3)),
        (vec![Layer::dense(1)], Shape::Features(1 << 31)),
        (vec![Layer::dense(1 << 30)], Shape::Features(1 << 30)),
        (vec![Layer::upsample(128); 3], MNIST),
        (vec![Layer::max_pool(1).stride(200)], MNIST),
    ] {
        assert!(matches!(Model::new(Recipe::new(layers), input), Err(Error::Limit(_))), "{input}");
    }
    for layers in [vec![Layer::conv(1, 129)], vec![Layer::max_pool(usize::MAX)], vec![Layer::batch_norm(); 1025]] {
        assert_mentions(Recipe::new(layers).validate().unwrap_err(), &["limit"]);
    }
}

#[test]
fn built_in_recipes_have_pytorchs_parameter_counts() {
    let expected = [
        ("default", 118_913),
        ("mnist-deep", 2_837_314),
        ("mnist-unpool", 2_633),
        ("deep", 2_837_314),
        ("conv", 28_353),
        ("unpool", 186_371),
    ];
    for (name, parameters) in expected {
        let recipe = Recipe::built_in(name).unwrap();
        let architecture = recipe.architecture(recipe.model.input.unwrap_or(MNIST)).unwrap();
        assert_eq!((architecture.parameter_count(), architecture.output()), (parameters, architecture.input), "{name}");
    }
    assert!(Recipe::built_ins().all(|(_, about)| about.ends_with('.') && !about.starts_with('#')));
    assert_eq!(Recipe::built_in("deep").unwrap().architecture(MNIST).unwrap().input, Shape::Features(784));
}

#[test]
fn fully_convolutional_models_take_other_sizes() {
    let encoder = [Layer::conv(2, 3).same().name("skip"), Layer::max_pool([2, 3]), Layer::conv(2, 2).stride(2)];
    let decoder = [Layer::upsample([4, 6]), Layer::add("skip"), Layer::conv(1, 1)];
    let model = Model::new(Recipe::new(encoder).with_decoder(decoder), Shape::image(1, 8, 12)).unwrap();
    assert_eq!(model.architecture().size_multiple(), [4, 6]);
    assert_eq!(model.architecture().at([20, 600]).unwrap().output(), Shape::image(1, 20, 600));
    assert_mentions(model.architecture().at([21, 600]).unwrap_err(), &["decoder.1 (add)"]);
    assert_eq!(model.architecture().bypasses().len(), 1);

    let dense = Model::new(Recipe::new([Layer::dense(2)]), MNIST).unwrap();
    assert_mentions(dense.architecture().at([30, 30]).unwrap_err(), &["not fully convolutional"]);
}

fn data(shape: Shape, rows: usize, value: f32) -> impl Dataset {
    Subset::new(Box::new(Examples::from_floats(shape, vec![value; shape.values()]).unwrap()), vec![0; rows]).unwrap()
}

fn chosen(data: &dyn Dataset, targets: Option<&dyn Dataset>, patches: bool) -> Architecture {
    let mut preprocessing = Preprocessing::default();
    preprocessing.input.patches = patches;
    let recipe = Recipe::for_data(data, targets, &preprocessing).unwrap();
    assert_eq!(Recipe::from_toml(&recipe.to_toml()).unwrap(), recipe);
    recipe.architecture(data.shape()).unwrap()
}

#[test]
fn every_shape_of_data_gets_a_recipe() {
    let sides = [1, 2, 3, 9, 28, 33, 101];
    let images = sides.into_iter().flat_map(|height| sides.map(|width| Shape::image(1 + width % 3, height, width)));
    for shape in images.chain([1, 2, 3, 13, 784, 100_000].map(Shape::Features)) {
        for (rows, patches) in [(1, false), (3, true), (200, false)] {
            let data = data(shape, rows, 0.5);
            let plain = chosen(&data, None, patches);
            assert_eq!((plain.output(), plain.bypasses().len()), (shape, 0));
            assert!(plain.code().values() < shape.values().max(2), "{shape} has the code {}", plain.code());
            assert_eq!(chosen(&data, Some(&data), patches).output(), shape);
            if patches && shape.size().is_some() {
                assert!(plain.takes_any_size() || shape.values() <= 64 * shape.channels(), "{shape}");
            }
        }
    }
}

#[test]
fn the_recipe_follows_the_kind_of_data() {
    let output = |value| {
        let architecture = chosen(&data(MNIST, 10, value), None, false);
        architecture.stages.last().unwrap().activation
    };
    assert_eq!([0.5, -0.5, 255.0].map(output), [Activation::Sigmoid, Activation::Linear, Activation::Linear]);

    let photos = data(Shape::image(3, 31, 33), 10, 0.5);
    assert!(chosen(&photos, None, true).takes_any_size());
    for target in [Shape::image(1, 31, 33), Shape::image(3, 62, 66)] {
        let u_net = chosen(&photos, Some(&data(target, 10, 0.5)), true);
        assert!(u_net.takes_any_size() && !u_net.bypasses().is_empty() && u_net.output() == target);
    }
    for target in [Shape::Features(5), Shape::image(2, 7, 7)] {
        assert_eq!(chosen(&photos, Some(&data(target, 10, 0.5)), false).output(), target);
    }
}

#[test]
fn the_output_and_the_lowest_pretrained_layer_agree() {
    let model = |keys: &str, pretrain: &str| {
        let encoder = "encoder = [{ type = 'dense', units = 2, activation = 'sigmoid' }]";
        let text = format!("[model]\n{encoder}\n{keys}\n[train]\nepochs = 0\n[pretrain]\n{pretrain}");
        Model::new(Recipe::from_toml(&text).unwrap(), Shape::Features(4))
    };
    let ending = |activation| format!("decoder = [{{ type = 'dense', units = 4, activation = '{activation}' }}]");
    for (keys, pretrain, wanted) in [
        ("", "method = 'rbm'", Activation::Sigmoid),
        ("", "method = 'rbm'\nvisible = 'gaussian'", Activation::Linear),
        ("", "method = 'autoencoder'", Activation::Linear),
        (&ending("sigmoid"), "method = 'rbm'", Activation::Sigmoid),
        (&ending("tanh"), "method = 'autoencoder'", Activation::Tanh),
    ] {
        let model = model(keys, pretrain).unwrap();
        let (layer, plan) = &model.recipe().pretraining(model.architecture()).unwrap()[0];
        let found = (model.architecture().stages[1].activation, layer.input_activation(), &plan.note);
        assert_eq!(found, (wanted, wanted, &None), "{keys} {pretrain}");
    }
    let refusal = |keys: &str| model(keys, "method = 'rbm'").unwrap_err().to_string();
    assert!(refusal("output = 'linear'").contains("set `output = \"sigmoid\"`"));
    assert!(refusal(&ending("tanh")).contains("set `activation = \"sigmoid\"`"));
}

#[test]
fn sparsity_needs_a_code_that_stays_between_0_and_1() {
    let fits = |after: Layer| {
        let mut recipe = Recipe::new([Layer::conv(1, 1).activation(Activation::Sigmoid), after]);
        recipe.set("sparsity={ target = 0.1, weight = 1 }").unwrap();
        recipe.architecture(Shape::image(1, 2, 2)).is_ok()
    };
    assert_eq!([Layer::max_pool(2), Layer::upsample(2), Layer::dropout(0.5)].map(fits), [true, true, false]);
}
