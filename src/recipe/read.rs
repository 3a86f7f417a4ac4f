//! Recipes from TOML.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::fields::{Text, Value, keys_of};
use super::layer::COMMON_KEYS;
use super::{ClassifierSettings, Decoder, Layer, ModelRecipe, Pretrain, Recipe, Regularisers, TrainSettings, limits};
use crate::data::DataSettings;
use crate::error::unknown;
use crate::{Error, Result};

/// A recipe's tables, each with its keys.
pub(super) fn tables() -> [(&'static str, Vec<&'static str>); 5] {
    [
        ("model", vec!["input", "encoder", "decoder", "unpooling", "output", "graph"]),
        ("train", [keys_of::<TrainSettings>(), keys_of::<Regularisers>()].concat()),
        ("pretrain", Pretrain::keys()),
        ("data", keys_of::<DataSettings>().into()),
        ("classifier", keys_of::<ClassifierSettings>().into()),
    ]
}

impl Recipe {
    /// Reads a recipe. An error gives the line and, for an unknown key or value, the nearest valid name.
    pub fn from_toml(text: &str) -> Result<Self> {
        Self::from_document(Text(Some(text)), &parse(text)?)
    }

    /// Reads a recipe file, in UTF-8 or in UTF-16 with a byte-order mark.
    #[cfg(feature = "files")]
    pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self> {
        load(path.as_ref(), Self::from_toml)
    }

    pub(super) fn from_document(text: Text<'_>, document: &Value<'_>) -> Result<Self> {
        check_placement(text, document)?;
        text.check_keys("recipe", document, &tables().map(|(name, _)| name))?;
        for (name, keys) in tables() {
            document.get_ref().get(name).map_or(Ok(()), |table| text.check_keys(name, table, &keys))?;
        }
        let [model, train, pretrain] = ["model", "train", "pretrain"].map(|key| document.get_ref().get(key));
        let model = model.ok_or_else(|| Error::Recipe("the recipe has no [model] table".into()))?;
        let recipe = Self {
            model: read_model(text, model)?,
            train: train.map(|train| read_train(text, train)).transpose()?.unwrap_or_default(),
            pretrain: pretrain.map(|pretrain| Pretrain::read(text, pretrain)).transpose()?,
            data: optional(text, "", document, "data")?.unwrap_or_default(),
            classifier: optional(text, "", document, "classifier")?,
        };
        if let Some((path, fault)) = recipe.fault() {
            return Err(text.error(document, &Vec::from_iter(path.split('.')), &format!("`{path}` {fault}")));
        }
        recipe.validate()?;
        Ok(recipe)
    }
}

#[cfg(feature = "files")]
fn load<T>(path: &std::path::Path, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    use std::io::Read;

    let file = std::fs::File::open(path).map_err(Error::io(path))?;
    let mut bytes = Vec::new();
    let mut decoded = encoding_rs_io::DecodeReaderBytes::new(file).take(limits::RECIPE_BYTES as u64 + 1);
    decoded.read_to_end(&mut bytes).map_err(Error::io(path))?;
    read(&String::from_utf8_lossy(&bytes)).map_err(|error| match error {
        Error::Recipe(fault) | Error::Limit(fault) => Error::Recipe(format!("{}: {fault}", path.display())),
        other => other,
    })
}

/// Reads another kind of TOML file, with the messages that a recipe gets.
#[cfg(feature = "report")]
pub(crate) fn read_toml<T: serde::de::DeserializeOwned>(path: &std::path::Path) -> Result<T> {
    load(path, |text| Text(Some(text)).convert("tasks", &parse(text)?))
}

pub(super) fn parse(text: &str) -> Result<Value<'_>> {
    if text.len() > limits::RECIPE_BYTES {
        return Err(Error::Limit(format!("this is longer than a recipe's limit of {} bytes", limits::RECIPE_BYTES)));
    }
    let table = DeTable::parse(text).map_err(|error| {
        let number = Text(Some(text)).line(error.span().map_or(0, |span| span.start)).unwrap_or(1);
        let line = text.lines().nth(number - 1).unwrap_or("");
        let excerpt: String = line.trim().chars().filter(|c| !c.is_control()).take(100).collect();
        Error::Recipe(format!("line {number}: not valid TOML: {}, in `{excerpt}`", error.message()))
    })?;
    Ok(Spanned::new(table.span(), DeValue::Table(table.into_inner())))
}

