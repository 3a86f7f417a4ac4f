//! Whole runs through the library: stopping and resuming, early stopping, awkward data, and guarding files.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use autoenc::data::Examples;
use autoenc::import::load_weights;
use autoenc::model::Model;
use autoenc::plan::Product;
use autoenc::run::{DataFiles, Event, Monitor, RecipeSource, SavedModel, Summary, Training};
use autoenc::train::Trainer;
use autoenc::{Error, Shape};

use super::folder::{Folder, ROWS, WIDTH, assert_has, plane};
use crate::device::gpu;
use crate::recipe::text::assert_mentions;

/// Asks for a stop once it has seen this many steps.
struct StopAfter(AtomicU64);

impl Monitor for StopAfter {
    fn event(&self, event: Event) {
        if let Event::Step(_) = event {
            self.0.store(self.0.load(Ordering::Relaxed).saturating_sub(1), Ordering::Relaxed);
        }
    }

    fn wants_stop(&self) -> bool {
        self.0.load(Ordering::Relaxed) == 0
    }
}

fn run(training: &Training) -> Summary {
    training.run(&gpu(), &()).unwrap()
}

fn refusal(training: &Training) -> Error {
    training.run(&gpu(), &()).unwrap_err()
}

fn resumed(training: &Training) -> Training {
    Training { resume: true, ..training.clone() }
}

/// Takes exactly `steps` more steps, or finishes.
pub fn run_for(training: &Training, steps: u64) -> autoenc::Result<Summary> {
    Training { checkpoint_every: Duration::ZERO, ..resumed(training) }.run(&gpu(), &StopAfter(steps.into()))
}

/// A run whose held-out rows lie elsewhere, so that it gets worse on them as it learns.
fn overfitting(folder: &Folder, out: &str) -> Training {
    folder.write_rows("elsewhere.npy", &plane(4, -3.0, 1));
    let validation = Some(DataFiles::new(folder.path("elsewhere.npy")));
    Training { validation, ..folder.training(out, &["patience=3", "epochs=30"]) }
}

#[test]
fn early_stopping_keeps_the_best_weights() {
    let folder = Folder::new();
    let summary = run(&overfitting(&folder, "a"));
    let losses: Vec<_> = summary.epochs.iter().map(|epoch| epoch.held_out_loss.unwrap()).collect();
    let best = summary.best_epoch.unwrap();
    assert_eq!(losses.len(), best + 3);
    assert!(losses.iter().all(|&loss| loss >= losses[best - 1]) && losses[best + 2] > losses[best - 1]);
    let saved = SavedModel::load(&summary.model, &()).unwrap();
    assert_eq!(
        saved.evaluate(&gpu(), &DataFiles::new(folder.path("elsewhere.npy"))).unwrap().loss as f32,
        losses[best - 1]
    );
    assert_mentions(refusal(&folder.training("b", &["patience=3", "validation_split=0"])), &["patience", "held-out"]);
}

#[test]
fn a_run_stopped_every_third_step_ends_as_an_unbroken_one() {
    let folder = Folder::new();
    let unbroken = run(&overfitting(&folder, "a"));
    let (broken, mut stops) = (overfitting(&folder, "b"), 0);
    while let Err(error) = run_for(&broken, 3) {
        assert!(matches!(error, Error::Interrupted) && !folder.path("b.safetensors").exists(), "{error}");
        stops += 1;
    }
    assert_eq!(stops, (unbroken.epochs.len() * 4).div_ceil(3) - 1);
    folder.assert_same_run("a", "b");
}

#[test]
fn resuming_a_finished_run_changes_nothing() {
    let folder = Folder::new();
    let training = folder.training("a", &[]);
    let first = run(&training);
    let read = || ["a.safetensors", "a.checkpoint", "a.metrics.csv"].map(|name| folder.read(name));
    let (before, again) = (read(), run(&resumed(&training)));
    assert_eq!((read(), again.epochs), (before, first.epochs));
    assert_has(&again.notes.concat(), &["already finished"]);
    assert_eq!(folder.text("a.metrics.csv").lines().count(), 1 + 8);

    folder.write("a.safetensors", "another model");
    assert_mentions(refusal(&resumed(&training)), &["a.safetensors already exists"]);
    assert_eq!(folder.text("a.safetensors"), "another model");
}

#[test]
fn resuming_another_run_is_refused_naming_what_differs() {
    let folder = Folder::new();
    let training = resumed(&folder.training("a", &[]));
    run_for(&training, 2).unwrap_err();
    let (checkpoint, other) = (folder.read("a.checkpoint"), run(&folder.training("other", &[])).model);

    assert_mentions(refusal(&resumed(&folder.training("a", &["epochs=9"]))), &["train.epochs (8 against 9)"]);
    assert_mentions(refusal(&Training { init: Some(other), ..training.clone() }), &["in: the starting weights."]);
    assert_mentions(refusal(&Training { validation: training.data.clone(), ..training.clone() }), &["validation data"]);
    assert_mentions(refusal(&folder.training("a", &[])), &["a.checkpoint", "--resume", "--force"]);
    let mut values = plane(ROWS, 1.0, 0);
    values[100] += 0.001;
    folder.write_rows("data.npy", &values);
    assert_mentions(refusal(&training), &["in: the training data."]);
    assert_eq!(folder.read("a.checkpoint"), checkpoint);

    folder.write("a.checkpoint", &checkpoint[..checkpoint.len() - 1]);
    assert_mentions(refusal(&training), &["a.checkpoint", "truncated"]);
    run(&Training { resume: false, force: true, ..training });
}

