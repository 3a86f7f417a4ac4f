//! Numbers and empty cells as spreadsheets write them.

const EMPTY: [&str; 10] = ["na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?", "-", "\u{2014}"];

/// The texts that mark a missing value.
pub struct Missing {
    /// Whether the customary marks count.
    pub has_defaults: bool,
    pub further: Vec<String>,
}

impl Missing {
    pub fn marks(&self, cell: &str) -> bool {
        self.is_stated(cell) || self.has_defaults && EMPTY.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
    }

    /// Whether `cell` is missing even among categories.
    pub fn is_stated(&self, cell: &str) -> bool {
        cell.is_empty() || self.further.iter().any(|mark| mark == cell)
    }
}

/// Whether `cell` is a number under either decimal mark.
pub fn is_number(cell: &str) -> bool {
    parse(cell, '.').or_else(|| parse(cell, ',')).is_some()
}

pub fn is_fraction(cell: &str) -> bool {
    cell.contains(['.', ',']) && parse(cell, '.').or_else(|| parse(cell, ',')).is_some_and(|value| value.fract() != 0.0)
}

/// Reads a number that may have grouped thousands, a currency sign, a per cent sign or an accountant's brackets.
pub fn parse(cell: &str, decimal: char) -> Option<f64> {
    if (decimal == '.' || !cell.contains('.'))
        && let Ok(value) = cell.parse::<f64>()
    {
        return (!value.is_nan()).then_some(value);
    }
    let bare = |text| str::trim_matches(text, |c: char| c.is_whitespace() || "$€£¥₹".contains(c));
    let text = bare(cell);
    let negated = text.strip_prefix(['-', '\u{2212}']).or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let text = bare(negated.unwrap_or(text.strip_prefix('+').unwrap_or(text)));
    let (text, divisor) = text.strip_suffix('%').map_or((text, 1.0), |text| (text.trim_end(), 100.0));
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == decimal) {
        return None;
    }
    let (whole, fraction) = text.split_once(decimal).map_or((text, None), |(whole, rest)| (whole, Some(rest)));
    let groups: Vec<&str> = whole.split(['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']).collect();
    if let [first, _, ..] = groups[..] {
        let grouped = (1..=3).contains(&first.len()) && groups[1..].iter().all(|group| group.len() == 3);
        let digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
        if !grouped || !digits || first.starts_with('0') {
            return None;
        }
    }
    let plain = groups.concat() + &fraction.map_or_else(String::new, |fraction| format!(".{fraction}"));
    let value = plain.parse::<f64>().ok()? / divisor;
    Some(if negated.is_some() { -value } else { value })
}
