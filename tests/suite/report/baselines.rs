//! The built-in sample, PCA and the error of predicting the mean.

use autoenc::data::{Dataset, Encoding, Examples};
use autoenc::report::{Pca, error_of_mean};
use autoenc::{Error, Random, Result, Shape, sample};

fn vectors(width: usize, values: &[f32]) -> Examples {
    Examples::with_missing(Shape::Features(width), values.to_vec()).unwrap()
}

fn assert_close(actual: f64, expected: f64, share: f64) {
    assert!((actual - expected).abs() <= share * expected.abs(), "{actual} is not within {share} of {expected}");
}

pub fn assert_refused<T>(result: Result<T>, reason: &str) {
    match result.err() {
        Some(Error::Report(message)) => assert!(message.contains(reason), "{message:?} does not say {reason:?}"),
        other => panic!("expected a refusal that says {reason:?}, not {other:?}"),
    }
}

#[test]
fn the_sample_is_the_start_of_fashion_mnist() {
    let parts = [
        (sample::training().unwrap(), 5000, 286_031_984, [9, 0, 0, 3, 0, 2, 7, 2, 5, 5]),
        (sample::held_out().unwrap(), 1000, 58_034_149, [9, 2, 1, 1, 6, 1, 4, 6, 5, 7]),
    ];
    for ((images, labels), rows, pixel_sum, first_labels) in parts {
        assert_eq!((images.len(), images.shape(), labels.classes.len()), (rows, Shape::image(1, 28, 28), rows));
        let pixels = (0..rows).flat_map(|row| images.values(row).unwrap());
        assert_eq!(pixels.map(|value| (value * 255.0).round() as u64).sum::<u64>(), pixel_sum);
        assert_eq!(labels.classes[..10], first_labels);
        assert_eq!(labels.names, sample::CLASS_NAMES);
    }
}

/// The expected errors are from NumPy's exact decomposition, in f64.
#[test]
fn baselines_on_the_sample_match_an_exact_decomposition() {
    let (training, held_out) = (sample::training().unwrap().0, sample::held_out().unwrap().0);
    for (components, exact) in [(2, 36.0075), (32, 11.8777), (128, 5.0168)] {
        let pca = Pca::fit(&training, components, 0).unwrap();
        assert_close(pca.squared_error(&held_out).unwrap(), exact, 0.005);
    }
    assert_close(error_of_mean(&training, &held_out, 0).unwrap(), 67.9936, 1e-4);
}

#[test]
fn pca_finds_the_long_axis_at_any_scale() {
    for scale in [1.0, 1e-25, 1e25] {
        let training = vectors(2, &[13.0, 5.0, 7.0, 5.0, 10.0, 6.0, 10.0, 4.0].map(|value| value * scale));
        let held_out = vectors(2, &[14.0, 7.0].map(|value| value * scale));
        let pca = Pca::fit(&training, 1, 0).unwrap();
        let scale = f64::from(scale);
        assert_close(pca.squared_error(&held_out).unwrap(), 4.0 * scale * scale, 1e-5);
        assert_close(error_of_mean(&training, &held_out, 0).unwrap(), 20.0 * scale * scale, 1e-5);
    }
}

#[test]
fn missing_values_are_left_out() {
    let gap = f32::NAN;
    let training = vectors(3, &[13.0, 5.0, gap, 7.0, gap, gap, gap, 6.0, gap, 10.0, 4.0, gap]);
    let held_out = vectors(3, &[gap, 8.0, gap, 12.0, gap, gap]);
    assert_close(Pca::fit(&training, 1, 0).unwrap().squared_error(&held_out).unwrap(), 9.0 / 2.0, 1e-5);
    assert_close(error_of_mean(&training, &held_out, 0).unwrap(), (9.0 + 4.0) / 2.0, 1e-5);
}

#[test]
fn data_of_too_low_a_rank_is_reconstructed_exactly() {
    let constant = vectors(40, &[3.0; 400]);
    let on_a_line = vectors(40, &Vec::from_iter((0..400).map(|index| (index / 40 * (index % 40)) as f32 / 400.0)));
    for data in [constant, on_a_line] {
        assert!(Pca::fit(&data, 5, 0).unwrap().squared_error(&data).unwrap() < 1e-9);
    }
}

/// Noise of any size, made as it is read.
struct Noise {
    rows: usize,
    width: usize,
}

impl Dataset for Noise {
    fn len(&self) -> usize {
        self.rows
    }

    fn shape(&self) -> Shape {
        Shape::Features(self.width)
    }

    fn encoding(&self) -> Encoding {
        Encoding::Byte
    }

    fn read(&self, row: usize, _draw: u64, out: &mut [u8]) -> Result<()> {
        let mut random = Random::new(row as u64, 0);
        out.fill_with(|| random.bits() as u8);
        Ok(())
    }
}

#[test]
fn the_sample_is_bounded_and_follows_the_seed() {
    let (endless, few) = (Noise { rows: usize::MAX, width: 8 }, Noise { rows: 5, width: 8 });
    let fit = |seed| Pca::fit(&endless, 2, seed).unwrap();
    assert_eq!(fit(1).rows_fitted(), 20_000);
    assert_eq!(fit(1).squared_error(&few).unwrap(), fit(1).squared_error(&few).unwrap());
    assert_ne!(fit(1).squared_error(&few).unwrap(), fit(2).squared_error(&few).unwrap());
}

#[test]
fn a_baseline_that_cannot_be_made_gives_its_reason() {
    let noise = |rows, width| Noise { rows, width };
    assert_refused(Pca::fit(&noise(1, 8), 1, 0), "the data has 1");
    assert_refused(Pca::fit(&noise(4, 8), 4, 0), "more than 4 rows");
    assert_refused(Pca::fit(&noise(100, 8), 8, 0), "not smaller than the input");
    assert_refused(Pca::fit(&noise(100, 8), usize::MAX, 0), "not smaller than the input");
    assert_refused(Pca::fit(&noise(100, 8), 0, 0), "nothing to fit");
    assert_refused(Pca::fit(&noise(100_000, 12_288), 8192, 0), "too large");
    assert_refused(Pca::fit(&noise(100, 1 << 30), 2, 0), "too large");
    let pca = Pca::fit(&noise(100, 8), 1, 0).unwrap();
    assert_refused(pca.squared_error(&noise(0, 8)), "no held-out rows");
    assert_refused(pca.squared_error(&noise(5, 9)), "8 values, not 9");
    assert_refused(error_of_mean(&noise(0, 8), &noise(5, 8), 0), "no training rows");
}
