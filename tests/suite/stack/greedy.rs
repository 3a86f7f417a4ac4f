//! Greedy pre-training: its recipes, its frozen layers, its checkpoints, and what it is good for.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use autoenc::data::Dataset;
use autoenc::model::Model;
use autoenc::network::{Autoencoder, Batch, Pass};
use autoenc::recipe::{Learner, Loss, Noise, Recipe, StackLayer, TrainSettings};
use autoenc::run::{DataFiles, Event, Monitor, RecipeSource, Summary, Training};
use autoenc::stack::{Coupling, LayerLearner, LayerTraining, pretrain};
use autoenc::train::Cost;
use autoenc::{Error, Random, Result, Shape};

use super::rbm::{Tensors, examples, scrambled, slopes_along, tensors};
use crate::device::gpu;
use crate::reference::Values;
use crate::train::{assert_close, model, steps};

const SIGMOIDS: &str = "[model]\ninput = [8]\noutput = 'sigmoid'\nencoder = [
    { type = 'dense', units = 4, activation = 'sigmoid' },
    { type = 'dense', units = 4, activation = 'sigmoid' },
    { type = 'dense', units = 4, activation = 'sigmoid' },
]\n";
const MIXED: &str = "[train]\nbatch_size = 16\nepochs = 1\nvalidation_split = 0.2\n[pretrain]\nepochs = 2\nlayers = [
    { method = 'rbm', persistent = true }, { method = 'autoencoder' }, { method = 'sparse_coding', iterations = 3 },
]";

fn uniform_rows(rows: usize, columns: usize) -> Values {
    let mut random = Random::new(6, 0);
    Values::from_fn(&[rows, columns], |_| random.uniform().into())
}

#[test]
fn each_layer_takes_the_shared_keys_unless_it_has_its_own() {
    let text = "[train]\nbatch_size = 32\nseed = 7\n[pretrain]\nmethod = 'rbm'\nepochs = 3\ngibbs_steps = 2\nl1 = 0.1\n\
                layers = [{ epochs = 5 }, { method = 'autoencoder', noise = { type = 'mask', rate = 0.5 } }]";
    let mut recipe = Recipe::from_toml(&format!("{SIGMOIDS}{text}")).unwrap();
    assert_eq!(Recipe::from_toml(&recipe.to_toml()).unwrap(), recipe);
    let before = recipe.clone();
    recipe.set_all(["epochs=9", "pretrain.epochs=4", "pretrain.layers.0.batch_size=8"]).unwrap();
    // The first layer has epochs of its own.
    let changed = Vec::from_iter(recipe.differences(&before).into_iter().filter(|it| it.ends_with("(4 against 3)")));
    assert_eq!(changed, ["pretrain.layers.1.epochs (4 against 3)", "pretrain.layers.2.epochs (4 against 3)"]);

    let plans = recipe.pretraining(&recipe.architecture(Shape::Features(8)).unwrap()).unwrap();
    let found = plans.iter().map(|(_, plan)| (plan.settings.epochs, plan.settings.batch_size, plan.settings.seed));
    assert_eq!(Vec::from_iter(found), [(5, 8, 7), (4, 32, 7), (4, 32, 7)]);
    assert!(matches!(plans[2].1.learner, Learner::Rbm(rbm) if rbm.gibbs_steps == 2));
    let Learner::Autoencoder(middle) = plans[1].1.learner else { panic!("{plans:?}") };
    let regularisers = middle.regularisers;
    assert_eq!((middle.loss, regularisers.l1, regularisers.noise), (Loss::Bce, 0.1, Some(Noise::Mask { rate: 0.5 })));
}

