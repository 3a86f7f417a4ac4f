//! What each column of a table is for.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Column;

/// A column, and what it is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ColumnRole {
    /// Its name in the header, or `column_1` and so on.
    pub name: String,
    /// What it is for.
    #[serde(flatten)]
    pub role: Role,
}

/// What a column is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The model sees it as one value.
    Number,
    /// The model sees one value for each category.
    Category {
        /// How many there are.
        categories: usize,
    },
    /// It holds the documents of a corpus.
    Text,
    /// It names each row.
    RowName,
    /// It holds each row's class, which the model does not see.
    Label,
    /// It holds dates or times.
    Date {
        /// Whether it also names each row.
        names_rows: bool,
        /// Whether the model sees its hour, or the time between it and another date.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_seen: bool,
    },
    /// It is not used.
    LeftOut {
        /// Why.
        reason: Reason,
    },
}

/// Why the model does not see a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// All its cells are missing.
    Empty,
    /// `data.ignore` names it.
    Ignored,
    /// It holds dates or times.
    Date,
    /// Its texts seldom repeat.
    FreeText,
    /// Its numbers or codes stand for things, and seldom repeat.
    Identifier,
    /// Its values repeat, but are too many for one value each.
    ManyCategories,
    /// Training did not have it, or did not record why it was left out.
    #[default]
    #[serde(other)]
    Unused,
}

impl Role {
    /// The role of a column that may be a `feature`, the id, the label, or left out for a `reason`.
    pub(super) fn of(feature: Option<&Column>, is_id: bool, is_label: bool, reason: Option<Reason>) -> Self {
        match feature.map(|column| column.categories.len()) {
            Some(0) => Self::Number,
            Some(categories) => Self::Category { categories },
            None if is_label => Self::Label,
            None if reason == Some(Reason::Date) => Self::Date { names_rows: is_id, is_seen: false },
            None if is_id => Self::RowName,
            None => Self::LeftOut { reason: reason.unwrap_or_default() },
        }
    }

    /// The same, for a date of which the model may see something.
    pub(super) fn seen_if(self, is_seen: bool) -> Self {
        if let Self::Date { names_rows, .. } = self { Self::Date { names_rows, is_seen } } else { self }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number => f.write_str("number"),
            Self::Category { categories } => write!(f, "category ({categories})"),
            Self::Text => f.write_str("text"),
            Self::RowName => f.write_str("row name"),
            Self::Label => f.write_str("label"),
            Self::Date { names_rows: true, is_seen: false } => f.write_str("date, which names the rows"),
            Self::Date { names_rows: true, .. } => f.write_str("date, which names the rows and gives hours or gaps"),
            Self::Date { is_seen: true, .. } => f.write_str("date, which gives hours or gaps"),
            Self::Date { .. } => f.write_str("date, left out"),
            Self::LeftOut { reason } => write!(f, "left out as {reason}"),
        }
    }
}

/// Completes "left out as".
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "empty",
            Self::Ignored => "`data.ignore` asks",
            Self::Date => "dates or times",
            Self::FreeText => "free text, unless named in `data.categorical` or `data.text`",
            Self::Identifier => "identifiers, unless named in `data.categorical` or `data.numeric`",
            Self::ManyCategories => "too many categories, unless named in `data.categorical`",
            Self::Unused => "not used by the model",
        })
    }
}
