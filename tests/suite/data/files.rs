//! Small files for the data tests.

use std::io::Write;
use std::path::PathBuf;

use autoenc::data::{Data, DataSettings, DataSource, Dataset};
use autoenc::{Result, Shape};
use image::DynamicImage;

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Truncating an existing file would wait for the disk.
        _ = std::fs::remove_file(&path);
        std::fs::write(&path, bytes).unwrap();
        path
    }

    pub fn image(&self, name: &str, image: impl Into<DynamicImage>) -> PathBuf {
        self.file(name, encoded(image, name))
    }

    /// The sorted names in a sub-folder, hidden ones included.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// The image in the format that `name` stands for.
pub fn encoded(image: impl Into<DynamicImage>, name: &str) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, image::ImageFormat::from_path(name).unwrap()).unwrap();
    bytes.into_inner()
}

pub fn npy(descr: &str, fortran: bool, dims: &[usize], values: &[u8]) -> Vec<u8> {
    let dims: String = dims.iter().map(|dim| format!("{dim}, ")).collect();
    let order = if fortran { "True" } else { "False" };
    let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({dims}), }}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), values].concat()
}

pub fn floats(dims: &[usize], values: &[f32]) -> Vec<u8> {
    npy("<f4", false, dims, &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}

pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        archive.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn idx(dims: &[u32], values: &[u8]) -> Vec<u8> {
    let extents: Vec<u8> = dims.iter().flat_map(|dim| dim.to_be_bytes()).collect();
    [&[0, 0, 8, dims.len() as u8], &extents[..], values].concat()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A source whose `[data]` table is `settings`.
pub fn source(path: impl Into<PathBuf>, settings: &str) -> DataSource<'static> {
    DataSource::new(path).settings(&toml::from_str::<DataSettings>(settings).unwrap())
}

pub fn open(path: impl Into<PathBuf>, settings: &str) -> Data {
    source(path, settings).open(None).unwrap()
}

/// Opens `path` for a model trained on `training`, with the preprocessing taken through JSON as a model file does.
pub fn open_later(path: impl Into<PathBuf>, training: &Data) -> Result<Data> {
    let stored = serde_json::from_str(&serde_json::to_string(&training.preprocessing).unwrap()).unwrap();
    let shape: Shape = training.examples.shape();
    DataSource::new(path).open_as(&stored, shape, shape)
}

pub fn all_values(data: &dyn Dataset) -> Vec<f32> {
    (0..data.len()).flat_map(|row| data.values(row).unwrap()).collect()
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("accepted; expected an error with {parts:?}") };
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}\nlacks one of {parts:?}");
}

#[track_caller]
pub fn assert_near(found: &[f32], expected: &[f32], tolerance: f32) {
    let near = |(a, b): (&f32, &f32)| (a - b).abs() <= tolerance || (a.is_nan() && b.is_nan());
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(near), "{found:?} is not {expected:?}");
}

#[track_caller]
pub fn assert_noted(data: &Data, part: &str) {
    assert!(data.notes.iter().any(|note| note.contains(part)), "{:?} lack {part:?}", data.notes);
}
