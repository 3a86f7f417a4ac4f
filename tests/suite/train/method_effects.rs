//! Each method on the built-in sample, against the same model without it.

use std::sync::{Arc, LazyLock};

use autoenc::data::{Dataset, Examples, Labels};
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::recipe::Recipe;
use autoenc::train::Trainer;
use autoenc::{Array, Random, Shape, sample};

use super::assert_close;
use crate::device::{effect_seed, gpu};
use crate::reference::Values;

const SIDE: usize = 14;

/// Sample images at half their size, and their labels.
pub struct Small {
    pub images: Arc<Examples>,
    pub labels: Labels,
}

impl Small {
    fn new((images, labels): (Examples, Labels), rows: usize) -> Self {
        let shrink = |row| {
            let image = images.values(row).unwrap();
            let corners = (0..SIDE * SIDE).map(|at| at / SIDE * 4 * SIDE + at % SIDE * 2);
            corners.map(move |at| (image[at] + image[at + 1] + image[at + 2 * SIDE] + image[at + 2 * SIDE + 1]) / 4.0)
        };
        let images = Examples::from_floats(Shape::Features(SIDE * SIDE), (0..rows).flat_map(shrink).collect()).unwrap();
        Self { images: Arc::new(images), labels: Labels { classes: labels.classes[..rows].into(), ..labels } }
    }
}

pub static TRAINING: LazyLock<Small> = LazyLock::new(|| Small::new(sample::training().unwrap(), 2048));
pub static HELD_OUT: LazyLock<Small> = LazyLock::new(|| Small::new(sample::held_out().unwrap(), 1000));

/// Sigmoid and variational codes take longer to settle.
const LONGER: [&str; 2] = ["epochs=30", "learning_rate=0.03"];

fn network(activation: &str, overrides: &[&str]) -> Autoencoder {
    let mut recipe = Recipe::from_toml(&format!(
        "[model]\nencoder = [{{ type = 'dense', units = 32, activation = '{activation}' }}]\noutput = 'sigmoid'\n\
         [train]\nlearning_rate = 0.01\nschedule = 'cosine'\nbatch_size = 64\nvalidation_split = 0"
    ))
    .unwrap();
    recipe.train.seed = effect_seed();
    recipe.set_all(overrides).unwrap();
    let model = Model::new(recipe, TRAINING.images.shape()).unwrap();
    let mut trainer = Trainer::new(&gpu(), &model, TRAINING.images.clone(), None).unwrap();
    trainer.finish().unwrap();
    Autoencoder::with_weights(&model, trainer.weights())
}

fn patient_network(activation: &str, overrides: &[&str]) -> Autoencoder {
    network(activation, &[&LONGER, overrides].concat())
}

static LINEAR: LazyLock<Autoencoder> = LazyLock::new(|| network("linear", &[]));
static SIGMOID: LazyLock<Autoencoder> = LazyLock::new(|| patient_network("sigmoid", &[]));

fn error(network: &Autoencoder, inputs: &dyn Dataset) -> f64 {
    network.evaluate(inputs, Some(HELD_OUT.images.as_ref())).unwrap().squared_error
}

/// Checks that a method has not got its effect by learning nothing: the mean image has an error of 14.
#[track_caller]
fn assert_reconstructs(network: &Autoencoder) {
    let error = error(network, HELD_OUT.images.as_ref());
    assert!(error < 4.0, "the error is {error}");
}

fn changed(mut change: impl FnMut(&mut Random, f32) -> f32) -> Examples {
    let (mut random, images) = (Random::new(1, 0), &HELD_OUT.images);
    let values = (0..images.len()).flat_map(|row| images.values(row).unwrap());
    Examples::from_floats(images.shape(), values.map(|value| change(&mut random, value)).collect()).unwrap()
}

fn codes(network: &Autoencoder) -> Values {
    (&network.encode(HELD_OUT.images.as_ref()).unwrap()).into()
}

fn mean(values: &Values) -> f64 {
    values.total() / values.data.len() as f64
}

fn centred(codes: &Values) -> Values {
    codes.zip(&codes.sum_over_rows(), |value, sum| value - sum / codes.dims[0] as f64)
}

/// Checks that a method brings a figure under `share` of what it is without.
#[track_caller]
fn assert_lowers(what: &str, [without, with]: [f64; 2], share: f64) {
    println!("{what}: {without:.4} without, {with:.4} with");
    assert!(with < share * without, "{what} is {with} with the method and {without} without");
}

#[test]
fn denoising_restores_noisy_input_better() {
    let cases = [
        ("{ type = 'mask', rate = 0.5 }", changed(|random, x| if random.uniform() < 0.5 { 0.0 } else { 2.0 * x })),
        ("{ type = 'gaussian', std = 0.5 }", changed(|random, x| x + 0.5 * random.normal())),
        (
            "{ type = 'salt_pepper', rate = 0.3 }",
            changed(|random, x| if random.uniform() < 0.3 { random.below(2) as f32 } else { x }),
        ),
    ];
    for (noise, noisy) in cases {
        let denoiser = network("linear", &[&format!("noise={noise}")]);
        assert_lowers(noise, [&*LINEAR, &denoiser].map(|network| error(network, &noisy)), 0.75);
    }
}

