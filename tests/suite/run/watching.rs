//! What a run tells while it trains: terms by step, event files, previews, and plots of several runs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use autoenc::Shape;
use autoenc::data::Examples;
use autoenc::model::Model;
use autoenc::network::{Batch, DeviceWeights, Forward, Pass};
use autoenc::recipe::{Architecture, Recipe};
use autoenc::run::{Event, Monitor, Training};
use autoenc::train::{Cost, Objective, Trainer};

use super::folder::{Folder, ROWS, WIDTH, assert_close, assert_has, plane};
use super::training::run_for;
use crate::device::gpu;
use crate::train::steps;

/// A column of a table of steps, without its empty cells.
fn column(table: &str, name: &str) -> Vec<f32> {
    let at = table.lines().next().unwrap().split(',').position(|heading| heading == name).unwrap();
    table.lines().skip(1).filter_map(|line| line.split(',').nth(at).unwrap().parse().ok()).collect()
}

/// The content of each record in a run's event files, without its time.
fn events(folder: &Folder, run: &str) -> Vec<Vec<u8>> {
    let (names, mut events) = (folder.list(&format!("{run}.tensorboard")), Vec::new());
    assert!(names.len() <= 2, "{names:?}");
    let bytes = Vec::from_iter(names.iter().flat_map(|name| folder.read(&format!("{run}.tensorboard/{name}"))));
    let mut rest = &bytes[..];
    while let Some((length, _)) = rest.split_first_chunk() {
        let end = 12 + u64::from_le_bytes(*length) as usize;
        events.push(rest[12 + 9..end].to_vec());
        rest = &rest[end + 4..];
    }
    events.sort();
    events
}

#[test]
fn the_terms_add_up_to_the_loss_and_the_rate_follows_the_schedule() {
    let folder = Folder::new();
    let keys = ["encoder=[{type='dense',units=2}]", "variational=true", "l1=0.1", "contractive=0.1", "epochs=2"];
    folder.training("a", &keys).run(&gpu(), &()).unwrap();
    let table = folder.text("a.steps.csv");
    let terms = ["l1", "contractive", "kl", "reconstruction"].map(|term| column(&table, &format!("loss_{term}")));
    assert!(terms.concat().iter().all(|&value| value > 0.0), "{table}");
    let sums = Vec::from_iter((0..8).map(|step| terms.iter().map(|term| term[step]).sum::<f32>()));
    assert_close(&sums, &column(&table, "loss"), 1e-4);
    let rates = Vec::from_iter((0..8).map(|step| 0.025 * (1.0 + (step as f32 * std::f32::consts::PI / 8.0).cos())));
    assert_close(&column(&table, "learning_rate"), &rates, 1e-4);
}

#[test]
fn a_noted_term_and_the_gradient_norm_are_those_of_the_whole_batch_however_it_is_sliced() {
    struct Noting(Architecture);
    impl Objective for Noting {
        fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> autoenc::Result<Cost<'g>> {
            let input = batches[0].values(self.0.input);
            pass.note("own input", input);
            pass.note("own input", input);
            Ok(Forward::new(&self.0).encode(pass, input)?.square().into())
        }
    }
    let recipe = "[model]\nencoder = [{ type = 'dense', units = 2 }]\n[train]\nbatch_size = 40\nclip_norm = 1e-3";
    let model = Model::new(Recipe::from_toml(recipe).unwrap(), Shape::Features(WIDTH)).unwrap();
    let values = plane(ROWS, 1.0, 0);
    for (gpu, is_sliced) in [(gpu(), false), (gpu().with_buffer_limit(128), true)] {
        let data = Arc::new(Examples::from_floats(Shape::Features(WIDTH), values.clone()).unwrap());
        let (weights, objective) = (DeviceWeights::of(&gpu, &model).unwrap(), Noting(model.architecture().clone()));
        let mut trainer =
            Trainer::with_objective(&weights, Arc::new(objective), vec![data], &model.recipe().train).unwrap();
        let report = steps(&mut trainer, 1)[0];
        assert_eq!(trainer.stepper().term_names(), ["own_input"]);
        assert_eq!(trainer.stepper().slice_rows() < ROWS, is_sliced);
        let gradients = trainer.stepper().gradients().unwrap();
        let norm = gradients.values().flat_map(|array| array.values()).map(|value| value * value).sum::<f32>().sqrt();
        let wanted = [2.0 * values.iter().sum::<f32>() / ROWS as f32, norm];
        assert_close(&[report.terms[0], report.gradient_norm.unwrap()], &wanted, 1e-3);
    }
}

