//! Examples beside their reconstructions.

use plotters::coord::ranged1d::Ranged;

use super::axis::Axis;
use super::chart::{GREY, Point, axes, colour, dashes, dots, frame, line};
use super::picture::{Area, Drawn};
use super::{Levels, Picture, RANDOM_PURPOSE, image_rows, sample_rows};
use crate::{Array, Error, Random, Result};

const TITLE: &str = "Originals and reconstructions";
const IMAGES_SHOWN: usize = 12;
const PROFILES_SHOWN: usize = 3;
const VALUES_SCATTERED: usize = 4000;

/// Shows how close `reconstructed` comes to `originals`, which has the same shape.
///
/// Of images, `[examples, channels, height, width]`, the first twelve are shown over their reconstructions. Of
/// vectors, `[examples, features]`, the first three are drawn feature by feature, beside a plot of reconstructed
/// against original values from all examples. Missing values (NaN) are left out.
pub fn reconstructions(originals: &Array, reconstructed: &Array) -> Result<Picture> {
    if originals.dims() != reconstructed.dims() {
        let (ours, theirs) = (originals.dims(), reconstructed.dims());
        return Err(Error::Report(format!(
            "originals of shape {ours:?} cannot be compared with outputs of {theirs:?}"
        )));
    }
    if originals.values().is_empty() {
        return Err(Error::Report("there are no examples to show".into()));
    }
    if originals.dims().len() == 4 {
        let rows = [("original", &first_images(originals)?), ("reconstructed", &first_images(reconstructed)?)];
        return image_rows(TITLE, &rows, Levels::FirstRow);
    }
    Picture::draw(1280, 600, |area| {
        let area = frame(area, TITLE, &[("original".into(), colour(0)), ("reconstructed".into(), colour(1))])?;
        let (left, right) = area.split_horizontally(area.dim_in_pixel().0 / 2);
        profiles(&left, originals, reconstructed)?;
        agreement(&right, originals.values(), reconstructed.values())
    })
}

fn first_images(images: &Array) -> Result<Array> {
    let mut dims = images.dims().to_vec();
    dims[0] = dims[0].min(IMAGES_SHOWN);
    Array::new(dims, images.rows().take(IMAGES_SHOWN).flatten().copied().collect())
}

/// One small plot for each of the first examples.
fn profiles(area: &Area, originals: &Array, reconstructed: &Array) -> Drawn {
    let panels = area.split_evenly((originals.rows().len().min(PROFILES_SHOWN), 1));
    for (row, (panel, pair)) in panels.iter().zip(originals.rows().zip(reconstructed.rows())).enumerate() {
        let lines: [Vec<Point>; 2] = <[&[f32]; 2]>::from(pair)
            .map(|values| values.iter().enumerate().map(|(feature, &value)| (feature as f64, value.into())).collect());
        let x = Axis::counting(lines[0].iter().map(|point| point.0));
        let y = Axis::linear(lines.iter().flatten().map(|point| point.1));
        let x_label = if row + 1 == panels.len() { "feature" } else { "" };
        let mut chart = axes(panel, (x_label, x), (&format!("example {row}"), y))?;
        lines.iter().enumerate().try_for_each(|(index, points)| line(&mut chart, points, colour(index)))?;
    }
    Ok(())
}

/// A perfect model puts every dot on the diagonal.
fn agreement(area: &Area, originals: &[f32], reconstructed: &[f32]) -> Drawn {
    let sample = sample_rows(originals.len(), VALUES_SCATTERED, &mut Random::new(0, RANDOM_PURPOSE));
    let points = Vec::from_iter(sample.iter().map(|&at| ((originals[at].into(), reconstructed[at].into()), colour(4))));
    let axis = Axis::linear(points.iter().flat_map(|&((x, y), _)| [x, y]));
    let ends = axis.range();
    let mut chart = axes(area, ("original value", axis.clone()), ("reconstructed value", axis))?;
    dashes(&mut chart, [(ends.start, ends.start), (ends.end, ends.end)], GREY)?;
    dots(&mut chart, &points)
}
