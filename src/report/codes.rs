//! Codes in two dimensions, coloured by class.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use plotters::style::RGBColor;

use super::axis::Axis;
use super::chart::{GREY, Point, axes, colour, dots, frame, is_finite};
use super::{Pca, Picture, RANDOM_PURPOSE, sample_rows};
use crate::data::Labels;
use crate::{Array, Error, Random, Result};

/// More dots than this would only cover each other.
const MOST_DOTS: usize = 5000;
/// More colours than this cannot be told apart.
const MOST_COLOURS: usize = 20;
const UNLABELLED: RGBColor = RGBColor(205, 208, 214);

/// A map of `codes`, which are `[examples, ...]`, with a dot for each example or for a fixed sample of them.
///
/// Codes of more than two values are shown along their two principal components. With `labels`, the twenty
/// largest classes get a colour each.
pub fn code_map(codes: &Array, labels: Option<&Labels>) -> Result<Picture> {
    let rows: Vec<&[f32]> = codes.rows().collect();
    if let Some(Labels { classes, .. }) = labels
        && classes.len() != rows.len()
    {
        return Err(Error::Report(format!("there are {} labels for {} codes", classes.len(), rows.len())));
    }
    let mut random = Random::new(0, RANDOM_PURPOSE);
    let mut shown = sample_rows(rows.len(), MOST_DOTS, &mut random);
    shown.retain(|&row| rows[row].iter().all(|value| value.is_finite()));
    // In the data's order, the last class would cover the others.
    random.shuffle(&mut shown);
    let (points, [x_label, y_label]) = flatten(&rows, &shown)?;

    let classes = Vec::from_iter(shown.iter().map(|&row| Some(labels?.classes[row]).filter(|&class| class >= 0)));
    let palette = Palette::new(&classes);
    let mut coloured = Vec::from_iter(points.iter().zip(classes).map(|(&point, class)| (point, palette.of(class))));
    coloured.sort_by_key(|(_, colour)| ![GREY, UNLABELLED].contains(colour));

    let of_all = if shown.len() < rows.len() { format!(" of {}", rows.len()) } else { String::new() };
    let title = format!("Codes of {}{of_all} example{}", shown.len(), if rows.len() == 1 { "" } else { "s" });
    Picture::draw(960, 760, |area| {
        let area = frame(area, &title, &palette.legend(labels.map_or(&[], |labels| &labels.names)))?;
        let finite = points.iter().filter(|point| is_finite(point));
        let x = Axis::linear(finite.clone().map(|point| point.0));
        let y = Axis::counting(finite.map(|point| point.1));
        dots(&mut axes(&area, (x_label, x), (y_label, y))?, &coloured)
    })
}

/// A point for each of the rows `shown`, and the names of the two axes.
fn flatten(rows: &[&[f32]], shown: &[usize]) -> Result<(Vec<Point>, [&'static str; 2])> {
    let Some(width) = shown.first().map(|&row| rows[row].len()) else {
        return Err(Error::Report("there are no finite codes to plot".into()));
    };
    let point = |code: &[f32]| (f64::from(code[0]), f64::from(code[1]));
    Ok(match width {
        1 => (shown.iter().map(|&row| (f64::from(rows[row][0]), row as f64)).collect(), ["code", "row"]),
        2 => (shown.iter().map(|&row| point(rows[row])).collect(), ["first value", "second value"]),
        _ => {
            let read = |index: usize| Ok(rows[shown[index]].to_vec());
            let flat = Pca::fit_rows(shown.len(), width, 2, 0, &read)?.project_rows(shown.len(), &read)?;
            (flat.rows().map(point).collect(), ["first principal component", "second principal component"])
        }
    })
}

/// Which classes have a colour of their own.
struct Palette {
    /// In rising order; a class's position is the number of its colour.
    coloured: Vec<i32>,
    other_classes: usize,
    some_unlabelled: bool,
}

impl Palette {
    fn new(classes: &[Option<i32>]) -> Self {
        let mut sizes = BTreeMap::<i32, usize>::new();
        for &class in classes.iter().flatten() {
            *sizes.entry(class).or_default() += 1;
        }
        let mut coloured = Vec::from_iter(sizes.keys().copied());
        coloured.sort_by_key(|class| Reverse(sizes[class]));
        coloured.truncate(MOST_COLOURS);
        coloured.sort_unstable();
        Self { other_classes: sizes.len() - coloured.len(), coloured, some_unlabelled: classes.contains(&None) }
    }

    fn of(&self, class: Option<i32>) -> RGBColor {
        match class {
            Some(class) => self.coloured.binary_search(&class).map_or(GREY, colour),
            None if self.coloured.is_empty() => colour(0),
            None => UNLABELLED,
        }
    }

    fn legend(&self, names: &[String]) -> Vec<(String, RGBColor)> {
        let name = |class: i32| names.get(class as usize).cloned().unwrap_or_else(|| class.to_string());
        let mut legend = Vec::from_iter(self.coloured.iter().map(|&class| (name(class), self.of(Some(class)))));
        if self.other_classes > 0 {
            legend.push((format!("{} more", self.other_classes), GREY));
        }
        if self.some_unlabelled && !self.coloured.is_empty() {
            legend.push(("no label".into(), UNLABELLED));
        }
        legend
    }
}
