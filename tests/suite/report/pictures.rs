//! Pictures and plots, judged by the pixels of the saved files.

use autoenc::data::Labels;
use autoenc::report::{Levels, LinePlot, Picture, code_map, image_rows, loss_curve, reconstructions};
use autoenc::{Array, Error, Random, Result};
use image::RgbImage;

use super::baselines::assert_refused;

const BLUE: [u8; 3] = [0x2c, 0x6f, 0xbb];
const ORANGE: [u8; 3] = [0xf2, 0x85, 0x22];

fn saved(picture: Result<Picture>) -> RgbImage {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("picture.png");
    picture.unwrap().save(&path).unwrap();
    image::open(path).unwrap().into_rgb8()
}

fn count(image: &RgbImage, colour: [u8; 3]) -> usize {
    image.pixels().filter(|pixel| pixel.0 == colour).count()
}

/// The pixels left of the legend that are nearly `colour`, as dots are.
fn plotted(image: &RgbImage, colour: [u8; 3]) -> Vec<(u32, u32)> {
    let near = |pixel: [u8; 3]| pixel.into_iter().zip(colour).all(|(ours, theirs)| ours.abs_diff(theirs) < 60);
    let inside = image.enumerate_pixels().filter(|&(x, y, pixel)| x < image.width() - 140 && y > 52 && near(pixel.0));
    inside.map(|(x, y, _)| (x, y)).collect()
}

fn array(dims: &[usize], values: &[f32]) -> Array {
    Array::new(dims, values.to_vec()).unwrap()
}

fn noise(dims: &[usize]) -> Array {
    let mut random = Random::new(1, 0);
    Array::from_fn(dims, || random.normal())
}

#[test]
fn small_images_are_enlarged_in_their_own_colours() {
    let sheet =
        saved(image_rows("", &[("", &array(&[1, 3, 1, 2], &[1.0, 0.0, 0.2, 0.4, 0.0, 2.0]))], Levels::Fixed(0.0, 1.0)));
    assert_eq!((count(&sheet, [255, 51, 0]), count(&sheet, [0, 102, 255])), (48 * 48, 48 * 48));
    let first = |colour| sheet.pixels().position(|pixel| pixel.0 == colour).unwrap();
    assert_eq!(first([0, 102, 255]), first([255, 51, 0]) + 48);
}

#[test]
fn levels_follow_the_values() {
    let greys = |values: [f32; 3], levels, expected: [u8; 2]| {
        let sheet = saved(image_rows("", &[("", &array(&[1, 1, 1, 3], &values))], levels));
        assert_eq!(expected.map(|grey| count(&sheet, [grey; 3])), [32 * 32; 2], "{values:?} under {levels:?}");
    };
    greys([0.2, 0.4, 0.6], Levels::FirstRow, [51, 102]);
    greys([0.0, 0.01, 0.05], Levels::FirstRow, [0, 51]);
    greys([-10.0, 10.0, 90.0], Levels::FirstRow, [0, 51]);
    greys([-4.0, 0.0, 1.0], Levels::Symmetric, [0, 128]);
    greys([0.2, f32::NAN, 0.4], Levels::FirstRow, [51, 102]);
}

#[test]
fn other_channel_counts_become_grey_panels() {
    let sheet = saved(image_rows("", &[("", &array(&[1, 2, 1, 1], &[0.2, 0.4]))], Levels::FirstRow));
    assert_eq!((count(&sheet, [51; 3]), count(&sheet, [102; 3])), (32 * 32, 32 * 32));
}

#[test]
fn a_sheet_has_a_bounded_size() {
    let caption = "long ".repeat(500);
    for dims in [[500, 1, 4, 4], [2, 3, 700, 900], [1, 1, 1, 50_000], [2, 100, 8, 8]] {
        let sheet = saved(image_rows("Title", &[(&caption, &noise(&dims))], Levels::FirstRow));
        assert!(sheet.width() < 1900 && sheet.height() < 700, "{dims:?} gave {:?}", sheet.dimensions());
    }
}

#[test]
fn originals_stand_over_reconstructions() {
    let sheet = saved(reconstructions(&array(&[1, 1, 1, 1], &[0.2]), &array(&[1, 1, 1, 1], &[0.4])));
    let middle_row = |grey| sheet.enumerate_pixels().filter(|pixel| pixel.2.0 == [grey; 3]).nth(4000).unwrap().1;
    assert!(middle_row(51) + 96 < middle_row(102));
}