#[test]
fn a_wrong_key_is_named_with_its_line() {
    for (table, wanted) in [
        ("method = 'rmb'", "line 10: pretrain.method: unknown value `rmb`; did you mean `rbm`?"),
        ("method = 'rbm'\ngibs_steps = 2", "line 11: pretrain: unknown key `gibs_steps`; did you mean `gibbs_steps`?"),
        ("method = 'rbm'\ngibbs_steps = 0", "line 11: `pretrain.gibbs_steps` must be from 1 to 200"),
        ("method = 'rbm'\npersistent = 1", "line 11: pretrain.persistent: expected true or false"),
        ("learning_rate = -1", "line 10: `pretrain.learning_rate` must be finite and not negative"),
        ("method = 'sparse_coding'\nl1 = -1", "line 11: `pretrain.l1` must be finite and not negative"),
        ("gibbs_steps = 2", "line 10: `pretrain.gibbs_steps` would have no effect"),
        ("seed = 2", "line 10: the key `seed` belongs under [train]"),
        ("layers = [\n{},\n{ iterations = 2 }]", "line 12: `pretrain.layers.1.iterations` would have no effect"),
        ("layers = [{}, {}, {}, {}]", "line 10: `pretrain.layers` is for more than the encoder's 3 layers"),
        ("layers = 3", "line 10: `pretrain.layers` must be a list"),
    ] {
        let message = Recipe::from_toml(&format!("{SIGMOIDS}[pretrain]\n{table}")).unwrap_err().to_string();
        assert!(message.starts_with(wanted), "{message}");
    }
}

#[test]
fn only_a_layer_that_could_copy_its_input_gets_noise_unasked() {
    let noises = |table: &str| {
        let model = model(&format!("{SIGMOIDS}[pretrain]\n{table}"));
        let plans = model.recipe().pretraining(model.architecture()).unwrap();
        Vec::from_iter(plans.into_iter().map(|(_, plan)| {
            let is_noisy = matches!(plan.learner, Learner::Autoencoder(own) if own.regularisers.noise.is_some());
            assert_eq!(is_noisy, plan.note.is_some());
            is_noisy
        }))
    };
    assert_eq!(noises(""), [false, true, true]);
    assert_eq!(noises("layers = [{}, { contractive = 0.1 }, { method = 'rbm' }]"), [false; 3]);
}

#[test]
fn frozen_layers_keep_their_bits_under_every_learner() {
    let mut model = scrambled(&model(&format!("{SIGMOIDS}{}", MIXED.replace("epochs = 2", "weight_decay = 0.1"))), 0.5);
    let data = examples(&uniform_rows(32, 8));
    for (number, layer) in LayerTraining::of_recipe(&model).unwrap().into_iter().enumerate() {
        // What is on the device counts too, not only what the model takes over.
        let trained = layer.unroll(layer.trainer(&gpu(), &model, &data).unwrap().finish().unwrap());
        let after = layer.run(&gpu(), &model, &data).unwrap();
        for (name, before) in model.weights() {
            let bits = |array: &autoenc::Array| Vec::from_iter(array.values().iter().map(|value| value.to_bits()));
            let is_own = [format!("encoder.{number}."), format!("decoder.{}.", 2 - number)]
                .iter()
                .any(|prefix| name.starts_with(prefix));
            assert_eq!(bits(&after.weights()[name]) != bits(before), is_own, "{name} while layer {number} trained");
            assert!(trained.get(name).is_none_or(|found| *found == after.weights()[name]), "{name}");
        }
        assert!(trained.contains_key("encoder.0.weight"));
        model = after;
    }
    let unrolled = tensors(&model);
    assert_eq!(unrolled["decoder.2.weight"].data, unrolled["encoder.0.weight"].transpose().data);
}

