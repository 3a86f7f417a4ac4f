//! Recipes from TOML.

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::fields::{Fields, Text, Value, keys_of, unknown};
use super::{
    ClassifierSettings, Convolution, Decoder, Layer, LayerKind, ModelRecipe, Padding, PerAxis, Pretrain, Recipe,
    Regularisers, TrainSettings, limits,
};
use crate::data::DataSettings;
use crate::{Error, Pair, Result, Shape};

const LAYER_TYPES: &[&str] = &[
    "dense",
    "conv",
    "deconv",
    "max_pool",
    "avg_pool",
    "unpool",
    "upsample",
    "reshape",
    "concat",
    "add",
    "batch_norm",
    "dropout",
];

/// A recipe's tables, each with its keys.
pub(super) fn tables() -> [(&'static str, Vec<&'static str>); 5] {
    [
        ("model", vec!["input", "encoder", "decoder", "unpooling", "output"]),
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
        let mut fields = Fields::new(text, "recipe", document)?;
        let [model, train, pretrain, data] = ["model", "train", "pretrain", "data"].map(|key| fields.value(key));
        let classifier = fields.value("classifier");
        fields.finish()?;
        let model = model.ok_or_else(|| Error::Recipe("the recipe has no [model] table".into()))?;
        let recipe = Self {
            model: read_model(text, model)?,
            train: train.map(|train| read_train(text, train)).transpose()?.unwrap_or_default(),
            pretrain: pretrain.map(|pretrain| Pretrain::read(text, pretrain)).transpose()?,
            data: data.map(|data| text.convert("data", data)).transpose()?.unwrap_or_default(),
            classifier: classifier.map(|table| text.convert("classifier", table)).transpose()?,
        };
        if let Some((path, fault)) = recipe.fault() {
            let value = path.split('.').fold(document, |value, key| {
                let item = key.parse::<usize>().ok().and_then(|index| value.get_ref().get(index));
                item.or(value.get_ref().get(key)).unwrap_or(value)
            });
            return Err(text.error(value.span().start, &format!("`{path}` {fault}")));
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
        let (text, offset) = (Text(Some(text)), error.span().map_or(0, |span| span.start));
        let line = text.0.zip(text.line(offset)).and_then(|(text, line)| text.lines().nth(line - 1)).unwrap_or("");
        let excerpt: String = line.trim().chars().filter(|c| !c.is_control()).take(100).collect();
        text.error(offset, &format!("not valid TOML: {}, in `{excerpt}`", error.message()))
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
                return Err(text.error(key.span().start, &format!("the key `{name}` belongs under [{home}]")));
            }
        }
    }
    Ok(())
}

fn read_train(text: Text<'_>, value: &Value<'_>) -> Result<TrainSettings> {
    text.convert_both("train", value).map(|(settings, regularisers)| TrainSettings { regularisers, ..settings })
}

fn read_model(text: Text<'_>, value: &Value<'_>) -> Result<ModelRecipe> {
    let mut fields = Fields::new(text, "model", value)?;
    let input = fields.optional("input")?;
    let [encoder, decoder] = ["encoder", "decoder"].map(|key| fields.value(key));
    let unpooling = fields.optional("unpooling")?.unwrap_or_default();
    let output = fields.optional("output")?;
    fields.finish()?;

    let encoder = encoder.map(|layers| read_layers(text, "encoder", layers)).transpose()?.unwrap_or_default();
    let decoder = match decoder.map(|value| (value, value.get_ref().as_str())) {
        None | Some((_, Some("mirror"))) => Decoder::Mirror,
        Some((_, Some("tied"))) => Decoder::Tied,
        Some((value, Some(other))) => {
            let fault = unknown("value", other, &["mirror", "tied"]);
            return Err(text.error(value.span().start, &format!("model.decoder: {fault}")));
        }
        Some((layers, None)) => Decoder::Layers(read_layers(text, "decoder", layers)?),
    };
    Ok(ModelRecipe { input, encoder, decoder, unpooling, output })
}

fn read_layers(text: Text<'_>, part: &str, value: &Value<'_>) -> Result<Vec<Layer>> {
    let refuse = |fault: &str| text.error(value.span().start, &format!("`model.{part}` {fault}"));
    let layers = value.get_ref().as_array().ok_or_else(|| refuse("must be a list of layers, in square brackets"))?;
    if layers.len() > limits::LAYERS {
        return Err(refuse(&format!("has more layers than the limit of {}", limits::LAYERS)));
    }
    layers.iter().enumerate().map(|(i, layer)| read_layer(text, &format!("{part}.{i}"), layer)).collect()
}

