//! The model file: the weights, with the graph, the recipe and the preprocessing as metadata.

use std::collections::BTreeMap;
#[cfg(feature = "files")]
use std::path::Path;

use super::container::Container;
use super::{Model, check_weights, checkpoint};
use crate::nn::Architecture;
use crate::recipe::Recipe;
use crate::{Error, Result, Weights};

const KIND: &str = "model";
/// The key of the graph in the metadata.
pub(super) const GRAPH: &str = "graph";

impl Model {
    /// The model as a safetensors file. Equal models give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        Container::write(KIND, self.metadata(), self.weights(), &[])
    }

    /// Reads what [`to_bytes`](Self::to_bytes) of this or any earlier release wrote, or the model in a checkpoint.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let file = Container::read(bytes, KIND, &[checkpoint::KIND])?;
        if file.text("kind")? == KIND { Self::from_container(file) } else { Self::from_checkpoint(file) }
    }

    /// Writes the model file. A file already at `path` is replaced only once the new one is complete.
    #[cfg(feature = "files")]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::output::save(path.as_ref(), &self.to_bytes())
    }

    /// Reads a model file or a checkpoint.
    #[cfg(feature = "files")]
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        super::container::load(path.as_ref(), Self::from_bytes)
    }

    /// Everything but the weights.
    pub(crate) fn metadata(&self) -> BTreeMap<String, String> {
        let preprocessing = serde_json::json!(self.preprocessing).to_string();
        let usual = self.usual_errors.iter().map(|usual| ("usual_errors".into(), serde_json::json!(usual).to_string()));
        let graph = serde_json::to_string(&self.architecture).unwrap_or_default();
        let own = [("recipe", self.recipe.to_full_toml()), ("preprocessing", preprocessing), (GRAPH, graph)];
        usual.chain(self.sensor_metadata()).chain(own.map(|(key, text)| (key.into(), text))).collect()
    }

    /// The model in a container that holds its [`metadata`](Self::metadata) and no tensors but its weights.
    pub(crate) fn from_container(container: Container) -> Result<Self> {
        let unreadable = |what: &str, cause: &dyn std::fmt::Display| {
            Error::Model(format!("the stored {what} is damaged, or needs a newer release of autoenc: {cause}"))
        };
        let mut recipe = Recipe::from_toml(container.text("recipe")?).map_err(|error| unreadable("recipe", &error))?;
        // Older files leave the defaults of pre-training out.
        recipe.pretrain = recipe.full_pretrain();
        let preprocessing = serde_json::from_str(container.text("preprocessing")?)
            .map_err(|error| unreadable("preprocessing", &error))?;
        let has_graph = container.text("format_version")? != "1";
        let graph = if has_graph {
            Architecture::from_json(container.text(GRAPH)?).map_err(|error| unreadable(GRAPH, &error))?
        } else {
            // Format 1 holds no graph, but its recipe spells out every key that there was.
            let input = recipe.model.input.ok_or_else(|| unreadable("recipe", &"it has no `input`"))?;
            recipe.architecture(input).map_err(|error| unreadable("recipe", &error))?
        };
        let columns = has_graph.then(|| graph.columns.clone());
        recipe.remember(&graph);
        let model = Self::without_weights(graph, recipe).map_err(|error| unreadable("recipe", &error))?;
        check_weights(&model.architecture.tensors(), &container.tensors).map_err(Error::Model)?;
        let usual_errors = container.metadata.get("usual_errors").map(|text| serde_json::from_str(text));
        let usual_errors = usual_errors.transpose().map_err(|error| unreadable("list of usual errors", &error))?;
        let mut model =
            Self { weights: container.tensors.into(), usual_errors, ..model }.with_preprocessing(preprocessing)?;
        model.read_sensors(&container.metadata).map_err(|error| unreadable("list of usual sensors", &error))?;
        model.architecture.columns = columns.unwrap_or(model.architecture.columns);
        Ok(model)
    }
}

/// The tensors of any safetensors file, such as a model or a PyTorch `state_dict`, for [`Model::with_weights`].
///
/// F16, BF16 and F64 values are converted.
pub fn weights_from_bytes(bytes: &[u8]) -> Result<Weights> {
    Container::read_tensors(bytes)
}
