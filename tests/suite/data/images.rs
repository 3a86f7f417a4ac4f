//! Image files and folders.

use autoenc::Shape;
use autoenc::data::{Dataset, Preprocessing};
use image::{GrayImage, ImageBuffer, Luma, Rgb, RgbImage, Rgba, RgbaImage};

use super::files::*;

fn grey(width: u32, height: u32, level: u8) -> GrayImage {
    GrayImage::from_pixel(width, height, Luma([level]))
}

/// Each pixel holds its own position, divided by `zoom`.
fn positions(width: u32, height: u32, zoom: u32) -> RgbImage {
    RgbImage::from_fn(width * zoom, height * zoom, |x, y| Rgb([(x / zoom) as u8, (y / zoom) as u8, 0]))
}

fn bytes(data: &dyn Dataset, row: usize, draw: u64) -> Vec<u8> {
    let mut out = vec![0; data.shape().values()];
    data.read(row, draw, &mut out).unwrap();
    out
}

#[test]
fn sixteen_bits_are_kept() {
    let folder = Folder::new();
    let path = folder.image("a.png", ImageBuffer::from_pixel(2, 1, Luma([40000u16])));
    assert_near(&all_values(&*open(&path, "").examples), &[0.61036; 2], 5e-6);
    assert_near(&open(&path, "patch = 1").examples.values(0).unwrap(), &[0.61036], 5e-6);
}

#[test]
fn transparency_is_composited_on_a_stated_background() {
    let folder = Folder::new();
    let path = folder.image("a.png", RgbaImage::from_fn(2, 1, |x, _| Rgba([0, 0, 0, 255 * x as u8])));
    let data = open(&path, "");
    assert_eq!(bytes(&*data.examples, 0, 0), [255, 0, 255, 0, 255, 0]);
    assert_noted(&data, "background [255, 255, 255]");
    let green = open(&path, "background = [0, 9, 0]");
    assert_eq!(bytes(&*open_later(&path, &green).unwrap().examples, 0, 0), [0, 0, 9, 0, 0, 0]);
}

#[test]
fn palettes_and_cmyk_give_their_colours() {
    let folder = Folder::new();
    let palette = open(folder.file("p.png", include_bytes!("../../fixtures/palette.png")), "");
    assert_eq!(bytes(&*palette.examples, 0, 0), [0, 255, 51, 0, 255, 0]);
    let cmyk = open(folder.file("c.jpg", include_bytes!("../../fixtures/light_cmyk.jpg")), "size = 1");
    assert_near(&all_values(&*cmyk.examples), &[0.941, 0.902, 0.867], 0.01);
}

#[test]
fn exif_orientation_turns_the_image() {
    let plain = encoded(GrayImage::from_fn(16, 8, |x, _| Luma([if x < 8 { 255 } else { 0 }])), "a.jpg");
    let exif = b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let folder = Folder::new();
    let data = open(folder.file("a.jpg", [&plain[..2], exif, &plain[2..]].concat()), "channels = 1");
    assert_eq!(data.examples.shape(), Shape::image(1, 16, 8));
    assert_near(&all_values(&*data.examples), &[[1.0; 64], [0.0; 64]].concat(), 0.02);
}

#[test]
fn a_mixed_folder_is_fitted_and_litter_is_no_image() {
    let folder = Folder::new();
    folder.image("a.png", grey(8, 8, 10));
    folder.image("b.PNG", RgbImage::from_pixel(8, 8, Rgb([1, 2, 3])));
    folder.image("ç.png", RgbImage::from_pixel(9, 8, Rgb([4, 5, 6])));
    for litter in [".DS_Store", "._a.png", "Thumbs.db", "notes.txt"] {
        folder.file(litter, "no image");
    }
    let data = open(folder.path(""), "");
    assert_eq!(data.names.as_deref().unwrap(), ["a.png", "b.PNG", "ç.png"]);
    for (row, colour) in [[10; 3], [1, 2, 3], [4, 5, 6]].into_iter().enumerate() {
        assert_eq!(bytes(&*data.examples, row, 0), colour.map(|level| [level; 64]).concat());
    }
    for note in ["cropped around the centre to 8x8: 1 of 3", "grey to colour: 1 of 3", "files: \"notes.txt\"."] {
        assert_noted(&data, note);
    }
}

#[test]
fn every_format_is_read_and_sub_folders_keep_their_class_numbers() {
    let folder = Folder::new();
    for name in ["a/cat/1.bmp", "a/cat/2.webp", "a/dog/3.tiff", "a/dog/4.JPEG", "a/loose.png", "b/dog/5.png"] {
        folder.image(name, RgbImage::from_pixel(8, 8, Rgb([128; 3])));
    }
    let training = open(folder.path("a"), "");
    assert_eq!(all_values(&*training.examples), [128.0 / 255.0; 5 * 192]);
    assert_eq!(training.labels.as_ref().unwrap().classes, [0, 0, 1, 1, -1]);
    assert_eq!(open_later(folder.path("b"), &training).unwrap().labels.unwrap().classes, [1]);
}

