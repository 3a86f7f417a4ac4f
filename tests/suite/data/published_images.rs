//! Image files as they are published.

use std::path::{Path, PathBuf};

use autoenc::data::{Data, Dataset, Destination, Transform};
use autoenc::{Result, Shape};
use image::{GrayImage, Luma};

use super::files::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/images").join(name)
}

fn pixels(path: impl Into<PathBuf>, settings: &str) -> Vec<f32> {
    all_values(&*open(path, settings).examples)
}

fn levels(levels: &[u8]) -> Vec<f32> {
    levels.iter().map(|&level| f32::from(level) / 255.0).collect()
}

fn grey(level: u8) -> GrayImage {
    GrayImage::from_pixel(8, 8, Luma([level]))
}

/// The first pixel of each example.
fn corners(data: &dyn Dataset) -> Vec<u8> {
    (0..data.len()).map(|row| (data.values(row).unwrap()[0] * 255.0).round() as u8).collect()
}

fn classes(data: &Data) -> Vec<&str> {
    (0..data.examples.len()).map(|row| data.labels.as_ref().and_then(|labels| labels.name(row)).unwrap_or("")).collect()
}

/// A file whose header is sound, but whose pixels are cut short.
fn cut_png(width: u32) -> Vec<u8> {
    let whole = encoded(GrayImage::from_fn(width, 8, |x, y| Luma([(x * x * 7 + y * 31) as u8])), "a.png");
    whole[..whole.len() - 30].into()
}

fn write_image(path: &Path, shape: Shape, values: &[f32]) -> Result<()> {
    let mut writer = Destination::new(path).examples(1, shape, &Transform::default())?;
    writer.write(values).and_then(|()| writer.finish())
}

#[test]
fn every_ordinary_form_gives_the_plain_pixels() {
    let plain = pixels(fixture("plain.png"), "");
    let grey = "palette.tif grey-alpha.tif float-grey.tif big.tif fill-order.tif plain.gif min-is-white.tif turned.tif \
                thumbnail.tif";
    let colour = "planar-tiles.tif prefixed-exif.webp big-endian-planes.tif cmyk.tif extra-band.tif";
    for (names, channels) in [(grey, 1), (colour, 3)] {
        for name in names.split(' ') {
            let examples = open(fixture(name), "").examples;
            assert_eq!((examples.len(), examples.shape()), (1, Shape::image(channels, 20, 16)), "{name}");
            assert_near(&all_values(&*examples), &plain.repeat(channels), 1e-7);
        }
    }
    assert_noted(&open(fixture("extra-band.tif"), ""), "not read in: \"extra-band.tif\"");
}

#[test]
fn tiff_samples_of_every_width_keep_black_and_white() {
    assert_eq!(pixels(fixture("fax.tif"), ""), [1.0, 0.0, 0.0, 0.0, 1.0, 1.0]);
    assert_eq!(pixels(fixture("four-bits.tif"), ""), levels(&[0, 85, 255, 51, 102, 153]));
    assert_eq!(pixels(fixture("signed.tif"), ""), [-1.0, 0.0, 1.0]);
    assert_eq!(pixels(fixture("colour-palette.tif"), ""), levels(&[255, 0, 51, 0, 0, 0]));
    assert_near(&pixels(fixture("jpeg.tif"), "size = 1"), &levels(&[200, 100, 50]), 0.01);
}

#[test]
fn lzw_tiles_that_cross_the_edge_are_read() {
    let ramp = |index: u16| f32::from(index / 45 * 1200) / 65535.0;
    assert_eq!(pixels(fixture("lzw-tiles.tif"), ""), Vec::from_iter((0..37 * 45).map(ramp)));
}

#[test]
fn a_cut_jpeg_in_a_tiff_is_refused() {
    let (folder, whole) = (Folder::new(), std::fs::read(fixture("jpeg.tif")).unwrap());
    assert_refused(source(folder.file("a.tif", &whole[..whole.len() - 9]), "").open(None), &["a.tif", "cut short"]);
}

#[test]
fn rare_forms_of_tiff_are_refused_by_name() {
    let forms =
        [("twelve-bits.tif", "12-bit"), ("zstd.tif", "Zstandard"), ("bands.tif", "5 bands"), ("lab.tif", "L*a*b*")];
    for (name, form) in forms {
        assert_refused(source(fixture(name), "").open(None), &[name, form]);
    }
}

#[test]
fn premultiplied_alpha_is_applied_once() {
    assert_eq!(pixels(fixture("premultiplied.tif"), ""), [1.0; 192]);
    assert_eq!(pixels(fixture("glow.exr"), ""), [4.5, 4.0, 2.5, 1.0, 1.5, 1.0]);
    assert_eq!(pixels(fixture("glow.exr"), "channels = 4"), [8.0, 3.0, 4.0, 0.0, 2.0, 0.0, 0.5, 0.0]);
}

