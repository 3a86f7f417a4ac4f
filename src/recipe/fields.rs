//! Takes values out of a TOML table, with errors that give the line, the key and the nearest valid name.

use serde::de::{self, DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Error, Result};

/// A TOML value and its place in the text.
pub(super) type Value<'a> = Spanned<DeValue<'a>>;

/// The text that values came from, or `None` where their lines would mean nothing to the user.
#[derive(Clone, Copy)]
pub(super) struct Text<'a>(pub Option<&'a str>);

impl Text<'_> {
    pub fn line(self, offset: usize) -> Option<usize> {
        self.0.map(|text| 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count())
    }

    pub fn error(self, offset: usize, message: &str) -> Error {
        Error::Recipe(self.line(offset).map_or_else(|| message.into(), |line| format!("line {line}: {message}")))
    }

    /// Converts `value`, which is at the key `path`.
    pub fn convert<T: DeserializeOwned>(self, path: &str, value: &Value<'_>) -> Result<T> {
        T::deserialize(value.clone().into_deserializer()).map_err(|error: toml::de::Error| {
            let offset = error.span().unwrap_or(value.span()).start;
            let inner = value.get_ref().as_table().into_iter().flatten().find(|(_, item)| item.span().start == offset);
            let path = inner.map_or_else(|| path.into(), |(key, _)| format!("{path}.{}", key.get_ref()));
            self.error(offset, &format!("{path}: {}", reword(error.message())))
        })
    }

    /// Converts a table that holds the keys of two structs.
    pub fn convert_both<A: DeserializeOwned, B: DeserializeOwned>(
        self,
        path: &str,
        value: &Value<'_>,
    ) -> Result<(A, B)> {
        let mut fields = Fields::new(self, path, value)?;
        fields.known = [keys_of::<A>(), keys_of::<B>()].concat();
        fields.finish()?;
        Ok((self.convert_part(path, value)?, self.convert_part(path, value)?))
    }

    /// Converts those keys of a table that the struct `T` has.
    pub fn convert_part<T: DeserializeOwned>(self, path: &str, value: &Value<'_>) -> Result<T> {
        let entries = value.get_ref().as_table().into_iter().flatten();
        let own = entries.filter(|(key, _)| keys_of::<T>().contains(&key.get_ref().as_ref()));
        let table = own.map(|(key, item)| (key.clone(), item.clone())).collect();
        self.convert(path, &Spanned::new(value.span(), DeValue::Table(table)))
    }
}

/// A table being read. Unknown keys are reported before missing ones, since a misspelt key is both.
pub(super) struct Fields<'a> {
    text: Text<'a>,
    path: &'a str,
    offset: usize,
    table: &'a DeTable<'a>,
    known: Vec<&'static str>,
    missing: Option<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn new(text: Text<'a>, path: &'a str, value: &'a Value<'a>) -> Result<Self> {
        let offset = value.span().start;
        let table = value.get_ref().as_table().ok_or_else(|| {
            text.error(offset, &format!("{path}: expected a table of keys, found {}", value.get_ref().type_str()))
        })?;
        Ok(Self { text, path, offset, table, known: Vec::new(), missing: None })
    }

    pub fn value(&mut self, key: &'static str) -> Option<&'a Value<'a>> {
        self.known.push(key);
        self.table.get(key)
    }

    pub fn optional<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        let path = format!("{}.{key}", self.path);
        self.value(key).map(|value| self.text.convert(&path, value)).transpose()
    }

    /// The key's value. If it is missing, `stand_in` is returned and [`finish`](Self::finish) fails.
    pub fn required<T: DeserializeOwned>(&mut self, key: &'static str, stand_in: T) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or_else(|| {
            self.missing.get_or_insert(key);
            stand_in
        }))
    }

    pub fn finish(self) -> Result<()> {
        let strangers = self.table.keys().filter(|key| !self.known.contains(&key.get_ref().as_ref()));
        if let Some(key) = strangers.min_by_key(|key| key.span().start) {
            let fault = unknown("key", key.get_ref(), &self.known);
            return Err(self.text.error(key.span().start, &format!("{}: {fault}", self.path)));
        }
        match self.missing {
            Some(key) => Err(self.text.error(self.offset, &format!("{}: `{key}` is missing", self.path))),
            None => Ok(()),
        }
    }
}

/// Says that `name` is no valid `what`, which of the `valid` names is nearest, and what they all are.
pub(super) fn unknown(what: &str, name: &str, valid: &[&str]) -> String {
    let list = if valid.is_empty() { String::new() } else { format!(" (valid: {})", valid.join(", ")) };
    nearest(what, name, valid) + &list
}

/// The same without the list, where that would be too long to read.
pub(super) fn nearest(what: &str, name: &str, valid: &[&str]) -> String {
    let shown: String = name.chars().take(80).collect();
    let typed = shown.trim().to_lowercase();
    let likeness =
        |name: &str| strsim::jaro_winkler(&typed, name) + strsim::normalized_damerau_levenshtein(&typed, name);
    match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!("unknown {what} `{shown}`; did you mean `{nearest}`?"),
        None => format!("unknown {what} `{shown}`"),
    }
}

/// Puts one of serde's messages in a recipe's terms.
fn reword(message: &str) -> String {
    for (start, what) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((name, valid)) = message.strip_prefix(start).and_then(|rest| rest.rsplit_once("`, expected ")) {
            return unknown(what, name, &valid.split('`').skip(1).step_by(2).collect::<Vec<_>>());
        }
    }
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return message.replace("wanted string or table", "expected a name in quotes");
    };
    let expected = match expected {
        "usize" | "u32" | "u64" => "a whole number that is not negative",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => "a list",
        other => other,
    };
    format!("expected {expected}, found {}", found.split_once(": ").map_or(found, |(_, found)| found))
}

/// The keys of a table that serde reads into the struct `T`.
pub(super) fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    struct Probe<'a>(&'a mut &'static [&'static str]);

    impl<'de> de::Deserializer<'de> for Probe<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: de::Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("a probe holds no values"))
        }

        fn deserialize_struct<V: de::Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut keys: &[&str] = &[];
    drop(T::deserialize(Probe(&mut keys)));
    keys
}
