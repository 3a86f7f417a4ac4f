//! A table file as rows of text cells.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use unicode_segmentation::UnicodeSegmentation;

use super::FORMULA_STARTS;
use crate::Result;
use crate::data::DataSettings;
use crate::data::read::{bytes, fault, limits};

/// How many rows decide the delimiter and the header.
pub const SAMPLE_ROWS: usize = 200;

/// The trimmed cells of every row that has any text.
pub struct Grid {
    text: String,
    /// Cell `i` lies between `bounds[i]` and `bounds[i + 1]`.
    bounds: Vec<u32>,
    pub rows: Vec<Row>,
    pub delimiter: u8,
}

#[derive(Clone)]
pub struct Row {
    cells: Range<u32>,
    /// Counted from 1, as editors do.
    pub line: u32,
}

impl Row {
    pub fn width(&self) -> usize {
        self.cells.len()
    }
}

impl Grid {
    pub fn read(path: &Path, settings: &DataSettings) -> Result<Self> {
        let text = bytes::text(path, "\"CSV UTF-8\"")?;
        if text.starts_with("{\"") || text.starts_with("[{") {
            return Err(fault(path, "this is JSON, and tables are read as CSV or TSV"));
        }
        let mut skipped = settings.skip_lines.unwrap_or(0);
        let mut body = text.splitn(skipped.saturating_add(1), '\n').nth(skipped).unwrap_or_default();
        let mut delimiter = settings.delimiter.map(|delimiter| delimiter as u8);
        // Excel's own way to state the delimiter.
        if let [b's', b'e', b'p', b'=', stated @ ..0x80, b'\n', ..] = *body.as_bytes() {
            (body, skipped, delimiter) = (&body[6..], skipped + 1, delimiter.or(Some(stated)));
        }
        let delimiter = delimiter.unwrap_or_else(|| likeliest_delimiter(body));
        let mut grid = Self::split(body, delimiter, true, skipped, usize::MAX);
        // Programs write tab-separated text without quoting it, so a quote in it must not swallow the lines below.
        let lines = || body.lines().filter(|line| !line.trim().is_empty()).map(|line| line.matches('\t').count());
        let is_unquoted = delimiter == b'\t' && lines().min() == lines().max() && grid.text.contains('\n');
        if is_unquoted {
            grid = Self::split(body, delimiter, false, skipped, usize::MAX);
        }
        let Some(last) = grid.rows.last() else { return Err(fault(path, "the table has no rows")) };
        if grid.cells(last).any(|cell| cell.contains('\n')) && body.matches('"').count() % 2 == 1 {
            return Err(fault(path, format_args!("a quote opened on line {} is never closed", last.line)));
        }
        let widest = grid.rows.iter().map(Row::width).max().unwrap_or(0);
        limits::check(path, "columns", widest as u64, limits::TABLE_COLUMNS)?;
        Ok(grid)
    }

    fn split(body: &str, delimiter: u8, has_quoting: bool, skipped: usize, most_rows: usize) -> Self {
        let mut grid = Self { text: String::new(), bounds: vec![0], rows: Vec::new(), delimiter };
        let mut builder = csv::ReaderBuilder::new();
        let mut reader = builder
            .has_headers(false)
            .flexible(true)
            .quoting(has_quoting)
            .delimiter(delimiter)
            .from_reader(body.as_bytes());
        let mut record = csv::StringRecord::new();
        // Valid text in memory, split at an ASCII byte into rows of any length, gives no errors.
        while grid.rows.len() < most_rows && reader.read_record(&mut record).unwrap_or(false) {
            if record.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            let first = grid.bounds.len() as u32 - 1;
            for cell in record.iter().map(str::trim) {
                // After a space, the reader leaves a cell's quotes on it.
                let cell = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell);
                let unguarded = cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS));
                grid.text.push_str(unguarded.unwrap_or(cell));
                grid.bounds.push(grid.text.len() as u32);
            }
            // A record's position is that of the empty lines before it.
            let (start, line) = record.position().map_or((0, 1), |at| (at.byte() as usize, at.line() as usize));
            let blank = body.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count();
            grid.rows.push(Row { cells: first..grid.bounds.len() as u32 - 1, line: (skipped + line + blank) as u32 });
        }
        grid
    }

    /// A cell; empty beyond the row's end.
    pub fn cell(&self, row: &Row, column: usize) -> &str {
        let index = row.cells.start as usize + column;
        if column < row.width() { &self.text[self.bounds[index] as usize..self.bounds[index + 1] as usize] } else { "" }
    }

    pub fn cells<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a str> + Clone {
        (0..row.width()).map(move |column| self.cell(row, column))
    }

    /// The row's width without the empty cells at its end.
    pub fn reach(&self, row: &Row) -> usize {
        (0..row.width()).rfind(|&column| !self.cell(row, column).is_empty()).map_or(0, |column| column + 1)
    }

    /// The commonest width among the first rows, after how many have it.
    pub fn usual_width(&self) -> (usize, usize) {
        let mut counts = BTreeMap::new();
        self.rows.iter().take(SAMPLE_ROWS).for_each(|row| *counts.entry(row.width()).or_insert(0) += 1);
        counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
    }
}

/// Whether nearly all lines of `text` have the same several cells. Sentences have commas too, but longer cells.
pub fn has_columns(text: &str) -> bool {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let grid = Grid::split(&text, likeliest_delimiter(&text), true, 0, SAMPLE_ROWS);
    let ((agreeing, width), cells) = (grid.usual_width(), grid.rows.iter().flat_map(|row| grid.cells(row)));
    let has_short_cells = cells.clone().map(|cell| cell.split_whitespace().count()).sum::<usize>() < 2 * cells.count();
    let is_punctuation = text.matches(&format!("{} ", char::from(grid.delimiter))).count() >= agreeing && agreeing < 5;
    let is_even = width > 1 && agreeing > 1 && 5 * agreeing >= 4 * grid.rows.len();
    is_even && (grid.delimiter == b'\t' || (has_short_cells && !is_punctuation))
}

/// The delimiter that gives most rows one width. The comma loses a tie, since it may be the decimal mark.
fn likeliest_delimiter(body: &str) -> u8 {
    let agreement = |delimiter| match Grid::split(body, delimiter, true, 0, SAMPLE_ROWS).usual_width() {
        (count, 2..) => Some((count, delimiter)),
        _ => None,
    };
    let best = b",|;\t".iter().copied().filter_map(agreement).max_by_key(|&(count, _)| count);
    // `numpy.savetxt` puts spaces between numbers.
    let last = body.trim_end().lines().next_back().unwrap_or_default();
    let spaced = last.contains(' ') && last.split(' ').all(|cell| cell.parse::<f64>().is_ok());
    best.map_or(if spaced { b' ' } else { b',' }, |(_, delimiter)| delimiter)
}

/// Whether most lines have several words, and more letters than anything else.
pub fn is_prose(text: &str) -> bool {
    let lines = Vec::from_iter(text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()));
    let is_sentence = |line: &&&str| {
        line.unicode_words().nth(1).is_some()
            && 2 * line.chars().filter(|&letter| letter.is_alphabetic() || letter == ' ').count() > line.chars().count()
    };
    2 * lines.iter().filter(is_sentence).count() > lines.len() && !text.contains('\0')
}