#[test]
fn each_page_is_an_example_with_its_files_label_and_target() {
    let data = open(fixture("pages.tif"), "");
    assert_eq!(data.names.unwrap(), [1, 2, 3, 4, 5].map(|page| format!("pages.tif#{page}")));
    // The file holds its pages' bytes one after another.
    let file = std::fs::read(fixture("pages.tif")).unwrap();
    assert_eq!(all_values(&*data.examples), levels(&file[256..][..5 * 64]));

    let folder = Folder::new();
    folder.file("in/a.tif", &file);
    folder.image("in/b.png", grey(0));
    let labels = folder.file("labels.npy", npy("|u1", false, &[2], &[1, 0]));
    let labelled = source(folder.path("in"), "").labels(Some(labels)).open(None).unwrap();
    assert_eq!(labelled.labels.unwrap().classes, [1, 1, 1, 1, 1, 0]);
    folder.image("out/a.png", grey(0));
    folder.file("out/b.tif", &file);
    let pairs = source(folder.path("in"), "").targets(Some(folder.path("out")));
    assert_refused(pairs.open(None), &["a.png", "its input has 5"]);
}

#[test]
fn an_animation_gives_its_first_frame_and_says_so() {
    for name in ["animated.gif", "animated.png", "animated.webp"] {
        let data = open(fixture(name), "channels = 1");
        assert_eq!(all_values(&*data.examples), pixels(fixture("plain.png"), ""), "{name}");
        assert_noted(&data, &format!("first frame is read of the animations: {name:?}"));
    }
    assert_eq!(open(fixture("plain.gif"), "").notes, open(fixture("plain.png"), "").notes);
}

#[test]
fn floats_of_other_writers_are_read_unclamped() {
    assert_eq!(pixels(fixture("depth.exr"), ""), [-2.0, 0.5, 7.0, 1000.0]);
    // The first byte of the values is a space, and the rows, which go upwards, are odd in number.
    let (folder, first) = (Folder::new(), f32::from_bits(0x2040_0020));
    for (scale, bytes) in [("-1.0", f32::to_le_bytes as fn(f32) -> _), ("1", f32::to_be_bytes)] {
        let values = [first, 2.0, -3.0, 4.0, 5.0, 600.0].map(bytes).concat();
        let path = folder.file("a.pfm", [format!("Pf\n2 3\n{scale}\n").as_bytes(), &values].concat());
        assert_eq!(pixels(path, ""), [5.0, 600.0, -3.0, 4.0, first, 2.0]);
    }
    let hdr = folder.file("a.hdr", b"#?RGBE\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X 1\n\x80\x40\x20\x84");
    assert_eq!(pixels(hdr, ""), [8.0, 4.0, 2.0]);
}

#[test]
fn floats_are_written_unclamped() {
    let folder = Folder::new();
    let values = [[-2.0, 0.25, 3.0, 1e4, 5.0, 6.0], [7.0; 6], [0.0; 6], [1.0, 0.5, 0.25, 1.0, 1.0, 1.0]].concat();
    for (extension, counts) in [("exr", &[1, 3, 4][..]), ("tif", &[1, 3, 4]), ("pfm", &[1, 3])] {
        for &channels in counts {
            let (path, values) = (folder.path(&format!("{channels}.{extension}")), &values[..6 * channels]);
            write_image(&path, Shape::image(channels, 3, 2), values).unwrap();
            assert_eq!(pixels(path, if channels == 4 { "channels = 4" } else { "" }), values, "{extension}");
        }
    }
    write_image(&folder.path("a.hdr"), Shape::image(1, 1, 2), &[0.5, 96.0]).unwrap();
    assert_eq!(pixels(folder.path("a.hdr"), "channels = 1"), [0.5, 96.0]);
    assert_refused(write_image(&folder.path("4.pfm"), Shape::image(4, 3, 2), &values), &["PFM has no alpha"]);
}

#[test]
fn floats_stay_unclamped_through_fitting_patches_and_pairs() {
    let folder = Folder::new();
    let path = folder.path("in/a.exr");
    write_image(&path, Shape::image(1, 2, 2), &[-8.0, 40.0, 4.0, 4.0]).unwrap();
    assert_near(&pixels(&path, "size = 1"), &[10.0], 1e-5);
    assert_eq!(pixels(&path, "size = [2, 4]\nfit = 'pad'"), [1.0, -8.0, 40.0, 1.0, 1.0, 4.0, 4.0, 1.0]);
    assert_eq!(pixels(&path, "patch = 1\npatches_per_image = 4"), [-8.0, 40.0, 4.0, 4.0]);
    write_image(&folder.path("out/a.pfm"), Shape::image(1, 4, 4), &[9.0; 16]).unwrap();
    let pairs = source(folder.path("in"), "patch = 1").targets(Some(folder.path("out"))).open(None).unwrap();
    assert_eq!(pairs.targets.unwrap().values(0).unwrap(), [9.0; 4]);
    assert!(pairs.preprocessing.input.pixels);
}

