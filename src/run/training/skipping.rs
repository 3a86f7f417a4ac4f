//! A report that cannot be made is left out, and does not fail the run.

use crate::Result;

/// The report, or else a sentence in `skipped` on why there is none.
pub(in crate::run) fn attempt<T>(skipped: &mut Vec<String>, what: &str, result: Result<T>) -> Option<T> {
    result.map_err(|reason| skipped.push(format!("{what} is skipped: {reason}."))).ok()
}