#[test]
fn each_fit_keeps_what_it_says() {
    let folder = Folder::new();
    let path = folder.image("a.png", GrayImage::from_fn(3, 1, |x, _| Luma([[10, 20, 30][x as usize]])));
    let fitted = |settings| bytes(&*open(&path, settings).examples, 0, 0);
    assert_eq!(fitted("size = 1"), [20]);
    assert_eq!(fitted("size = 3\nfit = 'pad'"), [255, 255, 255, 10, 20, 30, 255, 255, 255]);
    assert_eq!(fitted("size = [2, 3]\nfit = 'stretch'"), [10, 20, 30, 10, 20, 30]);
    let flat = source(folder.file("b", idx(&[1, 1, 3], &[0; 3])), "").open(Some(Shape::Features(3))).unwrap();
    assert_eq!(bytes(&*open_later(&path, &flat).unwrap().examples, 0, 0), [10, 20, 30]);
}

#[test]
fn a_few_large_images_give_patches_that_move_with_the_draw() {
    let folder = Folder::new();
    folder.image("a.png", positions(200, 130, 1));
    folder.image("b.png", positions(130, 200, 1));
    let data = open(folder.path(""), "");
    let patches = &*data.examples;
    assert_eq!(patches.shape(), Shape::image(3, 64, 64));
    assert_eq!(data.groups.as_deref().unwrap(), [[0; 96], [1; 96]].concat());
    assert_eq!(bytes(patches, 5, 7), bytes(patches, 5, 7));
    assert_ne!(bytes(patches, 5, 7), bytes(patches, 5, 8));
    let patch = bytes(patches, 100, 3);
    assert_eq!([patch[4095], patch[8191]], [patch[0] + 63, patch[4096] + 63]);

    let tiles = open_later(folder.path("a.png"), &data).unwrap();
    assert_eq!((tiles.examples.len(), tiles.names.unwrap()[11].as_str()), (12, "a.png@136,66"));
    let whole = source(folder.path(""), "").images(&Preprocessing::default(), 3).unwrap();
    assert_eq!(whole.names().collect::<Vec<_>>(), ["a.png", "b.png"]);
    assert_eq!(whole.read(1).unwrap().dims(), [3, 200, 130]);
    assert_refused(source(folder.path(""), "patch = 150").open(None), &["a.png", "200x130", "data.patch"]);
}

#[test]
fn every_pixel_of_a_patch_is_the_images_wherever_it_lies() {
    let folder = Folder::new();
    let pixel = |x: u8, y: u8| [x, y, 13 * x + 2 * y];
    folder.image("a.png", image::RgbImage::from_fn(14, 9, |x, y| pixel(x as u8, y as u8).into()));
    let (data, mut lefts) = (open(folder.path(""), "patch = [3, 4]"), std::collections::BTreeSet::new());
    for draw in 0..100 {
        let patch = bytes(&*data.examples, 0, draw);
        let (left, top) = (patch[0], patch[12]);
        let wanted = (0..36).map(|at| pixel(left + at % 4, top + at / 4 % 3)[usize::from(at / 12)]);
        assert_eq!(patch, Vec::from_iter(wanted));
        lefts.insert(left);
    }
    assert!(lefts.into_iter().eq(0..=10));
}

#[test]
fn pairs_are_matched_by_name_and_their_patches_aligned() {
    let folder = Folder::new();
    for (name, width) in [("a", 20), ("b", 30)] {
        folder.image(&format!("small/{name}.png"), positions(width, 10, 1));
        folder.image(&format!("large/{}.bmp", name.replace('b', "B")), positions(width, 10, 2));
    }
    let pairs = source(folder.path("small"), "patch = 4").targets(Some(folder.path("large")));
    let data = pairs.open(None).unwrap();
    let targets = data.targets.unwrap();
    assert_eq!(targets.shape(), Shape::image(3, 8, 8));
    for row in 0..targets.len() {
        let (input, target) = (bytes(&*data.examples, row, 9), bytes(&*targets, row, 9));
        assert_eq!([input[0], input[31]], [target[0], target[127]]);
    }
    folder.image("small/c.png", positions(9, 9, 1));
    assert_refused(pairs.open(None), &["no target", "c.png"]);
    folder.image("large/c.png", positions(9, 9, 1));
    assert_refused(pairs.open(None), &["c.png", "9x9", "18x18"]);
}

#[test]
fn a_cut_image_is_named() {
    let folder = Folder::new();
    for name in ["a.jpg", "a.png"] {
        let whole = encoded(positions(64, 64, 1), name);
        assert_refused(source(folder.file(name, &whole[..whole.len() - 60]), "").open(None), &[name]);
    }
}
