//! A sheet's columns as the model's scaled values.

use std::collections::BTreeSet;

use rayon::prelude::*;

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

/// So many values fill a cache line, so a row is written this many columns at a time.
const COLUMNS_AT_ONCE: usize = 16;
/// Fewer cells than this are not worth waking another thread for.
const CELLS_PER_JOB: usize = 1 << 12;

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
            values::numbers(request, sheet, at, mark)?.iter().for_each(|&number| all.add(number));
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
    let scaled = |feature: usize, numbers: &[f64]| {
        let mut moments = Moments::EMPTY;
        training.iter().for_each(|&row| moments.add(numbers[row]));
        let scale = request.stored.map_or(moments.scale(scaling), |old| stored_scale(old, feature, width, white));
        let values = numbers.iter().map(|&number| scale.apply(number) as f32).collect();
        ScaledColumn { feature, values, scale, moments }
    };
    let mut put = |columns: &[ScaledColumn]| {
        let rows = values.par_chunks_mut(width).enumerate().with_min_len(CELLS_PER_JOB / columns.len());
        rows.for_each(|(row, out)| columns.iter().for_each(|column| out[column.feature] = column.values[row]));
        for column in columns {
            (scales[column.feature], all) = (column.scale, all.join(&column.moments));
        }
    };
    for (group, first) in numeric.chunks(COLUMNS_AT_ONCE).zip((0..).step_by(COLUMNS_AT_ONCE)) {
        let columns = group.par_iter().with_min_len(CELLS_PER_JOB.div_ceil(rows)).map(|(((_, span), at), mark)| {
            values::numbers(request, sheet, *at, *mark).map(|numbers| scaled(span.start, &numbers))
        });
        put(&columns.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?);
        (request.progress)(first + group.len(), numeric.len());
    }
    let (mut found, mut lacking) = (Vec::new(), Vec::new());
    for (column, span) in roles.schema.spans() {
        let Some(numbers) = column.from_dates.as_ref().map(|from| derived::numbers(sheet, from)) else { continue };
        if numbers.is_some() { &mut found } else { &mut lacking }.push(&column.name);
        put(&[scaled(span.start, &numbers.unwrap_or_else(|| vec![f64::NAN; rows]))]);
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
    let empty: usize = roles.features.iter().map(|&at| sheet.holes(at).len()).sum();
    notes.extend((empty > 0).then(|| format!("Empty cells, left out of the loss: {empty}.")));
    let (scaling, softmax) = (request.scaling().filter(|&asked| asked == Scaling::Auto), request.stored.is_none());
    Ok((values, Transform { scaling, scales, range: all.range(), in_f64: true, softmax, ..Transform::default() }))
}

struct ScaledColumn {
    /// Its place in a row of the model's values.
    feature: usize,
    values: Vec<f32>,
    scale: Scale,
    /// Those of its training rows, before scaling.
    moments: Moments,
}

/// A model that learnt from an array may have one scale a channel, or none.
fn stored_scale(stored: &Transform, feature: usize, width: usize, white: f64) -> Scale {
    let scale = stored.scale(feature * stored.scales.len() / width);
    Scale { offset: scale.offset * white, spread: scale.spread * white }
}
