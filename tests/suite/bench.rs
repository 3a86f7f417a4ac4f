//! The benchmarks' results, never their times.

use autoenc::Shape;
use autoenc::bench::{Measurement, Mode, Results, Tuning, Workload, plain_product, square_product};
use autoenc::recipe::{Layer, Recipe};

use crate::device::gpu;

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
