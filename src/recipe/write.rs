//! Recipes to TOML.

use serde::Serialize;

use super::{Convolution, Decoder, Layer, LayerKind, Padding, Pretrain, Recipe, Unpooling};
use crate::Pair;
use crate::data::DataSettings;

/// Whether settings that have their default value are written.
#[derive(Clone, Copy, PartialEq)]
enum Defaults {
    Omitted,
    Written,
}

impl Recipe {
    /// The recipe as TOML for people to edit: one layer a line, without the layers' default settings.
    pub fn to_toml(&self) -> String {
        self.write(Defaults::Omitted)
    }

    /// The recipe with every setting spelt out, so that a changed default cannot change its meaning.
    pub(crate) fn to_full_toml(&self) -> String {
        self.write(Defaults::Written)
    }

    fn write(&self, defaults: Defaults) -> String {
        let model = &self.model;
        let full = defaults == Defaults::Written;
        let mut text = String::from("[model]\n");
        if let Some(input) = model.input {
            text += &format!("input = {input}\n");
        }
        text += &format!("encoder = {}\n", list(&model.encoder, defaults));
        text += &match &model.decoder {
            Decoder::Mirror => "decoder = \"mirror\"\n".into(),
            Decoder::Tied => "decoder = \"tied\"\n".into(),
            Decoder::Layers(layers) => format!("decoder = {}\n", list(layers, defaults)),
        };
        if full || model.unpooling != Unpooling::Repeat {
            text += &format!("unpooling = \"{}\"\n", model.unpooling);
        }
        if let Some(output) = model.output.or(self.mirrored_output().filter(|_| full)) {
            text += &format!("output = \"{output}\"\n");
        }
        text.extend(if full { self.full_pretrain() } else { self.pretrain.clone() }.as_ref().map(Pretrain::to_toml));
        text += &table("train", &self.train);
        text.extend(self.classifier.as_ref().map(|classifier| table("classifier", classifier)));
        if self.data != DataSettings::default() {
            text += &table("data", &self.data);
        }
        text
    }
}

fn table(name: &str, settings: &impl Serialize) -> String {
    let table = std::collections::BTreeMap::from([(name, settings)]);
    format!("\n{}", toml::to_string(&table).expect("settings are numbers, text and lists, which TOML can hold"))
}

fn list(layers: &[Layer], defaults: Defaults) -> String {
    format!("[\n{}]", layers.iter().map(|layer| format!("  {},\n", inline_table(layer, defaults))).collect::<String>())
}

fn inline_table(layer: &Layer, defaults: Defaults) -> String {
    let mut keys = Keys { defaults, written: Vec::new() };
    keys.add("type", quoted(layer.kind.name()));
    match layer.kind {
        LayerKind::Dense { units, bias } => {
            keys.add("units", units);
            keys.unless("bias", bias, true);
        }
        LayerKind::Conv(convolution) => keys.convolution(convolution),
        LayerKind::Deconv { convolution, output_padding } => {
            keys.convolution(convolution);
            keys.unless("output_padding", pair(output_padding), 0);
        }
        LayerKind::MaxPool { size, stride, padding, ceil } => {
            keys.add("size", pair(size));
            keys.unless("stride", pair(stride), pair(size));
            keys.unless("padding", pair(padding), 0);
            keys.unless("ceil", ceil, false);
        }
        LayerKind::AvgPool { size, stride } => {
            keys.add("size", pair(size));
            keys.unless("stride", pair(stride), pair(size));
        }
        LayerKind::Upsample { scale } => keys.add("scale", pair(scale)),
        LayerKind::Reshape { shape } => keys.add("shape", shape),
        LayerKind::Concat { ref from } | LayerKind::Add { ref from } => keys.add("from", quoted(from)),
        LayerKind::Dropout { rate } => keys.add("rate", format!("{rate:?}").to_lowercase()),
        LayerKind::Unpool | LayerKind::BatchNorm => {}
    }
    keys.unless("activation", quoted(layer.activation.name()), quoted("linear"));
    if let Some(name) = &layer.name {
        keys.add("name", quoted(name));
    }
    format!("{{ {} }}", keys.written.join(", "))
}

struct Keys {
    defaults: Defaults,
    written: Vec<String>,
}

impl Keys {
    fn add(&mut self, key: &str, value: impl ToString) {
        self.written.push(format!("{key} = {}", value.to_string()));
    }

    fn unless(&mut self, key: &str, value: impl ToString, default: impl ToString) {
        if self.defaults == Defaults::Written || value.to_string() != default.to_string() {
            self.add(key, value);
        }
    }

    fn convolution(&mut self, convolution: Convolution) {
        self.add("channels", convolution.channels);
        self.add("kernel", pair(convolution.kernel));
        self.unless("stride", pair(convolution.stride), 1);
        match convolution.padding {
            Padding::Zeros(padding) => self.unless("padding", pair(padding), 0),
            Padding::Same => self.add("padding", quoted("same")),
        }
        self.unless("dilation", pair(convolution.dilation), 1);
        self.unless("bias", convolution.bias, true);
    }
}

fn pair([height, width]: Pair) -> String {
    if height == width { height.to_string() } else { format!("[{height}, {width}]") }
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}
