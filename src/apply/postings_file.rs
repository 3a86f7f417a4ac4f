//! The words of an index as bytes. Every number is an unsigned LEB128.

use super::postings::{Posting, Postings};

impl Postings {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        put(&mut bytes, self.uncoded.len() as u32);
        self.uncoded.iter().for_each(|&row| put(&mut bytes, row as u32));
        for (term, list) in &self.lists {
            put(&mut bytes, term.len() as u32);
            bytes.extend(term.as_bytes());
            put(&mut bytes, list.len() as u32);
            let mut next = 0;
            for &Posting { row, count, mut places } in list {
                [row - next, count, places.count_ones()].into_iter().for_each(|number| put(&mut bytes, number));
                while places != 0 {
                    put(&mut bytes, places.trailing_zeros());
                    places &= places - 1;
                }
                next = row + 1;
            }
        }
        bytes
    }

    /// Those of an index of so many `rows`, unless the bytes are damaged.
    pub fn from_bytes(mut bytes: &[u8], rows: usize) -> Option<Self> {
        let (bytes, mut postings) = (&mut bytes, Self { lengths: vec![0; rows], ..Self::default() });
        for _ in 0..take(bytes)? {
            postings.uncoded.insert(Some(take(bytes)? as usize).filter(|&row| row < rows)?);
        }
        while !bytes.is_empty() {
            let length = take(bytes)? as usize;
            let term = str::from_utf8(bytes.split_off(..length)?).ok()?;
            let (mut list, mut next) = (Vec::new(), 0u32);
            for _ in 0..take(bytes)? {
                let (row, count, placed) = (next.checked_add(take(bytes)?)?, take(bytes)?, take(bytes)?);
                let places = (0..placed).try_fold(0, |places, _| Some(places | 1u128.checked_shl(take(bytes)?)?))?;
                let length = postings.lengths.get_mut(row as usize).filter(|_| count >= placed.max(1))?;
                (*length, next) = (length.checked_add(count)?, row.checked_add(1)?);
                list.push(Posting { row, count, places });
            }
            if list.is_empty() || postings.lists.insert(term.into(), list).is_some() {
                return None;
            }
        }
        Some(postings)
    }
}

fn put(bytes: &mut Vec<u8>, mut number: u32) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take(bytes: &mut &[u8]) -> Option<u32> {
    let mut number = 0u64;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number.try_into().ok();
        }
    }
    None
}