#[test]
fn two_runs_cannot_share_an_output() {
    struct Rival(Training, AtomicU64);
    impl Monitor for Rival {
        fn event(&self, event: Event) {
            if let Event::Phase { .. } | Event::Trained = event {
                assert_mentions(refusal(&self.0), &["another run is writing", "a.safetensors"]);
                self.1.fetch_add(1, Ordering::Relaxed);
            }
        }
    }
    let folder = Folder::new();
    let rival = Rival(Training { force: true, ..folder.training("a", &[]) }, 0.into());
    folder.training("a", &[]).run(&gpu(), &rival).unwrap();
    assert_eq!(rival.1.into_inner(), 2);
    run(&rival.0);
}

#[test]
fn an_overflow_names_its_step_and_keeps_a_finite_checkpoint() {
    let folder = Folder::new();
    let overrides = ["optimizer=sgd", "learning_rate=1e6", "validation_split=0"];
    let Error::NonFinite { step: step @ 2.. } = refusal(&folder.training("a", &overrides)) else {
        panic!("no overflow")
    };
    // Loading a model from a checkpoint checks that every weight is finite.
    run(&Training { init: Some(folder.path("a.checkpoint")), ..folder.training("from-a", &["epochs=0"]) });
    assert!(!folder.path("a.safetensors").exists());

    let training = folder.training("b", &overrides);
    run_for(&training, 1).unwrap_err();
    let good = folder.read("b.checkpoint");
    assert_mentions(refusal(&resumed(&training)), &[&format!("non-finite at step {step};")]);
    assert_eq!(folder.read("b.checkpoint"), good);
}

#[test]
fn a_run_goes_on_from_a_whole_model() {
    let folder = Folder::new();
    let first = run(&folder.training("a", &["scaling=standardize"])).model;
    folder.write_rows("data.npy", &plane(ROWS, 5.0, 2));
    let (recipe, init) = (RecipeSource::Chosen, Some(first.clone()));
    let second = run(&Training { recipe, init, ..folder.training("b", &["epochs=0"]) }).model;
    assert_eq!(load_weights(&first).unwrap(), load_weights(&second).unwrap());
    assert_eq!(Model::load(first).unwrap().preprocessing(), Model::load(second).unwrap().preprocessing());
}

#[test]
fn awkward_runs_save_their_model_and_say_why_a_report_is_missing() {
    let folder = Folder::new();
    let report = |out: &str, overrides: &[&str]| {
        let summary = run(&Training { reports: true, ..folder.training(out, &[overrides, &["epochs=1"]].concat()) });
        Model::load(&summary.model).unwrap();
        assert!(summary.reports.pictures.iter().all(|picture| image::open(picture).is_ok()));
        summary
    };
    let narrow = report("narrow", &["encoder.1.units=1", "validation_split=0"]);
    let quality = narrow.reports.quality.unwrap();
    assert_eq!((narrow.training_examples, quality.held_out, narrow.reports.pictures.len()), (ROWS, false, 3));
    assert!(quality.squared_error_of_pca < quality.squared_error_of_mean && quality.squared_error_of_pca > Some(0.0));

    assert_has(&report("wide", &["encoder.1.units=8"]).reports.skipped.concat(), &["PCA", "code is not smaller"]);

    folder.write_rows("data.npy", &[0.5; WIDTH]);
    let single = report("single", &[]);
    assert_eq!((single.training_examples, single.held_out_examples), (1, 0));
    assert_has(&single.reports.skipped.concat(), &["PCA", "rows", "loss curve is skipped: it takes two steps"]);
}

#[test]
fn values_outside_bce_s_range_are_named_by_their_row_in_the_file() {
    let folder = Folder::new();
    let mut values = vec![0.5; ROWS * WIDTH];
    values[(ROWS - 1) * WIDTH] = 255.0;
    folder.write_rows("data.npy", &values);
    assert_mentions(refusal(&folder.training("a", &["loss=bce"])), &["row 39 holds 255", "data.scaling"]);
}

