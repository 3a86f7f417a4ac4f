//! On the files that `tests/fixtures/torch/make.py` wrote, and on damaged ones.

use std::io::Write;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::*;
use crate::Array;

const GRID: [f32; 6] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/torch/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn array(dims: &[usize], values: &[f32]) -> Array {
    Array::new(dims, values.to_vec()).unwrap()
}

/// A compressed archive with this pickle, and [`GRID`] as its one storage.
fn archive(pickle: &[u8]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [("m/data.pkl", pickle), ("m/data/0", &GRID.map(f32::to_le_bytes).concat())] {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The pickle of `{"w": tensor}`, for a tensor of one axis.
fn vector(offset: i64, length: i64, stride: i64) -> Vec<u8> {
    let [offset, length, stride] =
        [offset, length, stride].map(|number| [&b"\x8a\x08"[..], &number.to_le_bytes()].concat());
    let start = b"}\x8c\x01wctorch._utils\n_rebuild_tensor_v2\n((Nctorch\nFloatStorage\n\x8c\x010tQ";
    [&start[..], &offset, &length, b"\x85", &stride, b"\x85NNtRs."].concat()
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let result = read(bytes);
    assert!(matches!(&result, Err(Error::Model(message)) if message.contains(cause)), "{result:?}");
}

#[test]
fn every_float_type_and_view_is_read_and_integers_are_skipped() {
    let grids = ["f32", "f16", "bf16", "f64", "parameter"].map(|name| (name, array(&[2, 3], &GRID)));
    let views = [
        ("transposed", array(&[3, 2], &[0.0, 3.0, 1.0, 4.0, 2.0, 5.0])),
        ("corner", array(&[1, 2], &[4.0, 5.0])),
        ("expanded", array(&[3], &[5.0; 3])),
        ("scalar", array(&[], &[1.0])),
    ];
    let wanted = Weights::from_iter(grids.into_iter().chain(views).map(|(name, array)| (name.into(), array)));
    assert_eq!(read(&fixture("state.pt")).unwrap(), wanted);
}

#[test]
fn a_training_checkpoint_gives_its_state_dict() {
    assert_eq!(read(&fixture("nested.pt")).unwrap(), Weights::from([("weight".into(), array(&[2, 3], &GRID))]));
}

#[test]
fn other_files_of_pytorch_are_refused_with_advice() {
    assert_refused(&fixture("module.pt"), "a whole model");
    assert_refused(&fixture("bare.pt"), "save it again");
    assert_refused(&fixture("sparse.pt"), "`weight` is no dense tensor");
    assert_refused(&archive(b"}."), "model.state_dict()");
}

#[test]
fn a_tensor_cannot_reach_beyond_its_storage_or_the_size_of_its_file() {
    assert_eq!(read(&archive(&vector(1, 3, 2))).unwrap()["w"], array(&[3], &[1.0, 3.0, 5.0]));
    assert_refused(&archive(&vector(2, 3, 2)), "beyond its storage");
    assert_refused(&archive(&vector(2, 3, i64::MAX)), "beyond its storage");
    assert_refused(&archive(&vector(5, 3, -1)), "malformed");
    assert_refused(&archive(&vector(0, 1 << 30, 0)), "times its size");
}

#[test]
fn a_pickle_cannot_exhaust_the_stack_or_the_memory() {
    assert_refused(&archive(&[b")", &[0x85; 60_000][..], b"."].concat()), "no weights");
    assert_refused(&archive(&vec![b'N'; 1 << 19]), "times its size");
    assert_refused(&archive(b"\x8d\xff\xff\xff\xff\xff\xff\xff\x7f."), "unreadable");
}

#[test]
fn damage_anywhere_gives_weights_or_an_error_of_the_model() {
    let (file, pickle) = (fixture("nested.pt"), vector(1, 3, 2));
    let changed = |bytes: &[u8], at: usize, mask: u8| [&bytes[..at], &[bytes[at] ^ mask], &bytes[at + 1..]].concat();
    let wanted = read(&file).unwrap();
    for at in 0..file.len() {
        assert_refused(&file[..at], "damaged");
        match read(&changed(&file, at, 0xff)) {
            Ok(weights) => assert_eq!(weights, wanted, "at {at}"),
            Err(error) => assert!(matches!(error, Error::Model(_)), "at {at}"),
        }
    }
    for (at, bit) in (0..pickle.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        assert!(matches!(read(&archive(&changed(&pickle, at, 1 << bit))), Ok(_) | Err(Error::Model(_))), "at {at}");
    }
}
