//! Damaged, cut and lying files give errors: no panic, and no large allocation.

use std::path::Path;

use autoenc::data::{DataSource, read_codes, read_labels};
use autoenc::{Random, Result};
use image::{Rgb, RgbImage};

use super::files::*;
use crate::allocation::largest_allocation;

/// Runs `work`, with its parallel parts on the same thread, and checks its largest allocation.
fn within(bytes: usize, work: impl FnOnce() + Send) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let ((), largest) = pool.install(|| largest_allocation(work));
    assert!((1..=bytes).contains(&largest), "the largest allocation was {largest} bytes");
}

fn read_all(path: &Path) -> Result<()> {
    let data = DataSource::new(path).open(None)?;
    let shape = data.examples.shape();
    data.preprocessing.validate(shape, shape).unwrap();
    let values = all_values(&*data.examples);
    assert!(values.iter().all(|value| value.is_finite() || (value.is_nan() && data.examples.has_missing())));
    Ok(())
}

fn damaged(whole: &[u8], random: &mut Random) -> Vec<u8> {
    let mut bytes = whole.to_vec();
    for _ in 0..=random.below(3) {
        let (at, length) = (random.below(bytes.len()), 1 + random.below(12));
        match random.below(5) {
            0 => bytes[at] = random.bits() as u8,
            1 => bytes[at] ^= 1 << random.below(8),
            2 => bytes[at] = b"\xff\0,;\"\n(.-e"[random.below(10)],
            3 => drop(bytes.splice(at..at, vec![b'9'; length])),
            _ => drop(bytes.drain(at..(at + length).min(bytes.len() - 1))),
        }
    }
    bytes
}

#[test]
fn damaged_arrays_and_tables_are_read_or_refused() {
    let (pixels, table) = ([7; 60], "Title\nid;x;kind;label\na;1,5;é;1\nb;-2e3;\"q\";2\nc;;é;1\n".as_bytes());
    let arrays = [
        idx(&[3, 4, 5], &pixels),
        gzip(&idx(&[60], &pixels)),
        npy(">f2", true, &[1, 5, 6, 1], &pixels),
        npz(&[("x", floats(&[2, 2], &[1.0; 4])), ("y", npy("|u1", false, &[2], &[0, 1]))]),
        gzip(table),
    ];
    within(4 << 20, || {
        let (folder, mut random) = (Folder::new(), Random::new(1, 0));
        for whole in arrays.iter().map(Vec::as_slice).chain([table]) {
            read_all(&folder.file("whole", whole)).unwrap();
            for length in 0..whole.len() {
                let cut = read_all(&folder.file("cut.npy", &whole[..length]));
                assert!(cut.is_err(), "{length} bytes of {whole:?}");
                _ = read_all(&folder.file("cut", &whole[..length]));
            }
            let mut refused = 0;
            for _ in 0..1000 {
                let path = folder.file("damaged", damaged(whole, &mut random));
                refused += usize::from(read_all(&path).is_err());
                _ = (read_labels(&path), read_codes(&path, 2));
            }
            assert!(refused > 100, "only {refused} were refused");
        }
    });
}

#[test]
fn damaged_images_are_read_or_refused() {
    within(256 << 20, || {
        let (folder, mut random) = (Folder::new(), Random::new(2, 0));
        for name in ["a.png", "a.jpg", "a.bmp", "a.tif", "a.webp"] {
            let whole = encoded(RgbImage::from_fn(9, 7, |x, y| Rgb([x as u8 * 20, y as u8 * 30, 5])), name);
            assert!(read_all(&folder.file(name, &whole[..whole.len() / 2])).is_err(), "{name}");
            for _ in 0..150 {
                _ = source(folder.file(name, damaged(&whole, &mut random)), "size = 4").open(None);
            }
        }
    });
}

#[test]
fn lying_headers_and_bombs_are_refused_before_allocating() {
    let mut huge_bmp = encoded(RgbImage::new(1, 1), "a.bmp");
    huge_bmp[18..26].copy_from_slice(&[16000u32.to_le_bytes(); 2].concat());
    let cases = [
        ("a", idx(&[1 << 30, 28, 28], &[0; 9]), "cut short"),
        ("a", idx(&[1, u32::MAX, u32::MAX, u32::MAX], &[]), "limit"),
        ("a", idx(&[1, 2], &[0; 3]), "too long"),
        ("a", gzip(&idx(&[100_000, 28, 28], &[0; 9])), "cut short"),
        ("a", [gzip(&idx(&[1, 1], &[0])), gzip(&[0; 1 << 20]).repeat(2000)].concat(), "too long"),
        ("a", b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "limit"),
        ("a", npz(&[("x", floats(&[1 << 20, 100], &[0.0]))]), "cut short"),
        ("a", gzip(&[b'1'; 1 << 20]).repeat(20), "limit"),
        ("a.bmp", huge_bmp, "16000x16000"),
    ];
    within(48 << 20, || {
        let folder = Folder::new();
        for (name, bytes, cause) in cases {
            assert_refused(read_all(&folder.file(name, bytes)), &[cause]);
        }
    });
}