fn read_layer(text: Text<'_>, id: &str, value: &Value<'_>) -> Result<Layer> {
    let mut fields = Fields::new(text, id, value)?;
    let Some(name) = fields.optional::<String>("type")? else {
        let fault = format!("{id}: the key `type` is missing (valid: {})", LAYER_TYPES.join(", "));
        return Err(text.error(value.span().start, &fault));
    };
    let kind = match name.as_str() {
        "dense" => {
            LayerKind::Dense { units: fields.required("units", 0)?, bias: fields.optional("bias")?.unwrap_or(true) }
        }
        "conv" => LayerKind::Conv(fields.convolution()?),
        "deconv" => LayerKind::Deconv {
            convolution: fields.convolution()?,
            output_padding: fields.pair("output_padding", [0; 2])?,
        },
        "max_pool" => {
            let size = fields.required_pair("size")?;
            let (stride, padding) = (fields.pair("stride", size)?, fields.pair("padding", [0; 2])?);
            LayerKind::MaxPool { size, stride, padding, ceil: fields.optional("ceil")?.unwrap_or(false) }
        }
        "avg_pool" => {
            let size = fields.required_pair("size")?;
            LayerKind::AvgPool { size, stride: fields.pair("stride", size)? }
        }
        "unpool" => LayerKind::Unpool,
        "upsample" => LayerKind::Upsample { scale: fields.required_pair("scale")? },
        "reshape" => LayerKind::Reshape { shape: fields.required("shape", Shape::Features(0))? },
        "concat" => LayerKind::Concat { from: fields.required("from", String::new())? },
        "add" => LayerKind::Add { from: fields.required("from", String::new())? },
        "batch_norm" => LayerKind::BatchNorm,
        "dropout" => LayerKind::Dropout { rate: fields.required("rate", 0.0)? },
        other => {
            let offset = fields.value("type").unwrap_or(value).span().start;
            return Err(text.error(offset, &format!("{id}: {}", unknown("layer type", other, LAYER_TYPES))));
        }
    };
    let mut layer = Layer::from(kind);
    layer.activation = fields.optional("activation")?.unwrap_or_default();
    layer.name = fields.optional("name")?;
    layer.line = text.line(value.span().start);
    fields.finish()?;
    Ok(layer)
}

impl Fields<'_> {
    fn pair(&mut self, key: &'static str, default: Pair) -> Result<Pair> {
        Ok(self.optional(key)?.map_or(default, |Axes(pair)| pair))
    }

    fn required_pair(&mut self, key: &'static str) -> Result<Pair> {
        Ok(self.required(key, Axes([0; 2]))?.0)
    }

    fn convolution(&mut self) -> Result<Convolution> {
        Ok(Convolution {
            channels: self.required("channels", 0)?,
            kernel: self.required_pair("kernel")?,
            stride: self.pair("stride", [1; 2])?,
            padding: self.optional("padding")?.map_or(Padding::Zeros([0; 2]), |ConvPadding(padding)| padding),
            dilation: self.pair("dilation", [1; 2])?,
            bias: self.optional("bias")?.unwrap_or(true),
        })
    }
}

#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct Axes(Pair);

impl TryFrom<toml::Value> for Axes {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let whole = |value: &toml::Value| value.as_integer().and_then(|number| usize::try_from(number).ok());
        let axes = match value.as_array().map(Vec::as_slice) {
            Some([height, width]) => whole(height).zip(whole(width)).map(|(height, width)| PerAxis([height, width])),
            _ => whole(&value).map(PerAxis::from),
        };
        axes.map(|PerAxis(pair)| Self(pair))
            .ok_or_else(|| format!("expected a whole number or [height, width], found {value}"))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct ConvPadding(Padding);

impl TryFrom<toml::Value> for ConvPadding {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value.as_str() {
            Some("same") => Ok(Self(Padding::Same)),
            Some(other) => Err(format!("unknown value `{other}`; did you mean `same`, or a number such as 0?")),
            None => Axes::try_from(value).map(|Axes(pair)| Self(Padding::Zeros(pair))),
        }
    }
}
