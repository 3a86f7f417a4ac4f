//! Examples in memory, and IDX, `.npy` and `.npz` files.

use autoenc::Shape;
use autoenc::data::{
    Dataset, Encoding, Examples, Preprocessing, Subset, check_unit_range, fingerprint, read_codes, read_labels,
};
use half::f16;

use super::files::*;

#[test]
fn examples_in_memory_are_checked_by_row() {
    let pairs = Shape::Features(2);
    assert_refused(Examples::from_floats(pairs, vec![0.0, 1.0, f32::NAN, 2.0]), &["row 1"]);
    assert_refused(Examples::from_bytes(pairs, vec![1, 2, 3]), &["3 values"]);
    let examples = Examples::from_floats(pairs, vec![0.0, 1.0, 0.5, 255.0]).unwrap();
    assert_refused(check_unit_range(&examples, "`bce`"), &["row 1", "255", "data.scaling"]);
    check_unit_range(&Subset::new(&examples, vec![0]).unwrap(), "`bce`").unwrap();
    assert_refused(Subset::new(&examples, vec![2]), &["row 2"]);
    assert_refused(examples.values(2), &["row 2"]);
}

#[test]
fn a_fingerprint_follows_values_order_and_shape() {
    let of = |shape, values: [u8; 4]| fingerprint(&Examples::from_bytes(shape, values.into()).unwrap()).unwrap();
    let (pairs, plain) = (Shape::Features(2), of(Shape::Features(2), [1, 2, 3, 4]));
    assert_eq!(plain, of(pairs, [1, 2, 3, 4]));
    for other in [of(pairs, [1, 2, 3, 5]), of(pairs, [3, 4, 1, 2]), of(Shape::image(1, 1, 2), [1, 2, 3, 4])] {
        assert_ne!(plain, other);
    }
}

#[test]
fn stored_preprocessing_keeps_its_meaning_and_damage_is_refused() {
    let json = r#"{"input": {"kind": "table", "scales": [{"offset": 10.0, "spread": 2.0}],
        "table": {"columns": [{"name": "x"}], "order": ["x"]}}}"#;
    let (stored, one) = (serde_json::from_str::<Preprocessing>(json).unwrap(), Shape::Features(1));
    let folder = Folder::new();
    let data = source(folder.file("t.csv", "x\n14\n"), "").open_as(&stored, one, one).unwrap();
    assert_eq!(all_values(&*data.examples), [2.0]);
    assert_refused(stored.validate(Shape::Features(2), one), &["damaged"]);
    let flat: Preprocessing = serde_json::from_str(&json.replace("2.0", "0.0")).unwrap();
    assert_refused(flat.validate(one, one), &["damaged", "scale 0"]);
}

#[test]
fn idx_is_read_plain_or_packed_with_the_labels_beside_it() {
    let folder = Folder::new();
    let bytes = idx(&[2, 1, 2], &[0, 51, 102, 255]);
    folder.file("a-labels-idx1-ubyte.gz", gzip(&idx(&[2], &[3, 1])));
    let packed = open(folder.file("a-images-idx3-ubyte.gz", gzip(&bytes)), "");
    assert_eq!(packed.labels.as_ref().unwrap().classes, [3, 1]);
    for data in [packed, open(folder.file("plain", &bytes), "")] {
        assert_eq!((data.examples.shape(), data.examples.encoding()), (Shape::image(1, 1, 2), Encoding::Byte));
        assert_eq!(all_values(&*data.examples), [0.0, 0.2, 0.4, 1.0]);
        assert_noted(&data, "255");
    }
}

#[test]
fn every_order_endianness_and_type_gives_the_plain_values() {
    let folder = Folder::new();
    let plain: Vec<f32> = (0..12).map(|value| value as f32).collect();
    let fortran = [0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11];
    for kind in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u4", "u8"] {
        for (endian, by_column) in [('<', false), ('>', false), ('<', true), ('>', true)] {
            let encode = |index: usize| {
                let value: u8 = if by_column { fortran[index] } else { index as u8 };
                let mut bytes = match kind {
                    "f2" => f16::from(value).to_le_bytes().to_vec(),
                    "f4" => f32::from(value).to_le_bytes().to_vec(),
                    "f8" => f64::from(value).to_le_bytes().to_vec(),
                    _ => u64::from(value).to_le_bytes()[..kind[1..].parse().unwrap()].to_vec(),
                };
                if endian == '>' {
                    bytes.reverse();
                }
                bytes
            };
            let values: Vec<u8> = (0..12).flat_map(encode).collect();
            let path = folder.file("a.npy", npy(&format!("{endian}{kind}"), by_column, &[2, 2, 3], &values));
            assert_eq!(all_values(&*open(path, "").examples), plain, "{endian}{kind} {by_column}");
        }
    }
    let deep = folder.file("deep.npy", npy(">u2", false, &[1, 1], &40000u16.to_be_bytes()));
    assert_near(&all_values(&*open(&deep, "").examples), &[0.61036], 1e-5);
    assert_eq!(all_values(&*open(&deep, "scaling = 'none'").examples), [40000.0]);
    assert_refused(source(folder.file("c.npy", npy("<c8", false, &[1], &[0; 8])), "").open(None), &["<c8"]);
}

