//! Matching separate targets to their inputs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::bytes::Format;
use super::source::read_one;
use super::text::Form;
use super::{Part, Request, fault, images, listed, quoted};
use crate::Result;
use crate::data::Subset;

pub(super) fn read_pair(inputs: Request, targets: Request) -> Result<(Part, Part)> {
    let are_images = |side: Request| Result::Ok(side.format()? == Format::Images && Form::of(side)?.is_none());
    if are_images(inputs)? && are_images(targets)? {
        return images::read_pair(inputs, targets);
    }
    let (path, first, mut second) = (targets.path, read_one(inputs)?, read_one(targets)?);
    if first.groups.is_some() || second.groups.is_some() {
        return Err(fault(path, "patches need images as both inputs and targets; set `data.size` to fit them instead"));
    }
    // Targets that are counted off against a folder's files lose the rows of those that were skipped.
    if let (Some(origins), None) = (&first.origins, &second.origins)
        && origins.has_gaps()
        && origins.listed == second.examples.len()
    {
        second.examples = Arc::new(Subset::new(second.examples, origins.files.clone())?);
        second.names = second.names.map(|names| origins.select(&names));
    }
    let order = match first.names.as_ref().zip(second.names.as_ref()).map(|(a, b)| order_by_name(a, b)) {
        // Line numbers and file names may overlap by chance; a column of ids does not.
        Some(Err(Some(cause))) if first.headings[0].is_some() || second.headings[0].is_some() => {
            return Err(fault(
                path,
                format_args!("{cause}; mend it, or set `data.id = \"\"` to match rows by position"),
            ));
        }
        order => order.and_then(Result::ok),
    };
    let (rows, target_rows) = (first.examples.len(), second.examples.len());
    if rows != target_rows {
        return Err(fault(path, format_args!("there are {target_rows} targets for {rows} inputs")));
    }
    if order.is_none() && second.origins.as_ref().is_some_and(|origins| origins.has_gaps()) {
        return Err(fault(path, "files were skipped here, so the rest cannot be matched to the inputs by position"));
    }
    second.notes.push(format!("Rows are matched by {}.", if order.is_some() { "id" } else { "position" }));
    if let Some(order) = order {
        second.examples = Arc::new(Subset::new(second.examples, order)?);
    }
    Ok((first, second))
}

/// Where each input's name stands among the targets'. Names that agree only in part give what is amiss.
fn order_by_name(inputs: &[String], targets: &[String]) -> Result<Vec<usize>, Option<String>> {
    if inputs == targets {
        return Ok((0..inputs.len()).collect());
    }
    let places: HashMap<&String, usize> = targets.iter().zip(0..).collect();
    if !inputs.iter().any(|name| places.contains_key(name)) {
        let number = |name: &str| name.trim_end_matches(".0").parse::<u64>().ok();
        let numbers = HashMap::<_, _>::from_iter(targets.iter().filter_map(|name| Some((number(name)?, name))));
        let respelt = inputs.iter().find_map(|name| Some((name, *numbers.get(&number(name)?)?)));
        return Err(respelt.map(|(ours, theirs)| format!("the id {} is written {} here", quoted(ours), quoted(theirs))));
    }
    let known = HashSet::<_>::from_iter(inputs);
    let twice = |names: &[String]| {
        let mut seen = HashSet::new();
        names.iter().find(|name| !seen.insert(*name)).map(|name| format!("the id {} comes twice", quoted(name)))
    };
    let lone = |side: &str, names: Vec<&String>| {
        (!names.is_empty()).then(|| format!("no {side} has the id {}", listed(names)))
    };
    let amiss = lone("target", inputs.iter().filter(|name| !places.contains_key(name)).collect())
        .or_else(|| lone("input", targets.iter().filter(|name| !known.contains(name)).collect()))
        .or_else(|| twice(inputs))
        .or_else(|| twice(targets));
    if amiss.is_some() { Err(amiss) } else { Ok(inputs.iter().map(|name| places[name]).collect()) }
}
