//! An array of `[time]`, `[time, sensors]` or `[N, time, sensors]` as the rows of a series.

use std::sync::Arc;

use super::load::{Chosen, Loaded};
use super::{Rows, USUAL_NAMES, rows};
use crate::data::fitting::{Moments, describe};
use crate::data::read::scaling::STORED;
use crate::data::read::series::{Timed, check_length};
use crate::data::read::{Part, Request, fault, limits};
use crate::data::series::Timeline;
use crate::data::{DataKind, Dataset, Examples, Scale, Transform};
use crate::{Result, Shape};

pub fn read(request: Request, window: usize) -> Result<Timed> {
    let path = request.path;
    let Loaded { header, store } = Chosen::new(request, &USUAL_NAMES)?.load()?;
    let (dims, forms) = (&header.dims, "[time], [time, sensors] or [N, time, sensors]");
    let [count, time, sensors] = match dims[..] {
        [time] => [1, time, 1],
        [time, sensors] => [1, time, sensors],
        [count, time, sensors] => [count, time, sensors],
        _ => return Err(fault(path, format_args!("the array is {dims:?}, but a series is {forms}"))),
    };
    if time < window && sensors >= window {
        return Err(fault(path, format_args!("the array is {dims:?}, but a series is {forms}; swap its last axes")));
    }
    check_length(request, time, window)?;
    if let Some(taken) = request.shape.map(Shape::values).filter(|&taken| taken != sensors) {
        return Err(fault(path, format_args!("the array has {sensors} sensors, but the model takes {taken}")));
    }
    limits::check(path, "values", limits::product(dims), limits::LOADED_VALUES)?;
    let places = rows::places(&dims[1..], &Vec::from_iter(0..dims.len() - 1), header.fortran);
    let shape = Shape::Features(dims[1..].iter().product());
    let stored = Rows { store, element: header.element, len: dims[0], shape, divisor: 1.0, places };
    let mut numbers = vec![0.0; count * time * sensors];
    numbers.chunks_exact_mut(shape.values()).enumerate().try_for_each(|(row, out)| stored.read_f64(row, 0, out))?;
    if let Some(at) = numbers.iter().position(|&number| (number as f32).is_infinite()) {
        let (row, value) = (at / sensors, numbers[at]);
        return Err(fault(path, format_args!("row {row} holds {value:e}, which is no finite 32-bit float")));
    }

    let recordings = Vec::from_iter((0..count).map(|number| Vec::from_iter(number * time..(number + 1) * time)));
    let timeline = Timeline::new(window, &recordings, None, |_, _| false);
    let (transform, note) = match request.stored {
        Some(stored) => (Transform { kind: DataKind::Array, ..stored.clone() }, STORED.into()),
        None => fit(request, &numbers, sensors, &timeline),
    };
    for (run, scale) in Scale::runs(&transform.scales, sensors, &mut numbers) {
        run.iter_mut().for_each(|number| *number = scale.apply(*number));
    }
    let examples = Examples::with_missing(Shape::Features(sensors), numbers.iter().map(|&it| it as f32).collect());
    let examples = Arc::new(examples.map_err(|cause| fault(path, cause))?);
    Ok(Timed { rows: Part::new(examples, transform, vec![note]), timeline, column: None, times: None })
}

/// A scale for each sensor, from the time that is trained on, and a sentence on them.
fn fit(request: Request, numbers: &[f64], sensors: usize, timeline: &Timeline) -> (Transform, String) {
    let mut each = vec![Moments::EMPTY; sensors];
    for row in timeline.training_rows(request.fitter.plan.validation_split) {
        each.iter_mut().zip(&numbers[row * sensors..]).for_each(|(moments, &number)| moments.add(number));
    }
    let scaling = request.scaling_of_columns();
    let scales = each.iter().map(|moments| moments.scale(scaling)).collect();
    let range = each.iter().fold(Moments::EMPTY, Moments::join).range();
    let transform = Transform { scaling: request.scaling(), scales, range, in_f64: true, ..Transform::default() };
    (transform, describe(scaling, "sensor"))
}
