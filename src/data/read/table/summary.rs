//! Each column's role in a table that was read, as a list and as sentences.

use std::collections::{HashMap, HashSet};

use super::columns::Roles;
use super::sheet::Sheet;
use crate::data::read::{SHOWN, listed};
use crate::data::{ColumnRole, Reason, Role};

/// The roles of the sheet's own columns, which in a later table need not be those of training.
pub fn column_roles(sheet: &Sheet, roles: &Roles) -> Vec<ColumnRole> {
    let stored = roles.schema.left_out.iter().filter_map(|column| Some((sheet.find(&column.name)?, column.reason)));
    let reasons: HashMap<usize, Reason> = stored.collect();
    let features: HashMap<_, _> = roles.features.iter().zip(&roles.schema.columns).collect();
    let dates = HashSet::<_>::from_iter(roles.schema.dates().filter_map(|name| sheet.find(name)));
    let role = |(at, name): (usize, &String)| {
        let role = Role::of(
            features.get(&at).copied(),
            Some(at) == roles.id,
            Some(at) == roles.label,
            reasons.get(&at).copied(),
        );
        ColumnRole { name: name.clone(), role: role.seen_if(dates.contains(&at)) }
    };
    sheet.names.iter().enumerate().map(role).collect()
}

/// A sentence for each role, with the columns that have it.
pub fn describe(columns: &[ColumnRole]) -> Vec<String> {
    let mut groups: Vec<(String, Vec<&String>)> = Vec::new();
    let (seen, unseen): (Vec<_>, Vec<_>) =
        columns.iter().partition(|it| matches!(it.role, Role::Number | Role::Category { .. }));
    for ColumnRole { name, role } in seen.into_iter().chain(unseen) {
        let heading = match role {
            Role::Number => "Number columns:".into(),
            Role::Category { .. } => "Category columns, one value a category:".into(),
            Role::Text => "The documents are in".into(),
            Role::RowName | Role::Date { names_rows: true, .. } => "Rows are named by:".into(),
            Role::Label => "Labels, which the model does not see:".into(),
            Role::Date { is_seen: true, .. } => "Date columns:".into(),
            Role::Date { .. } => "Left out as dates or times:".into(),
            Role::LeftOut { reason: Reason::Unused } => "Not used by the model:".into(),
            Role::LeftOut { reason } => format!("Left out as {reason}:"),
        };
        match groups.iter_mut().find(|(own, _)| *own == heading) {
            Some((_, names)) => names.push(name),
            None => groups.push((heading, vec![name])),
        }
    }
    let is_cut_short = groups.iter().any(|(_, names)| names.len() > SHOWN);
    let sentences = groups.into_iter().map(|(heading, names)| format!("{heading} {}.", listed(names)));
    sentences.chain(is_cut_short.then(|| "`autoenc inspect --data FILE` lists every column's role.".into())).collect()
}
