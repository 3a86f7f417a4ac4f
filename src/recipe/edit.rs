//! Changing and comparing recipes key by key.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::fields::{Text, Value};
use super::read::{parse, tables};
use super::{Decoder, Layer, ModelRecipe, Recipe};
use crate::data::DataSettings;
use crate::error::nearest;
use crate::{Error, Result};

/// A dotted key, and its TOML text in two recipes.
pub(crate) struct Difference {
    pub key: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [old, new] = [&self.old, &self.new].map(|text| text.as_deref().unwrap_or("none"));
        write!(f, "{} ({old} against {new})", self.key)
    }
}

impl Recipe {
    /// Overrides one key, as in `train.epochs=3`, `loss=bce` or `model.encoder.0.channels=8`. Position -1 is a list's last.
    ///
    /// The table's name may be left out, text needs no quotes, and `none` puts a key back to its default unless
    /// it is one of the key's values. After an error the recipe is unchanged.
    pub fn set(&mut self, assignment: &str) -> Result<()> {
        self.set_all([assignment])
    }

    /// Overrides several keys at once, so that only the result has to be valid.
    pub fn set_all(&mut self, assignments: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let assignments: Vec<String> = assignments.into_iter().map(|text| text.as_ref().to_owned()).collect();
        let refuse = |what: &str, fault: String| Error::Recipe(format!("cannot set `{what}`: {fault}"));
        let text = self.to_toml();
        let original = parse(&text)?;
        let (mut document, mut same_layers) = (original.clone(), true);
        for assignment in &assignments {
            let path = assign(&mut document, assignment).map_err(|fault| refuse(assignment, fault))?;
            same_layers &= !matches!(path[..], ["model"] | ["model", "encoder" | "decoder"] | ["model", _, _]);
        }
        let mut changed = Self::from_document(Text(None), &document).map_err(|error| {
            let fault = error.to_string();
            refuse(&to_blame(&original, &assignments, &fault).join("`, `"), fault)
        })?;
        if changed.model.graph.is_some() && changed.graph_source() == self.graph_source() {
            changed.model = ModelRecipe { input: changed.model.input, ..self.model.clone() };
        } else if same_layers {
            changed.layers_mut().zip(self.layers_mut()).for_each(|(new, old)| new.line = old.line);
            changed.model.stored = self.model.stored.clone();
        }
        *self = changed;
        Ok(())
    }

    /// The keys in which two recipes differ, each as `train.epochs (10 against 3)` with this recipe's value first.
    ///
    /// An `input` that one of them leaves to the data is no difference.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        self.changes_to(other).iter().map(Difference::to_string).collect()
    }

    pub(crate) fn changes_to(&self, other: &Self) -> Vec<Difference> {
        let [ours, theirs] = [self, other].map(Self::entries);
        let both_state_input = self.model.input.is_some() && other.model.input.is_some();
        let keys: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
        keys.into_iter()
            .filter(|&key| ours.get(key) != theirs.get(key) && (key != "model.input" || both_state_input))
            .map(|key| Difference { key: key.clone(), old: ours.get(key).cloned(), new: theirs.get(key).cloned() })
            .collect()
    }

    /// Every setting's TOML text, by its dotted key.
    fn entries(&self) -> BTreeMap<String, String> {
        let text = self.to_full_toml();
        let mut entries = BTreeMap::new();
        match parse(&text) {
            Ok(document) => flatten(&text, "", &document, &mut entries),
            Err(error) => drop(entries.insert("recipe".into(), error.to_string())),
        }
        entries
    }

    fn layers_mut(&mut self) -> impl Iterator<Item = &mut Layer> {
        let decoder = match &mut self.model.decoder {
            Decoder::Layers(layers) => &mut layers[..],
            Decoder::Mirror | Decoder::Tied => &mut [],
        };
        self.model.encoder.iter_mut().chain(decoder)
    }
}

/// Those of the `assignments` without which the recipe in `document` would not have this very `fault`.
fn to_blame<'a>(document: &Value<'a>, assignments: &'a [String], fault: &str) -> Vec<&'a str> {
    let has_fault = |assignments: &[&'a str]| {
        let mut document = document.clone();
        assignments.iter().all(|assignment| assign(&mut document, assignment).is_ok())
            && Recipe::from_document(Text(None), &document).is_err_and(|error| error.to_string() == fault)
    };
    let mut blamed = Vec::from_iter(assignments.iter().map(String::as_str));
    for at in (0..blamed.len()).rev() {
        let others = [&blamed[..at], &blamed[at + 1..]].concat();
        if !others.is_empty() && has_fault(&others) {
            blamed = others;
        }
    }
    blamed
}

