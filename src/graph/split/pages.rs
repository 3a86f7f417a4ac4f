//! The pages of a named buffer that is larger than one binding.

use std::ops::Range;

use crate::graph::Region;

/// Comes between a buffer's name and the number of a page. The first page has the buffer's own name.
const MARK: char = '\0';

/// The regions and lengths of the values `span` of `region`, in pages of `page_len` values.
pub(super) fn in_pages(region: &Region, span: Range<usize>, page_len: usize) -> Vec<(Region, usize)> {
    let (start, end) = (region.offset + span.start, region.offset + span.end);
    let part = |page: usize| {
        let buffer = if page == 0 { region.buffer.clone() } else { format!("{}{MARK}{page}", region.buffer) };
        let own = super::block::within(&(start..end), &(page * page_len..(page + 1) * page_len));
        (Region { buffer, offset: own.start }, own.len())
    };
    (start / page_len..end.div_ceil(page_len)).map(part).collect()
}

/// The buffer and the page that a split graph's variable of this name lies in.
pub(crate) fn page_of(name: &str) -> (&str, usize) {
    name.rsplit_once(MARK)
        .and_then(|(buffer, page)| Some((buffer, page.parse::<u16>().ok()?.into())))
        .unwrap_or((name, 0))
}