#[test]
fn l1_leaves_fewer_code_values_above_zero() {
    let networks = ["l1=0", "l1=0.1"].map(|setting| network("relu", &[setting, "epochs=30"]));
    let active = |network| mean(&codes(network).map(|value| f64::from(value > 0.0)));
    assert_lowers("the active share", networks.each_ref().map(active), 0.75);
    assert_reconstructs(&networks[1]);
}

#[test]
fn a_target_rate_is_approached() {
    let sparse = patient_network("sigmoid", &["sparsity={ target = 0.1, weight = 1.0 }"]);
    let miss = |network| mean(&codes(network).sum_over_rows().map(|sum| (sum / 1000.0 - 0.1).abs()));
    assert_lowers("the distance from the target", [&*SIGMOID, &sparse].map(miss), 0.2);
    assert_reconstructs(&sparse);
}

#[test]
fn l1_on_the_weights_makes_most_of_them_exactly_zero() {
    let sparse = network("linear", &["weight_l1=0.005"]);
    let kept = |network: &Autoencoder| {
        let weights = Values::from(&network.weights().download().unwrap()["encoder.0.weight"]);
        mean(&weights.map(|weight| f64::from(weight != 0.0)))
    };
    assert_lowers("the share of weights kept", [&*LINEAR, &sparse].map(kept), 0.5);
    assert_reconstructs(&sparse);
}

#[test]
fn a_contractive_code_moves_less() {
    let (contractive, nudged) =
        (patient_network("sigmoid", &["contractive=0.3"]), changed(|random, x| x + 0.1 * random.normal()));
    // Relative to the code's own spread, which a merely smaller code would not improve.
    let movement = |network: &Autoencoder| {
        let (before, after) = (codes(network), Values::from(&network.encode(&nudged).unwrap()));
        before.zip(&after, |a, b| (a - b).powi(2)).total() / centred(&before).map(|x| x * x).total()
    };
    assert_lowers("the movement", [&*SIGMOID, &contractive].map(movement), 0.8);
    assert_reconstructs(&contractive);
}

#[test]
fn decorrelation_lowers_the_correlations() {
    let decorrelated = network("linear", &["decorrelation=0.1"]);
    let correlation = |network| {
        let codes = centred(&codes(network));
        let products = codes.product(&codes, [true, false]).data;
        let pairs = (0..32 * 32).filter(|at| at / 32 != at % 32);
        pairs.map(|at| products[at].abs() / (products[at / 32 * 33] * products[at % 32 * 33]).sqrt()).sum::<f64>()
            / 992.0
    };
    assert_lowers("the mean absolute correlation", [&*LINEAR, &decorrelated].map(correlation), 0.5);
    assert_reconstructs(&decorrelated);
}

#[test]
fn random_codes_of_a_variational_model_give_images_like_the_data() {
    let variational = patient_network("linear", &["variational=true", "beta=0.3"]);
    let samples = variational.sample(1000, 0).unwrap();
    assert!(samples == variational.sample(1000, 0).unwrap() && samples != variational.sample(1000, 1).unwrap());
    let mut random = Random::new(0, 0);
    let plain = patient_network("linear", &[])
        .decode(&Examples::from_array(Array::from_fn([1000, 32], || random.normal())).unwrap())
        .unwrap();
    let data = (0..1000).flat_map(|row| HELD_OUT.images.values(row).unwrap()).collect();
    let pixel_moments =
        |images: &Array| [1, 2].map(|power| Values::from(images).map(|x| x.powi(power) / 1000.0).sum_over_rows());
    let wanted = pixel_moments(&Array::new([1000, 196], data).unwrap());
    let miss =
        |images| pixel_moments(images).iter().zip(&wanted).map(|(a, b)| mean(&a.zip(b, |a, b| (a - b).abs()))).sum();
    assert_lowers("the miss in each pixel's moments", [&plain, &samples].map(miss), 0.5);
    assert_reconstructs(&variational);
    assert!(LINEAR.sample(1, 0).unwrap_err().to_string().contains("variational = true"));
}

#[test]
fn muon_learns_more_than_adam_in_as_many_steps() {
    let muon = network("linear", &["optimizer=muon", "learning_rate=0.03"]);
    assert_lowers("the error", [&*LINEAR, &muon].map(|network| error(network, HELD_OUT.images.as_ref())), 0.8);
}

#[test]
fn a_walk_ends_at_the_two_reconstructions() {
    let (walk, outputs) =
        (LINEAR.walk(HELD_OUT.images.as_ref(), [3, 7], 5), LINEAR.reconstruct(HELD_OUT.images.as_ref()));
    let [walk, outputs] = [walk, outputs].map(|rows| Vec::from_iter(rows.unwrap().rows().map(<[f32]>::to_vec)));
    assert_close("the start", &walk[0], &outputs[3], 1e-5);
    assert_close("the end", &walk[4], &outputs[7], 1e-5);
    assert!(walk.len() == 5 && walk[2] != walk[0] && walk[2] != walk[4]);
}
