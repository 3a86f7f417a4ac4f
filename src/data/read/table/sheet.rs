//! Telling a table's title, header and body apart.

use std::collections::{HashMap, HashSet};

use super::grid::{Grid, Row, SAMPLE_ROWS};
use super::names::is_id_name;
use super::number::{Missing, is_number, parse};
use super::spelling::folded;
use crate::Result;
use crate::data::read::bytes::TableFormat;
use crate::data::read::in_memory::Content;
use crate::data::read::{Request, fault, quoted};
use crate::data::{Column, Schema};

/// The body of a table, and its columns' names.
pub struct Sheet {
    /// Its rows are the body's.
    pub grid: Grid,
    pub names: Vec<String>,
    /// Where each name is, and each folded name that one column alone has.
    places: [HashMap<String, Option<usize>>; 2],
    /// Pairs of columns that have one name in the file.
    pub twins: Vec<(usize, usize)>,
    pub has_header: bool,
    pub missing: Missing,
    /// For each column, the customary marks of a missing value that are categories there.
    literal: Vec<HashSet<String>>,
    pub notes: Vec<String>,
}

/// The name of a column that has none.
pub fn numbered(column: usize) -> String {
    format!("column_{}", column + 1)
}

impl Sheet {
    pub fn read(request: Request, schema: Option<&Schema>) -> Result<Self> {
        let Request { path, settings, .. } = request;
        let missing = Missing {
            has_defaults: settings.default_missing != Some(false) && schema.is_none_or(|old| !old.no_default_missing),
            further: settings.missing.iter().chain(schema.iter().flat_map(|old| &old.missing)).cloned().collect(),
        };
        let table = if let Some(Content::Table(table)) = request.content() { Some(table) } else { None };
        let grid = table.map_or_else(|| Grid::read(path, settings), |table| Grid::of(path, table))?;
        let (names, places, twins, literal, notes) = Default::default();
        let mut sheet = Self { grid, names, places, twins, has_header: true, missing, literal, notes };
        match table {
            Some(table) => {
                let name = |(at, name): (usize, &String)| if name.is_empty() { numbered(at) } else { name.clone() };
                sheet.rename(table.names().iter().enumerate().map(name).collect());
                Ok(sheet)
            }
            None => sheet.with_body_found(request, schema),
        }
    }

    fn with_body_found(self, request: Request, schema: Option<&Schema>) -> Result<Self> {
        let (mut sheet, Request { path, settings, .. }) = (self, request);
        let has_row_names = settings.header != Some(false) && sheet.has_short_header();
        sheet.has_header = has_row_names || sheet.grid.format == TableFormat::Parquet;
        if !sheet.has_header {
            if settings.skip_lines.is_none() {
                sheet.drop_title(request)?;
            }
            sheet.has_header = settings.header.map_or_else(|| sheet.finds_header(request, schema), Ok)?;
        }
        let header = sheet.has_header.then(|| sheet.grid.rows.remove(0));
        if sheet.grid.format != TableFormat::Parquet {
            sheet.drop_rule_and_totals();
        }
        let grid = &sheet.grid;
        if grid.rows.is_empty() {
            return Err(fault(path, "the table has a header but no rows; if that is data, set `data.header = false`"));
        }
        let shift = usize::from(has_row_names);
        let (most, least) = match &header {
            Some(header) => (header.width() + shift, grid.reach(header) + shift),
            None => (grid.usual_width().1, grid.usual_width().1),
        };
        if let Some(row) = grid.rows.iter().find(|row| row.width() < least || grid.reach(row) > most) {
            let (line, width, delimiter) = (row.line, row.width(), char::from(grid.delimiter.unwrap_or(b',')));
            let cause =
                format!("line {line} has {width} cells between {delimiter:?}, but the table has {least} columns");
            return Err(fault(path, format_args!("{cause}; mend it, or set `data.delimiter` or `data.skip_lines`")));
        }
        let width = grid.rows.iter().map(|row| grid.reach(row)).max().unwrap_or(0);
        let name = |column: usize| {
            let cell = header.as_ref().zip(column.checked_sub(shift)).map(|(header, at)| grid.cell(header, at));
            cell.filter(|name| !name.is_empty()).map_or_else(|| numbered(column), str::to_owned)
        };
        let names = (0..if sheet.has_header { width.max(least) } else { most }).map(name).collect();
        sheet.rename(names);
        Ok(sheet)
    }

