//! A table's predictor: odd rows with their culprits, and filled cells.

use autoenc::Random;
use autoenc::apply::fill;
use autoenc::data::Examples;
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use serde_json::{Value, json};

use crate::device::gpu;
use crate::run::folder::{Folder, assert_has};

const HEADER: &str = "left,arrived,miles,fare,payment,tip,remark";
const TRAIN: &str = "train --data trips.csv --out m.safetensors --set epochs=60 --set predictor.units=[64,64]";

/// Trips whose time and fare follow from their skewed length, and which have a tip only if paid by card.
fn trips(count: usize) -> Vec<Vec<String>> {
    let mut random = Random::new(0, 0);
    let time =
        |minutes: usize| format!("2024-03-{:02} {:02}:{:02}", 1 + minutes / 1440, minutes / 60 % 24, minutes % 60);
    let trip = |row| {
        let (start, miles, by_card) = (random.below(20_000), (1.0 + 0.6 * random.normal()).exp(), random.below(2) == 0);
        let fare = 3.0 + 2.5 * miles;
        let (payment, tip) = if by_card { ("card", 0.2 * fare) } else { ("cash", 0.0) };
        let [miles_text, fare, tip] = [miles, fare, tip].map(|number| format!("{number:.2}"));
        vec![
            time(start),
            time(start + 2 + (4.0 * miles) as usize),
            miles_text,
            fare,
            payment.into(),
            tip,
            format!("r{row}"),
        ]
    };
    (0..count).map(trip).collect()
}

fn text(rows: &[Vec<String>]) -> String {
    format!("{HEADER}\n{}", String::from_iter(rows.iter().map(|row| row.join(",") + "\n")))
}

fn cells(text: &str, delimiter: char) -> Vec<Vec<String>> {
    text.lines().skip(1).map(|line| line.split(delimiter).map(|cell| cell.trim_matches('"').into()).collect()).collect()
}

