//! The function's name, and the engine's helpers under names that start with it.

use std::collections::HashMap;

use naga::keywords::wgsl::{BUILTIN_IDENTIFIERS, RESERVED};

use crate::{Error, Result};

const LONGEST: usize = 64;
/// Blank lines part the functions in these.
const HELPERS: [&str; 2] = [
    include_str!("../../../shaders/shared/functions.wgsl"),
    include_str!("../../../shaders/shared/rare_functions.wgsl"),
];

/// Refuses what is no identifier, or would hide one of WGSL's own.
pub fn check(name: &str) -> Result<()> {
    let shown = String::from_iter(name.chars().take(LONGEST));
    let is_identifier = name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.chars().all(is_in_word);
    if !is_identifier || name.len() > LONGEST {
        return Err(Error::Model(format!(
            "{shown:?} cannot name a function: use up to {LONGEST} ASCII letters, digits and `_`, with a letter first"
        )));
    }
    // naga's list lacks the short forms, such as `vec4f`.
    let long = name.strip_suffix(['f', 'h', 'i', 'u']).filter(|_| name.starts_with("vec") || name.starts_with("mat"));
    if RESERVED.contains(&name) || BUILTIN_IDENTIFIERS.contains(&long.unwrap_or(name)) {
        return Err(Error::Model(format!("{shown:?} cannot name a function, because WGSL has that word already")));
    }
    Ok(())
}

/// `code` and the helpers that it needs, with plain types in place of the engine's, and `prefix` before each helper.
pub fn with_helpers(code: &str, prefix: &str) -> (String, String) {
    let all = HELPERS.join("\n").replace('\r', "");
    let named = |text| Some((str::split_once(text, "fn ")?.1.split_once('(')?.0, text));
    let helpers = HashMap::<_, _>::from_iter(all.split("\n\n").filter_map(named));
    let rewrite = |text: &str, called: &mut Vec<String>| {
        let words = text.split_inclusive(|letter| !is_in_word(letter));
        String::from_iter(words.map(|word| match word.strip_suffix('(').filter(|name| helpers.contains_key(name)) {
            Some(name) => {
                called.extend(Some(name.to_owned()).filter(|name| !called.contains(name)));
                format!("{prefix}_{word}")
            }
            None => word.replace("Value", "vec4f").replace("Word", "vec4u").replace("Mask", "vec4<bool>"),
        }))
    };
    let (mut called, mut texts) = (Vec::new(), Vec::new());
    let code = rewrite(code, &mut called);
    while let Some(next) = called.get(texts.len()).map(|name| helpers[name.as_str()]) {
        texts.push(format!("\n{}\n", rewrite(next.trim_end(), &mut called)));
    }
    (code, texts.concat())
}

fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}
