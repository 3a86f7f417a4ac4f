//! Finding the text, the name and the label among the fields of JSON objects or the columns of a table.

use std::collections::{HashMap, HashSet};

use super::corpus::Corpus;
use crate::Result;
use crate::data::read::table::{describe, folded, is_id_name, is_label_name, labels_from};
use crate::data::read::{Request, fault, listed, quoted};
use crate::data::{ColumnRole, Reason, Role};

const TEXT_NAMES: [&str; 5] = ["text", "body", "content", "document", "description"];

/// The field that the model's training documents were in.
fn stored_field(request: Request<'_>) -> Option<&str> {
    request.stored?.vocabulary.as_ref()?.field.as_deref()
}

/// Whether a field of this name tells that its object is one document.
pub fn is_role_name(name: &str, request: Request) -> bool {
    let mut texts = TEXT_NAMES.into_iter().chain(stored_field(request));
    request.settings.text.is_some()
        || is_id_name(name)
        || is_label_name(name)
        || texts.any(|it| folded(it) == folded(name))
}

/// Rows of named texts.
#[derive(Default)]
pub struct Records {
    /// Each field's name, and the rows that have it with their texts.
    fields: Vec<(String, Vec<(usize, String)>)>,
    /// Where each name is among the fields, while rows are pushed.
    places: HashMap<String, usize>,
    len: usize,
    pub notes: Vec<String>,
}

impl Records {
    pub fn push<'a>(&mut self, fields: impl IntoIterator<Item = (&'a str, String)>) {
        for (name, text) in fields {
            let place = self.places.get(name).copied().unwrap_or_else(|| {
                self.places.insert(name.into(), self.fields.len());
                self.fields.push((name.into(), Vec::new()));
                self.fields.len() - 1
            });
            self.fields[place].1.push((self.len, text));
        }
        self.len += 1;
    }

    pub fn into_corpus(mut self, request: Request) -> Result<Corpus> {
        let Request { path, settings, stored, .. } = request;
        if self.len == 0 {
            return Ok(Corpus::default());
        }
        let order = Vec::from_iter(self.fields.iter().map(|(name, _)| name.clone()));
        let all = listed(&order);
        let missing = |key: &str, name: &str| {
            fault(path, format_args!("`data.{key}` names {}, but there are {all}", quoted(name)))
        };
        if stored.is_none() && !(settings.categorical.is_empty() && settings.numeric.is_empty()) {
            return Err(fault(path, "`data.categorical` and `data.numeric` would have no effect on documents"));
        }
        let mut ignored = HashSet::new();
        for name in &settings.ignore {
            let field = self.named(name).map(|(name, _)| name);
            ignored.insert(field.or_else(|| stored.map(|_| name.clone())).ok_or_else(|| missing("ignore", name))?);
        }
        let named_text = settings.text.as_ref().map(|name| self.named(name).ok_or_else(|| missing("text", name)));
        let named_text = named_text.transpose()?.or_else(|| self.named(stored_field(request)?));
        let names = || self.fields.iter().map(|(name, _)| name);
        let is_unique =
            |cells: &[(usize, String)]| HashSet::<_>::from_iter(cells.iter().map(|(_, text)| text)).len() == self.len;
        let unique_id =
            || self.fields.iter().find(|(name, cells)| is_id_name(name) && is_unique(cells)).map(|(name, _)| name);
        let usual_id = names().find(|name| folded(name) == "id").or_else(unique_id).cloned();
        let usual_label = names().find(|name| is_label_name(name)).cloned();
        let mut role = |key, asked: &Option<String>, usual: Option<String>| match asked.as_deref() {
            None => Ok(usual.and_then(|name| self.named(&name))),
            Some("") => Ok(None),
            // Later data need not have the names and labels that the training data had.
            Some(name) => self.named(name).map(Some).or(stored.map(|_| None)).ok_or_else(|| missing(key, name)),
        };
        let (label, id) = (role("label", &settings.label, usual_label)?, role("id", &settings.id, usual_id)?);
        let text =
            named_text.or_else(|| TEXT_NAMES.iter().find_map(|name| self.named(name))).or_else(|| self.longest());
        let (name, texts) = text.ok_or_else(|| fault(path, format_args!("none of {all} is text; set `data.text`")))?;

        let headings = [&id, &label].map(|field| field.as_ref().map(|(name, _)| name.clone()));
        let role = |field: String| {
            let role = match headings.iter().position(|heading| heading.as_ref() == Some(&field)) {
                Some(0) => Role::RowName,
                Some(_) => Role::Label,
                None if field == name => Role::Text,
                None if ignored.contains(&field) => Role::LeftOut { reason: Reason::Ignored },
                None => Role::LeftOut { reason: Reason::Unused },
            };
            ColumnRole { name: field, role }
        };
        let columns = Vec::from_iter(order.into_iter().map(role));
        let notes = [self.notes, describe(&columns)].concat();
        let labels =
            label.map(|(_, cells)| labels_from(cells.iter().map(|cell| cell.trim()).collect(), request.classes));
        Ok(Corpus {
            texts,
            names: id.map(|(_, names)| names),
            labels,
            headings,
            notes,
            columns,
            field: Some(name),
            ..Corpus::default()
        })
    }

    fn named(&mut self, name: &str) -> Option<(String, Vec<String>)> {
        self.take(|own| own == name).or_else(|| self.take(|own| folded(own) == folded(name)))
    }

    fn longest(&mut self) -> Option<(String, Vec<String>)> {
        let bytes = |cells: &[(usize, String)]| cells.iter().map(|(_, text)| text.len()).sum::<usize>();
        let name = self.fields.iter().max_by_key(|(_, cells)| bytes(cells))?.0.clone();
        self.named(&name)
    }

    /// Removes the first field with such a name, and gives that name and every row's text.
    fn take(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<(String, Vec<String>)> {
        let (name, cells) = self.fields.remove(self.fields.iter().position(|(name, _)| is_wanted(name))?);
        let mut texts = vec![String::new(); self.len];
        cells.into_iter().for_each(|(row, text)| texts[row] = text);
        Some((name, texts))
    }
}
