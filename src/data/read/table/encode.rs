//! A sheet's columns as the model's scaled values.

use std::collections::BTreeSet;

use super::columns::Roles;
use super::sheet::Sheet;
use super::values::{self, Categories};
use crate::Result;
use crate::data::read::scaling::{self, Moments};
use crate::data::read::{Request, listed, quoted};
use crate::data::{Scale, Scaling, Transform};

/// The model's values, row by row, and a transform with their scales and range. `marks` are the number columns'
/// decimal marks.
pub fn encode(
    request: Request,
    sheet: &Sheet,
    roles: &Roles,
    marks: Vec<char>,
    notes: &mut Vec<String>,
) -> Result<(Vec<f32>, Transform)> {
    let (rows, width) = (sheet.grid.rows.len(), roles.schema.features());
    let scaling = request.settings.scaling.unwrap_or(Scaling::Standardize);
    let columns = || roles.schema.columns.iter().zip(roles.features.iter().copied());
    let numeric: Vec<usize> = columns().filter(|(column, _)| column.categories.is_empty()).map(|(_, at)| at).collect();
    let mut marks = marks.into_iter();
    let (mut values, mut scales, mut empty) = (vec![f32::NAN; rows * width], Vec::new(), 0);
    let mut all = Moments::EMPTY;
    // A table has no types to tell 8-bit pixels from ones in [0, 1], so their size must.
    let bright = |&at: &usize| sheet.filled(at).any(|(_, cell)| cell.parse::<u8>().is_ok_and(|level| level > 2));
    let bytes = request
        .stored
        .is_some_and(|old| old.scaling == Some(Scaling::Pixels) || old.pixels && numeric.iter().any(bright));
    let white = if bytes { 255.0 } else { 1.0 };
    notes.extend(bytes.then(|| scaling::describe(Scaling::Pixels, "")));
    for (done, (column, at)) in columns().enumerate() {
        let first = scales.len();
        empty += rows - sheet.filled(at).count();
        if column.categories.is_empty() {
            let numbers = values::numbers(request, sheet, at, marks.next().unwrap_or('.'))?;
            let scale = request.stored.map_or_else(
                || learn(&request.fitted(&numbers), scaling),
                |old| stored_scale(old, first, width, white),
            );
            for (row, &number) in numbers.iter().enumerate() {
                values[row * width + first] = scale.apply(number) as f32;
            }
            numbers.iter().filter(|number| !number.is_nan()).for_each(|&number| all.add(number));
            scales.push(scale);
        } else {
            let (categories, mut unseen) = (Categories::new(&column.categories), BTreeSet::new());
            for (row, cell) in sheet.filled(at) {
                let one_hot = &mut values[row * width + first..][..column.features()];
                one_hot.fill(0.0);
                match categories.find(cell) {
                    Some(category) => one_hot[category] = 1.0,
                    None => _ = unseen.insert(cell),
                }
            }
            if !unseen.is_empty() {
                notes.push(format!("New in {}, and read as no category: {}.", quoted(&column.name), listed(unseen)));
            }
            scales.resize(first + column.features(), Scale::IDENTITY);
        }
        (request.progress)(done + 1, roles.features.len());
    }
    notes.push(request.stored.map_or_else(|| scaling::describe(scaling, "number column"), |_| scaling::STORED.into()));
    notes.extend((empty > 0).then(|| format!("Empty cells, left out of the loss: {empty}.")));
    Ok((values, Transform { scales, range: all.range(), ..Transform::default() }))
}

fn learn(numbers: &[&f64], scaling: Scaling) -> Scale {
    let mut moments = Moments::EMPTY;
    numbers.iter().filter(|number| !number.is_nan()).for_each(|&&number| moments.add(number));
    moments.scale(scaling)
}

/// A model that learnt from an array may have one scale a channel, or none.
fn stored_scale(stored: &Transform, feature: usize, width: usize, white: f64) -> Scale {
    let scale = stored.scales.get(feature * stored.scales.len() / width).copied().unwrap_or(Scale::IDENTITY);
    Scale { offset: scale.offset * white, spread: scale.spread * white }
}
