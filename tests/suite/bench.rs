//! The benchmarks' results, never their times.

use std::time::Duration;

use autoenc::Shape;
use autoenc::bench::{
    Measurement, Mode, Outcome, Report, ReportFolder, Results, Timing, Trial, Tuned, Tuning, Workload, check_guards,
    plain_product, square_product,
};
use autoenc::recipe::{Layer, Precision, Recipe};

use crate::device::{Host, gpu};
use crate::run::folder::{Folder, assert_has};

const ONE_STEP: Timing = Timing { steps: Some(1), seconds: 0.0, profile: false, round_trip: false };
/// Long enough that no part of a tiny report runs out of time.
const A_DAY: Duration = Duration::from_secs(86_400);

fn written(model: &str, train: &str, mode: Mode) -> Workload {
    let recipe = Recipe::from_toml(&format!("[model]\n{model}\n[train]\nbatch_size = 5\n{train}")).unwrap();
    Workload::new("written", recipe, mode).unwrap()
}

fn checked(workload: &Workload) -> String {
    workload.time_with(&gpu(), ONE_STEP).unwrap().checked.unwrap()
}

fn workload(mode: Mode, settings: &[&str]) -> Workload {
    let mut recipe = Recipe::new([Layer::dense(6)]);
    recipe.model.input = Some(Shape::Features(20));
    recipe.set_all(["train.batch_size=10"].iter().chain(settings)).unwrap();
    Workload::new("tiny", recipe, mode).unwrap()
}

#[test]
fn a_measurement_is_the_median_with_its_range_and_rate() {
    let arithmetic = Measurement::new("a", vec![0.004, 0.001, 0.002], 6_000_000, 99);
    assert_eq!((arithmetic.median_ms, arithmetic.min_ms, arithmetic.max_ms), (2.0, 1.0, 4.0));
    assert_eq!((arithmetic.gflops, arithmetic.gb_per_s), (Some(3.0), None));
    let memory = Measurement::new("b", vec![0.001, 0.003], 0, 8_000_000);
    assert_eq!((memory.median_ms, memory.gflops, memory.gb_per_s), (2.0, None, Some(4.0)));
}

