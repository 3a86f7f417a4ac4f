//! Time series, from files to scores for each row.

use std::f32::consts::TAU;
use std::ops::Range;

use autoenc::Random;
use autoenc::data::{DataSettings, DataSource, Scaling};
use autoenc::model::Model;
use serde_json::Value;

use super::folder::{Folder, assert_close, assert_has};
use crate::data::files::floats;

const ROWS: usize = 2400;
const TRAIN: &str = "train --data s.csv --set data.series=24 --out m.safetensors --force";
const SENSORS: [&str; 3] = ["heat", "flow", "sun"];

/// Two sensors with rhythms of their own, and one that is zero half of the time.
fn readings(rows: usize, seed: u64) -> Vec<[f32; 3]> {
    let mut random = Random::new(seed, 0);
    let row = |at: usize| {
        let wave = |period: f32| (at as f32 * TAU / period).sin();
        let [a, b, c] = [(); 3].map(|()| 0.08 * random.normal());
        [20.0 + 3.0 * (wave(24.0) + a), 7.0 + wave(17.0) + b, 800.0 * wave(96.0).max(0.0) * (1.0 + c)]
    };
    (0..rows).map(row).collect()
}

fn time(row: usize) -> String {
    format!("2024-03-{:02} {:02}:{:02}", 1 + row / 144, row % 144 / 6, row % 6 * 10)
}

fn lines(readings: &[[f32; 3]]) -> Vec<String> {
    readings.iter().enumerate().map(|(row, [a, b, c])| format!("{},{a},{b},{c}", time(row))).collect()
}

fn table(more: &str, lines: &[String]) -> String {
    format!("when,heat,flow,sun{more}\n{}\n", lines.join("\n"))
}

fn scores(found: &Value) -> Vec<f32> {
    serde_json::from_value(found["scores"].clone()).unwrap()
}

fn alarms(found: &Value) -> Vec<bool> {
    scores(found).iter().map(|&score| score > found["threshold"].as_f64().unwrap() as f32).collect()
}

fn trained(lines: &[String], flags: &str) -> Folder {
    let folder = Folder::new();
    folder.write("s.csv", table("", lines));
    folder.succeeds(&format!("{TRAIN} {flags}"));
    folder
}

#[test]
fn each_kind_of_fault_is_found_and_blamed_in_the_series_that_was_trained_on() {
    let mut rows = readings(ROWS, 1);
    type Change = fn(usize, f32) -> f32;
    let faults: [(Range<usize>, usize, Change); 7] = [
        (200..201, 1, |_, value| value + 2.0),
        (400..401, 0, |_, _| -9999.0),
        (600..660, 0, |_, _| 20.0),
        (1000..1060, 1, |_, value| value + 1.2),
        (1400..1460, 0, |row, _| 20.0 + 3.0 * (row as f32 * TAU / 9.0).sin()),
        // Shorter than a night, but not at zero.
        (1735..1765, 2, |_, _| 400.0),
        // In the held-out part, which sets the threshold.
        (2250..2330, 1, |_, _| 7.0),
    ];
    for (span, sensor, change) in &faults {
        span.clone().for_each(|row| rows[row][*sensor] = change(row, rows[row][*sensor]));
    }
    let is_fault = |row: usize| faults.iter().any(|fault| fault.0.contains(&row));
    let labelled =
        Vec::from_iter(lines(&rows).iter().zip(0..).map(|(line, row)| format!("{line},{}", u8::from(is_fault(row)))));
    let folder = Folder::new();
    folder.write("s.csv", table(",label", &labelled));
    assert_has(&folder.succeeds(TRAIN), &["windowed PCA", "not trained on: 1", "m.reconstructions.png"]);

    let found = folder.json("score m.safetensors s.csv --out r.csv --plot p.png");
    let (alarms, ranked) = (alarms(&found), folder.text("r.csv").replace('"', ""));
    assert!(ranked.starts_with("row,time,label,score,anomaly,episode,fault_1,"));
    let mut records = Vec::from_iter(ranked.lines().skip(1).map(|line| Vec::from_iter(line.split(','))));
    records.sort_by_key(|cells| cells[0].parse::<usize>().unwrap());
    for (span, sensor, _) in &faults {
        let blamed = span.clone().filter(|&row| alarms[row] && records[row][6].starts_with(SENSORS[*sensor])).count();
        assert!(10 * blamed >= 9 * span.len(), "{blamed} of {span:?}");
    }
    let false_alarms = (0..ROWS).filter(|&row| alarms[row] && !is_fault(row)).count();
    assert!(false_alarms < ROWS / 20, "{false_alarms}");
    let [auroc, of_pca] = ["auroc", "auroc_of_pca"].map(|key| found[key].as_f64().unwrap());
    assert!(auroc > 0.98 && auroc > of_pca, "{auroc} against {of_pca}");
    let episodes = found["episodes"].as_array().unwrap();
    let stuck = episodes.iter().find(|it| it["sensor"] == "heat" && it["symptom"] == "flat").unwrap();
    let first = stuck["first_row"].as_u64().unwrap() as usize;
    assert!((570..=600).contains(&first) && stuck["start"] == time(first), "{stuck}");
    assert_eq!(found["drift"].as_array().unwrap().len(), 0);

    // Nights are no alarm, nor are empty cells. A sensor that grows noisier is drift.
    let (mut later, mut random) = (readings(ROWS, 2), Random::new(3, 0));
    later[1600..].iter_mut().for_each(|row| row[1] += 0.25 * random.normal());
    later.iter_mut().step_by(7).for_each(|row| row[0] = f32::NAN);
    folder.write("later.csv", table("", &lines(&later)));
    let found = folder.json("score m.safetensors later.csv");
    assert!(self::alarms(&found)[..1600].iter().filter(|&&alarm| alarm).count() < 1600 / 30);
    let [drift] = &found["drift"].as_array().unwrap()[..] else { panic!("{}", found["drift"]) };
    assert!((1500..1700).contains(&drift["first_row"].as_u64().unwrap()), "{drift}");
}