#[test]
fn an_autoencoder_layer_has_the_gradient_of_its_own_reconstruction() {
    use autoenc::recipe::Activation::Sigmoid;

    let model = scrambled(&model(&format!("{SIGMOIDS}[pretrain]\nl1 = 0.25")), 0.5);
    let data = uniform_rows(16, 8);
    let mut trainer = LayerTraining::of_recipe(&model).unwrap()[1].trainer(&gpu(), &model, &examples(&data)).unwrap();
    steps(&mut trainer, 1);
    let cost = |at: &Tensors| {
        let up = |x: &Values, layer: usize| {
            let [weight, bias] = ["weight", "bias"].map(|part| &at[&format!("encoder.{layer}.{part}")]);
            x.product(weight, [false, true]).plus(bias).activate(Sigmoid)
        };
        let (input, code) = (up(&data, 0), up(&up(&data, 0), 1));
        let output = code.product(&at["encoder.1.weight"], [false; 2]).plus(&at["decoder.1.bias"]).activate(Sigmoid);
        (output.zip(&input, |y, x| -x * y.ln() - (1.0 - x) * (1.0 - y).ln()).total() + 0.25 * code.total()) / 16.0
    };
    let gradients = trainer.stepper().gradients().unwrap();
    assert_eq!(Vec::from_iter(gradients.keys()), ["decoder.1.bias", "encoder.1.bias", "encoder.1.weight"]);
    for (name, found) in gradients {
        assert_close(&name, found.values(), &slopes_along(&name, &tensors(&model), cost).data, 1e-4);
    }
}

fn squared_error(model: &Model, data: &Arc<dyn Dataset>) -> f64 {
    Autoencoder::new(&gpu(), model).unwrap().evaluate(data.as_ref(), None).unwrap().squared_error
}

#[test]
fn convolutional_stages_stack_and_unroll() {
    let untrained = model(
        "[model]\ninput = [1, 4, 4]\noutput = 'sigmoid'\nencoder = [
            { type = 'conv', channels = 4, kernel = 3, padding = 1, activation = 'sigmoid' },
            { type = 'max_pool', size = 2 },
            { type = 'conv', channels = 4, kernel = 1 },
        ]\n[pretrain]\nbatch_size = 16\nepochs = 60\nlearning_rate = 0.03\nlayers = [{ method = 'rbm' }]",
    );
    let data = examples(&Values::from_fn(&[32, 16], |at| ((at / 16) >> (at % 4 / 2) & 1) as f64));
    let (before, after) = (squared_error(&untrained, &data), pretrain(&gpu(), &untrained, &data).unwrap());
    assert!(squared_error(&after, &data) < before / 3.0, "from {before} to {}", squared_error(&after, &data));
}

/// Draws every unit's input towards a constant.
struct Steady(f32);

impl LayerLearner for Steady {
    fn cost<'g>(&self, layer: &StackLayer, pass: &mut Pass<'g>, input: Batch<'g>) -> Result<Cost<'g>> {
        let coupling = Coupling::new(pass, layer)?;
        Ok((coupling.up(coupling.read(input).0) - self.0).square().into())
    }
}

#[test]
fn a_learner_of_ones_own_trains_a_layer() {
    let (model, data) = (model(SIGMOIDS), examples(&uniform_rows(16, 8)));
    let layer = model.recipe().stack(model.architecture()).unwrap().remove(2);
    let settings = TrainSettings { learning_rate: 0.1, epochs: 1000, ..TrainSettings::default() };
    let trained = LayerTraining { layer, learner: Arc::new(Steady(2.0)), settings }.run(&gpu(), &model, &data).unwrap();
    let codes = Autoencoder::new(&gpu(), &trained).unwrap().encode(data.as_ref()).unwrap();
    assert_close("the codes", codes.values(), &[0.881; 64], 0.02);
}

/// Asks to stop once it has seen this many steps.
struct StopAfter(usize, AtomicUsize);

impl Monitor for StopAfter {
    fn event(&self, event: Event) {
        self.1.fetch_add(matches!(event, Event::Step(_)).into(), Ordering::Relaxed);
    }

    fn wants_stop(&self) -> bool {
        self.1.load(Ordering::Relaxed) >= self.0
    }
}

