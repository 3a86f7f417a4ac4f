//! Tables that come through Arrow's C stream interface, as those of pandas, Polars and PyArrow do.

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchReader};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, SchemaRef};
use autoenc::Error;
use autoenc::data::{InMemory, Table};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::exception;

/// From here on, `f64` cannot hold every whole number, and ids that differ would become one.
const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub struct Columns {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Columns {
    pub fn of(table: &Bound<PyAny>) -> PyResult<Self> {
        let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?.cast::<FFI_ArrowArrayStream>();
        // SAFETY: a capsule of this name holds a stream. This moves it out, and leaves a released one for its destructor.
        let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr()) };
        let read = |reader: RecordBatchStreamReader| {
            Ok(Self { schema: reader.schema(), batches: reader.collect::<Result<_, _>>()? })
        };
        reader.and_then(read).map_err(|cause| exception(Error::Data(format!("the table cannot be read: {cause}"))))
    }

    pub fn to_table(&self, py: Python) -> PyResult<InMemory> {
        let mut table = Table::default();
        let mut columns = 0..self.schema.fields().len();
        py.detach(|| columns.try_for_each(|column| self.push(column, &mut table))).map_err(exception)?;
        Ok(InMemory::table(table))
    }

    fn push(&self, column: usize, table: &mut Table) -> autoenc::Result<()> {
        let (name, kind) = (self.schema.field(column).name(), self.schema.field(column).data_type());
        let unreadable =
            |cause: ArrowError| Error::Data(format!("the table's column {name:?} cannot be read: {cause}"));
        let parts = Vec::from_iter(self.batches.iter().map(|batch| batch.column(column)));
        if kind.is_numeric() {
            let numbers = numbers(&parts).map_err(unreadable)?;
            if kind.is_floating() || !numbers.iter().any(|number| number.abs() >= EXACT) {
                return table.push_numbers(name, numbers);
            }
        }
        let options = FormatOptions::new()
            .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
            .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));
        let writers = parts.iter().map(|part| ArrayFormatter::try_new(part, &options));
        let writers = writers.collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
        let cells = parts.iter().zip(&writers).flat_map(|(part, writer)| (0..part.len()).map(|row| writer.value(row)));
        // A column of whole days is one of dates, as it is when pandas writes it.
        let is_naive = matches!(kind, DataType::Timestamp(_, None));
        if is_naive && cells.clone().map(|cell| cell.to_string()).all(|it| it.is_empty() || it.ends_with(" 00:00:00")) {
            return table.push_texts(name, cells.map(|cell| cell.to_string().replace(" 00:00:00", "")));
        }
        table.push_texts(name, cells)
    }

    /// A cell's `text` as a value of the column's own type.
    pub fn value<'py>(&self, py: Python<'py>, column: usize, text: &str) -> PyResult<Bound<'py, PyAny>> {
        let kind = match self.schema.field(column).data_type() {
            DataType::Dictionary(_, values) => values,
            kind => kind,
        };
        // The text is as in training: with that decimal mark, or a boolean where this column has 0 and 1.
        let number = match text.to_lowercase().parse::<bool>() {
            Ok(truth) if kind.is_numeric() => Ok(f64::from(truth)),
            _ => text.replace(',', ".").parse::<f64>(),
        };
        match (kind, number) {
            (DataType::Boolean, _) => (text.eq_ignore_ascii_case("true") || text == "1").into_bound_py_any(py),
            (kind, Ok(number)) if kind.is_integer() => {
                text.parse().unwrap_or(number.round() as i128).into_bound_py_any(py)
            }
            (kind, Ok(number)) if kind.is_floating() || kind.is_null() => number.into_bound_py_any(py),
            (kind, Ok(number)) if kind.is_numeric() => {
                py.import("decimal")?.call_method1("Decimal", (number.to_string(),))
            }
            _ => text.into_bound_py_any(py),
        }
    }
}

/// NaN stands for an empty cell.
fn numbers(parts: &[&ArrayRef]) -> Result<Vec<f64>, ArrowError> {
    let mut numbers = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for part in parts {
        let part = arrow_cast::cast(part, &DataType::Float64)?;
        match part.as_primitive::<Float64Type>() {
            part if part.null_count() == 0 => numbers.extend_from_slice(part.values()),
            part => numbers.extend(part.iter().map(|number| number.unwrap_or(f64::NAN))),
        }
    }
    Ok(numbers)
}
