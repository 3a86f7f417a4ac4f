//! Tables and text as they are published.

use std::path::PathBuf;

use autoenc::Result;
use autoenc::data::{Data, Preprocessing, Reason, Role};
use serde_json::json;

use super::files::*;
use crate::allocation::allocated;
use crate::run::folder::{self as run_folder, assert_has};

const UNSCALED: &str = "scaling = 'none'";
const NAN: f32 = f32::NAN;

pub fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/tables", name].iter().collect()
}

pub fn values(data: &Data) -> Vec<f32> {
    all_values(&*data.examples)
}

#[track_caller]
pub fn role(data: &Data, name: &str) -> Role {
    data.columns.iter().find(|column| column.name == name).unwrap().role
}

/// Opens `path` for a model with the preprocessing of `training`, under these `settings`.
pub fn open_with(path: PathBuf, settings: &str, training: &Data) -> Result<Data> {
    source(path, settings).open_as(&training.preprocessing, training.examples.shape(), training.examples.shape())
}

/// A table of `rows` lines under `header`.
fn table(header: &str, rows: usize, line: impl Fn(usize) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |text, row| text + &line(row) + "\n")
}

/// The role of a second column of this `name` and these cells.
fn role_of(name: &str, rows: usize, cell: impl Fn(usize) -> String) -> Result<Role> {
    let (folder, text) = (Folder::new(), table(&format!("x;{name}"), rows, |row| format!("{row}.5;{}", cell(row))));
    Ok(source(folder.file("t.csv", text), "").open(None)?.columns[1].role)
}

#[test]
fn short_headers_aligned_columns_and_repeated_names_give_the_plain_values() {
    let plain = open(fixture("plain.csv"), "");
    for name in ["short-header.csv", "aligned.txt", "twice-named.csv"] {
        let data = open(fixture(name), "");
        assert_eq!(values(&data), values(&plain), "{name}");
        assert_eq!(values(&open_later(fixture(name), &data).unwrap()), values(&plain), "{name}");
    }
    assert_eq!(open(fixture("short-header.csv"), "").names.unwrap()[..2], ["s0", "s1"]);
    assert_eq!(role(&open(fixture("twice-named.csv"), ""), "length_2"), Role::Number);
    let folder = Folder::new();
    assert_refused(open_later(folder.file("t.csv", "a,b,c,a\n1,2,3,4\n"), &plain), &["two columns", "\"a\""]);
}

#[test]
fn tables_from_r_and_numpy_are_read() {
    let folder = Folder::new();
    let texts = [
        "\"a\" \"b\"\n\"1\" 5 1.5\n\"2\" 3 9\n",
        "\"a\",\"b\"\n\"1\",5,1.5\n\"2\",3,9\n",
        "a\tb\n1\t5\t1.5\n2\t3\t9\n",
        "# a b\n5.0e+00 1.5e+00\n3.0e+00 9.0e+00\n",
        "  a    b\n  5  1.5 \n  3    9\n",
        "a b\n5,0 1,5\n3,0 9,0\n",
    ];
    for text in texts {
        let data = open(folder.file("t.txt", text), UNSCALED);
        assert_eq!((values(&data), role(&data, "b")), (vec![5.0, 1.5, 3.0, 9.0], Role::Number), "{text}");
    }
    // Decimal commas without quotes must not pass for a column of row names.
    assert_refused(source(folder.file("t.csv", "id,x\n1,2,5\n2,3,5\n"), "").open(None), &["data.delimiter"]);
}