    /// Gives the columns these `names`. A name that comes again gets a number, as in `length_2`.
    pub fn rename(&mut self, mut names: Vec<String>) {
        let (mut taken, mut seen) = (HashSet::<_>::from_iter(names.clone()), HashMap::new());
        self.twins.clear();
        for (column, name) in names.iter_mut().enumerate() {
            let (first, count) = seen.entry(name.clone()).or_insert((column, 1));
            if *first != column {
                self.twins.push((*first, column));
                while !taken.insert(format!("{name}_{}", *count + 1)) {
                    *count += 1;
                }
                *count += 1;
                *name = format!("{name}_{count}");
            }
        }
        self.places = [str::to_owned as fn(&str) -> String, folded].map(|key| {
            let mut places = HashMap::new();
            for (column, name) in names.iter().enumerate() {
                places.entry(key(name)).and_modify(|place| *place = None).or_insert(Some(column));
            }
            places
        });
        (self.literal, self.names) = (vec![HashSet::new(); names.len()], names);
    }

    /// Reads the column's customary marks of a missing value as texts, where they are `is_category`.
    pub fn take_literally(&mut self, column: usize, is_category: impl Fn(&str) -> bool) {
        let marks = self.column(column).filter(|cell| self.missing.marks(cell) && !self.missing.is_stated(cell));
        let marks = HashSet::<_>::from_iter(marks).into_iter().filter(|mark| is_category(mark));
        self.literal[column] = marks.map(str::to_owned).collect();
    }

    fn is_text(&self, cell: &str) -> bool {
        !self.missing.marks(cell) && !is_number(cell)
    }

    /// Whether the first row names every column but a first one of row names, as R writes a table.
    fn has_short_header(&self) -> bool {
        let grid = &self.grid;
        let [header, first, ..] = &grid.rows[..] else { return false };
        let (mut body, mut names) = (grid.rows[1..].iter(), HashSet::new());
        // Between commas, a bare number may be the whole part of a decimal fraction, and a short row a title.
        let may_be_numbers = grid.quotes_names || grid.delimiter != Some(b',');
        (header.width() > 1 || grid.quotes_names)
            && grid.cells(header).all(|cell| self.is_text(cell))
            && (grid.quotes_names || grid.cells(first).skip(1).any(is_number))
            && body.clone().any(|row| grid.reach(row) > header.width())
            && body.all(|row| {
                let name = grid.cell(row, 0);
                row.width() == header.width() + 1 && (may_be_numbers || !is_number(name)) && names.insert(name)
            })
    }

    /// Drops a row of dashes under the header, and a last row of totals.
    fn drop_rule_and_totals(&mut self) {
        let grid = &mut self.grid;
        let is_rule = |row: &Row| grid.cells(row).all(|cell| cell.chars().all(|it| "-=\u{2014}".contains(it)));
        // One dash in every cell is a row of missing values.
        let is_data = |row: &Row| grid.cells(row).all(|cell| cell.chars().count() == 1);
        if self.has_header && grid.rows.first().is_some_and(|row| is_rule(row) && !is_data(row)) {
            grid.rows.remove(0);
        }
        let is_total = |row: &Row| ["total", "totals", "grand total"].contains(&folded(grid.cell(row, 0)).as_str());
        if grid.rows.last().is_some_and(is_total) && grid.rows.iter().filter(|row| is_total(row)).count() == 1 {
            self.notes.extend(grid.rows.pop().map(|row| format!("The totals on line {} are left out.", row.line)));
        }
    }

    /// Drops the short rows above the first full one, if that one is a header.
    fn drop_title(&mut self, request: Request) -> Result<()> {
        let (grid, (_, usual)) = (&self.grid, self.grid.usual_width());
        let sample = || grid.rows.iter().take(SAMPLE_ROWS);
        let full = sample().filter(|row| row.width() == usual).map(|row| grid.reach(row)).max().unwrap_or(0);
        let first = sample().position(|row| grid.reach(row) >= full).unwrap_or(0);
        let (above, candidate) = (&grid.rows[..first], &grid.rows[first]);
        let Some(top) = above.first() else { return Ok(()) };
        let is_header = !grid.cells(candidate).any(is_number) || request.settings.header == Some(true);
        let lone_text = full > 2 && grid.reach(top) == 1 && self.is_text(grid.cell(top, 0));
        if is_header && request.settings.header != Some(false) {
            self.notes.push(format!("The lines above the header on line {} are passed over.", candidate.line));
            self.grid.rows.drain(..first);
        } else if top.width() < full || lone_text {
            let (line, skip) = (top.line, candidate.line - 1);
            return Err(fault(
                request.path,
                format_args!(
                    "line {line} has fewer cells than the rows below; if it is a title, set `data.skip_lines = {skip}`, \
                     and if the cells are split wrongly, set `data.delimiter`"
                ),
            ));
        }
        Ok(())
    }

