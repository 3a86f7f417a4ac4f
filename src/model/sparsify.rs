//! A dictionary as the two files of EleutherAI's `sparsify`.

use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::Model;
use crate::data::Scale;
use crate::nn::Activation;
use crate::{Array, Error, Result};

pub(crate) const CONFIG_FILE: &str = "cfg.json";
pub(crate) const WEIGHTS_FILE: &str = "sae.safetensors";
/// Its names for the encoder's weight and bias, the directions, and the decoder's bias.
pub(crate) const TENSORS: [&str; 4] = ["encoder.weight", "encoder.bias", "W_dec", "b_dec"];

impl Model {
    /// The name and the content of each file that `sparsify` loads a top-k sparse autoencoder from.
    ///
    /// Any scaling of the data is folded into the weights, so they take the data's own units and give the same codes.
    pub fn to_sparsify(&self) -> Result<[(&'static str, Vec<u8>); 2]> {
        let (layers, scaling) = (&self.architecture, &self.preprocessing);
        let refuse = |fault: &str| Error::Model(format!("sparsify's files cannot hold this model: {fault}"));
        let (dictionary, directions) =
            layers.dictionary().and_then(|it| Some((it, it.directions?))).ok_or_else(|| {
                refuse("they take one `dense` layer, a `top_k` layer and a mirrored decoder, as the `top-k` recipe has")
            })?;
        if layers.output_activation() != Some(Activation::Linear) || !layers.columns.is_empty() {
            return Err(refuse("its output goes through an activation or a softmax"));
        }
        if scaling.input.scales != scaling.output().scales {
            return Err(refuse("its inputs and its targets are scaled differently"));
        }
        scaling.input.check_fits_f32("sparsify's files")?;

        let (units, features, scales) = (dictionary.code.units, layers.input.values(), &scaling.input.scales);
        let run = features / scales.len().max(1);
        let folded = |name: &str, fold: fn(Scale, f64) -> f64| {
            let mut array = self.weights[name].clone();
            for (at, value) in array.values_mut().iter_mut().enumerate() {
                *value = fold(scaling.input.scale(at % features / run), (*value).into()) as f32;
            }
            array
        };
        let arrays = [
            folded(dictionary.weight, |scale, value| value / scale.spread),
            dictionary.bias.map_or_else(|| Array::from_fn([units], || 0.0), |name| self.weights[name].clone()),
            folded(directions, |scale, value| value * scale.spread),
            folded(dictionary.pre_bias, |scale, value| value * scale.spread + scale.offset),
        ];
        let has_unit_length = |row: &[f32]| (row.iter().map(|value| value * value).sum::<f32>() - 1.0).abs() < 1e-2;
        let config = serde_json::json!({
            "activation": "topk",
            "d_in": features,
            "expansion_factor": units.div_ceil(features),
            "k": dictionary.code.k,
            "multi_topk": false,
            "normalize_decoder": arrays[2].rows().all(has_unit_length),
            "num_latents": units,
            "skip_connection": false,
            "transcode": false,
        });

        let bytes =
            arrays.each_ref().map(|array| Vec::from_iter(array.values().iter().flat_map(|it| it.to_le_bytes())));
        let view = |at: usize| Ok((TENSORS[at], TensorView::new(Dtype::F32, arrays[at].dims().into(), &bytes[at])?));
        let views = (0..TENSORS.len()).map(view).collect::<Result<Vec<_>, _>>();
        let weights = views.and_then(|views| safetensors::serialize(views, None));
        let weights = weights.map_err(|error| refuse(&error.to_string()))?;
        Ok([(CONFIG_FILE, format!("{config:#}\n").into_bytes()), (WEIGHTS_FILE, weights)])
    }
}
