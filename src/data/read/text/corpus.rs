//! The forms in which documents come: folders, lines, JSON and tables.

use std::io::Read;

use serde_json::Value;

use super::records::{Records, is_role_name};
use crate::Result;
use crate::data::read::bytes::{self, Format, TableFormat, unreadable};
use crate::data::read::in_memory::Content;
use crate::data::read::listing::{DOCUMENTS, IMAGES, Listing, Origins, Unreadable};
use crate::data::read::{Request, fault, limits, table};
use crate::data::{ColumnRole, Documents, Labels};

/// So much of a file's start decides its form.
const SAMPLE_BYTES: u64 = 1 << 16;
/// A folder of images may hold a caption for each, and a folder of documents a logo.
const DOCUMENTS_PER_IMAGE: usize = 10;

/// Documents, with what is known of them.
#[derive(Default)]
pub struct Corpus {
    pub texts: Vec<String>,
    pub names: Option<Vec<String>>,
    pub labels: Option<Labels>,
    pub headings: [Option<String>; 2],
    pub notes: Vec<String>,
    pub columns: Vec<ColumnRole>,
    /// How later plain text files are to be read.
    pub documents: Documents,
    /// The column or field that the texts are from.
    pub field: Option<String>,
    /// Which of a folder's files the texts are.
    pub origins: Option<Origins>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Folder,
    Plain,
    Json,
    Table,
}

impl Form {
    /// The form of the text that `request` names, if it is text.
    pub fn of(request: Request) -> Result<Option<Self>> {
        let Request { path, settings, stored, .. } = request;
        let is_wanted = stored.map_or(settings.asks_for_text(), |stored| stored.vocabulary.is_some());
        let is_for_table = stored.is_some_and(|stored| stored.table.is_some());
        match request.content() {
            Some(Content::Texts(_)) => return Ok(Some(Self::Plain)),
            Some(Content::Table(_)) => return Ok((is_wanted && !is_for_table).then_some(Self::Table)),
            Some(Content::Array(..)) => return Ok(None),
            None => {}
        }
        if path.is_dir() {
            let (documents, images) = (Listing::all(path, &DOCUMENTS)?, Listing::all(path, &IMAGES)?);
            let least =
                if is_wanted { 0 } else { DOCUMENTS_PER_IMAGE * (images.files.len() + images.foreign_images()) };
            return Ok((documents.files.len() > least).then_some(Self::Folder));
        }
        if Format::of(path)? != Format::Table || is_for_table {
            return Ok(None);
        }
        let mut start = Vec::new();
        bytes::decoded(path, settings)?.reader.take(SAMPLE_BYTES).read_to_end(&mut start).map_err(unreadable(path))?;
        let start = String::from_utf8_lossy(&start);
        let extension = bytes::extension(path);
        let takes_files =
            stored.and_then(|it| it.vocabulary.as_ref()).is_some_and(|it| it.documents == Documents::Files);
        Ok(match extension.as_str() {
            _ if TableFormat::of(path)? != TableFormat::Text => is_wanted.then_some(Self::Table),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "csv" | "tsv" => is_wanted.then_some(Self::Table),
            _ if start.trim_start().starts_with("{\"") => Some(Self::Json),
            _ if settings.documents.is_some() || takes_files => Some(Self::Plain),
            _ if settings.asks_for_table() || table::has_columns(&start) => is_wanted.then_some(Self::Table),
            _ => (is_wanted || table::is_prose(&start)).then_some(Self::Plain),
        })
    }

    pub fn read(self, request: Request) -> Result<Corpus> {
        match self {
            Self::Folder => folder(request),
            Self::Plain => plain(request),
            Self::Json => json(request),
            Self::Table => cells(request),
        }
    }
}

fn folder(request: Request) -> Result<Corpus> {
    if request.settings.documents == Some(Documents::Lines) {
        return Err(fault(request.path, "each file of a folder is one document; for its lines, name the file itself"));
    }
    let (listing, mut unreadable) =
        (Listing::all(request.path, &DOCUMENTS)?, Unreadable::new(request.path, request.settings));
    let (mut texts, mut files, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (index, file) in listing.files.iter().enumerate() {
        if let Some(text) = unreadable.sift(index, file, bytes::text(&file.path, request.settings))? {
            bytes += text.len() as u64;
            limits::check(request.path, "bytes of text", bytes, limits::TEXT_BYTES)?;
            texts.push(text);
            files.push(index);
        }
        (request.progress)(index + 1, listing.files.len());
    }
    let origins = Origins { listed: listing.files.len(), files };
    unreadable.check(origins.listed)?;
    let (labels, notes) = (listing.labels(&origins, request.classes), [listing.notes(), unreadable.notes()].concat());
    let names = Some(origins.select(&listing.files).into_iter().map(|file| file.name).collect());
    Ok(Corpus { texts, names, labels, notes, origins: Some(origins), documents: Documents::Files, ..Corpus::default() })
}

fn plain(request: Request) -> Result<Corpus> {
    if let Some(Content::Texts(texts)) = request.content() {
        return Ok(Corpus { texts: texts.to_vec(), ..Corpus::default() });
    }
    let stored = request.stored.and_then(|stored| stored.vocabulary.as_ref()).map(|known| known.documents);
    let (text, documents) = (bytes::text(request.path, request.settings)?, request.settings.documents.or(stored));
    if documents == Some(Documents::Files) {
        let name = request.path.file_name().unwrap_or_default().to_string_lossy().into();
        return Ok(Corpus {
            texts: vec![text],
            names: Some(vec![name]),
            documents: Documents::Files,
            ..Corpus::default()
        });
    }
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let (names, texts) = lines.map(|(number, line): (u64, _)| (format!("line {number}"), line.to_owned())).unzip();
    Ok(Corpus { texts, names: Some(names), notes: vec!["Each line is a document.".into()], ..Corpus::default() })
}

fn cells(request: Request) -> Result<Corpus> {
    let mut records = Records::default();
    records.notes = table::for_each_row(request, |cells| records.push(cells.map(|(name, cell)| (name, cell.into()))))?;
    records.into_corpus(request)
}

/// Objects or strings, one after another or in a list; or one object of names and their texts.
fn json(request: Request) -> Result<Corpus> {
    let (text, mut items) = (bytes::text(request.path, request.settings)?, Vec::new());
    for value in serde_json::Deserializer::from_str(&text).into_iter() {
        match value.map_err(|cause| fault(request.path, format_args!("this is not valid JSON: {cause}")))? {
            Value::Array(list) => items.extend(list),
            single => items.push(single),
        }
    }
    let mut records = Records::default();
    for (row, item) in items.iter().enumerate() {
        match item {
            Value::Object(fields) if items.len() == 1 && !fields.keys().any(|name| is_role_name(name, request)) => {
                fields.iter().for_each(|(name, text)| records.push([("id", name.clone()), ("text", flattened(text))]));
            }
            Value::Object(fields) => records.push(fields.iter().map(|(name, value)| (name.as_str(), flattened(value)))),
            Value::String(text) => records.push([("text", text.clone())]),
            _ => return Err(fault(request.path, format_args!("row {row} is no object or string"))),
        }
    }
    records.into_corpus(request)
}

/// All the text in `value`, such as a list of paragraphs.
fn flattened(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(flattened)).join("\n"),
        Value::Object(fields) => Vec::from_iter(fields.values().map(flattened)).join("\n"),
        scalar => scalar.to_string(),
    }
}