#[test]
fn a_legacy_encoding_is_read_once_it_is_named() {
    let (path, named) = (fixture("windows-1252.csv"), "encoding = 'windows-1252'");
    assert_refused(source(&path, "").open(None), &["line 2", "`data.encoding = \"windows-1252\"`"]);
    let data = open(&path, named);
    assert_eq!(data.preprocessing.input.table.as_ref().unwrap().columns[3].categories, ["Münster", "Orléans"]);
    assert_refused(source(&path, "encoding = 'ansi'").open(None), &["data.encoding", "\"ansi\""]);

    let (folder, later) = (Folder::new(), "a,b,c,town\n0,0,0,Orléans\n");
    assert_refused(open_with(folder.file("l.csv", later), named, &data), &["UTF-8", "`data.encoding = \"utf-8\"`"]);
    for (text, settings) in [(format!("\u{feff}{later}"), named), (later.into(), "encoding = 'utf-8'")] {
        assert_eq!(values(&open_with(folder.file("l.csv", text), settings, &data).unwrap())[3..], [0.0, 1.0]);
    }
    let cut = folder.file("j.csv", b"a,b\n1,\x93\xfa\n2,\x93\n");
    assert_refused(source(cut, "encoding = 'shift_jis'").open(None), &["line 3", "Shift_JIS"]);

    let file = folder.file("notes/a.txt", b"caf\xe9 cr\xe8me\n");
    for path in [file, folder.path("notes")] {
        assert_eq!(open(path, named).snippets.unwrap(), ["café crème"]);
    }
}