#[test]
fn values_beyond_f32_are_refused_by_row() {
    let folder = Folder::new();
    for (value, text) in [(f64::NAN, "NaN"), (1e300, "1e300"), (f64::NEG_INFINITY, "-inf")] {
        let values: Vec<u8> = [1.0, 2.0, 3.0, 4.0, 5.0, value].into_iter().flat_map(f64::to_le_bytes).collect();
        let path = folder.file("a.npy", npy("<f8", false, &[3, 2], &values));
        assert_refused(source(path, "").open(None), &["row 2", text]);
    }
}

#[test]
fn channels_last_is_recognised_or_asked_about() {
    let folder = Folder::new();
    let values: Vec<f32> = (0..75).map(|index| (index % 3 * 25 + index / 3) as f32).collect();
    let planar: Vec<f32> = (0..75).map(|index| index as f32).collect();
    let (colour, keras) = (Shape::image(3, 5, 5), open(folder.file("a.npy", floats(&[1, 5, 5, 3], &values)), ""));
    assert_eq!((keras.examples.shape(), all_values(&*keras.examples)), (colour, planar.clone()));

    let flat = folder.file("flat.npy", floats(&[1, 75], &values));
    assert_refused(source(&flat, "").open(Some(colour)), &["data.layout"]);
    assert_eq!(all_values(&*open_later(&flat, &keras).unwrap().examples), planar);

    let unclear = folder.file("b.npy", floats(&[1, 3, 5, 3], &values[..45]));
    assert_refused(source(&unclear, "").open(None), &["ambiguous", "data.layout"]);
    assert_eq!(open(&unclear, "layout = 'nhwc'").examples.shape(), Shape::image(3, 3, 5));
    assert_eq!(all_values(&*source(&unclear, "").open(Some(Shape::image(3, 5, 3))).unwrap().examples), values[..45]);
}

#[test]
fn flat_and_grey_shapes_stand_for_each_other() {
    let folder = Folder::new();
    let (flat, grey) = (folder.file("a.npy", floats(&[1, 6], &[0.0; 6])), folder.file("b", idx(&[1, 2, 3], &[0; 6])));
    for (path, shape) in [(&flat, Shape::image(1, 2, 3)), (&grey, Shape::Features(6))] {
        assert_eq!(source(path, "").open(Some(shape)).unwrap().examples.shape(), shape);
    }
    assert_refused(source(&grey, "").open(Some(Shape::image(1, 3, 2))), &["[1, 2, 3]", "[1, 3, 2]"]);
}

#[test]
fn an_archive_gives_its_usual_or_named_array() {
    let folder = Folder::new();
    let (x, y) = (floats(&[2, 1], &[5.0, 6.0]), npy("|i1", false, &[2], &[1, 255]));
    let keras =
        folder.file("k.npz", npz(&[("x_test", floats(&[1, 1], &[7.0])), ("x_train", x.clone()), ("y_train", y)]));
    let data = open(&keras, "");
    assert_eq!((all_values(&*data.examples), data.labels.unwrap().classes), (vec![5.0, 6.0], vec![1, -1]));
    assert_eq!(all_values(&*open(&keras, "array = 'x_test'").examples), [7.0]);
    let unclear = folder.file("u.npz", npz(&[("left", x.clone()), ("right", x)]));
    assert_refused(source(unclear, "").open(None), &["data.array", "left", "right"]);
}

#[test]
fn learnt_scales_are_applied_to_later_arrays() {
    let folder = Folder::new();
    let training = open(folder.file("a.npy", floats(&[2, 2], &[10.0, 7.0, 30.0, 7.0])), "scaling = 'min_max'");
    assert_eq!(all_values(&*training.examples), [0.0, 0.0, 1.0, 0.0]);
    let later = open_later(folder.file("b.npy", floats(&[1, 2], &[15.0, 8.0])), &training).unwrap();
    assert_eq!(all_values(&*later.examples), [0.25, 1.0]);
}

#[test]
fn labels_codes_and_targets_must_fit() {
    let folder = Folder::new();
    let (two, three) = (folder.file("2.npy", floats(&[2], &[1.0, 2.5])), folder.file("3", idx(&[3], &[0, 1, 2])));
    assert_refused(read_labels(&two), &["row 1", "2.5"]);
    assert_refused(source(&two, "").labels(Some(&three)).open(None), &["3 labels for 2"]);
    assert_refused(source(&two, "").targets(Some(&three)).open(None), &["3 targets for 2"]);
    assert_eq!(read_codes(&three, 1).unwrap().values(), [0.0, 1.0, 2.0]);
    assert_refused(read_codes(&three, 2), &["1 values", "2"]);
}

#[test]
fn the_same_data_in_another_type_is_read_as_in_training() {
    let folder = Folder::new();
    let bytes = folder.file("bytes.npy", npy("|u1", false, &[2, 2], &[51, 102, 204, 255]));
    let levels = folder.file("levels.npy", floats(&[2, 2], &[51.0, 102.0, 204.0, 255.0]));
    let unit = folder.file("unit.npy", floats(&[2, 2], &[0.2, 0.4, 0.8, 1.0]));
    for (first, later) in [(&levels, &bytes), (&bytes, &levels), (&unit, &bytes), (&bytes, &unit)] {
        for settings in ["", "scaling = 'standardize'", "scaling = 'min_max'"] {
            let training = open(first, settings);
            let later = if *later == levels {
                assert_refused(open_later(later, &training), &["`data.white`"]);
                let shape = training.examples.shape();
                source(later, "white = 255").open_as(&training.preprocessing, shape, shape).unwrap()
            } else {
                open_later(later, &training).unwrap()
            };
            assert_near(&all_values(&*later.examples), &all_values(&*training.examples), 1e-5);
        }
    }
}