/// Names the right table for a valid key that stands in the wrong one, or in none.
fn check_placement(text: Text<'_>, document: &Value<'_>) -> Result<()> {
    let tables = tables();
    let names: Vec<_> = tables.iter().map(|&(name, _)| name).collect();
    let inner = tables.iter().filter_map(|(name, keys)| Some((document.get_ref().get(*name)?, &keys[..])));
    for (value, allowed) in std::iter::once((document, &names[..])).chain(inner) {
        for (key, _) in value.get_ref().as_table().into_iter().flatten() {
            let name = key.get_ref().as_ref();
            if let Some((home, _)) = tables.iter().find(|(_, keys)| keys.contains(&name) && !allowed.contains(&name)) {
                return Err(text.error(value, &[name], &format!("the key `{name}` belongs under [{home}]")));
            }
        }
    }
    Ok(())
}

/// The value of `key` in a `table`, whose own keys begin with `prefix`.
fn optional<T: serde::de::DeserializeOwned>(
    text: Text<'_>,
    prefix: &str,
    table: &Value<'_>,
    key: &str,
) -> Result<Option<T>> {
    table.get_ref().get(key).map(|value| text.convert(&format!("{prefix}{key}"), value)).transpose()
}

fn read_train(text: Text<'_>, value: &Value<'_>) -> Result<TrainSettings> {
    Ok(TrainSettings { regularisers: text.convert_part("train", value)?, ..text.convert_part("train", value)? })
}

fn read_model(text: Text<'_>, table: &Value<'_>) -> Result<ModelRecipe> {
    let graph: Option<String> = optional(text, "model.", table, "graph")?;
    let decoder = match table.get_ref().get("decoder").map(|value| value.get_ref().as_str()) {
        None if graph.is_some() => Decoder::Layers(Vec::new()),
        None | Some(Some("mirror")) => Decoder::Mirror,
        Some(Some("tied")) => Decoder::Tied,
        Some(Some(other)) => {
            let fault = unknown("value", other, &["mirror", "tied"]);
            return Err(text.error(table, &["decoder"], &format!("model.decoder: {fault}")));
        }
        Some(None) => Decoder::Layers(read_layers(text, table, "decoder")?),
    };
    Ok(ModelRecipe {
        input: optional(text, "model.", table, "input")?,
        encoder: read_layers(text, table, "encoder")?,
        decoder,
        unpooling: optional(text, "model.", table, "unpooling")?.unwrap_or_default(),
        output: optional(text, "model.", table, "output")?,
        graph,
        ..ModelRecipe::default()
    })
}

fn read_layers(text: Text<'_>, model: &Value<'_>, part: &str) -> Result<Vec<Layer>> {
    let Some(value) = model.get_ref().get(part) else { return Ok(Vec::new()) };
    let refuse = |fault: &str| text.error(model, &[part], &format!("`model.{part}` {fault}"));
    let layers = value.get_ref().as_array().ok_or_else(|| refuse("must be a list of layers, in square brackets"))?;
    if layers.len() > limits::LAYERS {
        return Err(refuse(&format!("has more layers than the limit of {}", limits::LAYERS)));
    }
    layers.iter().enumerate().map(|(i, layer)| read_layer(text, &format!("{part}.{i}"), layer)).collect()
}

fn read_layer(text: Text<'_>, id: &str, table: &Value<'_>) -> Result<Layer> {
    let (mut keys, prefix): (toml::Table, _) = (text.convert(id, table)?, &format!("{id}."));
    keys.retain(|key, _| !COMMON_KEYS.contains(&key));
    let missing = || text.error(table, &["type"], &format!("{id}: the key `type` is missing"));
    let layer = Layer {
        kind: optional(text, prefix, table, "type")?.ok_or_else(missing)?,
        activation: optional(text, prefix, table, "activation")?.unwrap_or_default(),
        name: optional(text, prefix, table, "name")?,
        input: optional(text, prefix, table, "input")?,
        keys,
        custom: None,
        line: text.line(table.span().start),
    };
    layer.read_keys(id).map_err(|(keys, fault)| text.error(table, &keys, &fault)).map(|_| layer)
}
