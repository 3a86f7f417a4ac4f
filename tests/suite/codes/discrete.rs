//! Finite scalar and vector quantisation.

use std::sync::Arc;

use autoenc::data::Dataset;
use autoenc::nn::Port;
use autoenc::train::{Reconstruction, Trainer};
use autoenc::{Array, Autoencoder, Examples, Model, Random, Shape};

use crate::device::gpu;
use crate::nn::random_examples;
use crate::reference::{Values, between};
use crate::run::folder::{Folder, WIDTH, assert_close, assert_has, plane};
use crate::train::method_gradients::{
    ROWS, Tensors, assert_follows, batch, encode, error, examples, measure, scrambled, tensors,
};
use crate::train::{model, steps};

const FSQ: &str = "{ type = 'fsq', levels = [4, 3] }";
const VQ: &str = "{ type = 'vq', entries = 5, length = 2 }";
/// An input, and a layer that makes two groups of two channels of it.
const ENCODERS: [(&str, &str); 3] = [
    ("[3]", "{ type = 'dense', units = 4 }"),
    ("[2, 3]", "{ type = 'conv', channels = 4, kernel = 1 }"),
    ("[2, 2, 3]", "{ type = 'conv', channels = 4, kernel = 1 }"),
];

/// The entries of either quantiser, in the order of their indices.
fn entries(model: &Model) -> Vec<[f64; 2]> {
    match model.weights().get("encoder.1.codebook") {
        Some(codebook) => codebook.rows().map(|row| [row[0].into(), row[1].into()]).collect(),
        None => (0..12).map(|index| [f64::from(index % 4) / 1.5 - 1.0, f64::from(index / 4) - 1.0]).collect(),
    }
}

/// The index of the nearest entry to each pair of channels, and the code that those make.
fn nearest(smooth: &Values, entries: &[[f64; 2]]) -> (Vec<f32>, Values) {
    let (pixels, mut indices, mut code) = (smooth.dims[2..].iter().product::<usize>(), Vec::new(), smooth.clone());
    for first in (0..smooth.data.len()).filter(|at| (at / pixels).is_multiple_of(2)) {
        let distance = |it: &[f64; 2]| (it[0] - smooth.data[first]).hypot(it[1] - smooth.data[first + pixels]);
        let (index, entry) = entries.iter().enumerate().min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).unwrap();
        [code.data[first], code.data[first + pixels]] = *entry;
        indices.push(index as f32);
    }
    (indices, code)
}

#[test]
fn codes_are_the_nearest_entries_and_gradients_pass_straight_through() {
    for ((input, layer), quantiser) in ENCODERS.into_iter().flat_map(|encoder| [(encoder, FSQ), (encoder, VQ)]) {
        let recipe = |layers: &str| format!("model.input = {input}\nmodel.encoder = [{layers}]");
        let (model, plain) = (scrambled(&recipe(&format!("{layer}, {quantiser}"))), model(&recipe(layer)));
        let (batch, commitment) = (batch(&model), if quantiser == VQ { 0.25 } else { 0.0 });
        let x = Values::from(&batch);
        let smooth = |it: &Tensors| encode(&plain, it, &x).map(|z| if quantiser == FSQ { z.tanh() } else { z });
        let start = tensors(&model);
        let (indices, code) = nearest(&smooth(&start), &entries(&model));

        let network = Autoencoder::new(&gpu(), &model).unwrap();
        let found = network.encode_indices(examples(&batch).as_ref()).unwrap();
        assert_eq!(found.values(), indices, "{input} {quantiser}");
        let output = between(plain.architecture(), &start, [Port::Code, Port::Output], &code);
        let decoded = network.decode_indices(&Examples::from_array(found).unwrap()).unwrap();
        crate::train::assert_close("the output", decoded.values(), &output.data, 1e-5);

        let rounding = code.zip(&smooth(&start), |code, smooth| code - smooth);
        let cost = |it: &Tensors| {
            let distances = smooth(it).zip(&code, |smooth, code| (smooth - code).powi(2)).total();
            (error(&plain, it, &smooth(it).plus(&rounding), &x) + commitment * distances) / ROWS as f64
        };
        let objective = Reconstruction::new(model.architecture(), &model.recipe().train);
        assert_follows(&model, &measure(&model, objective, vec![examples(&batch)], 1), cost, 1e-4);
    }
}

