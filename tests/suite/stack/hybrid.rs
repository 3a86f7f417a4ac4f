//! Hybrid RBMs, against sums over all their states.

use autoenc::data::Labels;
use autoenc::model::Model;
use autoenc::network::Classifier;
use autoenc::recipe::{Activation, Recipe};
use autoenc::train::Trainer;
use autoenc::{Array, Random, Shape, Weights};

use super::rbm::{Tensors, all_states, examples, log_sum_exp, row_sums, scrambled, slopes_along, tensors};
use crate::device::gpu;
use crate::reference::Values;
use crate::train::{assert_close, model, steps};

const LAYER: &str = "{ type = 'dense', units = 4, activation = 'sigmoid' }";
const CLASSES: usize = 4;
const ROWS: usize = 16;
/// A quarter of the rows have no label.
const LABELS: [i32; ROWS] = [0, 1, 2, -1, 3, 0, 0, -1, 1, 1, 0, -1, 2, 0, 3, -1];

fn recipe(layers: usize, classifier: &str) -> String {
    format!(
        "[model]\ninput = [8]\nencoder = [{}]\n[train]\nbatch_size = 16384\n\
         [classifier]\nmethod = 'rbm'\nclasses = {CLASSES}\n{classifier}",
        vec![LAYER; layers].join(", ")
    )
}

fn bits() -> Values {
    let mut random = Random::new(8, 0);
    Values::from_fn(&[ROWS, 8], |_| random.below(2) as f64)
}

fn up(at: &Tensors, layer: usize, visible: &Values) -> Values {
    visible.product(&at[&format!("encoder.{layer}.weight")], [false, true]).plus(&at[&format!("encoder.{layer}.bias")])
}

/// The logarithm of the unnormalised p(x, y), by a sum over the hidden states, as `[rows, classes]`.
fn joint(at: &Tensors, layer: usize, visible: &Values) -> Values {
    let [weight, bias, visible_bias] =
        ["weight", "bias", "visible_bias"].map(|part| &at[&format!("head.{layer}.{part}")]);
    let [from_input, from_class] =
        [&up(at, layer, visible), weight].map(|x| x.product(&all_states(4), [false, true]).map(f64::exp));
    let own = row_sums(&visible.times(visible_bias)).stretch(CLASSES);
    from_input.product(&from_class, [false, true]).map(f64::ln).plus(bias).plus(&own)
}

/// Each of two layers' log p(y|x).
fn log_chances(at: &Tensors) -> [Values; 2] {
    [joint(at, 0, &bits()), joint(at, 1, &up(at, 0, &bits()).activate(Activation::Sigmoid))].map(|x| x.log_softmax())
}

fn averaged(at: &Tensors) -> Values {
    let [lower, upper] = log_chances(at);
    lower.zip(&upper, |a, b| a.exp().midpoint(b.exp()))
}

fn gradients(model: &Model, copies: usize) -> Weights {
    let data = examples(&Values::new(&[ROWS * copies, 8], &bits().data.repeat(copies)));
    let labels = Labels::from_numbers(LABELS.repeat(copies));
    let mut trainer = Trainer::for_classifier(&gpu(), model, data, None, &labels).unwrap();
    steps(&mut trainer, 1);
    trainer.stepper().gradients().unwrap()
}

#[test]
fn the_prediction_is_the_mean_of_the_layers_exact_ones() {
    let (model, mut found) = (scrambled(&model(&recipe(2, "")), 0.8), Vec::new());
    let reloaded = Classifier::new(&gpu(), &Model::from_bytes(&model.to_bytes()).unwrap()).unwrap();
    let keep = |rows: Array| {
        found.extend(rows.into_values());
        Ok(())
    };
    reloaded.probabilities_into(examples(&bits()).as_ref(), keep).unwrap();
    assert_close("the chances", &found, &averaged(&tensors(&model)).data, 1e-5);
}

#[test]
fn the_discriminative_gradient_with_pseudo_labels_is_exact() {
    let table = "hybrid = { discriminative = 2, generative = 0 }\npseudo_labels = { threshold = 0.5, weight = 0.3 }";
    let model = scrambled(&model(&recipe(2, table)), 0.8);
    // The layers must agree on a class for a prediction to be confident.
    let leaning =
        ["head.0.bias", "head.1.bias"].map(|name| (name.into(), Array::new([4], vec![0., 4., 0., 0.]).unwrap()));
    let model = model.updated_from(&leaning.into()).unwrap();
    let predicted = averaged(&tensors(&model));
    let wanted = Values::from_fn(&[ROWS, CLASSES], |at| match LABELS[at / CLASSES] {
        -1 => 0.3 * f64::from(predicted.data[at] > 0.5),
        label => f64::from(label as usize == at % CLASSES) / 0.75,
    });
    assert!(wanted.data.contains(&0.3));
    let cost = |at: &Tensors| log_chances(at).iter().map(|own| -2.0 * own.times(&wanted).total() / ROWS as f64).sum();
    for (name, found) in gradients(&model, 1) {
        assert_close(&name, found.values(), &slopes_along(&name, &tensors(&model), cost).data, 1e-4);
    }
}

#[test]
fn the_generative_gradient_of_long_chains_is_that_of_the_exact_likelihood() {
    let model = scrambled(&model(&recipe(1, "hybrid = { discriminative = 0, generative = 1, gibbs_steps = 12 }")), 0.7);
    let cost = |at: &Tensors| {
        let of_row = |(row, label): (&[f64], i32)| match label {
            -1 => log_sum_exp(&Values::new(&[CLASSES], row)),
            _ => row[label as usize],
        };
        let total: f64 = joint(at, 0, &bits()).data.chunks(CLASSES).zip(LABELS).map(of_row).sum();
        log_sum_exp(&joint(at, 0, &all_states(8))) - total / ROWS as f64
    };
    for (name, found) in gradients(&model, 1024) {
        assert_close(&name, found.values(), &slopes_along(&name, &tensors(&model), cost).data, 0.015);
    }
}

#[test]
fn what_an_rbm_cannot_do_is_refused() {
    for (text, wanted) in [
        (recipe(1, "").replace("sigmoid", "relu"), "unlike encoder.0 (dense, relu)"),
        (recipe(1, "reconstruction = 1"), "use `hybrid.generative`"),
        (recipe(1, "hybrid = { discriminative = 0, generative = 0 }"), "can be 0 only"),
        (recipe(1, "hybrid = {}").replace("'rbm'", "'softmax'"), "would have no effect"),
        (recipe(1, "").replace("[train]", "[train]\nl1 = 1"), "takes no regulariser"),
    ] {
        let message = Recipe::from_toml(&text).and_then(|recipe| Model::new(recipe, Shape::Features(8))).unwrap_err();
        assert!(message.to_string().contains(wanted), "{message}");
    }
    let (data, labels) = (examples(&bits().map(|bit| 255.0 * bit)), Labels::from_numbers(LABELS));
    let message = Trainer::for_classifier(&gpu(), &model(&recipe(1, "")), data, None, &labels).err().unwrap();
    assert!(message.to_string().contains("a binary RBM needs values in [0, 1], but row 0 holds 255"), "{message}");
}
