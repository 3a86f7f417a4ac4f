//! Telling a table's title, header and body apart.

use std::collections::HashSet;

use super::grid::{Grid, Row, SAMPLE_ROWS};
use super::number::{is_missing, is_number, parse};
use super::spelling::folded;
use crate::Result;
use crate::data::read::{Request, fault, quoted};
use crate::data::{Column, Schema};

/// The body of a table, and its columns' names.
pub struct Sheet {
    /// Its rows are the body's.
    pub grid: Grid,
    pub names: Vec<String>,
    pub has_header: bool,
    /// Further texts that mark an empty cell.
    pub missing: Vec<String>,
    pub notes: Vec<String>,
}

/// The name of a column that has none.
pub fn numbered(column: usize) -> String {
    format!("column_{}", column + 1)
}

impl Sheet {
    pub fn read(request: Request, schema: Option<&Schema>) -> Result<Self> {
        let Request { path, settings, .. } = request;
        let missing = settings.missing.iter().chain(schema.iter().flat_map(|old| &old.missing)).cloned().collect();
        let grid = Grid::read(path, settings)?;
        let mut sheet = Self { grid, names: Vec::new(), has_header: false, missing, notes: Vec::new() };
        if settings.skip_lines.is_none() {
            sheet.drop_title(request)?;
        }
        sheet.has_header = settings.header.map_or_else(|| sheet.finds_header(request, schema), Ok)?;
        let grid = &mut sheet.grid;
        let header = sheet.has_header.then(|| grid.rows.remove(0));
        let rows = std::mem::take(&mut grid.rows).into_iter();
        grid.rows = rows.filter(|row| !grid.cells(row).all(|cell| is_missing(cell, &sheet.missing))).collect();
        let is_total = |row: &Row| ["total", "totals", "grand total"].contains(&folded(grid.cell(row, 0)).as_str());
        if grid.rows.last().is_some_and(is_total) && grid.rows.iter().filter(|row| is_total(row)).count() == 1 {
            sheet.notes.extend(grid.rows.pop().map(|row| format!("The totals on line {} are left out.", row.line)));
        }
        if grid.rows.is_empty() {
            return Err(fault(path, "the table has a header but no rows; if that is data, set `data.header = false`"));
        }
        let (most, least) = match &header {
            Some(header) => (header.width(), grid.reach(header)),
            None => (grid.usual_width().1, grid.usual_width().1),
        };
        if let Some(row) = grid.rows.iter().find(|row| row.width() < least || grid.reach(row) > most) {
            let (line, width, delimiter) = (row.line, row.width(), char::from(grid.delimiter));
            let cause =
                format!("line {line} has {width} cells between {delimiter:?}, but the table has {least} columns");
            return Err(fault(path, format_args!("{cause}; mend it, or set `data.delimiter` or `data.skip_lines`")));
        }
        let width = grid.rows.iter().map(|row| grid.reach(row)).max().unwrap_or(0);
        let width = if sheet.has_header { width.max(least) } else { most };
        let mut seen = HashSet::new();
        for column in 0..width {
            let name = header.as_ref().map(|header| grid.cell(header, column)).filter(|name| !name.is_empty());
            let name = name.map_or_else(|| numbered(column), str::to_owned);
            if !seen.insert(name.clone()) {
                return Err(fault(path, format_args!("two columns are named {}; rename one", quoted(&name))));
            }
            sheet.names.push(name);
        }
        Ok(sheet)
    }

    fn is_text(&self, cell: &str) -> bool {
        !is_missing(cell, &self.missing) && !is_number(cell)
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
        let years = numbers.iter().all(|number| number.fract() == 0.0 && (1800.0..2200.0).contains(number));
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
        let named_id = texts.iter().any(|&column| super::columns::is_id_name(grid.cell(first, column)));
        if schema.is_none() && (named_id || counts_up) { unclear(String::new()) } else { Ok(false) }
    }

    /// The body's cells in one column.
    pub fn column(&self, column: usize) -> impl Iterator<Item = &str> {
        self.grid.rows.iter().map(move |row| self.grid.cell(row, column))
    }

    /// The same without the missing ones, each after its row.
    pub fn filled(&self, column: usize) -> impl Iterator<Item = (usize, &str)> {
        self.column(column).enumerate().filter(|(_, cell)| !is_missing(cell, &self.missing))
    }

    /// The column of exactly this name, or else the only one that has it but for case and spacing.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name).or_else(|| {
            let name = folded(name);
            let mut alike = (0..self.names.len()).filter(|&column| folded(&self.names[column]) == name);
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    /// The start of a message about one cell.
    pub fn at(&self, row: usize, column: usize) -> String {
        let row = &self.grid.rows[row];
        format!(
            "line {}, column {} holds {}",
            row.line,
            quoted(&self.names[column]),
            quoted(self.grid.cell(row, column))
        )
    }
}
