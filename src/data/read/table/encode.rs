//! A sheet's columns as the model's scaled values.

use std::collections::BTreeSet;

use super::columns::Roles;
use super::derived;
use super::sheet::Sheet;
use super::values::{self, Categories};
use crate::Result;
use crate::data::fitting::{Moments, describe};
use crate::data::read::levels::{self, Numbers, Survey};
use crate::data::read::scaling::STORED;
use crate::data::read::{Request, listed, quoted};
use crate::data::{Scale, Scaling, Transform};

/// The model's values, row by row, and a transform with their scales and range. `marks` are the number columns'
/// decimal marks, and `training` the rows that new scales are worked out from.
pub fn encode(
    request: Request,
    sheet: &Sheet,
    roles: &Roles,
    marks: Vec<char>,
    training: &[usize],
    notes: &mut Vec<String>,
) -> Result<(Vec<f32>, Transform)> {
    let (rows, width) = (sheet.grid.rows.len(), roles.schema.features());
    let columns = || roles.schema.spans().zip(roles.features.iter().copied());
    let numeric = Vec::from_iter(columns().filter(|((column, _), _)| column.categories.is_empty()).zip(marks));
    let survey = || {
        let mut all = Moments::EMPTY;
        for &((_, at), mark) in &numeric {
            values::numbers(request, sheet, at, mark)?.into_iter().for_each(|number| all.add(number));
        }
        Ok(Survey { range: all.range().unwrap_or_default(), whole: all.is_whole() })
    };
    // These are the names that a model's outputs are written under.
    let is_output = roles.schema.columns.iter().zip(0..).all(|(column, at)| column.name == format!("value_{at}"));
    let numbers = if is_output { Numbers::Floats } else { Numbers::Untyped };
    let white = f64::from(request.stored.map_or(Ok(1.0), |_| levels::divisor(request, numbers, survey))?);
    notes.extend((white != 1.0).then(|| format!("Values are divided by {white}.")));
    let scaling = request.scaling_of_columns();

    let (mut values, mut scales, mut all) =
        (vec![f32::NAN; rows * width], vec![Scale::IDENTITY; width], Moments::EMPTY);
    let mut put = |feature: usize, numbers: Vec<f64>| {
        let mut moments = Moments::EMPTY;
        training.iter().for_each(|&row| moments.add(numbers[row]));
        let scale = request.stored.map_or(moments.scale(scaling), |old| stored_scale(old, feature, width, white));
        for (row, &number) in numbers.iter().enumerate() {
            values[row * width + feature] = scale.apply(number) as f32;
        }
        (scales[feature], all) = (scale, all.join(&moments));
    };
    for (done, &(((_, ref span), at), mark)) in numeric.iter().enumerate() {
        put(span.start, values::numbers(request, sheet, at, mark)?);
        (request.progress)(done + 1, numeric.len());
    }
    let (mut found, mut lacking) = (Vec::new(), Vec::new());
    for (column, span) in roles.schema.spans() {
        let Some(numbers) = column.from_dates.as_ref().map(|from| derived::numbers(sheet, from)) else { continue };
        if numbers.is_some() { &mut found } else { &mut lacking }.push(&column.name);
        put(span.start, numbers.unwrap_or_else(|| vec![f64::NAN; rows]));
    }
    notes.extend((!found.is_empty()).then(|| format!("Numbers from dates: {}.", listed(found))));
    notes.extend(
        (!lacking.is_empty()).then(|| format!("Missing, as the table lacks their dates: {}.", listed(lacking))),
    );
    for ((column, span), at) in columns().filter(|((column, _), _)| !column.categories.is_empty()) {
        let (categories, mut unseen) = (Categories::new(&column.categories), BTreeSet::new());
        for (row, cell) in sheet.filled(at) {
            let one_hot = &mut values[row * width..][span.clone()];
            one_hot.fill(0.0);
            match categories.find(cell) {
                Some(category) => one_hot[category] = 1.0,
                None => _ = unseen.insert(cell),
            }
        }
        if !unseen.is_empty() {
            notes.push(format!("New in {}, and read as no category: {}.", quoted(&column.name), listed(unseen)));
        }
    }
    notes.push(request.stored.map_or_else(|| describe(scaling, "number column"), |_| STORED.into()));
    let empty: usize = roles.features.iter().map(|&at| rows - sheet.filled(at).count()).sum();
    notes.extend((empty > 0).then(|| format!("Empty cells, left out of the loss: {empty}.")));
    let (scaling, softmax) = (request.scaling().filter(|&asked| asked == Scaling::Auto), request.stored.is_none());
    Ok((values, Transform { scaling, scales, range: all.range(), in_f64: true, softmax, ..Transform::default() }))
}

/// A model that learnt from an array may have one scale a channel, or none.
fn stored_scale(stored: &Transform, feature: usize, width: usize, white: f64) -> Scale {
    let scale = stored.scale(feature * stored.scales.len() / width);
    Scale { offset: scale.offset * white, spread: scale.spread * white }
}
