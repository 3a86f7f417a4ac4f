//! The `[pretrain]` table: keys for every layer, and a list of what single layers do otherwise.

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Table;

use super::fields::{Text, Value, keys_of};
use super::learners::loop_fault;
use super::{
    Activation, Architecture, AutoencoderSettings, Learner, Loss, Method, Noise, RbmSettings, Recipe, Regularisers,
    SparseSettings, StackLayer, TrainSettings, Visible,
};
use crate::nn::{Initial, Role, TensorSpec, op::Op};
use crate::{Error, Result};

/// The keys that every method takes. All but the first mean what they mean under `[train]`.
const COMMON_KEYS: &[&str] = &[
    "method",
    "optimizer",
    "learning_rate",
    "momentum",
    "weight_decay",
    "weight_l1",
    "schedule",
    "warmup_steps",
    "clip_norm",
    "batch_size",
    "epochs",
];
/// The share of its input that is masked for a layer that could otherwise learn to copy.
const DEFAULT_MASK: f32 = 0.25;
/// A standard deviation of 0.01. Larger weights make an RBM's chains mix slowly, and stay in its filters as noise.
const RBM_START: Initial = Initial::Uniform(0.017);

/// Greedy pre-training. [`Recipe::set`] changes its keys, as in `pretrain.epochs=3`, and
/// [`Recipe::pretraining`] tells what they come to for each layer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pretrain {
    shared: Table,
    layers: Vec<Table>,
}

/// How one layer is pre-trained.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LayerPlan {
    /// The method and its settings.
    pub learner: Learner,
    /// The optimiser, the batches and the epochs.
    pub settings: TrainSettings,
    /// A sentence on what was decided unasked.
    pub note: Option<String>,
}

/// A key, without its table's name, and what is wrong with it.
type Fault = (String, String);

impl Method {
    /// Whether the layer with this `number` takes `key` under it.
    fn takes(self, key: &str, number: usize) -> bool {
        COMMON_KEYS.contains(&key) || (self.keys().contains(&key) && (key != "visible" || number == 0))
    }

    /// The keys that it takes besides the common ones.
    fn keys(self) -> Vec<&'static str> {
        match self {
            Self::Autoencoder => [&["loss"], keys_of::<Regularisers>()].concat(),
            Self::Rbm => keys_of::<RbmSettings>().into(),
            Self::SparseCoding => keys_of::<SparseSettings>().into(),
        }
    }
}

impl Pretrain {
    /// Every layer by `method`, with default settings.
    pub fn new(method: Method) -> Self {
        Self { shared: Table::from_iter([("method".into(), method.name().into())]), layers: Vec::new() }
    }