#[test]
fn the_logs_of_a_broken_run_are_those_of_an_unbroken_one_in_every_phase() {
    let folder = Folder::new();
    let keys =
        ["encoder=[{type='dense',units=2}]", "pretrain.method=autoencoder", "pretrain.epochs=2", "epochs=2", "l1=0.1"];
    folder.training("a", &keys).run(&gpu(), &()).unwrap();
    let broken = folder.training("b", &keys);
    run_for(&broken, 1).unwrap_err();
    let early = folder.read("b.checkpoint");
    run_for(&broken, 5).unwrap_err();
    // As after a kill, the logs are now ahead of the checkpoint.
    folder.write("b.checkpoint", early);
    while run_for(&broken, 3).is_err() {}
    folder.assert_same_run("a", "b");
    let (table, unbroken) = (folder.text("a.steps.csv"), events(&folder, "a"));
    assert_has(&table, &["gradient_norm,loss_l1,loss_reconstruction\npretrain encoder.0,1,", ",,\ntrain,1,"]);
    assert_eq!(unbroken.len(), 2 + table.lines().count() - 1 + 4);
    assert_has(&String::from_utf8_lossy(&unbroken.concat()), &["pretrain encoder.0/loss", "train/epoch_held_out_loss"]);
    assert!(unbroken == events(&folder, "b"));
}

#[test]
fn an_earlier_run_s_logs_are_replaced_only_under_force() {
    let folder = Folder::new();
    let train = "train recipe.toml --data data.npy --no-reports --out a.safetensors --set epochs";
    folder.succeeds(&format!("{train}=2"));
    for (names, refused) in
        [(&["safetensors", "checkpoint", "metrics.csv"][..], "a.steps.csv"), (&["steps.csv"], "tfevents")]
    {
        names.iter().for_each(|name| std::fs::remove_file(folder.path(&format!("a.{name}"))).unwrap());
        folder.fails(&format!("{train}=1"), 1, &[refused, "already exists"]);
    }
    folder.succeeds(&format!("{train}=1 --force"));
    assert_eq!(events(&folder, "a").len(), 2 + 4 + 1);
    folder.write("a.steps.csv", "somebody's own table");
    folder.fails(&format!("{train}=1 --resume"), 1, &["a.steps.csv already exists"]);
}

#[test]
fn pictures_appear_during_training_and_change_neither_its_bits_nor_its_resuming() {
    /// Stops the run once both pictures are there.
    struct Viewer<'a>(&'a Folder, Mutex<bool>);
    impl Monitor for Viewer<'_> {
        fn event(&self, _: Event) {
            let open = |name| image::open(self.0.path(name)).is_ok();
            *self.1.lock().unwrap() = ["b.loss.png", "b.reconstructions.png"].into_iter().all(open);
        }

        fn wants_stop(&self) -> bool {
            *self.1.lock().unwrap()
        }
    }
    let folder = Folder::new();
    folder.training("a", &[]).run(&gpu(), &()).unwrap();
    let often = Duration::ZERO;
    let watched =
        Training { reports: true, pictures_every: often, checkpoint_every: often, ..folder.training("b", &[]) };
    assert!(matches!(watched.run(&gpu(), &Viewer(&folder, false.into())), Err(autoenc::Error::Interrupted)));
    let (resumed, own) = (Training { resume: true, ..folder.training("b", &[]) }, folder.path("b.loss.png"));
    let preview = std::fs::read(&own).unwrap();
    image::open(&own).unwrap().save(&own).unwrap();
    let refusal = Training { reports: true, ..resumed.clone() }.run(&gpu(), &()).unwrap_err();
    assert_has(&refusal.to_string(), &["b.loss.png already exists"]);
    std::fs::write(&own, preview).unwrap();
    resumed.run(&gpu(), &()).unwrap();
    folder.assert_same_run("a", "b");
    assert!(!folder.path("b.loss.png").exists(), "a preview must not pass for the finished model's picture");
}

#[test]
fn several_runs_go_on_one_plot() {
    let folder = Folder::new();
    let [long, _] = [("long/model", "epochs=3"), ("short/model", "epochs=1")]
        .map(|(out, epochs)| folder.training(out, &[epochs]).run(&gpu(), &()).unwrap());
    let alone = folder.json("plot long --out alone.png");
    assert_eq!(alone["lines"][0]["last"].as_f64().map(|last| last as f32), long.epochs[2].held_out_loss);
    // A run that is still training may be in the middle of a line.
    folder.write("short/model.steps.csv", folder.text("short/model.steps.csv") + "train,5,0.");
    let both = folder.json("plot long/model.safetensors short/model.steps.csv --out both.png");
    let lines =
        Vec::from_iter(both["lines"].as_array().unwrap().iter().map(|it| format!("{} {}", it["run"], it["reached"])));
    assert!(both["against"] == "step" && lines == ["\"long\" 12", "\"short\" 4"], "{both}");
    assert!(image::open(folder.path("both.png")).is_ok());

    folder.fails("plot long --out both.png", 1, &["already exists"]);
    folder.fails("plot long --out x.png --measure loss_kl", 1, &["no measure", "gradient_norm"]);
    folder.fails("plot long --out x.png --measure loss,held_out_loss", 1, &["plot them apart"]);
    folder.fails("plot long --out x.png --phase other", 1, &["no phase", "train"]);
    folder.fails("plot long absent --out x.png", 1, &["absent.metrics.csv"]);
    folder.write("short/model.steps.csv", "phase,step,loss\ntrain,1,much\n");
    folder.fails("plot short --out x.png", 1, &["line 2 is damaged"]);
}