#[test]
fn entries_move_to_their_clusters_and_unused_ones_are_revived() {
    let mut random = Random::new(2, 0);
    let corners = [[20.0, 20.0], [20.0, 30.0], [30.0, 20.0], [30.0, 30.0]];
    let values = Vec::from_iter((0..256).flat_map(|row| corners[row % 4].map(|at| at + 0.2 * random.normal())));
    let data = Arc::new(Examples::from_floats(Shape::Features(2), values).unwrap());
    let model = model(
        "model = { input = [2], encoder = [{ type = 'vq', entries = 16 }], decoder = [{ type = 'dense', units = 2 }] }
        train = { batch_size = 256, epochs = 100 }",
    );
    // All start far from the data, as if they had been in use until now.
    let mut weights = model.weights().clone();
    weights.get_mut("encoder.0.usage").unwrap().values_mut().fill(0.1);
    let model = model.with_weights(weights).unwrap();
    let [mut whole, mut resumed] = [0; 2].map(|_| Trainer::new(&gpu(), &model, data.clone(), None).unwrap());
    steps(&mut whole, 10);
    resumed.restore(&whole.state().unwrap()).unwrap();
    let weights = whole.finish().unwrap();
    assert_eq!(resumed.finish().unwrap(), weights);

    let network = Autoencoder::new(&gpu(), &model.with_weights(weights).unwrap()).unwrap();
    let indices = network.encode_indices(data.as_ref()).unwrap();
    assert!((0..16).filter(|&index| indices.values().contains(&(index as f32))).count() >= 14);
    for (row, code) in network.encode(data.as_ref()).unwrap().rows().enumerate() {
        assert_close(code, &data.values(row).unwrap(), 1.0);
    }
}

#[test]
fn an_image_of_another_size_has_indices_of_its_own_size() {
    for quantiser in [FSQ, VQ] {
        let conv = "{ type = 'conv', channels = 4, kernel = 2, stride = 2 }";
        let model = scrambled(&format!("model.input = [1, 4, 4]\nmodel.encoder = [{conv}, {quantiser}]"));
        let model = Model::from_bytes(&model.to_bytes()).unwrap();
        let (network, images) = (Autoencoder::new(&gpu(), &model).unwrap(), random_examples(Shape::image(1, 6, 10), 2));
        let indices = network.encode_indices(&images).unwrap();
        assert_eq!(indices.dims(), [2, 2, 3, 5]);
        let decoded: Array = network.decode_indices(&Examples::from_array(indices).unwrap()).unwrap();
        assert_close(decoded.values(), network.reconstruct(&images).unwrap().values(), 1e-6);
    }
}

#[test]
fn the_commands_write_and_read_whole_numbers() {
    let folder = Folder::new();
    folder.write_rows("plane.npy", &plane(1000, 1.0, 0));
    for recipe in ["fsq", "vq"] {
        let small = "--set model.encoder.0.units=16 --set model.encoder.1.units=4 --set epochs=30";
        let summary = folder.json(&format!("train {recipe} --data plane.npy {small} -o m --force"));
        assert!(summary["code"]["unexplained_variance"].as_f64().unwrap() < 0.15, "{summary}");
        for name in ["codes.npy", "codes.csv"] {
            folder.succeeds(&format!("encode m plane.npy -o {name} --force"));
            folder.succeeds(&format!("decode m {name} -o decoded.npy --force"));
            folder.succeeds("reconstruct m plane.npy -o output.npy --force");
            assert_eq!(folder.rows("decoded.npy", WIDTH), folder.rows("output.npy", WIDTH));
        }
        assert_has(&String::from_utf8_lossy(&folder.read("codes.npy")), &["i4'", "(1000, 1)"]);
        let used = std::collections::BTreeSet::from_iter(
            folder.text("codes.csv").lines().skip(1).map(|it| it.parse::<u8>().unwrap()),
        );

        let found = folder.json("evaluate m plane.npy");
        assert_eq!([&found["entries_used"], &found["codebook_size"], &found["bits_of_pca"]], [used.len(), 256, 8]);
        assert_eq!(found["bits_per_example"], 8.0);
        // Four bits leave about 1% of a normal variable's variance.
        assert!((0.003..0.012).contains(&found["unexplained_variance_of_pca"].as_f64().unwrap()), "{found}");
    }
    for bad in ["256", "-1", "2.5"] {
        folder.write("bad.csv", format!("code_0\n7\n{bad}\n"));
        folder.fails("decode m bad.csv -o bad.npy", 1, &[&format!("row 1 holds {bad}"), "whole numbers from 0 to 255"]);
    }
}

#[test]
fn quantisers_that_do_not_fit_are_refused() {
    for (layers, fault) in [
        (format!("{{ type = 'dense', units = 3 }}, {FSQ}"), "a multiple of 2 units or channels, not 3"),
        (format!("{VQ}, {{ type = 'dense', units = 3 }}"), "must be the encoder's last layer"),
        ("{ type = 'fsq', levels = [] }".into(), "a list such as"),
        ("{ type = 'fsq', levels = [4, 1] }".into(), "`levels` must be from 2"),
        ("{ type = 'fsq', levels = [1024, 1024] }".into(), "product is at most"),
        ("{ type = 'vq', entries = 4, length = 0 }".into(), "`length` must be from 1"),
    ] {
        let recipe = autoenc::Recipe::from_toml(&format!("model.encoder = [{layers}]"));
        assert_has(&recipe.and_then(|it| it.architecture(Shape::Features(4))).unwrap_err().to_string(), &[fault]);
    }
}
