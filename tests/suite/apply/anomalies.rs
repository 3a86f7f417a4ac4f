//! Scores, thresholds and what is at fault.

use autoenc::apply::{anomalies, auroc};
use autoenc::data::Examples;
use autoenc::model::{Model, UsualErrors};
use autoenc::network::Autoencoder;
use autoenc::{Random, Shape};
use serde_json::json;

use super::{first_two, numbers, table, with_first_two};
use crate::device::gpu;
use crate::run::folder::{Folder, assert_has, plane};

#[test]
fn auroc_counts_a_tie_as_half() {
    assert_eq!(auroc(&[1.0, 2.0, 3.0], &[2.0, 4.0]), Some(0.75));
    assert_eq!([auroc(&[1.0], &[0.0]), auroc(&[1.0], &[1.0]), auroc(&[], &[1.0])], [Some(0.0), Some(0.5), None]);
}

#[test]
fn a_threshold_lets_its_share_of_new_rows_pass() {
    let usual = UsualErrors::new((1..=99u8).rev().map(f32::from)).unwrap();
    assert_eq!([0.05, 0.001].map(|share| usual.threshold(share)), [(95.0, 0.05), (99.0, 0.01)]);
    let mut random = Random::new(0, 0);
    let (threshold, _) = UsualErrors::new((0..50_000).map(|_| random.uniform())).unwrap().threshold(0.1);
    assert!((threshold - 0.9).abs() < 0.005, "{threshold}");
}

#[test]
fn a_score_is_the_squared_error_and_pixels_share_it() {
    let network = Autoencoder::new(&gpu(), &first_two(Shape::image(2, 1, 3))).unwrap();
    let values = vec![7.0, 7.0, 1.0, 2.0, 0.0, 2.0, 7.0, 7.0, 3.0, f32::NAN, f32::NAN, f32::NAN];
    let found = anomalies(&network, &Examples::with_missing(Shape::image(2, 1, 3), values).unwrap(), None).unwrap();
    assert_eq!((found[0].score, &found[0].faults[..]), (9.0, &[(2, 5.0 / 9.0), (0, 4.0 / 9.0)][..]));
    assert_eq!((found[1].score, &found[1].faults[..]), (18.0, &[(2, 1.0)][..]));
}

#[test]
fn a_threshold_can_come_from_other_data() {
    let folder = with_first_two();
    folder
        .write("new.csv", table([("1", vec![0.0, 0.0, 3.0]), ("0", vec![9.0, 9.0, 1.0]), ("0", vec![0.0, 0.0, 4.0])]));
    folder.write("usual.csv", table([("0", vec![0.0, 0.0, 2.0]), ("1", vec![0.0, 0.0, 9.0])]));
    assert_eq!(folder.json("score m.safetensors new.csv")["threshold"], json!(null));
    let found = folder.json("score m.safetensors new.csv --reference usual.csv --out scores.npy");
    assert_eq!([&found["threshold"], &found["anomalies"], &found["auroc"]], [&json!(4.0), &json!(2), &json!(0.5)]);
    assert_eq!(
        (numbers(&found["worst"], "row"), folder.rows("scores.npy", 1)),
        (vec![2.0, 0.0, 1.0], vec![9.0, 1.0, 16.0])
    );
    assert_eq!(folder.json("score m.safetensors new.csv --normal fine")["auroc"], json!(null));
    folder.fails("score m.safetensors new.csv --false-alarms 5", 1, &["under 1"]);
    folder.fails("score m.safetensors new.csv --out new.csv", 1, &["one of the inputs"]);
}

#[test]
fn the_odd_row_of_a_table_is_found_with_its_column() {
    let folder = Folder::new();
    let rows = |count, seed| Vec::from_iter(plane(count, 100.0, seed).chunks(6).map(|row| ("fine", row.to_vec())));
    let (mut training, mut new) = (rows(200, 0), rows(50, 1));
    training.extend(vec![("broken", vec![100.0, 100.0, 100.0, 100.0, 100.0, 103.0]); 40]);
    new[7] = ("broken", vec![100.0, 100.0, 100.0, 100.0, 100.0, 103.0]);
    folder.write("all.csv", table(training));
    folder.write("new.csv", table(new));
    folder.succeeds("train recipe.toml --data all.csv --only fine --out m.safetensors --no-reports");
    let model = Model::load(folder.path("m.safetensors")).unwrap();
    assert_eq!(model.usual_errors().unwrap().scores().len(), 20);
    // The rows that are left out do not widen the scale, or they would hide behind it.
    assert!((model.preprocessing().input.scales[5].spread - 0.5).abs() < 0.1);

    let found = folder.json("score m.safetensors new.csv --normal fine --baseline all.csv --out ranked.csv");
    let (worst, fault) = (&found["worst"][0], &found["worst"][0]["faults"][0]);
    assert_eq!(
        [&worst["row"], &fault["part"], &found["auroc"], &found["auroc_of_pca"]],
        [&json!(7), &json!("f"), &json!(1.0), &json!(1.0)]
    );
    assert!(
        (fault["value"].as_f64().unwrap() - 103.0).abs() < 1e-4 && fault["expected"].as_f64().unwrap() < 101.0,
        "{fault}"
    );
    assert!((1..=8).contains(&found["anomalies"].as_u64().unwrap()), "{found}");
    assert_has(folder.text("ranked.csv").lines().nth(1).unwrap(), &["7,\"broken\",", "\"true\",\"f\""]);
    assert_has(&folder.succeeds("score m.safetensors new.csv"), &["* ", "row 7", "f is 103.0 (not "]);
}

#[test]
fn by_default_a_table_does_not_hide_the_odd_rows_that_it_was_trained_on() {
    let folder = Folder::new();
    let mut rows = Vec::from_iter(plane(200, 0.0, 0).chunks(6).map(|row| ("", row.to_vec())));
    [(20, 0), (90, 2), (150, 5)].into_iter().for_each(|(row, column)| rows[row].1[column] += 8.0);
    folder.write("sheet.csv", table(rows));
    folder.succeeds("train --data sheet.csv --out m.safetensors --set validation_split=0 --no-reports");
    let mut worst = numbers(&folder.json("score m.safetensors sheet.csv --top 3")["worst"], "row");
    worst.sort_by(f64::total_cmp);
    assert_eq!(worst, [20.0, 90.0, 150.0]);
}