#[test]
fn a_trend_that_goes_on_is_no_alarm_and_hides_no_fault() {
    let mut rows = readings(ROWS, 1);
    rows.iter_mut().zip(0..).for_each(|(row, at)| row[0] += at as f32 / 100.0);
    rows[2000][0] += 4.0;
    let folder = trained(&lines(&rows[..1200]), "--set epochs=30");
    folder.write("all.csv", table("", &lines(&rows)));
    let alarms = alarms(&folder.json("score m.safetensors all.csv"));
    let later = alarms[1200..].iter().filter(|&&alarm| alarm).count();
    assert!(alarms[2000] && later < 1200 / 20, "{later}");
}

#[test]
fn a_calm_season_is_no_flat_line() {
    let mut rows = readings(ROWS, 1);
    // One long summer, and otherwise quick changes that are far larger than a day's.
    let season = |at: usize| if (900..1500).contains(&at) { 0.0 } else { 25.0 * (at as f32 * TAU / 300.0).sin() };
    rows.iter_mut().enumerate().for_each(|(at, row)| row[0] += season(at));
    rows[1100..1150].iter_mut().for_each(|row| row[0] = 20.0);
    let alarms = alarms(&trained(&lines(&rows), "").json("score m.safetensors s.csv"));
    let count = |rows: Range<usize>| alarms[rows].iter().filter(|&&alarm| alarm).count();
    assert!(count(1100..1150) == 50 && count(900..1500) < 90, "{} of the summer's rows", count(900..1500));
}

#[test]
fn the_latest_rows_are_held_out_and_do_not_touch_the_model() {
    let mut rows = readings(1000, 1);
    let model = |rows: &[[f32; 3]]| {
        let folder = Folder::new();
        // Newest first, so that the file's end is not the time's.
        folder.write("s.csv", table("", &Vec::from_iter(lines(rows).into_iter().rev())));
        let summary = folder.json(&format!("{TRAIN} --set epochs=1"));
        assert_eq!([&summary["training_examples"], &summary["held_out_examples"]], [900 - 23, 100 - 23]);
        let model = Model::load(folder.path("m.safetensors")).unwrap();
        (model.weights().clone(), model.preprocessing().input.scales.clone())
    };
    let before = model(&rows);
    rows[900..].iter_mut().for_each(|row| row[0] += 5.0);
    assert!(before == model(&rows));
    rows[899][0] += 5.0;
    assert!(before != model(&rows));
}

#[test]
fn a_row_keeps_its_score_whatever_the_order_of_the_file() {
    let lines = lines(&readings(400, 1));
    let folder = trained(&lines, "--set epochs=2");
    let plain = scores(&folder.json("score m.safetensors s.csv"));
    let mut order = Vec::from_iter((0..400).chain([17, 250]));
    Random::new(0, 0).shuffle(&mut order);
    folder.write("mixed.csv", table("", &Vec::from_iter(order.iter().map(|&row| lines[row].clone()))));
    let wanted = Vec::from_iter(order.iter().map(|&row| plain[row]));
    assert_eq!(scores(&folder.json("score m.safetensors mixed.csv")), wanted);

    folder.succeeds("encode m.safetensors mixed.csv --out codes.csv");
    folder.succeeds("reconstruct m.safetensors mixed.csv --out back.csv");
    for (file, header) in [("codes.csv", "when,code_0,"), ("back.csv", "when,heat,flow,sun\n")] {
        let text = folder.text(file).replace('"', "");
        assert!(text.starts_with(header), "{file}");
        assert!(text.lines().skip(1).map(|line| &line[..16]).eq(order.iter().map(|&row| time(row))), "{file}");
    }
    let finished = folder.read("m.safetensors");
    folder.succeeds(&TRAIN.replace("--force", "--set epochs=2 --resume"));
    assert!(folder.read("m.safetensors") == finished);
}

