//! CSV, TSV and other text with a delimiter between its cells.

use std::path::Path;

use unicode_segmentation::UnicodeSegmentation;

use super::FORMULA_STARTS;
use super::grid::{Grid, Row, SAMPLE_ROWS};
use super::number::is_number;
use crate::Result;
use crate::data::DataSettings;
use crate::data::read::bytes::{self, TableFormat};
use crate::data::read::fault;

/// How lines fall into cells.
#[derive(Clone, Copy)]
struct Dialect {
    delimiter: u8,
    has_quoting: bool,
    /// Whether a run of delimiters counts as one, as in aligned columns.
    is_aligned: bool,
}

impl Dialect {
    fn new(delimiter: u8) -> Self {
        Self { delimiter, has_quoting: true, is_aligned: delimiter == b' ' }
    }

    fn sample(self, body: &str) -> Grid {
        self.split(body, 0, SAMPLE_ROWS)
    }

    fn split(self, body: &str, skipped: usize, most_rows: usize) -> Grid {
        let mut grid = Grid::new(TableFormat::Text);
        grid.delimiter = Some(self.delimiter);
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).quoting(self.has_quoting).delimiter(self.delimiter);
        let (mut reader, mut record) = (builder.from_reader(body.as_bytes()), csv::StringRecord::new());
        // Valid text in memory, split at an ASCII byte into rows of any length, gives no errors.
        while grid.rows.len() < most_rows && reader.read_record(&mut record).unwrap_or(false) {
            if record.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            // `numpy.savetxt` puts `# ` before a header.
            let is_gap = |at: usize, cell: &str| self.is_aligned && (cell.is_empty() || (at, cell) == (0, "#"));
            for (_, cell) in record.iter().map(str::trim).enumerate().filter(|&(at, cell)| !is_gap(at, cell)) {
                // After a space, the reader leaves a cell's quotes on it.
                let cell = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell);
                grid.push(cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell));
            }
            // A record's position is that of the empty lines before it.
            let (start, line) = record.position().map_or((0, 1), |at| (at.byte() as usize, at.line() as usize));
            let blank = body.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count();
            grid.quotes_names = body.as_bytes().get(start + blank) == Some(&b'"');
            grid.end_row(skipped + line + blank);
        }
        grid
    }
}

pub fn read(path: &Path, settings: &DataSettings) -> Result<Grid> {
    let text = bytes::text(path, settings)?;
    if text.starts_with("{\"") || text.starts_with("[{") {
        return Err(fault(path, "this is JSON, which is read as documents but not as a table; save it as CSV"));
    }
    if infer::text::is_html(text.as_bytes()) || infer::text::is_xml(text.as_bytes()) {
        return Err(fault(path, "this is HTML or XML, which is not read as a table; save it as CSV"));
    }
    let mut skipped = settings.skip_lines.unwrap_or(0);
    let mut body = text.splitn(skipped.saturating_add(1), '\n').nth(skipped).unwrap_or_default();
    let mut delimiter = settings.delimiter.map(|delimiter| delimiter as u8);
    // Excel's own way to state the delimiter.
    if let [b's', b'e', b'p', b'=', stated @ ..0x80, b'\n', ..] = *body.as_bytes() {
        (body, skipped, delimiter) = (&body[6..], skipped + 1, delimiter.or(Some(stated)));
    }
    let dialect = Dialect::new(delimiter.unwrap_or_else(|| likeliest_delimiter(body)));
    let split = |dialect: Dialect| dialect.split(body, skipped, usize::MAX);
    let mut grid = split(dialect);
    let lines = || body.lines().filter(|line| !line.trim().is_empty());
    let counts = || lines().map(|line| line.matches(char::from(dialect.delimiter)).count());
    match dialect.delimiter {
        // Programs write tab-separated text without quoting it, so a quote in it must not swallow the lines below.
        b'\t' if counts().min() == counts().max() && grid.rows.iter().any(|row| has_line_break(&grid, row)) => {
            grid = split(Dialect { has_quoting: false, ..dialect });
        }
        // Between two single spaces lies an empty cell.
        b' ' if !is_even(&grid) && counts().min() == counts().max() => {
            grid = split(Dialect { is_aligned: false, ..dialect });
        }
        _ => {}
    }
    match grid.rows.last() {
        Some(last) if has_line_break(&grid, last) && body.matches('"').count() % 2 == 1 => {
            Err(fault(path, format_args!("a quote opened on line {} is never closed", last.line)))
        }
        _ => Ok(grid),
    }
}

fn has_line_break(grid: &Grid, row: &Row) -> bool {
    grid.cells(row).any(|cell| cell.contains('\n'))
}

fn is_even(grid: &Grid) -> bool {
    grid.rows.windows(2).all(|pair| pair[0].width() == pair[1].width())
}

/// Whether nearly all lines of `text` have the same several cells. Sentences have commas too, but longer cells.
pub fn has_columns(text: &str) -> bool {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let delimiter = likeliest_delimiter(&text);
    let grid = Dialect::new(delimiter).sample(&text);
    let ((agreeing, width), cells) = (grid.usual_width(), grid.rows.iter().flat_map(|row| grid.cells(row)));
    let is_even = width > 1 && agreeing > 1 && 5 * agreeing >= 4 * grid.rows.len();
    let has_short_cells = || {
        let is_punctuation = text.matches(&format!("{} ", char::from(delimiter))).count() >= agreeing && agreeing < 5;
        let words: usize = cells.clone().map(|cell| cell.split_whitespace().count()).sum();
        words < 2 * cells.clone().count() && !is_punctuation
    };
    is_even
        && match delimiter {
            b'\t' => true,
            b' ' => 2 * cells.clone().filter(|cell| is_number(cell)).count() > cells.clone().count(),
            _ => has_short_cells(),
        }
}

/// The delimiter that gives most rows one width. The comma loses a tie, since it may be the decimal mark.
fn likeliest_delimiter(body: &str) -> u8 {
    let agreement = |delimiter| match Dialect::new(delimiter).sample(body).usual_width() {
        (count, 2..) => Some((count, delimiter)),
        _ => None,
    };
    let best = b",|;\t".iter().copied().filter_map(agreement).max_by_key(|&(count, _)| count);
    // Words have spaces between them too, so spaces part only rows with numbers.
    let spaced = Dialect::new(b' ').sample(body);
    let cells = Vec::from_iter(spaced.rows.last().into_iter().flat_map(|last| spaced.cells(last)));
    let numbers = cells.iter().filter(|cell| is_number(cell) && !cell.ends_with(',') && !cell.starts_with(',')).count();
    let (agreeing, width) = spaced.usual_width();
    let are_all_numbers = numbers > 1 && numbers == cells.len();
    let has_numbers = width > 1 && 4 * numbers >= width && spaced.rows.len() - agreeing <= usize::from(numbers > 1);
    match best {
        None if are_all_numbers || has_numbers => b' ',
        Some((count, b',')) if are_all_numbers && agreeing >= count && cells.iter().all(|cell| cell.contains(',')) => {
            b' '
        }
        best => best.map_or(b',', |(_, delimiter)| delimiter),
    }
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
