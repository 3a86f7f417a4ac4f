//! Recipes to TOML.

use serde::Serialize;

use super::{Activation, Decoder, Layer, Pretrain, Recipe, Unpooling};
use crate::data::DataSettings;

impl Recipe {
    /// The recipe as TOML for people to edit: one layer a line, without the layers' default settings.
    ///
    /// What TOML cannot say, such as a layer of your own, makes the whole model one key, `graph`.
    pub fn to_toml(&self) -> String {
        self.write(false)
    }

    /// The recipe with every setting spelt out, so that a changed default cannot change its meaning.
    pub(crate) fn to_full_toml(&self) -> String {
        self.write(true)
    }

    fn write(&self, full: bool) -> String {
        let (model, mut text) = (&self.model, String::from("[model]\n"));
        text.extend(model.input.map(|input| format!("input = {input}\n")));
        if let Some(source) = self.graph_source() {
            text += &format!("graph = {}\n", toml::Value::from(source));
        } else {
            text += &format!("encoder = {}\n", list(&model.encoder, full));
            text += &match &model.decoder {
                Decoder::Mirror => "decoder = \"mirror\"\n".into(),
                Decoder::Tied => "decoder = \"tied\"\n".into(),
                Decoder::Layers(layers) => format!("decoder = {}\n", list(layers, full)),
            };
            text.extend(
                (full || model.unpooling != Unpooling::Repeat)
                    .then(|| format!("unpooling = \"{}\"\n", model.unpooling)),
            );
            text.extend(
                model.output.or(self.mirrored_output().filter(|_| full)).map(|it| format!("output = \"{it}\"\n")),
            );
        }
        text.extend(if full { self.full_pretrain() } else { self.pretrain.clone() }.as_ref().map(Pretrain::to_toml));
        text += &table("train", &self.train);
        text.extend(self.classifier.as_ref().map(|classifier| table("classifier", classifier)));
        text.extend((self.data != DataSettings::default()).then(|| table("data", &self.data)));
        text
    }
}

fn table(name: &str, settings: &impl Serialize) -> String {
    let table = std::collections::BTreeMap::from([(name, settings)]);
    format!("\n{}", toml::to_string(&table).expect("settings are numbers, text and lists, which TOML can hold"))
}

fn list(layers: &[Layer], full: bool) -> String {
    format!(
        "[\n{}]",
        layers.iter().map(|layer| format!("  {{ {} }},\n", keys(layer, full).join(", "))).collect::<String>()
    )
}

/// Each of a layer's keys as `key = value`, in the order of its struct.
fn keys(layer: &Layer, full: bool) -> Vec<String> {
    let settled = layer.built_in().ok();
    // A layer that is not valid keeps the keys that it was given, so that an override can still mend it.
    let text = settled.as_ref().map_or_else(|| toml::to_string(&layer.keys), toml::to_string).unwrap_or_default();
    let is_default = |key: &str| {
        let mut without = layer.clone();
        without.keys.remove(key);
        settled.is_some() && without.built_in().ok() == settled
    };
    let own = text.lines().filter(|line| line.split_once(" = ").is_some_and(|(key, _)| full || !is_default(key)));
    let activation = (full || layer.activation != Activation::Linear).then(|| layer.activation.name());
    let common = [("activation", activation), ("name", layer.name.as_deref()), ("input", layer.input.as_deref())];
    let quoted = |(key, text): (&str, Option<&str>)| Some(format!("{key} = {}", toml::Value::from(text?)));
    quoted(("type", Some(&layer.kind)))
        .into_iter()
        .chain(own.map(String::from))
        .chain(common.into_iter().filter_map(quoted))
        .collect()
}
