//! The plan that picks a batch's rows from a data set on the device.

use super::access::{Place, width_for};
use super::kernel::Kernel;
use super::{Plan, Target, check_fits};
use crate::graph::Element;
use crate::{Error, Result};

impl Plan {
    /// Copies the `rows` rows that the buffer `numbers` names from `source`, which has `source_rows`, to `result`.
    ///
    /// In both, rows of `row_bytes` follow each other with no gap. Zeros fill the result's last word.
    pub fn gather(
        [source, numbers, result]: [&str; 3],
        source_rows: usize,
        rows: usize,
        row_bytes: usize,
        target: &Target,
    ) -> Result<Self> {
        let [source_bytes, bytes] = [source_rows, rows].map(|rows| rows.saturating_mul(row_bytes));
        if [source_bytes, bytes].iter().any(|bytes| !(1..1 << 31).contains(bytes)) {
            return Err(Error::Limit("a gather takes from 1 byte to 2 GiB".to_owned()));
        }
        let sizes = [(source, source_bytes.div_ceil(4)), (numbers, rows), (result, bytes.div_ceil(4))];
        sizes.iter().try_for_each(|&(_, len)| check_fits(len, target))?;
        let variables = sizes.map(|(name, len)| (name.to_owned(), len));
        let [source, numbers, result] = sizes.map(|(name, len)| Place::whole(name, len, Element::Word));

        let is_whole_words = row_bytes.is_multiple_of(4);
        let width = if is_whole_words { width_for(&[row_bytes / 4]) } else { 1 };
        let mut kernel = Kernel::new("gather", width, target);
        kernel.option("is_whole_words", is_whole_words).param("rows", rows).param("last_row", source_rows - 1);
        kernel.divisor("row_length", if is_whole_words { row_bytes / 4 } else { row_bytes });
        // Only the rows that are picked count as traffic.
        kernel.input("source", &Place { len: result.len, ..source }, width);
        kernel.input("numbers", &numbers, 1).output("result", &result, width);
        let dispatches = vec![kernel.for_each_value("gather".to_owned(), result.len)?];
        Ok(Self { dispatches, scratch: Vec::new(), variables: variables.into(), tables: Default::default() })
    }
}
