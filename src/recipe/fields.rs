//! Takes values out of a TOML table, with errors that give the line, the key and the nearest valid name.

use serde::de::{self, Deserialize, DeserializeOwned, IntoDeserializer};
use serde_value::{DeserializerError as Fault, ValueDeserializer};
use toml::Spanned;
use toml::de::DeValue;

use crate::error::unknown;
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

    /// An error at the innermost part of `value` that `keys` lead to.
    pub fn error(self, value: &Value<'_>, keys: &[impl AsRef<str>], message: &str) -> Error {
        let inner = keys.iter().map(AsRef::as_ref).fold(value, |value, key| {
            let item = key.parse::<usize>().ok().and_then(|index| value.get_ref().get(index));
            item.or(value.get_ref().get(key)).unwrap_or(value)
        });
        Error::Recipe(
            self.line(inner.span().start).map_or_else(|| message.into(), |line| format!("line {line}: {message}")),
        )
    }

    /// Converts `value`, which is at the key `path`.
    pub fn convert<T: DeserializeOwned>(self, path: &str, value: &Value<'_>) -> Result<T> {
        let plain = serde_value::Value::deserialize(value.clone().into_deserializer());
        let read = plain.map_err(|error| (Vec::new(), Fault::Custom(error.message().into()))).and_then(from_plain);
        read.map_err(|(keys, fault)| self.error(value, &keys, &describe(path, &keys, fault)))
    }

    /// Converts those keys of a table that the struct `T` has.
    pub fn convert_part<T: DeserializeOwned>(self, path: &str, value: &Value<'_>) -> Result<T> {
        let entries = value.get_ref().as_table().into_iter().flatten();
        let own = entries.filter(|(key, _)| keys_of::<T>().contains(&key.get_ref().as_ref()));
        let table = own.map(|(key, item)| (key.clone(), item.clone())).collect();
        self.convert(path, &Spanned::new(value.span(), DeValue::Table(table)))
    }

    /// Refuses anything but a table with none but the `known` keys.
    pub fn check_keys(self, path: &str, value: &Value<'_>, known: &[&str]) -> Result<()> {
        let found = || format!("{path}: expected a table of keys, found {}", value.get_ref().type_str());
        let table = value.get_ref().as_table().ok_or_else(|| self.error(value, &[""; 0], &found()))?;
        let strangers = table.keys().filter(|key| !known.contains(&key.get_ref().as_ref()));
        strangers.min_by_key(|key| key.span().start).map_or(Ok(()), |key| {
            Err(self.error(value, &[key.get_ref()], &format!("{path}: {}", unknown("key", key.get_ref(), known))))
        })
    }
}

/// Reads a `T`, or tells which keys lead to the fault.
pub(super) fn from_plain<T: DeserializeOwned>(value: serde_value::Value) -> Result<T, (Vec<String>, Fault)> {
    serde_path_to_error::deserialize(ValueDeserializer::<Fault>::new(value)).map_err(|error| {
        let keys = error.path().iter().map(|key| key.to_string().trim_matches(['[', ']']).to_owned());
        (keys.collect(), error.into_inner())
    })
}

/// A `fault` at `keys` below `path`, in a recipe's terms.
pub(super) fn describe(path: &str, keys: &[String], fault: Fault) -> String {
    let keys = if matches!(fault, Fault::UnknownField(..)) { &keys[..keys.len().saturating_sub(1)] } else { keys };
    let message = match fault {
        Fault::UnknownField(key, valid) => unknown("key", &key, valid),
        Fault::UnknownVariant(name, valid) => unknown("value", &name, valid),
        Fault::MissingField(key) => format!("`{key}` is missing"),
        Fault::InvalidType(found, expected) | Fault::InvalidValue(found, expected) => {
            let expected = match expected.as_str() {
                "usize" | "u32" | "u64" => "a whole number that is not negative",
                "f32" | "f64" => "a number",
                "a boolean" => "true or false",
                "a sequence" => "a list",
                "string or map" => "a name in quotes",
                other => other,
            };
            format!("expected {expected}, found {}", found.to_unexpected())
        }
        other => other.to_string(),
    };
    format!("{}: {message}", [&[path.to_owned()], keys].concat().join("."))
}

/// The keys of a table that serde reads into the struct `T`, which denies unknown ones.
pub(super) fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    match T::deserialize(de::value::MapDeserializer::<_, Fault>::new([("", ())].into_iter())) {
        Err(Fault::UnknownField(_, keys)) => keys,
        _ => &[],
    }
}
