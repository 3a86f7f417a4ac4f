//! A table file as rows of text cells.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::{Table, delimited};
use crate::Result;
use crate::data::DataSettings;
use crate::data::read::bytes::TableFormat;
use crate::data::read::{fault, limits};

/// How many rows decide the delimiter and the header.
pub const SAMPLE_ROWS: usize = 200;

/// The trimmed cells of every row that has any text.
pub struct Grid {
    text: String,
    /// Cell `i` lies between `bounds[i]` and `bounds[i + 1]`.
    bounds: Vec<u32>,
    /// The cells that the file holds as fractions, in order. Their point is a decimal point.
    typed: Vec<u32>,
    /// The first cell of the row that is being added.
    open: u32,
    pub rows: Vec<Row>,
    pub format: TableFormat,
    pub delimiter: Option<u8>,
    /// Whether the last row's first cell is quoted, as R quotes the names of rows.
    pub quotes_names: bool,
    /// The table that has the cells instead, if it is in memory.
    table: Option<Arc<Table>>,
}

#[derive(Clone)]
pub struct Row {
    cells: Range<u32>,
    /// Counts the empty cells after `cells` too, which a workbook does not hold.
    width: u32,
    /// Counted from 1, as editors do.
    pub line: u32,
}

impl Row {
    pub fn width(&self) -> usize {
        self.width as usize
    }
}

impl Grid {
    pub fn read(path: &Path, settings: &DataSettings) -> Result<Self> {
        let grid = match TableFormat::of(path)? {
            TableFormat::Text => delimited::read(path, settings),
            #[cfg(feature = "workbooks")]
            TableFormat::Workbook => super::workbook::read(path, settings),
            #[cfg(not(feature = "workbooks"))]
            TableFormat::Workbook => {
                Err(fault(path, "this is a workbook, and reading it needs the feature `workbooks`"))
            }
            #[cfg(feature = "parquet")]
            TableFormat::Parquet => super::parquet::read(path),
            #[cfg(not(feature = "parquet"))]
            TableFormat::Parquet => Err(fault(path, "this is Parquet, and reading it needs the feature `parquet`")),
        }?;
        let widest = grid.rows.iter().map(Row::width).max().ok_or_else(|| fault(path, "the table has no rows"))?;
        limits::check(path, "columns", widest as u64, limits::TABLE_COLUMNS)?;
        Ok(grid)
    }

    pub fn new(format: TableFormat) -> Self {
        let (text, typed, rows) = Default::default();
        Self { text, bounds: vec![0], typed, open: 0, rows, format, delimiter: None, quotes_names: false, table: None }
    }

    /// The body of a table in memory, which is typed as a Parquet file is.
    pub fn of(path: &Path, table: &Arc<Table>) -> Result<Self> {
        let (rows, width) = (table.rows(), table.names().len());
        if rows == 0 {
            return Err(fault(path, "it has no rows"));
        }
        limits::check(path, "columns", width as u64, limits::TABLE_COLUMNS)?;
        limits::check(path, "cells", limits::product(&[rows, width]), limits::LOADED_VALUES)?;
        let rows = (2..).take(rows).map(|line| Row { cells: 0..0, width: width as u32, line }).collect();
        Ok(Self { rows, table: Some(table.clone()), ..Self::new(TableFormat::Parquet) })
    }

    /// A column that is held as numbers, with NaN for an empty cell.
    pub fn numbers(&self, column: usize) -> Option<&[f64]> {
        self.table.as_ref()?.numbers(column)
    }

    /// Adds a cell to the row that [`end_row`](Self::end_row) completes.
    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell.trim());
        self.bounds.push(self.text.len() as u32);
    }

    pub fn end_row(&mut self, line: usize) {
        let cells = self.open..self.bounds.len() as u32 - 1;
        self.open = cells.end;
        self.rows.push(Row { width: cells.len() as u32, cells, line: line as u32 });
    }

    /// A cell; empty beyond the row's end.
    pub fn cell(&self, row: &Row, column: usize) -> &str {
        if let Some(table) = &self.table {
            return table.cell(row.line as usize - 2, column);
        }
        let index = row.cells.start as usize + column;
        if column < row.cells.len() {
            &self.text[self.bounds[index] as usize..self.bounds[index + 1] as usize]
        } else {
            ""
        }
    }

    /// Whether the file holds the cell as a fraction, so that its point leaves no doubt.
    pub fn is_typed(&self, row: &Row, column: usize) -> bool {
        self.numbers(column).is_some()
            || column < row.cells.len() && self.typed.binary_search(&(row.cells.start + column as u32)).is_ok()
    }

    pub fn cells<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a str> + Clone {
        (0..row.width()).map(move |column| self.cell(row, column))
    }

    /// The row's width without the empty cells at its end.
    pub fn reach(&self, row: &Row) -> usize {
        (0..row.cells.len()).rfind(|&column| !self.cell(row, column).is_empty()).map_or(0, |column| column + 1)
    }

    /// The commonest width among the first rows, after how many have it.
    pub fn usual_width(&self) -> (usize, usize) {
        let mut counts = BTreeMap::new();
        self.rows.iter().take(SAMPLE_ROWS).for_each(|row| *counts.entry(row.width()).or_insert(0) += 1);
        counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
    }

    #[cfg(feature = "report")]
    pub fn is_ascii(&self) -> bool {
        self.text.is_ascii() && self.table.is_none()
    }

    /// Where a row is, for a message. Parquet has no lines.
    pub fn place(&self, row: &Row) -> String {
        match self.format {
            TableFormat::Parquet => format!("row {}", row.line.saturating_sub(2)),
            _ => format!("line {}", row.line),
        }
    }
}

#[cfg(any(feature = "parquet", feature = "workbooks"))]
impl Grid {
    /// Adds a cell that the file holds as a number. NaN is an empty cell.
    pub fn push_number(&mut self, number: impl ToString) {
        let text = number.to_string();
        if text.contains('.') {
            self.typed.push(self.bounds.len() as u32 - 1);
        }
        self.push(if text == "NaN" { "" } else { &text });
    }

    /// Adds a date, with its time unless that is midnight.
    pub fn push_date(&mut self, moment: Option<chrono::NaiveDateTime>) {
        let text = moment.map_or_else(String::new, |moment| moment.to_string());
        self.push(text.trim_end_matches(" 00:00:00"));
    }

    /// Holds the table to the limit that it would have as a CSV file.
    pub fn check_size(&self, path: &Path) -> Result<()> {
        limits::check(path, "or more bytes of text", (self.text.len() + self.bounds.len()) as u64, limits::TEXT_BYTES)
    }
}

#[cfg(feature = "workbooks")]
impl Grid {
    /// Gives all rows one width, without the empty columns to the left of the table.
    pub fn square(&mut self) {
        let margin = self.rows.iter().filter_map(|row| self.cells(row).position(|cell| !cell.is_empty())).min();
        let (margin, widest) = (margin.unwrap_or(0) as u32, self.rows.iter().map(|row| row.width).max().unwrap_or(0));
        for row in &mut self.rows {
            (row.cells.start, row.width) = (row.cells.end.min(row.cells.start + margin), widest - margin);
        }
    }
}
