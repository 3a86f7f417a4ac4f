//! Recipes as TOML: reading, writing, messages and overrides.

use autoenc::Shape;
use autoenc::data::Scaling;
use autoenc::recipe::{Activation, Decoder, Layer, Loss, Optimizer, Recipe};

const SAMPLE: &str = r#"# A comment.
[model]
input = [1, 28, 28]
encoder = [
  { type = "conv", channels = 16, kernel = [3, 5], padding = "same", activation = "relu" },
  { type = "max_pool", size = 2 },
  { type = "dense", units = 32 },
]
decoder = "tied"

[train]
loss = "bce"
optimizer = "adamw"
learning_rate = 1.0
epochs = 7

[data]
fit = "pad"
"#;

pub const EVERY_LAYER: &str = include_str!("../../fixtures/model-v1.toml");

fn sample() -> Recipe {
    Recipe::from_toml(SAMPLE).unwrap()
}

#[track_caller]
pub fn assert_mentions(error: autoenc::Error, parts: &[&str]) {
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

#[test]
fn toml_and_typed_values_agree() {
    let conv = Layer::conv(16, [3, 5]).same().activation(Activation::Relu);
    let mut typed = Recipe::new([conv, Layer::max_pool(2), Layer::dense(32)]);
    (typed.model.input, typed.model.decoder) = (Some(Shape::image(1, 28, 28)), Decoder::Tied);
    (typed.train.loss, typed.train.optimizer) = (Loss::Bce, Optimizer::AdamW);
    (typed.train.learning_rate, typed.train.epochs) = (1.0, 7);
    typed.data.fit = Some(autoenc::data::Fit::Pad);
    assert_eq!(sample(), typed);
}

#[test]
fn recipes_round_trip_with_one_layer_a_line() {
    let mut awkward = Recipe::from_toml(EVERY_LAYER).unwrap();
    awkward.model.encoder[1].name = Some("a \"quoted\" \\ naïve\nname".into());
    (awkward.train.seed, awkward.train.clip_norm, awkward.train.weight_decay) = (u64::MAX, Some(0.1), 1e-30);
    awkward.data.ignore = vec!["notes".into()];
    for recipe in Recipe::built_ins().map(|(name, _)| Recipe::built_in(name).unwrap()).chain([sample(), awkward]) {
        assert_eq!(Recipe::from_toml(&recipe.to_toml()).unwrap(), recipe);
    }
    assert!(sample().to_toml().contains("\n  { type = \"max_pool\", size = 2 },\n"));
    assert!(Recipe::new([Layer::dense(1)]).to_toml().contains("learning_rate = 0.001\n"));
}

#[test]
fn mistakes_name_the_line_and_the_mend() {
    for (right, wrong, parts) in [
        ("channels", "chanels", &["line 5", "encoder.0", "did you mean `channels`"][..]),
        ("activation", "activaton", &["line 5", "did you mean `activation`"]),
        ("\"relu\"", "\"ReLU\"", &["line 5", "did you mean `relu`"]),
        ("\"same\"", "\"Same\"", &["line 5", "did you mean `same`"]),
        ("[3, 5]", "[3, 5, 7]", &["line 5", "kernel", "[height, width]"]),
        ("max_pool", "MaxPool", &["line 6", "did you mean `max_pool`"]),
        ("size = 2", "size = 0", &["line 6", "`size` must be from 1"]),
        ("size = 2", "size = 2, padding = 2", &["line 6", "at most half"]),
        (", units = 32", "", &["line 7", "`units` is missing"]),
        ("units = 32", "units = -1", &["line 7", "units", "whole number"]),
        ("\"tied\"", "\"tide\"", &["line 9", "did you mean `tied`"]),
        ("[train]", "[Train]", &["line 11", "did you mean `train`"]),
        ("[train]", "", &["belongs under [train]"]),
        ("\"bce\"", "bce", &["line 12", "not valid TOML", "loss = bce"]),
        ("\"adamw\"", "\"AdamW\"", &["line 13", "train.optimizer", "did you mean `adamw`"]),
        ("learning_rate", "learningrate", &["line 14", "did you mean `learning_rate`"]),
        ("1.0", "nan", &["line 14", "learning_rate", "finite"]),
        ("epochs = 7", "epochs = 7.5", &["line 15", "train.epochs", "whole number"]),
        ("epochs = 7", "momentum = 0.9", &["line 15", "is for \"sgd\""]),
        ("epochs = 7", "validation_split = 10", &["line 15", "under 1"]),
        ("\"pad\"", "\"padded\"", &["line 18", "data.fit", "did you mean `pad`"]),
    ] {
        assert_mentions(Recipe::from_toml(&SAMPLE.replace(right, wrong)).unwrap_err(), parts);
    }
    assert_mentions(Recipe::from_toml("").unwrap_err(), &["no [model]"]);
    assert_mentions(Recipe::built_in("mnist_deep").unwrap_err(), &["did you mean `mnist-deep`"]);
}

#[test]
fn layers_may_be_tables_of_their_own() {
    let text = "[[model.encoder]]\ntype = \"dense\"\nunits = 3\n\n[[model.encoder]]\ntype = \"dense\"\nunits = 2\n";
    assert_eq!(Recipe::from_toml(text).unwrap(), Recipe::new([Layer::dense(3), Layer::dense(2)]));
    assert_mentions(Recipe::from_toml(&format!("{text}bais = false")).unwrap_err(), &["line 8", "mean `bias`"]);
}

#[test]
fn recipes_are_read_as_people_save_them() {
    let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n").replace("1.0", "1"));
    assert_eq!(Recipe::from_toml(&windows).unwrap(), sample());

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("recipe.toml");
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect::<Vec<_>>();
    let latin1_comment = [b"# caf\xe9\n", SAMPLE.as_bytes()].concat();
    for bytes in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1_comment] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(Recipe::load(&path).unwrap(), sample());
    }
    std::fs::write(&path, windows.replace("epochs", "epoch")).unwrap();
    assert_mentions(Recipe::load(&path).unwrap_err(), &["recipe.toml", "line 15"]);
}

