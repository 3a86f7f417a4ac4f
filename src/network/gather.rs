//! Reading the rows of one upload from their data sets.

use super::Feed;
use crate::data::Dataset;
use crate::{Result, threads};

/// A thread takes short rows about this many bytes at a time.
const JOB_BYTES: usize = 8 << 10;

/// Some rows of a data set, for one feed's buffer.
pub(crate) struct Wanted<'a> {
    pub feed: Feed,
    pub data: &'a dyn Dataset,
    pub rows: Vec<usize>,
    pub draw: u64,
}

/// Makes `upload` the rows of each of `wanted` in turn, each padded to whole words. Unless they must be read
/// `in_order`, several threads share a long job.
pub(crate) fn gather(wanted: &[Wanted], in_order: bool, upload: &mut Vec<u8>) -> Result<()> {
    match wanted.iter().map(|part| part.feed.bytes(part.rows.len())).sum() {
        len if len <= upload.capacity() => upload.resize(len, 0),
        // These zeros cost nothing until the jobs touch them.
        len => *upload = vec![0; len],
    }
    let mut rest = &mut upload[..];
    let mut jobs = wanted.iter().flat_map(|part| {
        let (own, row_bytes) = (part.feed.bytes(part.rows.len()), part.feed.row_bytes().max(1));
        let own = rest.split_off_mut(..own).unwrap_or_default();
        let (filled, padding) = own.split_at_mut(part.rows.len() * part.feed.row_bytes());
        padding.fill(0);
        let count = JOB_BYTES.div_ceil(row_bytes);
        part.rows.chunks(count).zip(filled.chunks_mut(count * row_bytes)).map(move |(rows, out)| (part, rows, out))
    });
    let read = |(part, rows, out): (&Wanted, &[usize], &mut [u8])| {
        threads::for_each_piece(out.chunks_mut(threads::PIECE_BYTES), |piece| piece.fill(0));
        let mut each = rows.iter().zip(out.chunks_exact_mut(part.feed.row_bytes()));
        each.try_for_each(|(&row, out)| part.data.read(row, part.draw, out))
    };
    if in_order { jobs.try_for_each(read) } else { threads::try_for_each(jobs, read) }
}
