//! Texts that mean the same though they are typed differently.

use std::collections::{BTreeMap, HashMap};

use unicode_normalization::UnicodeNormalization;

/// A name as it is compared: without case, and with any run of spaces, hyphens and underscores alike.
pub fn folded(name: &str) -> String {
    let name = name.nfkc().collect::<String>().to_lowercase();
    let words = name.split(|c: char| c.is_whitespace() || c == '_' || c == '-').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// A cell as it is compared. Short codes keep their case, since genotypes such as `Aa` and `aa` differ by it alone.
pub fn plain(cell: &str) -> String {
    let text: String = cell.nfkc().collect();
    match text.split_once('.') {
        Some((whole, zeros)) if whole.parse::<i64>().is_ok() && zeros.bytes().all(|byte| byte == b'0') => whole.into(),
        _ if text.chars().count() < 3 => text,
        _ => text.strip_suffix('.').unwrap_or(&text).to_lowercase(),
    }
}

/// Maps each different cell to its `known` spelling, or else to its commonest one.
pub fn usual_spellings<'a>(cells: impl Iterator<Item = &'a str>, known: &'a [String]) -> BTreeMap<&'a str, &'a str> {
    let mut counts: BTreeMap<&str, usize> = known.iter().map(|name| (name.as_str(), usize::MAX)).collect();
    for cell in cells {
        let count = counts.entry(cell).or_insert(0);
        *count = count.saturating_add(1);
    }
    let mut usual = HashMap::new();
    for (&cell, &count) in &counts {
        let best = usual.entry(plain(cell)).or_insert((count, cell));
        *best = (count, cell).max(*best);
    }
    counts.into_keys().map(|cell| (cell, usual[&plain(cell)].1)).collect()
}