#[test]
fn a_folder_of_outputs_keeps_the_formats_of_floats() {
    let folder = Folder::new();
    for name in ["a.exr", "b.hdr", "c.pfm", "d.tif"] {
        write_image(&folder.path("in").join(name), Shape::image(1, 8, 8), &[12.0; 64]).unwrap();
    }
    folder.image("in/e.tif", grey(51));
    let data = open(folder.path("in"), "channels = 1");
    let values = all_values(&*data.examples);
    assert_eq!(values, [vec![12.0; 256], vec![0.2; 64]].concat());
    let destination = Destination::new(folder.path("out")).rows_of(&data);
    let mut writer = destination.examples(5, data.examples.shape(), &data.preprocessing.input).unwrap();
    writer.write(&values).and_then(|()| writer.finish()).unwrap();
    assert_eq!(folder.names("out"), ["a.exr", "b.hdr", "c.pfm", "d.tif", "e.exr"]);
    assert_eq!(pixels(folder.path("out"), "channels = 1"), values);
}

#[test]
fn png_outputs_are_as_deep_as_their_inputs() {
    let folder = Folder::new();
    let deep =
        folder.image("deep.png", image::ImageBuffer::from_fn(8, 8, |x, y| image::Rgb([x as u16, y as u16, 4095])));
    for (path, colour) in [(deep, image::ColorType::Rgb16), (folder.image("byte.png", grey(51)), image::ColorType::L8)]
    {
        let (data, out) = (open(path, "size = 4"), folder.path("out.png"));
        let (values, destination) = (all_values(&*data.examples), Destination::new(&out).overwrite(true));
        let mut writer = destination.examples(1, data.examples.shape(), &data.preprocessing.input).unwrap();
        writer.write(&values).and_then(|()| writer.finish()).unwrap();
        assert_eq!(image::open(&out).unwrap().color(), colour);
        assert_near(&pixels(out, ""), &values, 1e-5);
    }
}

#[test]
fn a_pixel_that_is_not_finite_is_refused() {
    let folder = Folder::new();
    for (value, text) in [(f32::NAN, "NaN"), (f32::INFINITY, "inf")] {
        let path = folder.file("a.pfm", [&b"Pf\n2 1\n-1\n\0\0\0\0"[..], &value.to_le_bytes()].concat());
        assert_refused(source(path, "").open(None), &["a.pfm", "1,0", text]);
    }
}

#[test]
fn splits_are_no_classes() {
    let cases: [(&[&str], &[&str]); 6] = [
        (&["train/cat", "train/dog", "val/cat", "val/dog"], &["cat", "dog", "cat", "dog"]),
        (&["set/Test", "set/Train/cat", "set/Train/dog"], &["", "cat", "dog"]),
        (&["cat/train2017", "cat/val2017", "dog/train2017"], &["cat", "cat", "dog"]),
        (&["train", "val"], &["", ""]),
        (&["car", "train"], &["car", "train"]),
        (&["test_bad", "test_good"], &["test_bad", "test_good"]),
    ];
    for (folders, wanted) in cases {
        let (images, documents) = (Folder::new(), Folder::new());
        for name in folders {
            images.image(&format!("{name}/a.png"), grey(0));
            documents.file(&format!("{name}/a.txt"), "whiskers and paws");
        }
        assert_eq!(classes(&open(images.path(""), "")), wanted);
        assert_eq!(classes(&open(documents.path(""), "")), wanted);
    }
}

#[test]
fn a_model_keeps_classes_that_name_splits() {
    let folder = Folder::new();
    folder.image("train/cat/a.png", grey(0));
    folder.image("val/cat/a.png", grey(0));
    let mut training = open(folder.path(""), "");
    training.preprocessing.classes = vec!["train/cat".into(), "val/cat".into()];
    assert_eq!(classes(&open_later(folder.path(""), &training).unwrap()), ["train/cat", "val/cat"]);
}