    fn finds_header(&self, request: Request, schema: Option<&Schema>) -> Result<bool> {
        let (grid, first) = (&self.grid, &self.grid.rows[0]);
        let below = |column| grid.rows[1..].iter().take(SAMPLE_ROWS).map(move |row| grid.cell(row, column));
        let texts: Vec<usize> = (0..first.width()).filter(|&column| self.is_text(grid.cell(first, column))).collect();
        if let Some(schema) = schema {
            let cells: HashSet<String> = grid.cells(first).map(folded).collect();
            let known = |column: &Column| cells.contains(&folded(&column.name));
            if schema.columns.iter().all(known) || schema.columns.iter().any(|c| known(c) && !is_number(&c.name)) {
                return Ok(true);
            }
        }
        let holds_numbers = |&column: &usize| {
            below(column).filter(|cell| is_number(cell)).count() > below(column).filter(|c| self.is_text(c)).count()
        };
        let numbers: Vec<f64> = grid.cells(first).filter_map(|cell| parse(cell, '.').or(parse(cell, ','))).collect();
        // Years, wavelengths and pandas's default names count up evenly, as data seldom does.
        let step = numbers.get(1).map_or(0.0, |second| second - numbers[0]);
        let is_year = |number: f64| number.fract() == 0.0 && (1800.0..2200.0).contains(&number);
        let years = numbers.iter().copied().all(is_year);
        let year_columns = (0..first.width()).filter(|&column| is_number(grid.cell(first, column)));
        let years_below = || year_columns.flat_map(below).filter_map(|cell| cell.parse().ok()).all(is_year);
        if years && numbers.len() > 2 && numbers.is_sorted_by(|a, b| a < b) && !years_below() {
            return Ok(true);
        }
        let even = step > 0.0 && numbers.windows(2).all(|pair| pair[1] - pair[0] == step);
        let counts_up = even && (numbers.len() > 2 || years);
        let unclear = |detail: String| {
            let cause = format!("line {} may be a header or data{detail}", first.line);
            Err(fault(request.path, format_args!("{cause}; set `data.header` to true or false")))
        };
        if let Some(column) = texts.iter().copied().find(holds_numbers) {
            return if texts.len() > numbers.len() || counts_up || years {
                Ok(true)
            } else {
                unclear(format!(" with {} among its numbers", quoted(grid.cell(first, column))))
            };
        }
        if texts.iter().any(|&column| below(column).any(|cell| cell == grid.cell(first, column))) {
            return Ok(false);
        }
        if numbers.is_empty() {
            return Ok(!texts.is_empty());
        }
        let named_id = texts.iter().any(|&column| is_id_name(grid.cell(first, column)));
        if schema.is_none() && (named_id || counts_up) { unclear(String::new()) } else { Ok(false) }
    }

    /// The body's cells in one column.
    pub fn column(&self, column: usize) -> impl Iterator<Item = &str> {
        self.grid.rows.iter().map(move |row| self.grid.cell(row, column))
    }

    /// The same without the missing ones, each after its row.
    pub fn filled(&self, column: usize) -> impl Iterator<Item = (usize, &str)> {
        self.column(column).enumerate().filter(move |(_, cell)| self.is_filled(column, cell))
    }

    /// The column's numbers with NaN for a missing one, if they are held as such and no cell's text could mark one.
    pub fn numbers(&self, column: usize) -> Option<&[f64]> {
        self.grid.numbers(column).filter(|_| self.missing.further.is_empty())
    }

    /// The rows in which the column's cell is missing.
    pub fn holes(&self, column: usize) -> Vec<usize> {
        let rows = 0..self.grid.rows.len();
        match self.numbers(column) {
            Some(numbers) => rows.filter(|&row| numbers[row].is_nan()).collect(),
            None => rows.filter(|&row| !self.is_filled(column, self.cell(row, column))).collect(),
        }
    }

    pub fn is_filled(&self, column: usize, cell: &str) -> bool {
        !self.missing.marks(cell) || self.literal[column].contains(cell)
    }

    pub fn cell(&self, row: usize, column: usize) -> &str {
        self.grid.cell(&self.grid.rows[row], column)
    }

    pub fn is_typed(&self, row: usize, column: usize) -> bool {
        self.grid.is_typed(&self.grid.rows[row], column)
    }

    /// The column of exactly this name, or else the only one that has it but for case and spacing.
    pub fn find(&self, name: &str) -> Option<usize> {
        let [exact, alike] = &self.places;
        *exact.get(name).or_else(|| alike.get(&folded(name)))?
    }

    /// The start of a message about one cell.
    pub fn at(&self, row: usize, column: usize) -> String {
        let place = self.grid.place(&self.grid.rows[row]);
        format!("{place}, column {} holds {}", quoted(&self.names[column]), quoted(self.cell(row, column)))
    }
}
