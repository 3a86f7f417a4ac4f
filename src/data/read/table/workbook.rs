//! Excel and OpenDocument workbooks.

use std::io::{self, Cursor, Read};
use std::path::Path;

use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets};

use super::grid::Grid;
use super::spelling::folded;
use crate::data::DataSettings;
use crate::data::read::bytes::{self, TableFormat, unreadable};
use crate::data::read::{fault, limits, listed, quoted};
use crate::{Error, Result};

type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;

pub fn read(path: &Path, settings: &DataSettings) -> Result<Grid> {
    let file = bytes::whole(path)?;
    check_unpacked_size(path, &file)?;
    bytes::guarded(path, || {
        let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(&file[..]))
            .map_err(|_| fault(path, "the workbook is damaged, or has a password"))?;
        let sheets = workbook.sheets_metadata().to_vec();
        let mut read = |name: &str| read_sheet(path, &mut workbook, name, settings.skip_lines.unwrap_or(0));
        if let Some(asked) = &settings.sheet {
            let names = || sheets.iter().map(|sheet| &sheet.name);
            let name = names().find(|name| *name == asked).or_else(|| names().find(|it| folded(it) == folded(asked)));
            let cause = format!("`data.sheet` names {}, but the sheets are {}", quoted(asked), listed(names()));
            return read(name.ok_or_else(|| fault(path, cause))?);
        }
        let shown = sheets.iter().filter(|it| it.typ == SheetType::WorkSheet && it.visible == SheetVisible::Visible);
        let mut found = Grid::new(TableFormat::Workbook);
        for sheet in shown.clone() {
            let grid = read(&sheet.name)?;
            if found.rows.is_empty() {
                found = grid;
            } else if !grid.rows.is_empty() {
                let names = listed(shown.map(|sheet| &sheet.name));
                return Err(fault(path, format_args!("set `data.sheet` to one of its sheets: {names}")));
            }
        }
        Ok(found)
    })
}

/// Unpacks a zipped workbook once without keeping it, since the sizes that it states may be false.
fn check_unpacked_size(path: &Path, file: &[u8]) -> Result<()> {
    if !file.starts_with(b"PK") {
        return Ok(());
    }
    let mut archive = zip::ZipArchive::new(Cursor::new(file)).map_err(damaged(path))?;
    let (limit, mut size) = (limits::unpacked_text(file.len() as u64), 0);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged(path))?;
        size += io::copy(&mut part.take(limit + 1 - size), &mut io::sink()).map_err(unreadable(path))?;
        limits::check(path, "or more unpacked bytes", size, limit)?;
    }
    Ok(())
}

fn damaged<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Error {
    move |cause| fault(path, format_args!("the workbook is damaged: {cause}"))
}

fn read_sheet(path: &Path, workbook: &mut Workbook, name: &str, skipped: usize) -> Result<Grid> {
    let mut cells = Cells { path, grid: Grid::new(TableFormat::Workbook), skipped, next: None };
    if let Sheets::Xlsx(workbook) = workbook {
        // Cell by cell, since a whole range holds every empty cell, and a copy of a shared text for each use.
        let mut reader = workbook.worksheet_cells_reader(name).map_err(damaged(path))?;
        while let Some(cell) = reader.next_cell().map_err(damaged(path))? {
            let (row, column) = cell.get_position();
            cells.add(row as usize, column as usize, &cell.get_value().clone().into())?;
        }
    } else {
        let range = workbook.worksheet_range(name).map_err(damaged(path))?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            cells.add(top as usize + row, left as usize + column, value)?;
        }
    }
    let Cells { mut grid, next, .. } = cells;
    if let Some((row, _)) = next {
        grid.end_row(row + 1);
    }
    grid.square();
    Ok(grid)
}

/// Fills a grid from the cells that hold something, which come in reading order.
struct Cells<'a> {
    path: &'a Path,
    grid: Grid,
    skipped: usize,
    /// The row and column after the last cell.
    next: Option<(usize, usize)>,
}

impl Cells<'_> {
    fn add(&mut self, row: usize, column: usize, value: &Data) -> Result<()> {
        let is_blank = matches!(value, Data::Empty) || matches!(value, Data::String(text) if text.trim().is_empty());
        if is_blank || row < self.skipped {
            return Ok(());
        }
        limits::check(self.path, "columns", column as u64 + 1, limits::TABLE_COLUMNS)?;
        let filled = match self.next {
            Some(next) if (row, column) < next => return Err(damaged(self.path)("its cells are out of order")),
            Some((open, filled)) if open == row => filled,
            Some((open, _)) => {
                self.grid.end_row(open + 1);
                0
            }
            None => 0,
        };
        (filled..column).for_each(|_| self.grid.push(""));
        match value {
            Data::Float(number) => self.grid.push_number(number),
            Data::DateTime(moment) if moment.is_duration() || (0.0..1.0).contains(&moment.as_f64()) => {
                self.grid.push(&clock(moment));
            }
            Data::DateTime(moment) => self.grid.push_date(moment.as_datetime()),
            Data::DateTimeIso(text) => self.grid.push(text.replace('T', " ").trim_end_matches(" 00:00:00")),
            // OpenDocument has times of day as `PT08H30M00S`.
            Data::DurationIso(text) => self.grid.push(&text.replace(['H', 'M'], ":").replace(['P', 'T', 'S'], "")),
            other => self.grid.push(&other.to_string()),
        }
        self.next = Some((row, column + 1));
        self.grid.check_size(self.path)
    }
}

/// A time of day or a duration, which a workbook holds in days.
fn clock(time: &ExcelDateTime) -> String {
    let (sign, seconds) = (if time.as_f64() < 0.0 { "-" } else { "" }, (time.as_f64().abs() * 86_400.0).round() as u64);
    format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