#[test]
fn cells_that_are_wrong_only_beside_the_others_are_blamed() {
    let (folder, mut rows) = (Folder::new(), trips(800));
    let short = Vec::from_iter((0..rows.len()).filter(|&row| rows[row][2].starts_with("1.") && rows[row][4] == "cash"));
    // Each of these values is usual in its column.
    rows[short[0]][3] = "20.00".into();
    rows[short[1]][5] = "3.00".into();
    rows[short[2]][..2].clone_from_slice(&["2024-03-02 23:50".into(), "2024-03-03 00:25".into()]);
    let label = |row| if short[..3].contains(&row) { "odd" } else { "normal" };
    rows.iter_mut().enumerate().for_each(|(row, cells)| cells[6] = label(row).into());
    folder.write("trips.csv", text(&rows).replace("remark", "label"));
    assert_has(&folder.succeeds(TRAIN), &["\"left (hour)\", \"arrived - left (minutes)\"", "the 5 nearest rows"]);

    let found = folder.json("score m.safetensors trips.csv --top 3 --sheet cells.png");
    let fault = |row: usize| {
        let scored = found["worst"].as_array().unwrap().iter().find(|it| it["row"] == row);
        scored.unwrap_or_else(|| panic!("{row} is not in {}", found["worst"]))["faults"][0].clone()
    };
    assert_eq!([&fault(short[0])["part"], &fault(short[2])["part"]], ["fare", "arrived - left (minutes)"]);
    assert!(["tip", "payment"].map(Value::from).contains(&fault(short[1])["part"]));
    assert!(fault(short[0])["expected"].as_f64().unwrap() < 9.0, "{}", fault(short[0]));
    assert!(found["auroc"].as_f64() > found["auroc_of_neighbours"].as_f64() && found["auroc_of_neighbours"].is_f64());
    assert!(folder.path("cells.png").exists());

    // A row's score owes nothing to the rows beside it.
    folder.write("one.csv", text(&rows[short[0]..][..1]));
    let [alone, together] = [&folder.json("score m.safetensors one.csv")["scores"][0], &found["scores"][short[0]]]
        .map(|it| it.as_f64().unwrap());
    assert!((alone / together - 1.0).abs() < 1e-3, "{alone} against {together}");

    // Outputs have the table's own columns, and can be read again without its dates.
    folder.succeeds("reconstruct m.safetensors trips.csv --out back.csv");
    assert_eq!(folder.text("back.csv").lines().next(), Some(r#""label","miles","fare","payment","tip""#));
    assert_eq!(folder.json("score m.safetensors back.csv")["scores"].as_array().unwrap().len(), 800);
}

#[test]
fn holes_are_filled_and_known_cells_keep_their_text() {
    let (folder, whole) = (Folder::new(), trips(800));
    let mut holed = whole.clone();
    for (row, cells) in holed.iter_mut().enumerate().filter(|(row, _)| row % 4 == 0) {
        cells[[3, 4, 5, 1][row / 4 % 4]] = ["", "NA", "?"][row % 3].into();
    }
    holed[1][6] = "=1+1".into();
    folder.write("trips.csv", text(&holed));
    let check = &folder.json(TRAIN)["filling"];
    assert!(
        check["model"]["rmse"].as_f64() < check["neighbours"]["rmse"].as_f64() && check["loses"] == false,
        "{check}"
    );

    let found = folder.json("fill m.safetensors trips.csv --out filled.csv");
    assert_eq!([&found["cells"], &found["unfilled"]], [&json!(150), &json!(["arrived"])]);
    let (filled, mut errors) = (cells(&folder.text("filled.csv"), ','), Vec::new());
    for (row, column) in (0..800).flat_map(|row| (0..6).map(move |column| (row, column))) {
        let (cell, truth) = (&filled[row][column], &whole[row][column]);
        match column {
            3 | 5 if holed[row][column] != *truth => {
                assert!(
                    cell.split_once('.').is_none_or(|(_, decimals)| decimals.len() == 2) && !cell.starts_with('-'),
                    "{cell}"
                );
                errors.push((cell.parse::<f64>().unwrap() - truth.parse::<f64>().unwrap()).abs());
            }
            4 => assert_eq!(cell, truth),
            _ => assert_eq!(*cell, holed[row][column]),
        }
    }
    // A fare's standard deviation is over 5.
    assert!(errors.len() == 100 && errors.iter().sum::<f64>() / 100.0 < 0.5, "{errors:?}");
    assert_eq!(filled[1][6], "'=1+1");

    // The same table as a German spreadsheet saves it.
    let german = |text: &str| text.replace(',', ";").replace('.', ",");
    folder.write("german.csv", german(&text(&holed)));
    folder.succeeds("fill m.safetensors german.csv --out gefuellt.csv");
    assert_eq!(cells(&folder.text("gefuellt.csv"), ';'), cells(&german(&folder.text("filled.csv")), ';'));

    folder.fails("fill m.safetensors trips.csv --out trips.csv --force", 1, &["one of the inputs"]);
    folder.fails("fill m.safetensors trips.csv --out filled.npy", 1, &[".csv or .tsv"]);
    folder.fails("fill m.safetensors data.npy --out other.csv", 1, &["takes a table"]);

    let model = Model::load(folder.path("m.safetensors")).unwrap();
    let row =
        Examples::with_missing(model.architecture().input, vec![4.0, f32::NAN, 0.0, 1.0, 0.0, 12.0, 18.0]).unwrap();
    let row = fill(&Autoencoder::new(&gpu(), &model).unwrap(), &row).unwrap().into_values();
    assert!(row[0] == 4.0 && (row[1] - 13.0).abs() < 1.0 && row[6] == 18.0, "{row:?}");
}

#[test]
fn a_column_of_percentages_is_filled_with_percentages() {
    let folder = Folder::new();
    let share = |row: usize| if row == 4 { String::new() } else { format!("{}%", 10 * (row % 9)) };
    let lines = (0..200).map(|row| format!("{},{}\n", row % 9, share(row)));
    folder.write("t.csv", format!("sold,share\n{}", String::from_iter(lines)));
    folder.succeeds("train --data t.csv --set epochs=30 --no-reports --out m.safetensors");
    folder.succeeds("fill m.safetensors t.csv --out filled.csv");
    let filled = &cells(&folder.text("filled.csv"), ',')[4][1];
    assert!(filled.strip_suffix('%').is_some_and(|number| number.parse::<u8>().unwrap().abs_diff(40) < 10), "{filled}");
}

#[test]
fn a_table_s_run_is_repeated_by_its_recipe_and_its_model_serves_other_jobs() {
    let folder = Folder::new();
    let labelled =
        trips(60).into_iter().zip(["a", "b"].iter().cycle()).map(|(row, &label)| [&row[..6], &[label.into()]].concat());
    folder.write("trips.csv", text(&Vec::from_iter(labelled)).replace("remark", "label"));
    let train = "--data trips.csv --set epochs=2 --no-reports";
    folder.succeeds(&format!("train {train} --out m.safetensors"));
    folder.succeeds(&format!("train m.recipe.toml {train} --out again.safetensors"));
    assert_eq!(folder.read("m.safetensors"), folder.read("again.safetensors"));
    folder.succeeds(&format!("finetune m.safetensors {train} --out classifier.safetensors"));
    folder.succeeds("export m.safetensors --out m.onnx");

    // Without a predictor, the reconstruction fills.
    folder.succeeds(&format!("train --init m.safetensors --set predictor=none {train} --out plain.safetensors"));
    assert!(
        Model::load(folder.path("plain.safetensors"))
            .unwrap()
            .weights()
            .keys()
            .all(|name| !name.starts_with("predictor"))
    );
    folder.write("hole.csv", "miles,fare,payment,tip\n2,,cash,0\n");
    assert_eq!(folder.json("fill plain.safetensors hole.csv --out filled.csv")["cells"], 1);
    assert!(cells(&folder.text("filled.csv"), ',')[0][1].parse::<f32>().is_ok());

    folder.succeeds("train recipe.toml --data data.npy --out array.safetensors --no-reports");
    folder.fails("fill array.safetensors hole.csv --out no.csv", 1, &["trained on a table"]);
    folder.fails("train --data trips.csv --set predictor.mask=1", 1, &["predictor.mask", "under 1"]);
    folder.fails("train default --set predictor.mask=0.5", 1, &["rows of a table"]);
}

#[test]
fn a_wide_table_is_scored_several_columns_at_a_time() {
    let (folder, mut random) = (Folder::new(), Random::new(0, 0));
    let line = |row| {
        let level = random.normal();
        let cell = |column| level + 0.05 * random.normal() + if (row, column) == (7, 35) { 1.5 } else { 0.0 };
        Vec::from_iter((0..40).map(cell).map(|value| format!("{value:.2}"))).join(",") + "\n"
    };
    let header = Vec::from_iter((0..40).map(|column| format!("c{column}"))).join(",");
    folder.write("wide.csv", format!("{header}\n{}", String::from_iter((0..300).map(line))));
    folder.succeeds("train --data wide.csv --out m.safetensors --set epochs=40 --no-reports");
    let worst = &folder.json("score m.safetensors wide.csv")["worst"][0];
    assert_eq!([&worst["row"], &worst["faults"][0]["part"]], [&json!(7), &json!("c35")]);
}
