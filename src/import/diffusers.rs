//! The autoencoders of diffusion models, from a folder that diffusers saved. Their tensors keep diffusers' names.

use std::path::Path;

use serde::Deserialize;

use super::{Imported, PATCH};
use crate::data::Transform;
use crate::nn::layers::{Conv, GroupNorm, Interpolation, attend};
use crate::nn::{Activation, Architecture, Filter, Initial, Port, Role, Scope, Value, limits};
use crate::{Error, Result, Shape, Weights};

/// The files that may hold the weights, the best first.
const WEIGHTS: [&str; 4] = ["safetensors", "bin", "fp16.safetensors", "fp16.bin"];
/// The projections of an attention block, and what older files call them.
const PROJECTIONS: [(&str, &str); 4] =
    [("to_q", "query"), ("to_k", "key"), ("to_v", "value"), ("to_out.0", "proj_attn")];

/// What matters of `config.json`, with diffusers' defaults.
#[derive(Deserialize)]
#[serde(default)]
struct Config {
    #[serde(rename = "_class_name")]
    class: String,
    in_channels: usize,
    out_channels: usize,
    latent_channels: usize,
    act_fn: Option<String>,

    down_block_types: Vec<String>,
    up_block_types: Vec<String>,
    block_out_channels: Vec<usize>,
    layers_per_block: usize,
    norm_num_groups: usize,
    use_quant_conv: bool,
    use_post_quant_conv: bool,
    mid_block_add_attention: bool,

    encoder_block_out_channels: Vec<usize>,
    decoder_block_out_channels: Vec<usize>,
    num_encoder_blocks: Vec<usize>,
    num_decoder_blocks: Vec<usize>,
    upsampling_scaling_factor: usize,
    upsample_fn: Interpolation,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            class: String::new(),
            in_channels: 3,
            out_channels: 3,
            latent_channels: 4,
            act_fn: None,
            down_block_types: Vec::new(),
            up_block_types: Vec::new(),
            block_out_channels: vec![64],
            layers_per_block: 1,
            norm_num_groups: 32,
            use_quant_conv: true,
            use_post_quant_conv: true,
            mid_block_add_attention: true,
            encoder_block_out_channels: vec![64; 4],
            decoder_block_out_channels: vec![64; 4],
            num_encoder_blocks: vec![1, 3, 3, 3],
            num_decoder_blocks: vec![3, 3, 3, 1],
            upsampling_scaling_factor: 2,
            upsample_fn: Interpolation::Nearest,
        }
    }
}

pub(super) fn import(folder: &Path) -> Result<Imported> {
    // A whole pipeline keeps its autoencoder in a folder of its own.
    let folder = &if folder.join("model_index.json").is_file() { folder.join("vae") } else { folder.into() };
    let config: Config = serde_json::from_slice(&super::read(&folder.join("config.json"))?)
        .map_err(|error| Error::Model(format!("config.json cannot be read: {error}")))?;
    let (source, usual, learning_rate) = match config.class.as_str() {
        "AutoencoderKL" => ("AutoencoderKL", "silu", 1e-5),
        "AutoencoderTiny" => ("AutoencoderTiny", "relu", 1e-4),
        other => {
            return Err(Error::Model(format!(
                "its class is {other:?}; AutoencoderKL and AutoencoderTiny are supported"
            )));
        }
    };
    let activation = match config.act_fn.as_deref().unwrap_or(usual).to_lowercase().as_str() {
        "silu" | "swish" => Activation::Silu,
        "relu" => Activation::Relu,
        "gelu" => Activation::GeluErf,
        "mish" => Activation::Mish,
        other => return Err(Error::Model(format!("the activation {other:?} is not supported"))),
    };
    let mut blocks = config.down_block_types.iter().chain(&config.up_block_types);
    if let Some(other) = blocks.find(|block| !["DownEncoderBlock2D", "UpDecoderBlock2D"].contains(&block.as_str())) {
        return Err(Error::Model(format!("the block {other:?} is not supported")));
    }
    limits::within("block_out_channels", &[config.block_out_channels.len()], 1, 8)?;
    let graph = Architecture::trace(Shape::image(config.in_channels, PATCH, PATCH), &|scope, pixels| {
        let blocks = Blocks { config: &config, activation };
        let output = if source == "AutoencoderKL" { blocks.kl(scope, pixels) } else { blocks.tiny(scope, pixels) };
        output.map(|output| scope.mark(Port::Output, output))
    })?;
    let stored = WEIGHTS.iter().map(|ending| folder.join(format!("diffusion_pytorch_model.{ending}")));
    let mut files = Vec::from_iter(stored.filter(|file| file.is_file()));
    let lacking = || Error::Model("the folder has no diffusion_pytorch_model.safetensors".into());
    let weights = weights(files.first().ok_or_else(lacking)?)?;
    files.push(folder.join("config.json"));
    Ok(Imported { source, graph, weights, files, input: Transform::default(), learning_rate, batch_size: 4 })
}