#[test]
fn broken_images_are_all_named_and_can_be_skipped() {
    let folder = Folder::new();
    folder.file("in/cat/0.png", "no image");
    folder.image("in/cat/1.png", grey(1));
    // They are of the commonest size, which must not become the model's.
    for name in ["in/dog/2.png", "in/dog/3.png", "in/dog/4.png"] {
        folder.file(name, cut_png(30));
    }
    folder.image("in/dog/5.png", grey(5));
    let named = ["0.png", "2.png", "3.png", "4.png", "data.skip_unreadable = true"];
    assert_refused(source(folder.path("in"), "").open(None), &named);
    assert_refused(source(folder.path("in"), "").images(&Default::default(), 1), &named);

    let skipping = source(folder.path("in"), "skip_unreadable = true");
    let data = skipping.open(None).unwrap();
    assert_eq!((data.examples.shape(), corners(&*data.examples)), (Shape::image(1, 8, 8), vec![1, 5]));
    assert_eq!(classes(&data), ["cat", "dog"]);
    assert_noted(&data, r#"unreadable: "cat/0.png", "dog/2.png", "dog/3.png", "dog/4.png"."#);
    assert!(skipping.images(&Default::default(), 1).unwrap().names().eq(["cat/1.png", "dog/5.png"]));
    let numbers = folder.file("numbers.npy", npy("|u1", false, &[6], &[0, 1, 2, 3, 4, 5]));
    assert_eq!(classes(&skipping.clone().labels(Some(numbers)).open(None).unwrap()), ["1", "5"]);
    let rows = folder.file("rows.npy", floats(&[6, 1], &[0.0, 0.1, 0.2, 0.3, 0.4, 0.5]));
    let paired = skipping.targets(Some(rows)).open(None).unwrap();
    let mut targets = all_values(&*paired.targets.unwrap());
    paired.preprocessing.output().undo(Shape::Features(1), &mut targets);
    assert_near(&targets, &[0.1, 0.5], 1e-6);

    folder.file("none/a.png", "");
    assert_refused(source(folder.path("none"), "skip_unreadable = true").open(None), &["nothing is left", "a.png"]);
}

#[test]
fn a_pair_is_skipped_if_either_image_is_broken() {
    let folder = Folder::new();
    for level in 0..4 {
        folder.image(&format!("in/{level}.png"), grey(level));
        folder.image(&format!("out/{level}.png"), grey(10 + level));
    }
    let broken = [folder.file("in/0.png", ""), folder.file("out/2.png", cut_png(8))];
    let pairs = |settings| source(folder.path("in"), settings).targets(Some(folder.path("out"))).open(None);
    assert_refused(pairs(""), &broken.each_ref().map(|path| path.to_str().unwrap()));
    let data = pairs("skip_unreadable = true").unwrap();
    assert_eq!([corners(&*data.examples), corners(&**data.targets.as_ref().unwrap())], [[1, 3], [11, 13]]);
    assert_noted(&data, "Targets: Skipped as unreadable: \"2.png\"");
}

#[test]
fn documents_that_are_not_utf_8_are_all_named_and_can_be_skipped() {
    let folder = Folder::new();
    folder.file("in/drink/a.txt", b"caf\xe9 noir");
    folder.file("in/drink/b.txt", "green tea");
    folder.file("in/food/c.txt", b"cr\xeape");
    folder.file("in/food/d.txt", "green beans");
    assert_refused(source(folder.path("in"), "").open(None), &["a.txt", "c.txt", "UTF-8", "data.skip_unreadable"]);
    let skipping = source(folder.path("in"), "skip_unreadable = true");
    let data = skipping.open(None).unwrap();
    assert_eq!(data.names.as_deref().unwrap(), ["drink/b.txt", "food/d.txt"]);
    assert_eq!(classes(&data), ["drink", "food"]);
    assert_noted(&data, r#""drink/a.txt", "food/c.txt""#);
    let numbers = folder.file("numbers.npy", npy("|u1", false, &[4], &[0, 1, 2, 3]));
    assert_eq!(classes(&skipping.labels(Some(numbers)).open(None).unwrap()), ["1", "3"]);
}

#[test]
fn a_format_that_is_not_read_is_named() {
    let avif = b"\0\0\0\x18ftypavif\0\0\0\0avifmif1\0\0\0\0";
    let heic = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic\0\0\0\0";
    let files: [(_, &[u8], _); 4] = [
        ("avif", avif, "AVIF"),
        ("HEIC", heic, "HEIC"),
        ("jxl", b"\xff\x0a\0\0", "JPEG XL"),
        ("psd", b"8BPS\0\x01", "PSD"),
    ];
    for (extension, bytes, format) in files {
        let (folder, cause) = (Folder::new(), format!("{format} images are not read"));
        assert_refused(source(folder.file("misnamed.jpg", bytes), "").open(None), &[&cause]);
        assert_refused(source(folder.file(&format!("in/a.{extension}"), bytes), "").open(None), &[&cause]);
        folder.file("in/README.txt", "holiday photographs");
        assert_refused(source(folder.path("in"), "").open(None), &[&cause]);
        folder.image("in/b.png", grey(0));
        assert_noted(&open(folder.path("in"), ""), &format!("as {format} is not read: \"a.{extension}\""));
    }
}