fn flatten(text: &str, path: &str, value: &Value<'_>, entries: &mut BTreeMap<String, String>) {
    let mut descend = |key: &str, item| flatten(text, format!("{path}.{key}").trim_start_matches('.'), item, entries);
    match value.get_ref() {
        DeValue::Table(table) => table.iter().for_each(|(key, item)| descend(key.get_ref(), item)),
        DeValue::Array(items) if items.iter().any(|item| item.get_ref().is_table()) => {
            items.iter().enumerate().for_each(|(index, item)| descend(&index.to_string(), item));
        }
        _ => drop(entries.insert(path.into(), text[value.span()].into())),
    }
}

/// Applies a `key=value` to the document, and returns the key's full path.
fn assign<'a>(document: &mut Value<'a>, assignment: &'a str) -> Result<Vec<&'a str>, String> {
    let (key, text) = assignment.split_once('=').ok_or("write it as key=value, such as epochs=3")?;
    let path = full_path(key.trim())?;
    let text = text.trim();
    let value = match DeValue::parse(text) {
        Ok(value) if value.get_ref().is_str() || !takes_text(&path, text) => Some(value.into_inner()),
        _ if text == "none" && !takes_text(&path, text) => None,
        _ => Some(DeValue::String(text.into())),
    };
    put(document, &path, value.map(|value| Spanned::new(0..0, value)))?;
    Ok(path)
}

/// Whether the key is a `[data]` one for which `text` is valid as it stands, as in `scaling=none` or `label=2024`.
fn takes_text(path: &[&str], text: &str) -> bool {
    let ["data", key] = path else { return false };
    toml::Table::from_iter([(key.to_string(), text.into())]).try_into::<DataSettings>().is_ok()
}

/// Puts the table's name before a key that lacks it.
fn full_path(key: &str) -> Result<Vec<&str>, String> {
    let mut path: Vec<&str> = key.split('.').collect();
    let tables = tables();
    if path.len() > 8 {
        return Err("no key has so many parts".into());
    }
    if tables.iter().any(|&(name, _)| name == path[0]) {
        return Ok(path);
    }
    let homes: Vec<_> = tables.iter().filter(|(_, keys)| keys.contains(&path[0])).map(|&(name, _)| name).collect();
    match homes[..] {
        [home] | [home @ "train", "pretrain"] => path.insert(0, home),
        [] => {
            let valid: Vec<_> = tables.iter().flat_map(|(name, keys)| keys.iter().copied().chain([*name])).collect();
            return Err(nearest("key", path[0], &valid));
        }
        _ => return Err(format!("`{}` is a key of {}; put the table's name before it", path[0], homes.join(" and "))),
    }
    Ok(path)
}

/// Stores `value` at `path` below `parent`, or removes what is there.
fn put<'a>(parent: &mut Value<'a>, path: &[&'a str], value: Option<Value<'a>>) -> Result<(), String> {
    let Some((&key, rest)) = path.split_first() else {
        *parent = value.ok_or("an item of a list cannot be removed; set the whole list")?;
        return Ok(());
    };
    match parent.get_mut() {
        DeValue::Table(table) if rest.is_empty() && value.is_none() => {
            // An unknown key stays in the table, so that reading it back reports the nearest valid name.
            let optional = key == "name" || tables().iter().any(|(_, keys)| keys.contains(&key));
            if table.remove(key).is_none() && !optional {
                table.insert(Spanned::new(0..0, key.into()), Spanned::new(0..0, DeValue::String("none".into())));
            }
            Ok(())
        }
        DeValue::Table(table) => {
            let empty = Spanned::new(0..0, DeValue::Table(DeTable::new()));
            put(table.entry(Spanned::new(0..0, key.into())).or_insert(empty), rest, value)
        }
        DeValue::Array(items) => {
            let count = items.len();
            let place = |index: isize| if index < 0 { count } else { 0 }.checked_add_signed(index);
            let item = key.parse().ok().and_then(place).and_then(|index| items.get_mut(index));
            put(
                item.ok_or_else(|| format!("`{key}` is no position in a list of {count}, counted from 0"))?,
                rest,
                value,
            )
        }
        other => Err(format!("`{key}` is looked for in a {}, which has no parts", other.type_str())),
    }
}
