//! Matching separate targets to their inputs.

use std::collections::HashMap;
use std::sync::Arc;

use super::bytes::Format;
use super::source::read_one;
use super::text::Form;
use super::{Part, Request, fault, images};
use crate::Result;
use crate::data::Subset;

pub(super) fn read_pair(inputs: Request, targets: Request) -> Result<(Part, Part)> {
    let are_images = |side: Request| Result::Ok(Format::of(side.path)? == Format::Images && Form::of(side)?.is_none());
    if are_images(inputs)? && are_images(targets)? {
        return images::read_pair(inputs, targets);
    }
    let (path, first, mut second) = (targets.path, read_one(inputs)?, read_one(targets)?);
    if first.groups.is_some() || second.groups.is_some() {
        return Err(fault(path, "patches need images as both inputs and targets; set `data.size` to fit them instead"));
    }
    let (rows, target_rows) = (first.examples.len(), second.examples.len());
    if rows != target_rows {
        return Err(fault(path, format_args!("there are {target_rows} targets for {rows} inputs")));
    }
    if let Some(order) = first.names.as_ref().zip(second.names.as_ref()).and_then(|(a, b)| order_by_name(a, b)) {
        second.examples = Arc::new(Subset::new(second.examples, order)?);
        second.notes.push("Rows are matched by id.".into());
    } else {
        second.notes.push("Rows are matched by position.".into());
    }
    Ok((first, second))
}

/// Where each input's name stands among the targets', if they are the same names, once each.
fn order_by_name(inputs: &[String], targets: &[String]) -> Option<Vec<usize>> {
    let mut places: HashMap<&String, usize> = targets.iter().zip(0..).collect();
    inputs.iter().map(|name| places.remove(name)).collect()
}
