//! Workbooks and Parquet files, which `tests/fixtures/tables/make.py` wrote.

use std::io::{Cursor, Write};

use autoenc::Random;
use autoenc::data::{Reason, Role};

use super::files::*;
use super::published_tables::{fixture, open_with, role, values};
use crate::allocation::largest_allocation;

const ORDERS: [(&str, &str); 6] = [
    ("orders.xlsx", ""),
    ("orders.xls", ""),
    ("orders.ods", ""),
    ("sheets.xlsx", "sheet = 'orders'"),
    ("orders.parquet", ""),
    ("orders-int96.parquet", ""),
];

#[test]
fn each_gives_what_the_csv_gives() {
    let csv = open(fixture("orders.csv"), "");
    assert_eq!(
        ["day", "sent", "opens"].map(|name| role(&csv, name)),
        [Role::Date { names_rows: false, is_seen: false }; 3]
    );
    for (name, settings) in ORDERS {
        for data in [open(fixture(name), settings), open_with(fixture(name), settings, &csv).unwrap()] {
            assert_near(&values(&data), &values(&csv), 0.0);
            assert_eq!((&data.names, &data.labels), (&csv.names, &csv.labels), "{name}");
            assert!(csv.columns.iter().all(|column| data.columns.contains(column)), "{name}: {:?}", data.columns);
        }
        for key in ["id = 'day'", "id = 'sent'", "text = 'remark'"] {
            let (data, csv) = (open(fixture(name), &format!("{settings}\n{key}")), open(fixture("orders.csv"), key));
            assert_eq!((&data.names, &data.snippets, &data.labels), (&csv.names, &csv.snippets, &csv.labels), "{name}");
        }
    }
}

#[test]
fn codes_are_read_from_them() {
    for (name, settings) in [("codes.parquet", ""), ("sheets.xlsx", "sheet = 'Codes'")] {
        assert_eq!(source(fixture(name), settings).codes(2).unwrap().values(), [1.125, 3.0, -2.5, 4.0]);
    }
}

#[test]
fn their_numbers_owe_nothing_to_a_decimal_mark() {
    let folder = Folder::new();
    let training = open(folder.file("t.csv", "weight;count\n1.250;1\n3,50;2\n"), "scaling = 'none'");
    for (name, settings) in ORDERS {
        for more in ["", "decimal = ','"] {
            let later = open_with(fixture(name), &format!("{settings}\n{more}"), &training).unwrap();
            assert_eq!(values(&later)[..2], [1.125, 3.0], "{name}");
        }
    }
}

#[test]
fn parquet_keeps_its_types_and_its_empty_rows() {
    let data = open(fixture("types.parquet"), "scaling = 'none'");
    let rows = [[1.25, 0.1, 200.0, 1.0], [f32::NAN; 4], [-0.005, f32::NAN, 7.0, 1.0]];
    assert_near(&values(&data), &rows.concat(), 0.0);
    let date = Role::Date { names_rows: false, is_seen: false };
    let roles = ["when", "clock", "nothing"].map(|name| role(&data, name));
    assert_eq!(roles, [date, date, Role::LeftOut { reason: Reason::Empty }]);
}

#[test]
fn keys_are_honoured_or_refused() {
    let cases: [(&str, &str, &[&str]); 7] = [
        ("sheets.xlsx", "", &["data.sheet", "\"Orders\", \"Codes\""]),
        ("sheets.xlsx", "sheet = 'Sales'", &["\"Sales\"", "\"Orders\""]),
        ("orders.csv", "sheet = 'Orders'", &["data.sheet", "workbooks"]),
        ("orders.xlsx", "delimiter = ';'", &["data.delimiter"]),
        ("orders.parquet", "encoding = 'latin1'", &["data.encoding"]),
        ("orders.parquet", "skip_lines = 1", &["data.skip_lines"]),
        ("orders.parquet", "numeric = ['town']", &["row 0", "Orléans"]),
    ];
    for (name, settings, parts) in cases {
        assert_refused(source(fixture(name), settings).open(None), parts);
    }
    let skipped = open(fixture("sheets.xlsx"), "sheet = 'Orders'\nskip_lines = 4");
    assert_eq!((skipped.examples.len(), role(&skipped, "column_5")), (6, Role::Number));
    assert_noted(
        &open_with(fixture("orders.parquet"), "delimiter = ';'", &open(fixture("orders.csv"), "")).unwrap(),
        "data.delimiter",
    );
}

#[test]
fn damaged_ones_are_read_or_refused_by_name() {
    let (folder, mut random) = (Folder::new(), Random::new(3, 0));
    for name in ["orders.xlsx", "orders.xls", "orders.ods", "orders.parquet", "types.parquet"] {
        let whole = std::fs::read(fixture(name)).unwrap();
        assert_refused(source(folder.file(name, &whole[..whole.len() / 2]), "").open(None), &[name, "damaged"]);
        for _ in 0..200 {
            let mut bytes = whole.clone();
            bytes[random.below(whole.len())] = random.bits() as u8;
            let fault = source(folder.file(name, bytes), "").open(None).err();
            assert!(fault.as_ref().is_none_or(|fault| fault.to_string().contains(name)), "{fault:?}");
        }
    }
}

#[test]
fn a_workbook_that_unpacks_beyond_the_limit_is_refused_before_allocating() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("xl/sharedStrings.xml", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(&vec![b' '; 20 << 20]).unwrap();
    let folder = Folder::new();
    let path = folder.file("t.xlsx", archive.finish().unwrap().into_inner());
    let (result, largest) = largest_allocation(|| source(path, "").open(None));
    assert_refused(result, &["t.xlsx", "limit"]);
    assert!(largest < 1 << 20, "{largest}");
}

#[test]
fn a_panic_in_the_decoder_becomes_an_error() {
    let mut bytes = std::fs::read(fixture("orders.parquet")).unwrap();
    // The reader then looks for more texts in a page than it holds.
    bytes[835] = 127;
    assert_refused(source(Folder::new().file("t.parquet", bytes), "").open(None), &["t.parquet", "its decoder fails"]);
}