#[test]
fn typed_values_are_validated_too() {
    let invalid = |layer| Recipe::new([layer]).validate().unwrap_err();
    assert_mentions(invalid(Layer::dense(3).stride(2)), &["encoder.0 (dense)", "unknown key `stride`"]);
    assert_mentions(invalid(Layer::conv(3, 3).stride(0)), &["`stride` must be from 1"]);
    assert_mentions(invalid(Layer::dropout(1.0)), &["under 1"]);
    assert_mentions(invalid(Layer::deconv(3, 3).output_padding(1)), &["output_padding"]);
    let ignored_output = Recipe::new([Layer::dense(1)]).with_decoder([Layer::dense(2)]).with_output(Activation::Tanh);
    assert_mentions(ignored_output.validate().unwrap_err(), &["model.output"]);
}

#[test]
fn any_key_can_be_overridden() {
    let mut recipe = sample();
    for assignment in [
        "train.epochs=3",
        "loss = mse",
        "clip_norm=2",
        "patience=4",
        "patience=none",
        "model.encoder.0.channels=8",
        "encoder.0.kernel.1=7",
        "encoder.1.size=[3, 2]",
        "encoder.2={ type = \"dense\", units = 5 }",
        "encoder.-1.units=6",
        "decoder=mirror",
        "scaling=none",
        "label=2024",
        "fit=none",
    ] {
        recipe.set(assignment).unwrap();
    }
    let conv = Layer::conv(8, [3, 7]).same().activation(Activation::Relu);
    let mut expected = sample();
    expected.model.encoder = vec![conv, Layer::max_pool([3, 2]), Layer::dense(6)];
    expected.model.decoder = Decoder::Mirror;
    (expected.train.epochs, expected.train.loss, expected.train.clip_norm) = (3, Loss::Mse, Some(2.0));
    (expected.data.scaling, expected.data.label, expected.data.fit) = (Some(Scaling::None), Some("2024".into()), None);
    assert_eq!(recipe, expected);

    recipe.set_all(["momentum=0.9", "optimizer=sgd"]).unwrap();
    assert_eq!((recipe.train.momentum, recipe.train.optimizer), (0.9, Optimizer::Sgd));
}

#[test]
fn a_bad_override_changes_nothing() {
    for (assignment, part) in [
        ("epoch=3", "did you mean `epochs`"),
        ("train.epoch=none", "did you mean `epochs`"),
        ("epochs", "key=value"),
        ("epochs=many", "whole number"),
        ("batch_size=0", "at least 1"),
        ("encoder.3.units=1", "list of 3"),
        ("decoder.0.units=1", "no parts"),
    ] {
        let mut recipe = sample();
        assert_mentions(recipe.set(assignment).unwrap_err(), &[assignment, part]);
        assert_eq!(recipe, sample());
    }
}

#[test]
fn differences_name_each_key() {
    let mut other = sample();
    other.set_all(["input=none", "output=sigmoid"]).unwrap();
    assert_eq!(sample().differences(&other), [""; 0], "spelling out a default changes nothing");
    other.set_all(["encoder.2.units=8", "clip_norm=1.5", "fit=crop"]).unwrap();
    assert_eq!(
        sample().differences(&other),
        [
            "data.fit (\"pad\" against \"crop\")",
            "model.encoder.2.units (32 against 8)",
            "train.clip_norm (none against 1.5)"
        ]
    );
}
