//! A table's cells as its file has them, to be written out again with the holes filled.

use std::ops::Range;

use super::sheet::Sheet;
use super::{decimal, later, values};
use crate::Result;
use crate::data::read::Request;
use crate::data::write::{inert, number};
use crate::data::{Scale, Schema, Transform, likeliest};

/// So many known numbers show how a column is written, and whether it can be negative.
const TELLING_CELLS: usize = 30;
const MOST_DECIMALS: i32 = 6;

/// A table, and how each of a model's columns is written in it.
pub(crate) struct Cells {
    sheet: Sheet,
    /// For each of the sheet's columns.
    styles: Vec<Option<Style>>,
}

struct Style {
    /// Where the column lies among the model's values.
    span: Range<usize>,
    categories: Vec<String>,
    /// From the model's units to those that are written.
    scale: Scale,
    mark: char,
    is_percent: bool,
    decimals: Option<usize>,
    least: f64,
}

impl Cells {
    pub(in crate::data::read) fn read(request: Request, transform: &Transform, schema: &Schema) -> Result<Self> {
        let mut sheet = Sheet::read(request, Some(schema))?;
        let mut roles = later::locate(request, &mut sheet, schema)?;
        let mut marks = decimal::settle(request, &sheet, &mut roles, false)?.into_iter();
        let mut styles = Vec::from_iter(sheet.names.iter().map(|_| None));
        for ((column, span), &at) in schema.spans().zip(&roles.features) {
            let mark = column.categories.is_empty().then(|| marks.next()).flatten();
            let numbers = mark.map(|mark| values::numbers(request, &sheet, at, mark)).transpose()?.unwrap_or_default();
            let known = Vec::from_iter(numbers.iter().copied().filter(|number| !number.is_nan()));
            let is_written = !known.is_empty() && sheet.numbers(at).is_none();
            let is_percent = is_written && sheet.filled(at).all(|(_, cell)| cell.ends_with('%'));
            let scale = transform.scale(span.start);
            let (is_telling, factor) = (known.len() >= TELLING_CELLS, if is_percent { 100.0 } else { 1.0 });
            let has = |decimals: &i32| {
                let is_whole = |shifted: f64| (shifted - shifted.round()).abs() <= 1e-12 * shifted.abs();
                is_telling && known.iter().all(|number| is_whole(number * factor * 10f64.powi(*decimals)))
            };
            styles[at] = Some(Style {
                scale: Scale { offset: scale.offset * factor, spread: scale.spread * factor },
                span,
                categories: column.categories.clone(),
                mark: mark.unwrap_or('.'),
                is_percent,
                decimals: (0..=MOST_DECIMALS).find(has).map(|decimals| decimals as usize),
                least: if is_telling && known.iter().all(|&number| number >= 0.0) { 0.0 } else { f64::MIN },
            });
        }
        Ok(Self { sheet, styles })
    }

    /// The columns' names, if the file has them.
    pub fn header(&self) -> Option<&[String]> {
        self.sheet.has_header.then_some(&self.sheet.names)
    }

    pub fn delimiter(&self) -> Option<u8> {
        self.sheet.grid.delimiter
    }

    pub fn is_ascii(&self) -> bool {
        let categories = self.styles.iter().flatten().flat_map(|style| &style.categories);
        self.sheet.grid.is_ascii() && categories.chain(&self.sheet.names).all(|text| text.is_ascii())
    }

    /// Each column that has holes: its place, its name, their rows, and whether the model fills them.
    pub fn holes(&self) -> impl Iterator<Item = (usize, &str, Vec<usize>, bool)> {
        let all = self.sheet.names.iter().zip(&self.styles).enumerate();
        let all = all.map(|(at, (name, style))| (at, name.as_str(), self.sheet.holes(at), style.is_some()));
        all.filter(|(_, _, rows, _)| !rows.is_empty())
    }

    /// What a row's `guess`, in the model's units, puts in one of the model's columns.
    pub fn guessed(&self, column: usize, guess: &[f32]) -> Option<String> {
        self.styles[column].as_ref().map(|style| style.write(guess))
    }

    /// A row's cells, with its holes filled from a `guess` in the model's units.
    pub fn row<'a>(&'a self, row: usize, guess: &'a [f32]) -> impl Iterator<Item = String> + 'a {
        self.styles.iter().enumerate().map(move |(at, style)| match (self.sheet.cell(row, at), style) {
            (cell, Some(style)) if !self.sheet.is_filled(at, cell) => match style.write(guess) {
                number if style.categories.is_empty() => number,
                category => inert(&category),
            },
            // A number such as `-1,5` is no formula, and nor is a dash alone.
            (cell, _) if super::number::is_number(cell) || cell == "-" => cell.into(),
            (cell, _) => inert(cell),
        })
    }
}

impl Style {
    fn write(&self, guess: &[f32]) -> String {
        let guess = &guess[self.span.clone()];
        if let Some(category) = likeliest(guess).and_then(|at| self.categories.get(at)) {
            return category.clone();
        }
        let value = self.scale.undo(guess[0].into());
        let text = match self.decimals {
            _ if value < self.least => "0".into(),
            Some(decimals) => format!("{value:.decimals$}"),
            None => number(guess[0], self.scale, true),
        };
        let is_zero = text.parse() == Ok(0.0);
        let text = text.trim_start_matches(|sign| is_zero && sign == '-').replace('.', &self.mark.to_string());
        if self.is_percent { text + "%" } else { text }
    }
}