/// A run on a table in `folder`, with a checkpoint after every step.
fn run_in(folder: &Path, recipe: &str, table: &str, name: &str) -> Training {
    std::fs::write(folder.join("rows.csv"), table).unwrap();
    Training {
        recipe: RecipeSource::Given(Box::new(Recipe::from_toml(recipe).unwrap())),
        data: Some(DataFiles::new(folder.join("rows.csv"))),
        out: Some(folder.join(name)),
        resume: true,
        checkpoint_every: Duration::ZERO,
        reports: false,
        ..Training::default()
    }
}

/// Breaks the run after every `steps` steps, and returns how often it did and how the run ended.
fn run_broken(training: &Training, steps: usize) -> (usize, Summary) {
    let ended = |breaks| match training.run(&gpu(), &StopAfter(steps, AtomicUsize::new(0))) {
        Err(Error::Interrupted) => None,
        result => Some((breaks, result.unwrap())),
    };
    (0..50).find_map(ended).unwrap()
}

#[test]
fn a_run_that_is_broken_in_every_layer_ends_with_the_same_bits() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), uniform_rows(40, 8));
    let lines = rows.data.chunks(8).map(|row| Vec::from_iter(row.iter().map(f64::to_string)).join(",") + "\n");
    let (table, recipe) = (String::from_iter(lines), format!("{SIGMOIDS}{MIXED}\n[data]\nscaling = 'none'"));
    let whole = run_in(folder.path(), &recipe, &table, "whole.safetensors").run(&gpu(), &()).unwrap();
    let (breaks, broken) = run_broken(&run_in(folder.path(), &recipe, &table, "broken.safetensors"), 3);

    assert!(breaks >= 4, "{breaks}");
    assert_eq!(std::fs::read(&whole.model).unwrap(), std::fs::read(&broken.model).unwrap());
    assert_eq!(whole.epochs, broken.epochs);
    assert_eq!(Vec::from_iter(whole.epochs.iter().map(|epoch| epoch.phase)), [0, 0, 1, 1, 2, 2, 3]);
    assert!(whole.epochs.iter().all(|epoch| epoch.held_out_loss.is_some()));
    assert!(whole.notes.iter().any(|note| note.starts_with("encoder.1 turns 4 values into 4")), "{:?}", whole.notes);

    // Going on from the finished model must not pre-train its layers over again.
    let onwards = Training {
        recipe: RecipeSource::Chosen,
        init: Some(whole.model),
        ..run_in(folder.path(), &recipe, &table, "onwards.safetensors")
    };
    assert_eq!(onwards.run(&gpu(), &()).unwrap().epochs.len(), 1);
}

#[test]
fn a_deep_hybrid_resumes_to_the_same_bits() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), uniform_rows(32, 8));
    let line = |(row, values): (usize, &[f64])| {
        let values = String::from_iter(values.iter().map(|value| format!("{value},")));
        format!("{values}{}\n", ["w", "x", "y", "z", "", "", "", ""][row % 8])
    };
    let table = format!("a,b,c,d,e,f,g,h,kind\n{}", String::from_iter(rows.data.chunks(8).enumerate().map(line)));
    let recipe = format!(
        "{SIGMOIDS}[train]\nbatch_size = 16\nepochs = 3\nvalidation_split = 0\n\
         [classifier]\nmethod = 'rbm'\npseudo_labels = {{}}\n[data]\nscaling = 'none'\nlabel = 'kind'"
    );
    let whole = run_in(folder.path(), &recipe, &table, "whole.safetensors").run(&gpu(), &()).unwrap();
    let (breaks, broken) = run_broken(&run_in(folder.path(), &recipe, &table, "broken.safetensors"), 3);
    assert!(breaks > 0);
    assert_eq!(std::fs::read(&whole.model).unwrap(), std::fs::read(&broken.model).unwrap());
    assert_eq!(Model::load(&whole.model).unwrap().classes(), ["w", "x", "y", "z"]);
}
