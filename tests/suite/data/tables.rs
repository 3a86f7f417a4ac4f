//! Tables as people save them.

use autoenc::data::{Data, Preprocessing};

use super::files::*;

const CLEAN: &str = "id,height,colour,weight,label\na,1.5,red,1000,cat\nb,2.5,blue,3000,dog\nc,,red,2000,\n";

#[test]
fn columns_are_standardised_one_hot_or_carried() {
    let folder = Folder::new();
    let data = open(folder.file("t.csv", CLEAN), "");
    let spread = 1.5f32.sqrt();
    let expected = [[-1.0, 0.0, 1.0, -spread], [1.0, 1.0, 0.0, spread], [f32::NAN, 0.0, 1.0, 0.0]];
    assert_near(&all_values(&*data.examples), &expected.concat(), 1e-6);
    assert!(data.examples.has_missing());
    assert_eq!(data.names.unwrap(), ["a", "b", "c"]);
    assert_eq!(data.labels.unwrap().classes, [0, 1, -1]);
}

/// The preprocessing without the file's decimal marks.
fn without_form(data: &Data) -> Preprocessing {
    let mut preprocessing = data.preprocessing.clone();
    let table = preprocessing.input.table.as_mut().unwrap();
    table.left_out.clear();
    table.columns.iter_mut().for_each(|column| column.decimal = None);
    preprocessing
}

#[test]
fn saved_forms_give_the_clean_result() {
    let folder = Folder::new();
    let clean = open(folder.file("t.csv", CLEAN), "");
    let semicolons = CLEAN.replace(',', ";").replace('.', ",");
    let utf16 = format!("\u{feff}{}", CLEAN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,,\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace(',', " , "),
        CLEAN.replace("c,,red", "c,,RED."),
        CLEAN.replace("label\n", "label\n,-,,-,\n"),
        CLEAN.replace("c,,", "c,NA,"),
        CLEAN.replace("1000", "\"$1,000.00\""),
        format!("Survey, 2024\n\n{CLEAN}"),
        format!("Survey,,,,\nExported,2024-01-01,,,\n{CLEAN}"),
        format!("{CLEAN}Total,4,,6000,\n"),
        format!("sep=;\n{semicolons}"),
        semicolons.replace("000", ".000"),
        semicolons,
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, gzip(CLEAN.as_bytes())]) {
        let shown = String::from_utf8_lossy(&bytes).into_owned();
        let data = source(folder.file("v.csv", bytes), "").open(None).expect(&shown);
        assert_eq!(without_form(&data), without_form(&clean), "{shown}");
        assert_eq!((&data.names, &data.labels), (&clean.names, &clean.labels), "{shown}");
        assert_near(&all_values(&*data.examples), &all_values(&*clean.examples), 0.0);
    }
}

#[test]
fn a_first_row_of_data_is_no_header() {
    let folder = Folder::new();
    for text in ["5,1\n3,9\n", "5 1\n3 9\n", "5,NA\n3,9\n", "5,x\n3,x\n", "5,1;1\n3,1;9\n"] {
        assert_eq!(open(folder.file("t.csv", text), "").examples.len(), 2, "{text}");
    }
}

#[test]
fn what_is_ambiguous_or_broken_is_named() {
    let folder = Folder::new();
    let cases: [(&[u8], &[&str]); 12] = [
        (b"a;b\n1;1.234\n2;2.500\n", &["line 2", "1.234", "data.decimal"]),
        (b"a,b\n1,2\n\n3,4x\n5,6\n", &["line 4", "\"b\"", "4x", "data.missing"]),
        (b"a,b\n1,2\n3,inf\n", &["line 3", "inf"]),
        (b"a,b,c\n1,2,3\n4,5\n6,7,8\n", &["line 3", "2 cells"]),
        (b"a,b\n", &["no rows"]),
        (b"1,#REF!,3\n4,5,6\n", &["line 1", "#REF!", "data.header"]),
        (b"{\"a\": 1, \"b\": 2}\n", &["JSON"]),
        (b"city,2019,2020\nOslo,1,2\nRome,3,4\n", &["data.header"]),
        (b"value\n1,5\n2,5\n3,5\n", &["data.skip_lines", "data.delimiter"]),
        (b"a,b\n1,\"x\n2,y\n3,y\n", &["line 2", "quote"]),
        (b"a,b\n1,caf\xe9\n", &["line 2", "UTF-8"]),
        (b"a;b\n1;1.5\n2;2,5\n", &["line 3", "decimal mark"]),
    ];
    for (text, parts) in cases {
        assert_refused(source(folder.file("t.csv", text), "").open(None), parts);
    }
    let settled = open(folder.file("t.csv", cases[0].0), "decimal = ','\nscaling = 'none'\nignore = ['A']");
    assert_eq!(all_values(&*settled.examples), [1234.0, 2500.0]);
    assert_refused(source(folder.path("t.csv"), "id = 'key'").open(None), &["data.id", "key", "\"b\""]);
}