    /// Every key of the table.
    pub(super) fn keys() -> Vec<&'static str> {
        [layer_keys(), vec!["layers"]].concat()
    }

    pub(super) fn read(text: Text<'_>, value: &Value<'_>) -> Result<Self> {
        let mut shared = read_keys(text, "pretrain", value, Self::keys())?;
        shared.remove("layers");
        let Some(list) = value.get_ref().get("layers") else { return Ok(Self { shared, layers: Vec::new() }) };
        let no_list = || text.error(value, &["layers"], "`pretrain.layers` must be a list of tables, one a layer");
        let items = list.get_ref().as_array().ok_or_else(no_list)?.iter().enumerate();
        let layers = items.map(|(at, item)| read_keys(text, &format!("pretrain.layers.{at}"), item, layer_keys()));
        Ok(Self { shared, layers: layers.collect::<Result<_>>()? })
    }

    pub(super) fn to_toml(&self) -> String {
        let mut text = String::from("\n[pretrain]\n");
        text.extend(self.shared.iter().map(|(key, value)| format!("{key} = {value}\n")));
        if !self.layers.is_empty() {
            let lines = self.layers.iter().map(|layer| format!("  {},\n", toml::Value::Table(layer.clone())));
            text += &format!("layers = [\n{}]\n", lines.collect::<String>());
        }
        text
    }

    /// A table that leaves no setting of `plans` to a default. What all layers agree on is stated once.
    fn of_plans(plans: impl Iterator<Item = LayerPlan>) -> Self {
        fn keys(settings: &impl Serialize) -> Table {
            // Through text, which keeps an `f32` short.
            toml::to_string(settings).ok().and_then(|text| text.parse().ok()).unwrap_or_default()
        }
        let spell = |(number, LayerPlan { learner, mut settings, .. })| {
            let (method, own) = match learner {
                Learner::Autoencoder(own) => {
                    (settings.loss, settings.regularisers) = (own.loss, own.regularisers);
                    (Method::Autoencoder, Table::new())
                }
                Learner::Rbm(own) => (Method::Rbm, keys(&RbmSettings { mean_field: Some(own.is_mean_field()), ..own })),
                Learner::SparseCoding(own) => (Method::SparseCoding, keys(&own)),
            };
            let mut table = keys(&settings);
            table.extend(own.into_iter().chain([("method".into(), method.name().into())]));
            table.retain(|key, _| method.takes(key, number));
            table
        };
        let mut layers = Vec::from_iter(plans.enumerate().map(spell));
        let mut shared = layers.first().cloned().unwrap_or_default();
        shared.retain(|key, value| key == "visible" || layers.iter().all(|layer| layer.get(key) == Some(value)));
        layers.iter_mut().for_each(|layer| layer.retain(|key, _| !shared.contains_key(key)));
        while layers.pop_if(|layer| layer.is_empty()).is_some() {}
        Self { shared, layers }
    }

    /// The first key that is out of range or has no effect in `recipe`.
    pub(super) fn fault(&self, recipe: &Recipe) -> Option<Fault> {
        // A stored graph has had its pre-training.
        recipe.model.graph.is_none().then_some(())?;
        let has_weights = |layer: &&super::Layer| layer.module("").is_ok_and(|module| module.role() == Role::Weights);
        let count = recipe.model.encoder.iter().filter(has_weights).count();
        if count == 0 || self.layers.len() > count {
            let key = if count == 0 { "pretrain" } else { "pretrain.layers" };
            return Some((key.into(), format!("is for more than the encoder's {count} layers with weights")));
        }
        let takes = |number: usize, key: &str| self.method(number).takes(key, number);
        if let Some(key) = self.shared.keys().find(|key| !(0..count).any(|number| takes(number, key))) {
            return Some((format!("pretrain.{key}"), "would have no effect: no layer's `method` takes it".into()));
        }
        (0..count).find_map(|number| {
            let own = self.layers.get(number);
            let idle = own.into_iter().flat_map(Table::keys).find(|key| !takes(number, key));
            let no_effect = format!("would have no effect on this \"{}\" layer", self.method(number));
            let (key, fault) = idle.map(|key| (key.clone(), no_effect)).or(self.plan(number, &recipe.train).err())?;
            let is_own = own.is_some_and(|own| key.split('.').next().is_some_and(|key| own.contains_key(key)));
            Some((if is_own { format!("pretrain.layers.{number}.{key}") } else { format!("pretrain.{key}") }, fault))
        })
    }

    /// The lowest layer's visible units, if it is an RBM.
    pub(super) fn visible(&self) -> Option<Visible> {
        self.part::<RbmSettings>(0).ok().filter(|_| self.method(0) == Method::Rbm).map(|rbm| rbm.visible)
    }

    fn get(&self, number: usize, key: &str) -> Option<&toml::Value> {
        self.layers.get(number).and_then(|own| own.get(key)).or(self.shared.get(key))
    }

    fn method(&self, number: usize) -> Method {
        self.get(number, "method").and_then(|name| name.clone().try_into().ok()).unwrap_or_default()
    }

    /// The struct `T` from those of a layer's keys that are `T`'s and that its method takes.
    fn part<T: DeserializeOwned>(&self, number: usize) -> Result<T, Fault> {
        let taken = [COMMON_KEYS, &self.method(number).keys()].concat();
        let keys = keys_of::<T>().iter().filter(|key| taken.contains(key));
        let table: Table = keys.filter_map(|&key| Some((key.into(), self.get(number, key)?.clone()))).collect();
        table.try_into().map_err(|error: toml::de::Error| ("method".into(), error.message().into()))
    }

    /// A layer's settings as far as the keys decide them.
    fn plan(&self, number: usize, train: &TrainSettings) -> Result<LayerPlan, Fault> {
        let (own, regularisers): (TrainSettings, Regularisers) = (self.part(number)?, self.part(number)?);
        let batch_size = self.get(number, "batch_size").map_or(train.batch_size, |_| own.batch_size);
        let TrainSettings { seed, shuffle, precision, first_rules, .. } = *train;
        let settings = TrainSettings { batch_size, seed, shuffle, precision, regularisers, first_rules, ..own };
        let (learner, own_fault) = match self.method(number) {
            Method::Autoencoder => (Learner::Autoencoder(AutoencoderSettings { loss: own.loss, regularisers }), None),
            Method::Rbm => {
                let rbm: RbmSettings = self.part(number)?;
                (Learner::Rbm(rbm), loop_fault("gibbs_steps", rbm.gibbs_steps))
            }
            Method::SparseCoding => {
                // Its `l1` is checked below, as the regularisers' key of that name.
                let sparse: SparseSettings = self.part(number)?;
                (Learner::SparseCoding(sparse), loop_fault("iterations", sparse.iterations))
            }
        };
        match own_fault.or(settings.fault()).or(regularisers.fault()) {
            Some((key, fault)) => Err((key.trim_start_matches("train.").into(), fault)),
            None => Ok(LayerPlan { learner, settings, note: None }),
        }
    }
}

