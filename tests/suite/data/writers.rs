//! Results written as arrays, tables and images.

use std::fs;

use autoenc::data::{Data, Destination, Transform, read_codes};
use autoenc::{Result, Shape};
use image::{Rgb, RgbImage};

use super::files::*;

/// Writes the data's own values, as a perfect model would give them, a row at a time.
fn write_back(data: &Data, destination: Destination) -> Result<()> {
    let examples = &data.examples;
    let mut writer = destination.rows_of(data).examples(examples.len(), examples.shape(), &data.preprocessing.input)?;
    for row in 0..examples.len() {
        let mut values = examples.values(row)?;
        data.preprocessing.input.undo(examples.shape(), &mut values);
        writer.write(&values)?;
    }
    writer.finish()
}

#[test]
fn an_array_appears_whole_or_not_at_all() {
    let folder = Folder::new();
    let path = folder.file("codes.npy", "old");
    assert_refused(Destination::new(&path).codes(2, 2), &["codes.npy already exists"]);
    let mut unfinished = Destination::new(&path).overwrite(true).codes(2, 2).unwrap();
    unfinished.write(&[1.0, 2.0]).unwrap();
    assert_refused(unfinished.finish(), &["1 of 2"]);
    assert_eq!((folder.names(""), fs::read(&path).unwrap()), (vec!["codes.npy".into()], b"old".into()));

    let mut writer = Destination::new(&path).overwrite(true).codes(2, 2).unwrap();
    writer.write(&[1.0, 2.0, 3.0, 4.0]).unwrap();
    writer.finish().unwrap();
    // What NumPy writes for this array.
    let header = format!("{:117}\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 2), }");
    let values = [1f32, 2.0, 3.0, 4.0].map(f32::to_le_bytes).concat();
    assert_eq!(fs::read(&path).unwrap(), [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &values].concat());
}

#[test]
fn tables_come_back_in_their_units_and_formulas_stay_text() {
    let folder = Folder::new();
    let text = "id,@x,sign,class\n=1+1,-1000.25,+a,-cat\nb,3000.5,b,\nc,7,b,dog\n";
    let data = open(folder.file("in.csv", text), "");
    write_back(&data, Destination::new(folder.path("out.csv"))).unwrap();
    let written = fs::read_to_string(folder.path("out.csv")).unwrap().replace('"', "");
    assert_eq!(written, "id,class,'@x,sign\n'=1+1,'-cat,-1000.25,'+a\nb,,3000.5,b\nc,dog,7,b\n");
    let again = open_later(folder.path("out.csv"), &data).unwrap();
    assert_eq!((all_values(&*again.examples), &again.names), (all_values(&*data.examples), &data.names));

    let mut codes = Destination::new(folder.path("codes.tsv")).rows_of(&data).codes(3, 1).unwrap();
    codes.write(&[0.1, -2e-9, 3.0]).unwrap();
    codes.finish().unwrap();
    assert_eq!(read_codes(folder.path("codes.tsv"), 1).unwrap().values(), [0.1, -2e-9, 3.0]);
    assert_refused(write_back(&data, Destination::new(folder.path("in.csv")).overwrite(true)), &["inputs"]);
    assert_refused(write_back(&data, Destination::new(folder.path("model.safetensors"))), &[".npy"]);
}

#[test]
fn images_keep_their_names_and_destroy_nothing_unasked() {
    let folder = Folder::new();
    let picture = RgbImage::from_fn(3, 2, |x, y| Rgb([x as u8, y as u8, 200]));
    for name in ["in/cat/a.bmp", "in/cat/a.png", "in/b.png"] {
        folder.image(name, picture.clone());
    }
    let data = open(folder.path("in"), "scaling = 'standardize'");
    write_back(&data, Destination::new(folder.path("out"))).unwrap();
    assert_eq!(folder.names(""), ["in", "out"]);
    assert_eq!(folder.names("out/cat"), ["a-2.png", "a.png"]);
    assert_eq!(image::open(folder.path("out/b.png")).unwrap().into_rgb8(), picture);

    let precious = folder.file("other/cat/a.png", "precious");
    assert_refused(write_back(&data, Destination::new(folder.path("other"))), &["a.png", "exists"]);
    assert_eq!((folder.names("other"), fs::read(&precious).unwrap()), (vec!["cat".into()], b"precious".into()));
    write_back(&data, Destination::new(folder.path("other")).overwrite(true)).unwrap();
    assert_eq!(image::open(precious).unwrap().into_rgb8(), picture);
    assert_refused(write_back(&data, Destination::new(folder.path("in")).overwrite(true)), &["inputs"]);
}

#[test]
fn a_row_name_cannot_leave_the_folder() {
    let folder = Folder::new();
    let mut writer = Destination::new(folder.path("out")).images(&Transform::default()).unwrap();
    writer.write("../up", Shape::image(1, 1, 1), &[2.0]).unwrap();
    writer.finish().unwrap();
    assert_eq!(folder.names(""), ["out"]);
    assert_eq!(image::open(folder.path("out/up.png")).unwrap().as_bytes(), [255]);
}

#[test]
fn numbers_in_any_unit_give_the_same_picture_and_are_read_back_from_it() {
    let (folder, levels) = (Folder::new(), [0u8, 51, 204, 255]);
    let array =
        |black: f32, white: f32| floats(&[1, 2, 2], &levels.map(|l| black + (white - black) * f32::from(l) / 255.0));
    let bytes = npy("|u1", false, &[1, 2, 2], &levels);
    let table = b"a,b,c,d\n0,51,204,255\n".to_vec();
    for file in [array(0.0, 1.0), array(0.0, 255.0), array(-1.0, 1.0), array(0.0, 16.0), bytes, table] {
        for settings in ["", "scaling = 'none'", "scaling = 'standardize'"] {
            let (shape, out) = (Shape::image(1, 2, 2), folder.path("out.png"));
            let data = source(folder.file("in", &file), settings).open(Some(shape)).unwrap();
            write_back(&data, Destination::new(&out).overwrite(true)).unwrap();
            assert_eq!(image::open(&out).unwrap().as_bytes(), levels, "{:?}", data.preprocessing);
            assert_near(&all_values(&*open_later(&out, &data).unwrap().examples), &all_values(&*data.examples), 1e-3);
        }
    }
    let dim = open(folder.file("dim.npy", floats(&[1, 1, 2], &[20.0, 220.0])), "");
    write_back(&dim, Destination::new(folder.path("dim.png"))).unwrap();
    assert_eq!(image::open(folder.path("dim.png")).unwrap().as_bytes(), [20, 220]);
}