#[test]
fn files_in_the_way_are_found_before_training() {
    struct NoTraining;
    impl Monitor for NoTraining {
        fn event(&self, event: Event) {
            assert!(!matches!(event, Event::Phase { .. }), "training began");
        }
    }
    let folder = Folder::new();
    let refuse = |out: &str, force, parts: &[&str]| {
        let before = folder.list(".");
        let training = Training { out: Some(folder.path(out)), force, ..folder.training("", &[]) };
        assert_mentions(training.run(&gpu(), &NoTraining).unwrap_err(), parts);
        assert_eq!(folder.list("."), before);
    };
    folder.write("taken.safetensors", "a model");
    std::fs::create_dir(folder.path("blocked.checkpoint")).unwrap();
    refuse("taken.safetensors", false, &["already exists", "--force"]);
    refuse("data.npy", true, &["data.npy is one of the inputs"]);
    refuse("recipe.toml", true, &["recipe.toml is one of the inputs"]);
    refuse("data.npy/model.safetensors", true, &["data.npy"]);
    refuse("blocked.safetensors", true, &["blocked.checkpoint", "directory"]);
    assert_eq!(folder.text("taken.safetensors"), "a model");
}

#[test]
fn only_a_killed_run_s_temporary_files_are_removed() {
    let folder = Folder::new();
    folder.write(".a.safetensors.backup", "the user's");
    folder.write(".a.checkpoint.autoenc-lock", "");
    folder.write(".a.checkpoint.autoenc-part", "half a checkpoint");
    folder.write(".a.loss.png.autoenc-part", "half a picture");
    run(&folder.training("a", &[]));
    assert_eq!(Vec::from_iter(folder.list(".").iter().filter(|name| name.starts_with('.'))), [".a.safetensors.backup"]);
}

#[test]
fn an_overflow_at_the_first_step_blames_the_data() {
    let folder = Folder::new();
    folder.write("recipe.toml", "model.encoder = [{ type = 'dense', units = 2 }]\ntrain.epochs = 1");
    folder.write_rows("data.npy", &plane(ROWS, 1e12, 0));
    assert_mentions(refusal(&folder.training("a", &[])), &["step 1;", "scale", "data.scaling = \"auto\""]);
    run(&folder.training("b", &["scaling=auto"]));
}

#[test]
fn starting_from_a_checkpoint_skips_pretraining_only_if_that_was_finished() {
    let folder = Folder::new();
    folder
        .write("recipe.toml", "model.encoder = [{ type = 'dense', units = 2 }]\ntrain.epochs = 1\npretrain.epochs = 3");
    let phases_after = |checkpoint: &str, out: &str| {
        let (recipe, init) = (RecipeSource::Chosen, Some(folder.path(checkpoint)));
        let summary = Training { recipe, init, ..folder.training(out, &[]) }.run(&gpu(), &()).unwrap();
        Vec::from_iter(summary.epochs.iter().map(|epoch| epoch.phase))
    };
    run_for(&folder.training("a", &[]), 1).unwrap_err();
    assert_eq!(phases_after("a.checkpoint", "b"), [0, 0, 0, 1]);
    assert_eq!(phases_after("b.checkpoint", "c"), [0]);
}

#[test]
fn a_resumed_run_keeps_the_tuning_that_it_began_under() {
    let (folder, plain) = (Folder::new(), gpu());
    let training = |out| folder.training(out, &["batch_size=40", "validation_split=0"]);
    let model = Model::load(run(&training("plain")).model).unwrap();
    let rows = Arc::new(Examples::from_floats(Shape::Features(WIDTH), plane(ROWS, 1.0, 0)).unwrap());
    let trainer = Trainer::new(&plain, &model, rows, None).unwrap();
    let programs = trainer.stepper().programs(trainer.stepper().slices(ROWS).next().unwrap()).unwrap();
    let products = programs.flat_map(|program| &program.plan().dispatches).filter_map(|dispatch| dispatch.product);
    let most_split = |product: Product| {
        let tiling = product.candidates(plain.target()).into_iter().min_by_key(|tiling| Reverse(tiling.splits));
        (product.key(plain.target().inner_loop), tiling.unwrap())
    };
    let tuned = plain.with_tilings(products.map(most_split).collect());
    training("tuned").run(&tuned, &()).unwrap();
    assert!(folder.read("tuned.safetensors") != folder.read("plain.safetensors"), "this tuning changes no bit");

    for (unbroken, out, [first, then]) in [("tuned", "a", [&tuned, &plain]), ("plain", "b", [&plain, &tuned])] {
        let broken = Training { checkpoint_every: Duration::ZERO, ..resumed(&training(out)) };
        assert!(matches!(broken.run(first, &StopAfter(2.into())), Err(Error::Interrupted)));
        broken.run(then, &()).unwrap();
        folder.assert_same_run(unbroken, out);
    }
}

#[test]
fn a_run_that_is_resumed_in_other_slices_says_so() {
    let folder = Folder::new();
    let keys = ["encoder=[{type='dense',units=2}]", "batch_size=40", "validation_split=0"];
    let training = resumed(&folder.training("m", &keys));
    let broken = Training { checkpoint_every: Duration::ZERO, ..training };
    assert!(matches!(broken.run(&gpu().with_buffer_limit(20 * WIDTH), &StopAfter(2.into())), Err(Error::Interrupted)));
    let notes = broken.run(&gpu(), &()).unwrap().notes;
    assert!(notes.iter().any(|note| note.contains("slices of 40 rows, not 20")), "{notes:?}");
}