fn layer_keys() -> Vec<&'static str> {
    let own = Method::ALL.iter().flat_map(|method| method.keys());
    let mut keys: Vec<_> = COMMON_KEYS.iter().copied().chain(own).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// Checks each key's name and type while its line is still known.
fn read_keys(text: Text<'_>, path: &str, value: &Value<'_>, keys: Vec<&'static str>) -> Result<Table> {
    text.check_keys(path, value, &keys)?;
    value.get_ref().get("method").map(|name| text.convert::<Method>(&format!("{path}.method"), name)).transpose()?;
    text.convert_part::<TrainSettings>(path, value)?;
    text.convert_part::<Regularisers>(path, value)?;
    text.convert_part::<RbmSettings>(path, value)?;
    text.convert_part::<SparseSettings>(path, value)?;
    text.convert(path, value)
}

impl Recipe {
    /// Each layer with how it is pre-trained; none without a `[pretrain]` table. `architecture` is this recipe's.
    pub fn pretraining(&self, architecture: &Architecture) -> Result<Vec<(StackLayer, LayerPlan)>> {
        let Some(pretrain) = &self.pretrain else { return Ok(Vec::new()) };
        let settle = |mut layer: StackLayer| {
            let number = layer.number();
            let mut plan = pretrain
                .plan(number, &self.train)
                .map_err(|(key, fault)| Error::Recipe(format!("`pretrain.{key}` {fault}")))?;
            match &mut plan.learner {
                Learner::Autoencoder(settings) => {
                    if pretrain.get(number, "loss").is_none() {
                        settings.loss = self.loss_for(&layer);
                    }
                    plan.note = keep_from_copying(&layer, &mut settings.regularisers)?;
                    settings.check_layer(&layer)?;
                }
                Learner::Rbm(rbm)
                    if number == 0
                        && layer.mirror().is_some()
                        && rbm.visible.activation() != layer.input_activation() =>
                {
                    let (visible, wanted) = (rbm.visible, rbm.visible.activation());
                    let cause = format!("model's output is not {wanted}, as {visible} visible units are");
                    let mend = match self.mirrored_output() {
                        Some(_) => format!("`output = \"{wanted}\"`"),
                        None => format!("`activation = \"{wanted}\"` in the decoder's last layer"),
                    };
                    if self.train.epochs == 0 {
                        let outcome = "so with `epochs = 0` its reconstructions would be wrong";
                        return Err(Error::Recipe(format!("the {cause}, {outcome}; set {mend}")));
                    }
                    layer = layer.without_mirror();
                    plan.note =
                        Some(format!("The {cause}, so the decoder's last layer is not pre-trained. Set {mend}."));
                }
                Learner::Rbm(_) | Learner::SparseCoding(_) => {}
            }
            Ok((layer, plan))
        };
        self.stack(architecture)?.into_iter().map(settle).collect()
    }

