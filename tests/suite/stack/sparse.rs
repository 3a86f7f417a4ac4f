//! Sparse coding, against coordinate descent in `f64`.

use autoenc::Random;
use autoenc::model::Model;
use autoenc::stack::{LayerTraining, SparseCoder};

use super::rbm::{Tensors, examples, row_sums, scrambled, slopes_along, tensors};
use crate::device::gpu;
use crate::reference::Values;
use crate::train::{assert_close, model, steps};

const L1: f64 = 0.5;
const ROWS: usize = 16;

fn coder(units: usize, activation: &str, settings: &str) -> Model {
    model(&format!(
        "[model]\ninput = [8]\nencoder = [{{ type = 'dense', units = {units}, activation = '{activation}' }}]\n\
         [train]\nepochs = 0\n[pretrain]\nmethod = 'sparse_coding'\nl1 = {L1}\n{settings}"
    ))
}

fn normal_rows() -> Values {
    let mut random = Random::new(2, 0);
    Values::from_fn(&[ROWS, 8], |_| random.normal().into())
}

fn unit_rows(matrix: &Values) -> Values {
    matrix.zip(&row_sums(&matrix.times(matrix)).stretch(matrix.columns()), |value, squares| value / squares.sqrt())
}

fn residual(data: &Values, codes: &Values, atoms: &Values, bias: &Values) -> Values {
    data.zip(&codes.product(atoms, [false; 2]).plus(bias), |given, made| given - made)
}

fn cost(data: &Values, codes: &Values, atoms: &Values, bias: &Values) -> f64 {
    residual(data, codes, atoms, bias).map(|error| error * error).total() + L1 * codes.map(f64::abs).total()
}

fn best_codes(data: &Values, atoms: &Values, bias: &Values, least: f64) -> Values {
    let units = atoms.dims[0];
    let mut codes = Values::zeros(&[ROWS, units]);
    for (row, code) in codes.data.chunks_mut(units).enumerate() {
        let mut left: Vec<f64> = (0..8).map(|at| data.data[row * 8 + at] - bias.data[at]).collect();
        for (unit, atom) in atoms.data.chunks(8).enumerate().cycle().take(300 * units) {
            let free = code[unit] + atom.iter().zip(&left).map(|(a, b)| a * b).sum::<f64>();
            let next = (free - free.clamp(-L1 / 2.0, L1 / 2.0)).max(least);
            left.iter_mut().zip(atom).for_each(|(left, value)| *left -= (next - code[unit]) * value);
            code[unit] = next;
        }
    }
    codes
}

#[test]
fn the_search_finds_the_best_codes_and_fista_gets_there_sooner() {
    let data = normal_rows();
    let excess = |units, activation, least, settings| {
        let model = scrambled(&coder(units, activation, settings), 0.5);
        let at = tensors(&model);
        let (atoms, bias) = (unit_rows(&at["decoder.0.weight"].transpose()), &at["decoder.0.bias"]);
        let found = Values::from(&SparseCoder::new(&gpu(), &model).unwrap().encode(examples(&data).as_ref()).unwrap());
        assert!(found.data.iter().all(|&value| value >= least) && found.data.contains(&0.0));
        cost(&data, &found, &atoms, bias) / cost(&data, &best_codes(&data, &atoms, bias, least), &atoms, bias) - 1.0
    };
    // Sixteen atoms take the path without the matrix of overlaps.
    assert!(excess(4, "linear", f64::MIN, "iterations = 60").abs() < 1e-4);
    assert!(excess(16, "relu", 0.0, "iterations = 100").abs() < 1e-3);
    let [fista, ista] = ["iterations = 20", "iterations = 20\ninference = 'ista'"].map(|s| excess(16, "relu", 0.0, s));
    assert!(fista < ista / 2.0, "{fista} against {ista}");
}

#[test]
fn the_gradient_is_that_of_the_least_cost_and_of_the_prediction() {
    let (model, data) = (scrambled(&coder(4, "linear", "iterations = 60"), 0.5), normal_rows());
    let mut trainer = LayerTraining::of_recipe(&model).unwrap()[0].trainer(&gpu(), &model, &examples(&data)).unwrap();
    let at: Tensors =
        trainer.state().unwrap().weights.iter().map(|(name, array)| (name.clone(), array.into())).collect();
    let loss = steps(&mut trainer, 1)[0].loss;

    let codes = best_codes(&data, &unit_rows(&at["pretrain.dictionary"]), &at["decoder.0.bias"], f64::MIN);
    let least = |at: &Tensors| cost(&data, &codes, &unit_rows(&at["pretrain.dictionary"]), &at["decoder.0.bias"]);
    assert_close("the loss", &[loss], &[least(&at) / ROWS as f64], 1e-4);
    let whole = |at: &Tensors| {
        let predicted = data.product(&at["encoder.0.weight"], [false, true]).plus(&at["encoder.0.bias"]);
        (least(at) + predicted.zip(&codes, |a, b| (a - b).powi(2)).total()) / ROWS as f64
    };
    let gradients = trainer.stepper().gradients().unwrap();
    assert_eq!(gradients.len(), 4);
    for (name, found) in gradients {
        assert_close(&name, found.values(), &slopes_along(&name, &at, whole).data, 5e-3);
    }
}
