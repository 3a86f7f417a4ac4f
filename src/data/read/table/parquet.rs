//! Parquet files.

use std::fs::File;
use std::path::Path;

use chrono::{DateTime, NaiveTime, TimeDelta};
use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use super::grid::Grid;
use crate::data::read::bytes::{self, Stream, TableFormat};
use crate::data::read::{fault, limits};
use crate::{Error, Result};

/// Bytes that are no text are shown in hexadecimal up to the length of a hash, and are otherwise an empty cell.
const LONGEST_BYTES: usize = 32;

/// The first row has the columns' names.
pub fn read(path: &Path) -> Result<Grid> {
    if Stream::open(path)?.gzip {
        return Err(fault(path, "this is Parquet inside gzip; unpack it first"));
    }
    let damaged = |cause| fault(path, format_args!("the Parquet file is damaged: {cause}"));
    bytes::guarded(path, || {
        let reader = SerializedFileReader::new(File::open(path).map_err(Error::io(path))?).map_err(damaged)?;
        let (file, groups) = (reader.metadata().file_metadata(), reader.metadata().row_groups());
        let rows = groups.iter().fold(0, |sum: usize, group| sum.saturating_add(group.num_rows() as usize));
        let size = groups.iter().fold(0, |sum: u64, group| sum.saturating_add(group.total_byte_size() as u64));
        let fields = file.schema().get_fields();
        limits::check(path, "cells", limits::product(&[rows, fields.len().max(1)]), limits::LOADED_VALUES)?;
        limits::check(path, "unpacked bytes", size, limits::TEXT_BYTES)?;

        let mut grid = Grid::new(TableFormat::Parquet);
        fields.iter().for_each(|field| grid.push(field.name()));
        grid.end_row(1);
        for (line, row) in (2..).zip(reader.get_row_iter(None).map_err(damaged)?) {
            for ((_, value), field) in row.map_err(damaged)?.get_column_iter().zip(fields) {
                push(&mut grid, value, field.get_basic_info().logical_type_ref());
                grid.check_size(path)?;
            }
            grid.end_row(line);
        }
        Ok(grid)
    })
}

fn push(grid: &mut Grid, value: &Field, kind: Option<&LogicalType>) {
    let nanoseconds = |count: i64, unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => i128::from(count) * 1_000_000,
        TimeUnit::MICROS => i128::from(count) * 1_000,
        TimeUnit::NANOS => i128::from(count),
    };
    match (value, kind) {
        (Field::Float16(number), _) => grid.push_number(number),
        (Field::Float(number), _) => grid.push_number(number),
        (Field::Double(number), _) => grid.push_number(number),
        (Field::Decimal(_), _) => grid.push_number(value.to_string().trim_end_matches('.')),
        (&Field::TimestampMillis(count), _) => push_moment(grid, nanoseconds(count, &TimeUnit::MILLIS)),
        (&Field::TimestampMicros(count), _) => push_moment(grid, nanoseconds(count, &TimeUnit::MICROS)),
        // The reader gives times in nanoseconds as plain numbers.
        (&Field::Long(count), Some(LogicalType::Timestamp(stamp))) => {
            push_moment(grid, nanoseconds(count, &stamp.unit))
        }
        (&Field::Long(count), Some(LogicalType::Time(time))) => {
            let since_midnight = TimeDelta::nanoseconds(nanoseconds(count, &time.unit) as i64);
            grid.push(&(NaiveTime::MIN + since_midnight).to_string());
        }
        _ => grid.push(&text(value)),
    }
}

fn push_moment(grid: &mut Grid, nanoseconds: i128) {
    let (seconds, rest) = (nanoseconds.div_euclid(1_000_000_000), nanoseconds.rem_euclid(1_000_000_000));
    grid.push_date(DateTime::from_timestamp(seconds as i64, rest as u32).map(|moment| moment.naive_utc()));
}

/// A list or a record is one cell, as in the CSV file of the same table.
fn text(value: &Field) -> String {
    let joined = |parts: &mut dyn Iterator<Item = &Field>| format!("[{}]", Vec::from_iter(parts.map(text)).join(", "));
    match value {
        Field::Null => String::new(),
        Field::Str(text) => text.clone(),
        Field::Bytes(bytes) => match bytes.as_utf8() {
            Ok(text) => text.into(),
            Err(_) if bytes.len() > LONGEST_BYTES => String::new(),
            Err(_) => bytes.data().iter().fold("0x".to_owned(), |text, byte| text + &format!("{byte:02x}")),
        },
        Field::ListInternal(list) => joined(&mut list.elements().iter()),
        Field::Group(record) => joined(&mut record.get_column_iter().map(|(_, value)| value)),
        Field::MapInternal(map) => joined(&mut map.entries().iter().flat_map(|(key, value)| [key, value])),
        other => other.to_string(),
    }
}