    /// Its `[pretrain]` table with every default spelt out, once its input is known.
    pub(crate) fn full_pretrain(&self) -> Option<Pretrain> {
        let own = self.pretrain.as_ref()?;
        let plans = self
            .model
            .input
            .filter(|_| self.model.graph.is_none())
            .and_then(|input| self.pretraining(&self.architecture(input).ok()?).ok());
        Some(plans.map_or_else(|| own.clone(), |plans| Pretrain::of_plans(plans.into_iter().map(|(_, plan)| plan))))
    }

    fn loss_for(&self, layer: &StackLayer) -> Loss {
        match layer.input_activation() {
            _ if layer.number() == 0 && self.train.loss != Loss::Custom => self.train.loss,
            Activation::Sigmoid => Loss::Bce,
            _ => Loss::Mse,
        }
    }

    /// The tensors of this recipe's `architecture`, with the starting values that its methods call for.
    pub(crate) fn starting_tensors(&self, architecture: &Architecture) -> Result<Vec<TensorSpec>> {
        let mut tensors = architecture.tensors();
        for (layer, plan) in self.pretraining(architecture)? {
            if matches!(plan.learner, Learner::Rbm(_)) && plan.settings.epochs > 0 {
                tensors.iter_mut().filter(|tensor| tensor.name == layer.weight()).for_each(|t| t.initial = RBM_START);
            }
        }
        Ok(tensors)
    }
}

impl AutoencoderSettings {
    /// The autoencoder that trains `layer`.
    pub(crate) fn architecture(&self, layer: &StackLayer) -> Result<Architecture> {
        let output = match self.loss {
            Loss::Bce => Activation::Sigmoid,
            Loss::CrossEntropy => Activation::Linear,
            Loss::Mse | Loss::L1 | Loss::Ssim | Loss::Custom => layer.input_activation(),
        };
        layer.autoencoder(output, self.regularisers.variational)
    }

    /// Refuses a layer that these settings cannot train.
    pub(crate) fn check_layer(&self, layer: &StackLayer) -> Result<()> {
        if self.loss == Loss::Bce && layer.number() > 0 && layer.input_activation() != Activation::Sigmoid {
            return Err(Error::Recipe(format!(
                "`bce` cannot pre-train {}, whose input is {} and not sigmoid; leave `loss` out of [pretrain]",
                layer.stage().id,
                layer.input_activation()
            )));
        }
        self.regularisers.check_encoder(&self.architecture(layer)?)
    }
}

/// Gives noise to a layer that is wide enough to copy its input and has nothing to stop it, and says so.
fn keep_from_copying(layer: &StackLayer, regularisers: &mut Regularisers) -> Result<Option<String>> {
    let alone = layer.autoencoder(Activation::Linear, false)?;
    let (given, kept) = (alone.input.values(), alone.code().values());
    let drops = alone.nodes.iter().any(|node| node.0 == Op::WhileTraining);
    // A penalty on the weights, or on correlations, leaves a copy possible.
    let restraints = Regularisers { weight_l1: 0.0, decorrelation: 0.0, ..*regularisers };
    Ok((kept >= given && !drops && restraints == Regularisers::default()).then(|| {
        regularisers.noise = Some(Noise::Mask { rate: DEFAULT_MASK });
        format!(
            "{} turns {given} values into {kept} and could learn just to copy them, so it is pre-trained with \
             `noise = {{ type = \"mask\", rate = {DEFAULT_MASK} }}`.",
            layer.stage().id
        )
    }))
}