#[test]
fn a_format_that_is_not_read_is_named() {
    let folder = Folder::new();
    let cases: [(&[u8], &str); 6] = [
        (b"\0\0\0\x18ftypavif\0\0\0\0avifmif1\0\0\0\0", "AVIF"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic\0\0\0\0", "HEIC"),
        (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n", "PDF"),
        (b"\x89HDF\r\n\x1a\n\0\0\0\0", "HDF5"),
        (b"SQLite format 3\0\x10\0", "SQLite"),
        (b"<html><table><tr><td>1</td></tr></table></html>", "HTML"),
    ];
    for (bytes, format) in cases {
        assert_refused(source(folder.file("data.xls", bytes), "header = true").open(None), &["data.xls", format]);
    }
    // A bitmap begins with these letters too.
    assert_eq!(values(&open(folder.file("t.xls", "BMI\tage\n22\t40\n"), UNSCALED)), [22.0, 40.0]);
}

#[test]
fn codes_among_numbers_are_left_out_and_a_stray_word_is_refused() {
    let data = open(fixture("codes-among-numbers.csv"), "");
    assert_eq!(values(&data), values(&open(fixture("plain.csv"), "")));
    assert_eq!(role(&data, "ticket"), Role::LeftOut { reason: Reason::Identifier });
    assert!(data.notes.iter().any(|note| note.starts_with("Left out") && note.contains("\"ticket\"")));

    let among = |is_word: fn(usize) -> bool, levels: usize| {
        role_of("y", 300, move |row| if is_word(row) { "more".into() } else { (row % levels).to_string() })
    };
    for refused in [among(|row| row == 7, 100), among(|row| row == 7, 2), among(|row| row % 3 > 0, 100)] {
        assert_refused(refused, &["\"more\"", "data.missing"]);
    }
    assert_eq!(among(|row| row % 4 == 0, 3).unwrap(), Role::Category { categories: 4 });
}

#[test]
fn identifiers_are_no_measurements() {
    let data = open(fixture("identifiers.csv"), "");
    let roles = ["rowid", "zip_code", "page_id", "ID"].map(|name| role(&data, name));
    let (identifier, category) =
        (Role::LeftOut { reason: Reason::Identifier }, |categories| Role::Category { categories });
    assert_eq!(roles, [Role::RowName, category(4), identifier, category(2)]);
    assert_eq!(data.examples.shape().values(), 3 + 4 + 2);
    assert_eq!(data.preprocessing.input.table.unwrap().roles(), data.columns);

    assert_eq!(role(&open(fixture("identifiers.csv"), "numeric = ['page_id']"), "page_id"), Role::Number);
    let both = source(fixture("identifiers.csv"), "numeric = ['rowid']\nid = 'rowid'").open(None);
    assert_refused(both, &["data.numeric", "rowid"]);
    for name in ["paid", "citric acid", "lines of code", "atomic number"] {
        assert_eq!(role_of(name, 40, |row| (row * 7).to_string()).unwrap(), Role::Number, "{name}");
    }
    for name in ["userId", "Sample Number", "invoice_no", "statecode2"] {
        assert_eq!(role_of(name, 40, |row| (row % 15).to_string()).unwrap(), identifier, "{name}");
    }
    assert_eq!(role_of("area", 40, |row| format!("0{}", row % 3)).unwrap(), category(3));
}

#[test]
fn a_first_column_of_codes_or_row_numbers_names_the_rows() {
    let folder = Folder::new();
    for first in [|row: usize| format!("0{}8", char::from(b'A' + row as u8)), |row: usize| (row + 1).to_string()] {
        let text = table("place,x,y", 26, |row| format!("{},1,2", first(row)));
        assert_eq!(role(&open(folder.file("t.csv", text), ""), "place"), Role::RowName);
    }
}

#[test]
fn years_head_columns_that_hold_other_numbers() {
    let folder = Folder::new();
    let data = open(folder.file("t.csv", "land,1990,2000,2015\nA,1,2,3\nB,4,5,6\nC,7,8,9\n"), "");
    assert_eq!((data.examples.len(), role(&data, "2015")), (3, Role::Number));
    assert_eq!(open(folder.file("t.csv", "1901,1920,1975\n1910,1931,1990\n"), "").examples.len(), 2);
}

#[test]
fn dates_are_told_from_categories_and_numbers() {
    let dates =
        ["2024-01-31", "31/01/24", "1.2.2024", "Jan 5, 2024", "2024-01-31T08:30:00Z", "2024-01", "8:30", "2024Q1"];
    for cell in dates {
        assert_eq!(
            role_of("y", 30, |_| cell.into()).unwrap(),
            Role::Date { names_rows: false, is_seen: false },
            "{cell}"
        );
    }
    assert_eq!(
        role_of("order_date", 30, |_| "20240131".into()).unwrap(),
        Role::Date { names_rows: false, is_seen: false }
    );
    for cell in ["May", "Mon", "10-19", "1.2.3", "2024/25"] {
        assert_eq!(role_of("y", 30, |_| cell.into()).unwrap(), Role::Category { categories: 1 }, "{cell}");
    }
    assert_eq!(role_of("sales", 30, |_| "20240131".into()).unwrap(), Role::Number);
}

#[test]
fn na_is_a_category_where_the_settings_say_so() {
    let folder = Folder::new();
    let path = folder.file("t.csv", "x,region\n1,NA\n-9,EU\n3,APAC\n4,\n");
    let rows = |second| [[1.0, 0.0, 0.0, 1.0], [second, 0.0, 1.0, 0.0], [3.0, 1.0, 0.0, 0.0], [4.0, NAN, NAN, NAN]];
    for (settings, second) in [("categorical = ['region']", -9.0), ("missing = ['-9']\ndefault_missing = false", NAN)] {
        let data = open(&path, &format!("{settings}\n{UNSCALED}"));
        assert_near(&values(&data), &rows(second).concat(), 0.0);
        assert_near(&values(&open_later(&path, &data).unwrap()), &rows(second).concat(), 0.0);
    }
    assert_eq!(role(&open(&path, "missing = ['-9']"), "region"), Role::Category { categories: 2 });
}

#[test]
fn a_row_of_missing_values_keeps_its_place() {
    let folder = Folder::new();
    let data = open(folder.file("t.csv", "a,b\n1,2\nNA,NA\n5,6\n7,8\n"), UNSCALED);
    assert_near(&values(&data), &[1.0, 2.0, NAN, NAN, 5.0, 6.0, 7.0, 8.0], 0.0);
    assert_eq!(open_later(folder.file("l.csv", "a,b\n-,-\n1,2\n?,?\n"), &data).unwrap().examples.len(), 3);
}

#[test]
fn the_model_keeps_the_decimal_mark() {
    let folder = Folder::new();
    let trained = |cells: &str| open(folder.file("t.csv", format!("x;n\n{}", cells.replace(' ', ";1\n"))), UNSCALED);
    let later = |training: &Data, rows: &str| {
        open_later(folder.file("l.tsv", format!("x\tn\n{rows}")), training).map(|data| values(&data)[0])
    };
    let (comma, point, whole) = (trained("1.250 3,50 "), trained("1,250 3.50 "), trained("1 2 "));
    for (training, cell, value) in [(&comma, "1.250", 1250.0), (&point, "1,250", 1250.0), (&whole, "1.250", 1.25)] {
        assert_eq!(later(training, &format!("{cell}\t1\n")).unwrap(), value);
        // Another row leaves the cell's value as it is, or gets the file refused.
        let others =
            ["2.5\t1", "2,5\t1", "2\t2.5", "2\t2,5"].map(|row| later(training, &format!("{cell}\t1\n{row}\n")));
        assert!(others.iter().flatten().all(|&found| found == value));
        let refused = Vec::from_iter(others.into_iter().filter(Result::is_err));
        assert_eq!(refused.len(), 2);
        refused.into_iter().for_each(|result| assert_refused(result, &["line 2", cell, "data.decimal"]));
    }
    assert_eq!(later(&comma, "2.5\t1\n").unwrap(), 2.5);
    assert_refused(later(&whole, "1,250\t1\n"), &["data.decimal"]);
    let told = open_with(folder.file("l.csv", "x,n\n1.250,1\n"), "decimal = '.'", &comma).unwrap();
    assert_eq!(values(&told), [1.25, 1.0]);
}

#[test]
fn a_schema_without_the_newer_fields_keeps_its_meaning() {
    let columns = json!([{ "name": "x", "categories": [] }, { "name": "region", "categories": ["APAC", "EU"] }]);
    let schema =
        json!({ "columns": columns, "order": ["x", "region", "note"], "id": null, "label": null, "missing": ["-9"] });
    let stored: Preprocessing =
        serde_json::from_value(json!({ "input": { "kind": "table", "table": schema } })).unwrap();
    assert_eq!(serde_json::to_value(&stored.input.table).unwrap(), schema);
    let (folder, shape) = (Folder::new(), autoenc::Shape::Features(3));
    let path = folder.file("t.csv", "x;region\n1.250;NA\n3,5;EU\n-9;EU\nNA;APAC\n");
    let data = source(path, "categorical = ['region']").open_as(&stored, shape, shape).unwrap();
    assert_near(&values(&data), &[1250.0, NAN, NAN, 3.5, 0.0, 1.0, NAN, 0.0, 1.0, NAN, 1.0, 0.0], 0.0);
    assert_eq!(stored.input.table.unwrap().roles()[2].role, Role::LeftOut { reason: Reason::Unused });
}

#[test]
fn a_header_in_another_case_takes_linear_work() {
    let folder = Folder::new();
    let work = |width: usize| {
        let line = |cell: &dyn Fn(usize) -> String| Vec::from_iter((0..width).map(cell)).join(",");
        let file = |prefix: &str| table(&line(&|at| format!("{prefix}{at}")), 1, |_| line(&|at| at.to_string()));
        let (training, path) = (open(folder.file("t.csv", file("gene")), UNSCALED), folder.file("l.csv", file("GENE")));
        // Comparing two names without their case allocates, so the bytes allocated count the comparisons.
        let (later, bytes) = allocated(|| open_later(path, &training).unwrap());
        assert_eq!(values(&later), values(&training));
        bytes
    };
    let (small, large) = (work(1000), work(10_000));
    assert!(large < 20 * small, "{small} bytes, and then {large}");
}

#[test]
fn targets_whose_ids_match_in_part_are_refused() {
    let folder = Folder::new();
    let inputs = folder.file("x.csv", table("id,x", 300, |row| format!("s{row},{row}")));
    let paired = |settings: &str, id: &dyn Fn(usize) -> String| {
        let targets = folder.file("y.csv", table("id,y", 300, |row| format!("{},{}", id(299 - row), 299 - row)));
        let data = source(&inputs, &format!("{settings}\n{UNSCALED}")).targets(Some(targets)).open(None)?;
        Result::Ok(data.targets.unwrap().values(0).unwrap()[0])
    };
    let mistyped = |row| if row == 17 { "s017".into() } else { format!("s{row}") };
    assert_refused(paired("", &mistyped), &["y.csv", "\"s17\"", "data.id"]);
    assert_eq!(paired("id = ''", &mistyped).unwrap(), 299.0);
    assert_eq!(paired("", &|row| format!("s{row}")).unwrap(), 0.0);
    assert_eq!(paired("", &|row| format!("t{row}")).unwrap(), 299.0);
}

#[test]
fn score_uses_a_label_column_that_training_lacked() {
    let folder = run_folder::Folder::new();
    folder.write("t.csv", table("a,b,c", 40, |row| format!("{row}.5,{row},{}", row % 7)));
    folder.write("l.csv", "a,b,c,label\n5.5,5,5,fine\nNA,NA,NA,\n9.5,9,2,fine\n900,-900,3,odd\n");
    folder.succeeds("train --data t.csv --out m.safetensors --set epochs=1 --no-reports");
    let found = folder.json("score m.safetensors l.csv --normal fine");
    assert_eq!((&found["auroc"], &found["worst"][0]["label"]), (&json!(1.0), &json!("odd")));
    assert!(found["scores"][1].is_number(), "{found}");
}

#[test]
fn inspect_shows_every_role_and_the_model_that_train_picks() {
    let folder = run_folder::Folder::new();
    let notes = |row| String::from_iter((0..10).map(|at| format!(",n{at}x{row}")));
    let header = format!("id,x,y,kind,day,label{}", notes(99));
    folder.write("t.csv", table(&header, 30, |row| format!("s{row},{row},1,k{},2024-01-05,0{}", row % 2, notes(row))));
    let (before, text) = (folder.list("."), folder.succeeds("inspect --data t.csv"));
    assert_has(
        &text,
        &["30 examples", "row name", "number", "category (2)", "date, left out", "n9x99   left out as free"],
    );
    let found = folder.json("inspect --data t.csv");
    assert_eq!(found["columns"][3], json!({ "name": "kind", "role": "category", "categories": 2 }));
    assert_eq!(found["columns"][15], json!({ "name": "n9x99", "role": "left_out", "reason": "free_text" }));
    assert_eq!(folder.json("inspect --data t.csv --set ignore=[\"y\"]")["columns"][2]["reason"], "ignored");
    assert_eq!(folder.list("."), before);

    let summary = folder.succeeds("train --data t.csv --out m.safetensors --set epochs=0 --no-reports");
    assert_has(&summary, &["and 2 more", "inspect --data"]);
    for line in ["inspect m.safetensors", "inspect m.safetensors --data t.csv"] {
        let model = folder.json(line);
        assert_eq!((&model["columns"], &model["layers"]), (&found["columns"], &found["layers"]), "{line}");
    }
}

#[test]
fn a_corpus_shows_its_roles_and_honours_or_refuses_the_keys_of_a_table() {
    let data = open(fixture("orders.csv"), "text = 'remark'\nignore = ['label']");
    let left_out = |reason| Role::LeftOut { reason };
    let roles = ["id", "remark", "label", "town"].map(|name| role(&data, name));
    assert_eq!(roles, [Role::RowName, Role::Text, left_out(Reason::Ignored), left_out(Reason::Unused)]);
    assert_eq!(data.labels, None);
    assert_refused(source(fixture("orders.csv"), "text = 'remark'\nnumeric = ['count']").open(None), &["data.numeric"]);
}
