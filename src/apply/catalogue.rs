//! What an index knows of its rows besides their codes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::data::{DataSettings, Labels};
use crate::{Error, Result};

/// The rows that were added to an [`Index`](super::Index) together. Index files hold this as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entries {
    /// Each row's file name or id.
    pub names: Option<Vec<String>>,
    /// The start of each document.
    pub snippets: Option<Vec<String>>,
    /// Each row's class.
    pub labels: Option<Labels>,
    /// The rows that are never hits, such as documents with none of the model's words.
    pub hidden: BTreeSet<usize>,
    /// The file or folder that they were read from. [`Index::save`](super::Index) stores it relative to the index.
    pub source: Option<PathBuf>,
    /// How it was read.
    pub settings: DataSettings,
    /// The [`fingerprint`](crate::data::fingerprint) of its examples.
    pub fingerprint: u64,
}

/// What is known of one row.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its file name or id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The name of its class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The start of its document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
}

impl Entries {
    /// What is known of the one at `row` among these.
    pub fn entry(&self, row: usize) -> Entry {
        let text = |texts: &Option<Vec<String>>| texts.as_ref()?.get(row).cloned();
        let label = self.labels.as_ref().and_then(|labels| labels.name(row)).map(String::from);
        Entry { name: text(&self.names), label, snippet: text(&self.snippets) }
    }

    pub(super) fn check(&self, rows: usize) -> Result<()> {
        let texts = [&self.names, &self.snippets].into_iter().flatten().map(Vec::len);
        match texts.chain(self.labels.iter().map(|labels| labels.classes.len())).find(|&len| len != rows) {
            Some(len) => Err(Error::Data(format!("there are {len} names, snippets or labels for {rows} rows"))),
            None => Ok(()),
        }
    }
}
