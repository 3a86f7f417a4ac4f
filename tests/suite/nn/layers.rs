//! Each layer's result and gradients. `tests/imports/recipes.py` compares the same layers with PyTorch's.

use autoenc::nn::Entry;
use autoenc::{Layer, Model, Recipe, Shape};

use super::{random_examples, reconstruction, stirred};
use crate::device::gpu;
use crate::gradients::models::check;
use crate::recipe::text::assert_mentions;
use crate::train::{assert_close, model};

pub const BRANCHES: &str = r#"model.input = [2, 4, 6]
    model.encoder = [
        { type = "conv", channels = 4, kernel = 3, padding = 1, padding_mode = "reflect", name = "stem" },
        { type = "group_norm", groups = 2, activation = "mish" },
        { type = "attention", heads = 2 },
        { type = "add", from = "stem", name = "main" },
        { type = "conv", channels = 1, kernel = 1, input = "input", activation = "hard_sigmoid" },
        { type = "multiply", from = "main" },
        { type = "pixel_unshuffle", scale = 2 },
    ]
    model.decoder = [
        { type = "layer_norm", activation = "elu" },
        { type = "conv", channels = 8, kernel = 1, groups = 4 },
        { type = "pixel_shuffle", scale = 2 },
        { type = "clamp", min = -0.4, max = 0.9 },
    ]"#;

#[test]
fn branches_normalisation_and_attention() {
    check(BRANCHES, 0.0);
}

#[test]
fn a_mirror_undoes_groups_padding_and_bilinear_upsampling() {
    check(
        r#"model.input = [4, 3, 5]
        model.encoder = [
            { type = "pad", padding = [1, 0], after = 2, mode = "circular" },
            { type = "conv", channels = 4, kernel = 3, stride = 2, groups = 4, activation = "gelu_erf" },
            { type = "upsample", scale = [2, 3], mode = "bilinear" },
            { type = "group_norm", groups = 1 },
            { type = "deconv", channels = 2, kernel = 2, groups = 2 },
        ]
        model.decoder = "tied""#,
        0.0,
    );
}

#[test]
fn sequences_take_the_layers_of_images() {
    let recipe = r#"model.input = [3, 11]
        model.encoder = [
            { type = "conv", channels = 4, kernel = 3, stride = 2, padding = "same", activation = "selu" },
            { type = "batch_norm" },
            { type = "max_pool", size = 2 },
            { type = "attention" },
            { type = "deconv", channels = 2, kernel = 2, stride = 2 },
        ]
        model.unpooling = "indexed""#;
    check(recipe, 0.0);
    let model = model(recipe);
    assert_eq!(model.weights()["encoder.0.weight"].dims(), [4, 3, 3]);
    assert_eq!(model.architecture().ends(Entry::Decode).map(Shape::dims), [[2, 6], [3, 11]]);
}

#[test]
fn a_flat_gate_scales_each_channel() {
    check(
        r#"model.input = [3, 2, 2]
        model.encoder = [{ type = "dense", units = 3, activation = "sigmoid" }]
        model.decoder = [{ type = "multiply", from = "input" }]"#,
        0.0,
    );
}

#[test]
fn pixels_are_shuffled_and_padded_as_pytorch_does() {
    let result = |layer: Layer, shape: Shape| {
        let model = Model::new(Recipe::new([layer]).with_decoder([Layer::dropout(0.0)]), shape).unwrap();
        let counting = autoenc::Examples::from_floats(shape, (0..shape.values()).map(|at| at as f32).collect());
        reconstruction(&gpu(), &model, &counting.unwrap()).into_values()
    };
    let (line, pad) =
        (Shape::image(1, 1, 3), |mode: &str| Layer::new("pad").with("padding", vec![0, 2]).with("mode", mode));
    assert_eq!(
        result(Layer::new("pixel_shuffle").with("scale", 2), Shape::image(4, 1, 2)),
        [0., 2., 1., 3., 4., 6., 5., 7.]
    );
    assert_eq!(
        result(Layer::new("pixel_unshuffle").with("scale", 2), Shape::image(1, 2, 4)),
        [0., 2., 1., 3., 4., 6., 5., 7.]
    );
    assert_eq!(result(pad("reflect"), line), [2., 1., 0., 1., 2., 1., 0.]);
    assert_eq!(result(pad("replicate"), line), [0., 0., 0., 1., 2., 2., 2.]);
    assert_eq!(result(Layer::upsample([1, 2]).with("mode", "bilinear"), line), [0., 0.25, 0.75, 1.25, 1.75, 2.]);
}

#[test]
fn a_name_names_the_tensors_that_are_brought_in() {
    let layers = [Layer::dense(3).name("encoder.1"), Layer::dense(3).name("encoder.0")];
    let model = stirred(
        Model::new(Recipe::new(layers).with_decoder([Layer::dense(3).name("out")]), Shape::Features(3)).unwrap(),
    );
    let theirs = |own: &str| {
        [("encoder.0", "encoder.1"), ("encoder.1", "encoder.0"), ("decoder.0", "out")]
            .iter()
            .find_map(|(id, name)| Some(format!("{name}{}", own.strip_prefix(id)?)))
    };
    let named = model.weights().iter().map(|(name, array)| (theirs(name).unwrap(), array.clone())).collect();
    assert_eq!(model.with_weights(named).unwrap(), model);
    assert_eq!(model.with_weights(model.weights().clone()).unwrap(), model);
}

#[test]
fn settings_that_do_not_fit_are_named() {
    for (layer, part) in [
        (Layer::new("group_norm").with("groups", 4), "4 `groups` do not divide its 6 channels"),
        (Layer::new("group_norm").with("groups", 0), "0 `groups`"),
        (Layer::conv(4, 1).with("groups", 4), "do not divide 6 channels in"),
        (Layer::new("attention").with("heads", 4), "4 `heads`"),
        (Layer::new("pixel_shuffle").with("scale", 2), "channels 4 divides"),
        (Layer::new("pixel_unshuffle").with("scale", 2), "sides 2 divides"),
        (Layer::new("clamp").with("min", 1).with("max", 0), "`min` the smaller"),
        (Layer::new("layer_norm").with("epsilon", 0), "`epsilon`"),
        (Layer::dense(2).input("nowhere"), "earlier layer `nowhere`"),
        (Layer::dense(2).input("input"), "a branch has no mirror image"),
    ] {
        assert_mentions(Recipe::new([layer]).architecture(Shape::image(6, 3, 4)).unwrap_err(), &["encoder.0", part]);
    }
}

#[test]
fn each_example_of_a_batch_gives_what_it_gives_alone() {
    let model = stirred(model(BRANCHES));
    let together = reconstruction(&gpu(), &model, &random_examples(model.architecture().input, 5));
    let alone = reconstruction(&gpu(), &model, &random_examples(model.architecture().input, 1));
    assert_close("the first row", together.rows().next().unwrap(), alone.values(), 1e-5);
}