#[test]
fn vectors_of_any_width_are_plotted_with_their_reconstructions() {
    for width in [1, 12, 20_000] {
        let mut originals = noise(&[4, width]);
        originals.values_mut()[0] = f32::NAN;
        let plot = saved(reconstructions(&originals, &Array::from_fn([4, width], || 9.0)));
        assert!(plotted(&plot, BLUE).iter().any(|&(x, _)| x < plot.width() / 2));
        assert!(plotted(&plot, ORANGE).iter().any(|&(x, _)| x < plot.width() / 2));
    }
}

#[test]
fn a_falling_loss_is_drawn_falling_under_a_higher_one() {
    for shift in [0.0, -50.0] {
        let losses = |values: [f64; 3]| values.map(|value| value + shift);
        let plot = saved(loss_curve("loss", &losses([30.0, 9.0, 2.0]), &losses([40.0; 3]), Some(("PCA-2", 5.0))));
        let (training, held_out) = (plotted(&plot, BLUE), plotted(&plot, ORANGE));
        assert!(training.iter().min().unwrap().1 + 200 < training.iter().max().unwrap().1);
        assert!(held_out.last().unwrap().1 < training[0].1);
    }
}

#[test]
fn awkward_losses_are_still_drawn() {
    let long = Vec::from_iter((0..50_000).map(|epoch| f64::from(epoch % 7)));
    let cases: [&[f64]; 7] =
        [&[3.0], &[0.0, 0.0], &[1.0, f64::NAN, f64::INFINITY], &[1e-30, 1e30], &[1.0, 1.0 + 1e-15], &[-1e300], &long];
    for losses in cases {
        assert!(plotted(&saved(loss_curve("loss", losses, &[], None)), BLUE).len() > 20, "{:?}", &losses[..1]);
    }
}

#[test]
fn codes_of_any_size_separate_their_classes() {
    let labels = Labels::from_names(&["even rows", "odd rows"].repeat(30), &[]);
    for width in [1, 2, 3, 50] {
        let mut codes = noise(&[60, width]);
        for (index, value) in codes.values_mut().iter_mut().enumerate() {
            *value += 40.0 * (index / width % 2) as f32;
        }
        let map = saved(code_map(&codes, Some(&labels)));
        let on_the_left = |colour| plotted(&map, colour).iter().all(|&(x, _)| x < map.width() / 2);
        assert!(plotted(&map, BLUE).len().min(plotted(&map, ORANGE).len()) > 300, "with {width} values");
        assert_ne!(on_the_left(BLUE), on_the_left(ORANGE), "with {width} values");
    }
}

#[test]
fn codes_are_mapped_with_no_labels_or_very_many() {
    let codes = noise(&[6000, 4]);
    let unlabelled = saved(code_map(&codes, None));
    assert!(plotted(&unlabelled, BLUE).len() > 1000 && plotted(&unlabelled, ORANGE).is_empty());
    let crowded = saved(code_map(&codes, Some(&Labels::from_numbers((0..6000).map(|row| row % 900 - 1)))));
    assert!(count(&crowded, BLUE) > 50 && count(&crowded, ORANGE) > 50);
}

#[test]
fn a_picture_that_cannot_be_made_gives_its_reason() {
    assert_refused(image_rows("", &[], Levels::FirstRow), "no images");
    assert_refused(image_rows("", &[("", &noise(&[2, 5]))], Levels::FirstRow), "[2, 5]");
    assert_refused(reconstructions(&noise(&[2, 5]), &noise(&[2, 6])), "[2, 6]");
    assert_refused(reconstructions(&noise(&[0, 5]), &noise(&[0, 5])), "no examples");
    assert_refused(LinePlot::new("Precision", "k", "").line("a", [(1.0, f64::NAN)]).draw(), "no finite value");
    assert_refused(code_map(&noise(&[1, 5]), None), "the data has 1");
    assert_refused(code_map(&array(&[1, 2], &[0.0, f32::NAN]), None), "no finite codes");
    assert_refused(code_map(&noise(&[3, 2]), Some(&Labels::from_numbers([0]))), "1 labels for 3 codes");
}

#[test]
fn a_failed_save_names_the_file_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let taken = folder.path().join("taken");
    std::fs::create_dir(&taken).unwrap();
    let result = loss_curve("loss", &[1.0], &[], None).unwrap().save(&taken);
    assert!(matches!(result, Err(Error::Io { path, .. }) if path == taken));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