fn weights(file: &Path) -> Result<Weights> {
    let renamed = |name: String| {
        PROJECTIONS.iter().fold(name, |name, (new, old)| name.replace(&format!(".0.{old}."), &format!(".0.{new}.")))
    };
    Ok(super::read_weights(file)?.into_iter().map(|(name, array)| (renamed(name), array)).collect())
}

/// A stage without weights.
fn formula<'n>(
    scope: &Scope<'n>,
    name: &str,
    kind: &str,
    x: Value<'n>,
    of: impl FnOnce(Value<'n>) -> Value<'n>,
) -> Result<Value<'n>> {
    scope.stage(name, x, Activation::Linear, |_| Ok((kind, Role::Other, of(x))))
}

/// A convolution that keeps the size.
fn conv<'n>(scope: &Scope<'n>, name: &str, x: Value<'n>, channels: usize, kernel: usize) -> Result<Value<'n>> {
    scope.layer(name, "conv", &Conv::square(channels, kernel, 1, [kernel / 2; 2], true), x, Activation::Linear)
}

struct Blocks<'a> {
    config: &'a Config,
    activation: Activation,
}

impl Blocks<'_> {
    fn kl<'n>(&self, scope: &Scope<'n>, pixels: Value<'n>) -> Result<Value<'n>> {
        let (config, encoder, decoder) = (self.config, &scope.child("encoder"), &scope.child("decoder"));
        let (widths, latent, last) =
            (&config.block_out_channels, config.latent_channels, config.block_out_channels.len() - 1);
        let mut x =
            conv(encoder, "conv_in", formula(scope, "input", "scale", pixels, |x| x * 2.0 - 1.0)?, widths[0], 3)?;
        for (level, &width) in widths.iter().enumerate() {
            let block = encoder.child(&format!("down_blocks.{level}"));
            x = (0..config.layers_per_block).try_fold(x, |x, at| self.residual(&block, at, x, width))?;
            if level < last {
                x = block.layer(
                    "downsamplers.0.conv",
                    "conv",
                    &Conv::square(width, 3, 2, [0, 1], true),
                    x,
                    Activation::Linear,
                )?;
            }
        }
        let moments = self.last(encoder, self.middle(encoder, x)?, latent.saturating_mul(2))?;
        let moments =
            if config.use_quant_conv { conv(scope, "quant_conv", moments, moments.size(1), 1)? } else { moments };
        x = formula(scope, "mean", "slice", moments, |moments| moments.slice(1, 0, latent))?;
        scope.mark(Port::Code, x);
        scope.mark(Port::LogVariance, moments.slice(1, latent, latent).clamp(-30.0, 20.0));

        x = if config.use_post_quant_conv { conv(scope, "post_quant_conv", x, latent, 1)? } else { x };
        x = self.middle(decoder, conv(decoder, "conv_in", x, widths[last], 3)?)?;
        for (level, &width) in widths.iter().rev().enumerate() {
            let block = decoder.child(&format!("up_blocks.{level}"));
            x = (0..=config.layers_per_block).try_fold(x, |x, at| self.residual(&block, at, x, width))?;
            if level < last {
                let large = formula(&block, "upsamplers.0", "upsample", x, |x| x.upsample([2, 2], Filter::Nearest))?;
                x = conv(&block, "upsamplers.0.conv", large, width, 3)?;
            }
        }
        formula(scope, "output", "scale", self.last(decoder, x, config.out_channels)?, |x| x * 0.5 + 0.5)
    }

    fn norm<'n>(&self, scope: &Scope<'n>, name: &str, x: Value<'n>, activation: Activation) -> Result<Value<'n>> {
        scope.layer(
            name,
            "group_norm",
            &GroupNorm { groups: self.config.norm_num_groups, epsilon: 1e-6 },
            x,
            activation,
        )
    }

    fn residual<'n>(&self, block: &Scope<'n>, at: usize, x: Value<'n>, width: usize) -> Result<Value<'n>> {
        let scope = &block.child(&format!("resnets.{at}"));
        let shortcut = if x.size(1) == width { x } else { conv(scope, "conv_shortcut", x, width, 1)? };
        let branch = [1, 2].into_iter().try_fold(x, |x, half| {
            conv(scope, &format!("conv{half}"), self.norm(scope, &format!("norm{half}"), x, self.activation)?, width, 3)
        });
        formula(scope, "add", "add", branch?, |branch| branch + shortcut)
    }

    fn middle<'n>(&self, half: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let (block, width) = (&half.child("mid_block"), x.size(1));
        let mut x = self.residual(block, 0, x, width)?;
        if self.config.mid_block_add_attention {
            let normalised = self.norm(block, "attentions.0.group_norm", x, Activation::Linear)?;
            x = block.stage("attentions.0", normalised, Activation::Linear, |scope| {
                let attended = attend(normalised, 1, |part, places| {
                    let own = scope.child(PROJECTIONS[part].0);
                    let weight = own.parameter("weight", [width, width], Initial::for_fan_in(width as f32));
                    places.matmul(weight.transpose()) + own.parameter("bias", [width], Initial::Constant(0.0))
                });
                Ok(("attention", Role::Other, attended? + x))
            })?;
        }
        self.residual(block, 1, x, width)
    }

    /// Each half ends in SiLU, whatever its blocks use.
    fn last<'n>(&self, half: &Scope<'n>, x: Value<'n>, channels: usize) -> Result<Value<'n>> {
        conv(half, "conv_out", self.norm(half, "conv_norm_out", x, Activation::Silu)?, channels, 3)
    }

    /// Its own layers take pixels in [0, 1]. They are numbered as in a `Sequential`, which counts those without weights.
    fn tiny<'n>(&self, scope: &Scope<'n>, mut x: Value<'n>) -> Result<Value<'n>> {
        let (config, mut numbers) = (self.config, 0..);
        let mut next = || format!("encoder.layers.{}", numbers.next().unwrap_or(0));
        for (level, (&width, &blocks)) in
            config.encoder_block_out_channels.iter().zip(&config.num_encoder_blocks).enumerate()
        {
            let first = Conv::square(width, 3, if level == 0 { 1 } else { 2 }, [1, 1], level == 0);
            x = scope.layer(&next(), "conv", &first, x, Activation::Linear)?;
            x = (0..blocks).try_fold(x, |x, _| self.tiny_block(&scope.child(&next()), x))?;
        }
        x = conv(scope, &next(), x, config.latent_channels, 3)?;
        scope.mark(Port::Code, x);

        let (widths, mut numbers) = (&config.decoder_block_out_channels, 2..);
        let mut next = || format!("decoder.layers.{}", numbers.next().unwrap_or(0));
        x = formula(scope, "decoder.clamp", "clamp", x, |x| (x / 3.0).activate(Activation::Tanh) * 3.0)?;
        let first = Conv::square(widths.first().copied().unwrap_or(0), 3, 1, [1, 1], true);
        x = scope.layer("decoder.layers.0", "conv", &first, x, self.activation)?;
        for (level, &blocks) in config.num_decoder_blocks.iter().enumerate() {
            x = (0..blocks).try_fold(x, |x, _| self.tiny_block(&scope.child(&next()), x))?;
            let is_last = level + 1 == config.num_decoder_blocks.len();
            if !is_last {
                x = formula(scope, &next(), "upsample", x, |x| {
                    x.upsample([config.upsampling_scaling_factor; 2], config.upsample_fn.into())
                })?;
            }
            let last = Conv::square(if is_last { config.out_channels } else { x.size(1) }, 3, 1, [1, 1], is_last);
            x = scope.layer(&next(), "conv", &last, x, Activation::Linear)?;
        }
        Ok(x)
    }

    fn tiny_block<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let layers = [("conv.0", self.activation), ("conv.2", self.activation), ("conv.4", Activation::Linear)];
        let same = Conv::square(x.size(1), 3, 1, [1, 1], true);
        let branch =
            layers.into_iter().try_fold(x, |x, (name, activation)| scope.layer(name, "conv", &same, x, activation))?;
        scope.stage("add", branch, Activation::Relu, |_| Ok(("add", Role::Other, branch + x)))
    }
}
