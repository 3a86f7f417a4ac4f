//! `autoenc inspect`.

use std::path::PathBuf;

use crate::Result;
use crate::recipe::{Activation, Recipe};
use crate::run::Inspection;
use clap::{ArgGroup, Args};
use indicatif::HumanBytes;
use serde_json::json;

use super::console::Console;
use super::options::Overrides;
use super::text::{columns, count, counted, printable};

#[derive(Args)]
#[command(group(ArgGroup::new("subject").multiple(true)))]
pub struct Inspect {
    /// A model file, a .toml recipe or the name of a built-in one [default: what `train` picks for the data, or
    /// without data a list of the built-in recipes]
    #[arg(value_name = "RECIPE_OR_MODEL", group = "subject")]
    name: Option<PathBuf>,
    /// Data to read without training: shows each column's role, and gives a recipe its input shape
    #[arg(long, group = "subject")]
    data: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// Print the recipe as TOML instead, for editing
    #[arg(long, requires = "subject")]
    toml: bool,
}

impl Inspect {
    pub fn run(self, console: &Console) -> Result<()> {
        let overrides = self.overrides.assignments();
        let found = match (&self.name, self.data.as_deref()) {
            (Some(name), data) => Inspection::open(name, &overrides, data, console)?,
            (None, Some(data)) => Inspection::of_data(data, &overrides, console)?,
            (None, None) => return list(console),
        };
        console.answer(&found, &if self.toml { found.recipe.trim_end().to_owned() } else { describe(&found) })
    }
}

fn list(console: &Console) -> Result<()> {
    let rows: Vec<_> = Recipe::built_ins().map(|(name, about)| [name.to_owned(), about.to_owned()]).collect();
    let recipes: Vec<_> = rows.iter().map(|[name, about]| json!({ "name": name, "description": about })).collect();
    console.answer(&json!({ "recipes": recipes }), &columns(&rows))
}

fn describe(found: &Inspection) -> String {
    let mut rows = vec![
        ["layer", "type", "activation", "output", "parameters"].map(String::from),
        ["input", "", "", &found.input.to_string(), ""].map(String::from),
    ];
    rows.extend(found.layers.iter().map(|layer| {
        let activation = if layer.activation == Activation::Linear { "" } else { layer.activation.name() };
        let parameters = if layer.parameters == 0 { String::new() } else { format!("{:>10}", count(layer.parameters)) };
        [layer.id.clone(), layer.kind.clone(), activation.into(), layer.output.to_string(), parameters]
    }));
    let [code, input] = [found.code, found.input].map(|shape| counted(shape.values(), "value"));
    let [weights, optimizer, activations] =
        [found.weight_bytes, found.optimizer_bytes, found.activation_bytes].map(HumanBytes);
    let mut lines = vec![
        columns(&rows),
        format!("\n{}, and a code of {code} for an input of {input}.", counted(found.parameters, "parameter")),
        format!(
            "Memory: {weights} of weights, {optimizer} of gradients and optimiser state, {activations} of activations \
             at batch {}.",
            found.batch_size
        ),
    ];
    if found.input_is_assumed {
        lines.push("The recipe has no `input`, so this is for the built-in sample; `--data` gives another.".into());
    }
    if found.fully_convolutional {
        lines.push("The model takes images of any size.".into());
    }
    lines.extend(found.bypasses.iter().map(|bypass| format!("Information passes round the code: {bypass}.")));
    lines.extend(found.examples.map(|examples| format!("\nThe data has {}.", counted(examples, "example"))));
    lines.extend(found.notes.iter().cloned());
    if !found.columns.is_empty() {
        let roles = found.columns.iter().map(|column| [printable(&column.name), column.role.to_string()]);
        let rows = Vec::from_iter([["column", "role"].map(String::from)].into_iter().chain(roles));
        lines.push(format!("\n{}", columns(&rows)));
    }
    lines.join("\n")
}