#[test]
fn windows_follow_the_time_and_not_the_lines() {
    let folder = Folder::new();
    let windows = |text: String| {
        folder.write("s.csv", text);
        let settings = DataSettings { series: Some(4), scaling: Some(Scaling::None), ..Default::default() };
        let data = DataSource::new(folder.path("s.csv")).settings(&settings).open(None).unwrap();
        let first_sensor = |row| format!("{:?}", &data.examples.values(row).unwrap()[..4]).replace(".0", "");
        Vec::from_iter((0..data.examples.len()).map(first_sensor)).join(" ")
    };
    let rows = |header: &str, count: usize, line: &dyn Fn(usize) -> String| {
        format!("{header}\n{}", String::from_iter((0..count).map(|row| line(row) + "\n")))
    };
    let gaps = [0, 1, 2, 4, 5, 50, 51, 52, 53];
    let with_gaps = windows(rows("v,time_s", 9, &|row| format!("{0},{0}", gaps[row])));
    assert_eq!(with_gaps, "[0, 1, 2, NaN] [1, 2, NaN, 4] [2, NaN, 4, 5] [50, 51, 52, 53]");
    let machines = rows("date,v,machine", 8, &|row| format!("2024-01-0{},{row},{}", 1 + row / 2, ["a", "b"][row % 2]));
    assert_eq!(windows(machines), "[0, 2, 4, 6] [1, 3, 5, 7]");
    let plain = "[0, 1, 2, 3] [1, 2, 3, 4]";
    let clock = |row: usize| format!("{:02}:00", (22 + row) % 24);
    assert_eq!(windows(rows("clock,v", 5, &|row| format!("{},{row}", clock(row)))), plain);
    let two_columns = |row: usize| format!("2024-01-0{},{},{}", 1 + (26 - row) / 24, clock(4 - row), 4 - row);
    assert_eq!(windows(rows("day,clock,v", 5, &two_columns)), plain);
    assert_eq!(
        windows(rows("date,v", 5, &|row| format!("03/0{}/2024 {},{row}", 1 + (22 + row) / 24, clock(row)))),
        plain
    );
}

#[test]
fn arrays_are_read_as_series_and_come_back_in_their_own_units() {
    let (folder, values) = (Folder::new(), readings(1200, 1).concat());
    folder.write("many.npy", floats(&[4, 300, 3], &values));
    let summary = folder.json("train --data many.npy --set data.series=12 --set epochs=20 --out m.safetensors");
    assert_eq!([&summary["training_examples"], &summary["held_out_examples"]], [4 * (270 - 11), 4 * (30 - 11)]);
    let all = scores(&folder.json("score m.safetensors many.npy"));
    folder.write("second.npy", floats(&[300, 3], &values[900..1800]));
    assert_close(&scores(&folder.json("score m.safetensors second.npy")), &all[300..600], 0.05);
    folder.succeeds("reconstruct m.safetensors many.npy --out back.npy");
    let heat = |values: &[f32]| Vec::from_iter(values.iter().copied().step_by(3));
    assert_close(&heat(&folder.rows("back.npy", 900)), &heat(&values), 1.5);

    folder.write("one.npy", floats(&[1200], &heat(&values)));
    folder.fails("score m.safetensors one.npy", 1, &["has 1 sensors", "takes 3"]);
    let summary = folder.json("train --data one.npy --set data.series=12 --set epochs=1 --out one.safetensors");
    assert_eq!(summary["training_examples"], 1080 - 11);
}

#[test]
fn a_new_category_raises_an_alarm_and_what_cannot_be_done_is_refused() {
    let (folder, lines) = (Folder::new(), lines(&readings(600, 1)));
    let with_modes = |odd: &str| {
        let mode = |row: usize| if row == 300 { odd } else { ["day", "night"][row % 96 / 48] };
        table(",mode", &Vec::from_iter(lines.iter().zip(0..).map(|(line, row)| format!("{line},{}", mode(row)))))
    };
    folder.write("s.csv", with_modes("day"));
    folder.succeeds(&format!("{TRAIN} --set epochs=10"));
    folder.write("odd.csv", with_modes("test"));
    let worst = &folder.json("score m.safetensors odd.csv")["worst"][0];
    assert!(
        worst["row"] == 300 && worst["faults"][0]["part"] == "mode" && worst["faults"][0]["expected"] == "day",
        "{worst}"
    );

    folder.write("short.csv", String::from_iter(with_modes("day").lines().take(11).map(|line| format!("{line}\n"))));
    folder.fails("score m.safetensors short.csv", 1, &["takes 24 rows", "has 10"]);
    folder.fails("train --data short.csv --set data.series=24 --out n.safetensors", 1, &["lower `data.series`"]);
    folder.fails(
        "train --data s.csv --set data.series=24 --set data.time=mode --out n.safetensors",
        1,
        &["neither dates"],
    );
    folder.fails(
        "train --data s.csv --targets s.csv --set data.series=24 --out n.safetensors",
        1,
        &["without targets"],
    );
    folder.fails("stream m.safetensors s.csv --out n.safetensors", 1, &["does not follow a stream"]);
}
