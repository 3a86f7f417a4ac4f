//! The `[data]` keys that only some kinds of file can honour.

use super::bytes::{Format, TableFormat};
use super::in_memory::Content;
use super::{Request, fault};
use crate::Result;
use crate::data::{DataKind, DataSettings};

/// Refuses a key that none of a run's `files` honours. Later data inherits the keys of training and may come in
/// another format, so for that it gives a note.
pub fn check_keys(settings: &DataSettings, files: &[(Request, DataKind)], is_later: bool) -> Result<Vec<String>> {
    let mut formats = Vec::new();
    for &(file, kind) in files {
        formats.extend(match (file.content(), file.format()?) {
            (Some(Content::Table(_)), _) => Some(TableFormat::Parquet),
            (None, Format::Table) => Some(TableFormat::of(file.path)?),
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
    let of_kinds = keys_of_kinds(settings).into_iter().map(|(key, is_set, (kinds, name))| {
        (key, is_set && !is_later && !files.iter().any(|(_, kind)| kinds.contains(kind)), name)
    });
    let mut idle = keys.into_iter().chain(of_kinds).filter(|&(_, is_idle, _)| is_idle).peekable();
    match (idle.peek(), files.first()) {
        (Some((key, _, kinds)), Some((file, _))) if !is_later => {
            Err(fault(file.path, format_args!("`data.{key}` is for {kinds}, and would have no effect here")))
        }
        _ => Ok(idle.map(|(key, _, kinds)| format!("`data.{key}` is for {kinds}, and has no effect here.")).collect()),
    }
}

/// Some kinds of data, and their name in a message.
type Kinds = (&'static [DataKind], &'static str);

/// Each key that settles how training data of some kinds is read, and whether it is set.
fn keys_of_kinds(settings: &DataSettings) -> Vec<(&'static str, bool, Kinds)> {
    use DataKind::{Array, Images, Table, Text};
    let (images, text): (Kinds, Kinds) = ((&[Images], "image files"), (&[Text], "text"));
    let columns: Kinds = (&[Table, Text], "tables");
    let is_named = |column: &Option<String>| column.as_ref().is_some_and(|name| !name.is_empty());
    vec![
        ("array", settings.array.is_some(), (&[Array], "archives of arrays")),
        ("layout", settings.layout.is_some(), (&[Array, Table], "arrays and tables")),
        ("skip_unreadable", settings.skip_unreadable == Some(true), (&[Images, Text], "images and documents")),
        ("size", settings.size.is_some(), images),
        ("channels", settings.channels.is_some(), images),
        ("patch", settings.patch.is_some(), images),
        ("patches_per_image", settings.patches_per_image.is_some(), images),
        ("background", settings.background.is_some(), images),
        ("time", is_named(&settings.time), (&[Table], "tables")),
        ("id", is_named(&settings.id), columns),
        ("label", is_named(&settings.label), columns),
        ("ignore", !settings.ignore.is_empty(), columns),
        ("categorical", !settings.categorical.is_empty(), columns),
        ("numeric", !settings.numeric.is_empty(), columns),
        ("missing", !settings.missing.is_empty(), columns),
        ("default_missing", settings.default_missing.is_some(), columns),
        ("dates", settings.dates.is_some(), (&[Table], "tables")),
        ("header", settings.header.is_some(), columns),
        ("skip_lines", settings.skip_lines.is_some(), columns),
        ("delimiter", settings.delimiter.is_some(), columns),
        ("decimal", settings.decimal.is_some(), columns),
        ("text", settings.text.is_some(), text),
        ("documents", settings.documents.is_some(), text),
        ("words", settings.words.is_some(), text),
        ("stop_words", settings.stop_words.is_some(), text),
        ("weighting", settings.weighting.is_some(), text),
        ("unit", settings.unit.is_some(), text),
        ("window", settings.window.is_some(), text),
    ]
}