#[test]
fn results_compare_with_an_earlier_json_by_name() {
    let results = |times: &[(&str, f64)]| Results {
        measurements: times.iter().map(|&(name, seconds)| Measurement::new(name, vec![seconds], 0, 0)).collect(),
        ..Results::default()
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("earlier.json");
    let json = serde_json::to_string(&results(&[("gone", 1.0), ("both", 3.0)])).unwrap();
    std::fs::write(&path, format!("\u{feff}{json}")).unwrap();
    let mut later = results(&[("both", 2.0), ("new", 1.0)]);
    assert_eq!(later.compare_with(&Results::load(&path).unwrap()), 1);
    assert_eq!([later.measurements[0].speedup, later.measurements[1].speedup], [Some(1.5), None]);
}

#[test]
fn a_profile_accounts_for_every_product_of_a_step() {
    let flops = |mode| -> u64 {
        workload(mode, &[]).time(&gpu(), 2, true).unwrap().profile.iter().map(|time| time.flops).sum()
    };
    // Two layers; training adds two weight gradients and one input gradient.
    assert_eq!([flops(Mode::Inference), flops(Mode::Training)], [2, 5].map(|products| products * 2 * 10 * 20 * 6));
}

#[test]
fn a_workload_that_overflows_gets_no_time() {
    let error = workload(Mode::Training, &["optimizer=sgd", "learning_rate=1e12"]).time(&gpu(), 5, false).unwrap_err();
    assert!(error.to_string().contains("non-finite"), "{error}");
}

#[test]
fn a_recipe_is_timed_doing_what_it_does_or_refused() {
    let results =
        workload(Mode::Training, &["pretrain.method=rbm", "model.encoder.0.activation=sigmoid", "train.epochs=0"])
            .time(&gpu(), 1, false);
    assert_eq!(results.unwrap().measurements[0].name, "tiny pre-training, batch 10, f32");
    let error = Workload::new("hybrid", Recipe::built_in("hybrid").unwrap(), Mode::Training).unwrap_err();
    assert!(error.to_string().contains("is a classifier"), "{error}");
}

#[test]
fn the_plain_product_and_the_tiled_one_pass_the_same_check() {
    assert_eq!(square_product(&gpu(), 6).unwrap().name, "product 6x6x6 nn");
    assert_eq!(plain_product(&gpu(), 6).unwrap().name, "product 6x6x6 nn, one result a thread");
}

#[test]
fn tuning_is_stored_for_its_adapter_and_applied() {
    let mut tuning = Tuning::default();
    let found = tuning.tune(&gpu(), &workload(Mode::Inference, &[]), |_, _| ()).unwrap();
    assert_eq!(found.len(), 2);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/tuning.json");
    assert_eq!(Tuning::load(&path).unwrap(), Tuning::default());
    tuning.save(&path).unwrap();
    let winners = found.into_iter().filter_map(|tuned| Some((tuned.product, tuned.tiling?)));
    assert_eq!(Tuning::load(&path).unwrap().apply(&gpu()).target().tilings, winners.collect());

    let tiling = r#"{"p": {"rows": 32, "columns": 32, "swapped": false, "splits": 1}}"#;
    for (adapter, applied) in [(gpu().summary().to_string(), 1), ("another".to_owned(), 0)] {
        std::fs::write(&path, format!("{{{adapter:?}: {tiling}}}")).unwrap();
        assert_eq!(Tuning::load(&path).unwrap().apply(&gpu()).target().tilings.len(), applied);
    }
}

#[test]
fn the_host_takes_the_same_step_through_every_layer() {
    let skips = "input = [2, 9, 8]
        encoder = [
          { type = 'conv', channels = 3, kernel = [3, 2], dilation = 2, padding = 'same', activation = 'gelu', name = 'a' },
          { type = 'max_pool', size = 3, stride = 2, padding = 1 },
          { type = 'conv', channels = 3, kernel = 1, activation = 'tanh' },
        ]
        decoder = [
          { type = 'unpool' },
          { type = 'add', from = 'a', activation = 'leaky_relu' },
          { type = 'concat', from = 'input' },
          { type = 'avg_pool', size = 2 },
          { type = 'upsample', scale = [1, 2] },
          { type = 'deconv', channels = 3, kernel = 3, stride = [2, 1], padding = 1 },
        ]";
    let tied = "input = [2, 5, 4]
        encoder = [{ type = 'conv', channels = 3, kernel = 2, activation = 'silu' }, { type = 'dense', units = 5 }]
        decoder = 'tied'";
    for (model, train) in [(skips, "loss = 'cross_entropy'"), (tied, "loss = 'bce'\nwarmup_steps = 4")] {
        assert_has(&checked(&written(model, train, Mode::Training)), &["the loss and the update", "gradients"]);
    }
    assert_has(&checked(&workload(Mode::Training, &["loss=l1"])), &["the loss and the update"]);
}

#[test]
fn the_slices_of_a_batch_add_up_to_the_hosts_step() {
    let results = workload(Mode::Training, &["batch_size=41"]).time(&gpu().with_buffer_limit(300), 1, true).unwrap();
    let products = results.profile.iter().filter(|time| time.flops > 0);
    assert_eq!(products.count(), 3 * 5);
    assert_has(&results.checked.unwrap(), &["the loss and the update"]);
}

#[test]
fn a_step_that_the_host_cannot_take_is_checked_as_far_as_it_can_be() {
    let model = "input = [20]
        encoder = [{ type = 'dense', units = 6 }, { type = 'batch_norm' }, { type = 'dropout', rate = 0.5 }]";
    assert_has(&checked(&written(model, "", Mode::Training)), &["outputs match the host's", "changes the weights"]);
    assert_has(&checked(&workload(Mode::Training, &["optimizer=sgd"])), &["loss is the host's", "changes the weights"]);
}

#[test]
fn the_inference_workloads_have_their_originals_sizes_and_are_padded() {
    let expected = [("oidn", 919_811, [48, 64]), ("oidn-small", 316_579, [48, 64]), ("taesd", 1_222_723, [40, 56])];
    for (name, parameters, size) in expected {
        let recipe = Recipe::built_in(name).unwrap();
        assert_eq!(recipe.architecture(recipe.model.input.unwrap()).unwrap().parameter_count(), parameters, "{name}");
        let workload = Workload::new(name, recipe, Mode::Inference).unwrap();
        assert_eq!(workload.with_size([33, 50]).unwrap().size(), Some(size));
        assert!(workload.with_size([0, 16]).is_err() && workload.with_size([1 << 20; 2]).is_err());
    }
    assert_has(&workload(Mode::Inference, &[]).with_size([8, 8]).unwrap_err().to_string(), &["one size only"]);
}

#[test]
fn an_image_goes_in_tiles_only_if_it_must_and_its_arithmetic_counts_once() {
    let model = "input = [4, 8, 8]\nencoder = [{ type = 'conv', channels = 4, kernel = 3, padding = 1 }]";
    let workload = written(model, "", Mode::Inference).with_size([30, 40]).unwrap();
    for (gpu, is_tiled) in [(gpu(), false), (gpu().with_buffer_limit(3000), true)] {
        let results = workload.time_with(&gpu, Timing { round_trip: true, ..ONE_STEP }).unwrap();
        assert_eq!(results.tiles.is_some(), is_tiled);
        assert_eq!(results.measurements[1].name, "written 40x30 inference, batch 5, f32, host to host");
        assert_eq!(results.round_trip_ms, Some(results.measurements[1].median_ms));
        for time in results.measurements {
            assert_eq!(
                (time.gflops.unwrap() * time.median_ms * 1e6).round(),
                f64::from(5 * 2 * 2 * 30 * 40 * 9 * 4 * 4)
            );
        }
    }
}

#[test]
fn the_overflow_guards_hold_for_these_kernels() {
    for &precision in Precision::ALL {
        let checks_rounding = gpu().with_precision(precision).target().stores_half;
        assert_eq!(check_guards(&gpu(), precision).unwrap(), 27 + usize::from(checks_rounding));
    }
}

#[test]
fn a_candidate_needs_sound_times_to_challenge_the_rule() {
    let profile = workload(Mode::Inference, &[]).time(&gpu(), 1, true).unwrap().profile;
    let tilings = profile.iter().find_map(|time| time.product).unwrap().candidates(gpu().target());
    let challenger = |rule_ms, times: [Option<f64>; 2]| {
        let trials = tilings.iter().zip(times).map(|(&tiling, ms)| Trial { tiling, ms }).collect();
        let (product, rule) = Default::default();
        Tuned { product, rule, rule_ms, tuned_ms: rule_ms, tiling: None, candidates: 2, trials }.challenger()
    };
    assert_eq!(challenger(Some(1.0), [None, Some(0.9)]), Some(tilings[1]));
    assert_eq!(challenger(Some(1.0), [Some(0.5), Some(0.9)]), Some(tilings[0]));
    assert_eq!(challenger(Some(1.0), [None, Some(0.96)]), None);
    assert_eq!(challenger(Some(1.0), [None, None]), None);
    assert_eq!(challenger(None, [Some(0.5), Some(0.9)]), None);
}

#[test]
fn a_report_records_failures_and_goes_on_even_after_losing_its_device() {
    let lost = Host::new();
    let first = lost.gpu();
    lost.device.destroy();
    // Buffers this small hold the guards and the workloads, but not the other checks.
    let reopen = || Ok(gpu().with_buffer_limit(300));
    let workloads =
        vec![workload(Mode::Training, &["optimizer=sgd", "learning_rate=1e30"]), workload(Mode::Inference, &[])];
    let mut begun = 0;
    let report =
        Report::make(first, reopen, workloads, A_DAY, |so_far| begun += usize::from(so_far.running.is_some())).unwrap();
    // After each failure the device is looked at too.
    let parts = report.checks.len() + 5 + report.failures().len();
    assert_eq!((begun, report.unfinished(), &report.running), (parts, 0, &None));
    assert_has(&report.failures().join("\n"), &["overflow guards: the device was lost", "tiny training, batch 10"]);
    let Outcome::Done(products) = &report.sweeps[1].outcome else { panic!("{:?}", report.sweeps[1]) };
    assert!(products.len() == 2 && products.iter().all(|tuned| tuned.trials.len() == tuned.candidates));

    let folder = Folder::new();
    ReportFolder::new(&folder.path("out"), Vec::new(), false).unwrap().write(&report).unwrap();
    assert_has(&folder.text("out/report.md"), &["**Failed:** tiny training", "| tiny inference, batch 10, f32 |"]);
    let json: serde_json::Value = serde_json::from_slice(&folder.read("out/report.json")).unwrap();
    assert_eq!([&json["workloads"][0]["status"], &json["workloads"][1]["status"]], ["failed", "done"]);
    assert!(json["workloads"][1]["result"]["round_trip_ms"].is_f64());
}

#[test]
fn a_report_without_time_lists_what_it_left_out_and_replaces_nothing() {
    let (folder, line) = (Folder::new(), "bench --report out --time-limit 0.001 --size 16x16");
    let output = folder.command(line).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stderr), &["checks of the report in out ran out of time"]);
    let report: serde_json::Value = serde_json::from_slice(&folder.read("out/report.json")).unwrap();
    let workloads = report["workloads"].as_array().unwrap();
    assert_eq!((workloads.len(), &workloads[11]["name"]), (12, &"taesd 16x16 inference, batch 1, f16".into()));
    assert!(workloads.iter().all(|part| part["status"] == "out_of_time"));
    assert_eq!(folder.list("out"), ["report.json", "report.md"]);
    folder.fails(line, 1, &["report.json already exists", "--force"]);
    folder.fails("bench oidn --size 1080", 2, &["1920x1080"]);
    folder.fails("bench deep --size 32x32", 1, &["not fully convolutional"]);
}