#[test]
fn later_tables_are_matched_by_name_and_scaled_as_in_training() {
    let folder = Folder::new();
    let training = open(folder.file("t.csv", CLEAN), "");
    let text = "Weight,note,label,COLOUR,height\n2000,x,dog,Blue,3\n2000,y,eel,green,2\n";
    let later = open_later(folder.file("l.csv", text), &training).unwrap();
    assert_eq!(all_values(&*later.examples), [2.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    assert_noted(&later, "\"green\"");
    assert_eq!(later.labels.unwrap().classes, [1, 2]);
    let bare = open_later(folder.file("b.csv", "z,3,red,2000,cat\n"), &training).unwrap();
    assert_eq!(all_values(&*bare.examples), [2.0, 0.0, 1.0, 0.0]);
    assert_refused(open_later(folder.file("m.csv", "height,colour\n1,red\n"), &training), &["needs", "\"weight\""]);
}

#[test]
fn spellings_of_a_word_are_one_category_and_short_codes_are_not() {
    let folder = Folder::new();
    let path = folder.file("t.csv", "drink,gene,label\ncafé,Aa,cat\ncafé,aa,cat\nCafe\u{301},aa,CAT\n");
    let data = open(&path, "");
    assert_eq!(all_values(&*data.examples), [1.0, 1.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0, 1.0]);
    assert_eq!(data.labels.unwrap().names, ["cat"]);
    assert_eq!(open(&path, "categorical = ['drink']").examples.shape().values(), 4);
}

#[test]
fn a_category_is_known_after_its_column_has_changed_type() {
    let folder = Folder::new();
    let training = open(folder.file("t.csv", "paid,rate\nTrue,0.1\nFalse,0.2\n"), "categorical = ['rate']");
    let later = folder.file("later.csv", "paid,rate\n1,0.10000000149011612\n0.0,0.20000000298023224\n");
    assert_eq!(all_values(&*open_later(later, &training).unwrap().examples), all_values(&*training.examples));
}

#[test]
fn a_table_of_pixels_suits_a_model_trained_on_bytes() {
    let folder = Folder::new();
    let training = open(folder.file("a", idx(&[1, 1, 2], &[0, 9])), "");
    let levels = open_later(folder.file("t.csv", "label,p1,p2\n7,51,255\n"), &training);
    assert_eq!(all_values(&*levels.unwrap().examples), [0.2, 1.0]);
    let (fractions, shape) = (folder.file("t.csv", "0.2,1\n"), training.examples.shape());
    assert_refused(open_later(&fractions, &training), &["`data.white`"]);
    let told = source(fractions, "white = 1").open_as(&training.preprocessing, shape, shape);
    assert_eq!(all_values(&*told.unwrap().examples), [0.2, 1.0]);
}

#[test]
fn large_offsets_lose_no_precision() {
    let folder = Folder::new();
    let data = open(folder.file("t.csv", "time\n1700000001\n1700000003\n"), "");
    assert_eq!(all_values(&*data.examples), [-1.0, 1.0]);
}

#[test]
fn target_rows_follow_the_inputs_ids() {
    let folder = Folder::new();
    let (inputs, targets) = (folder.file("x.csv", "id,x\na,1\nb,2\n"), folder.file("y.csv", "id,y\nb,20\na,10\n"));
    let data = source(inputs, "scaling = 'none'").targets(Some(targets)).open(None).unwrap();
    assert_eq!(all_values(&*data.targets.unwrap()), [10.0, 20.0]);
}
