//! The `[data]` keys that only some kinds of file can honour.

use std::path::Path;

use super::bytes::{Format, TableFormat};
use super::fault;
use crate::Result;
use crate::data::{DataKind, DataSettings};

/// Refuses a key that none of a run's `files` honours. Later data inherits the keys of training and may come in
/// another format, so for that it gives a note.
pub fn check_keys(settings: &DataSettings, files: &[(&Path, DataKind)], is_later: bool) -> Result<Vec<String>> {
    let mut formats = Vec::new();
    for &(path, kind) in files {
        formats.extend(match Format::of(path)? {
            Format::Table => Some(TableFormat::of(path)?),
            _ => (kind == DataKind::Text).then_some(TableFormat::Text),
        });
    }
    let lack = |format| !formats.contains(&format);
    let are_typed = !formats.is_empty() && lack(TableFormat::Text);
    let are_parquet = are_typed && lack(TableFormat::Workbook);
    let has_numbers = files.iter().any(|(_, kind)| matches!(kind, DataKind::Array | DataKind::Table));
    let keys = [
        (
            "white",
            settings.white.is_some() && !(is_later && has_numbers),
            "arrays and tables that a trained model reads",
        ),
        ("sheet", settings.sheet.is_some() && lack(TableFormat::Workbook), "workbooks"),
        ("encoding", settings.encoding.is_some() && lack(TableFormat::Text), "text files"),
        ("delimiter", settings.delimiter.is_some() && are_typed, "text files"),
        ("skip_lines", settings.skip_lines.is_some_and(|lines| lines > 0) && are_parquet, "text files and workbooks"),
        ("header", settings.header == Some(false) && are_parquet, "text files and workbooks"),
    ];
    let mut idle = keys.into_iter().filter(|&(_, is_idle, _)| is_idle).peekable();
    match (idle.peek(), files.first()) {
        (Some((key, _, kinds)), Some((path, _))) if !is_later => {
            Err(fault(path, format_args!("`data.{key}` is for {kinds}, and would have no effect here")))
        }
        _ => Ok(idle.map(|(key, _, kinds)| format!("`data.{key}` is for {kinds}, and has no effect here.")).collect()),
    }
}
