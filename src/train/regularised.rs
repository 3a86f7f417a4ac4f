//! Noise and penalties, as graphs. Each penalty is summed over the rows, as the loss is.

use super::codebook;
use super::scratches::scratched;
use crate::Result;
use crate::graph::Tensor;
use crate::network::{Forward, Pass};
use crate::nn::{Port, Product};
use crate::recipe::{Activation, Noise, Regularisers, Sparsity};

/// Keeps a mean activation's logarithms finite.
const RATE_MARGIN: f32 = 1e-6;
/// Added to a unit's variance, so that a constant unit is correlated with none.
const VARIANCE_FLOOR: f32 = 1e-5;
/// Keeps a variance finite, whatever an early step does.
const MAX_LOG_VARIANCE: f32 = 10.0;

/// An encoder's result under [`Regularisers`].
#[derive(Clone, Copy, Debug)]
pub struct RegularisedCode<'g> {
    /// What the decoder gets.
    pub code: Tensor<'g>,
    /// The weighted penalties of all rows, as one value.
    pub penalty: Option<Tensor<'g>>,
}

impl<'g> RegularisedCode<'g> {
    /// Corrupts `input`, runs `forward`'s encoder on it, and takes the penalties. `weight_l1` is the optimiser's part.
    pub fn new(
        settings: &Regularisers,
        forward: &mut Forward<'_, 'g>,
        pass: &mut Pass<'g>,
        input: Tensor<'g>,
    ) -> Result<Self> {
        settings.check_encoder(forward.architecture())?;
        let input = settings.noise.map_or(input, |noise| corrupt(noise, pass, input));
        let mut code = forward.encode(pass, input)?;
        let mut penalties = Vec::from_iter(codebook::train(settings, forward, pass)?.map(|term| ("commitment", term)));
        if settings.l1 > 0.0 {
            penalties.push(("l1", code.abs() * settings.l1));
        }
        if let Some(sparsity) = settings.sparsity {
            pass.needs_whole_batch("`sparsity`");
            penalties.push(("sparsity", rate_divergence(code, sparsity)));
        }
        if settings.contractive > 0.0 {
            penalties.push(("contractive", contraction(forward, pass, input, code)? * settings.contractive));
        }
        if settings.decorrelation > 0.0 {
            pass.needs_whole_batch("`decorrelation`");
            penalties.push((
                "decorrelation",
                cross_correlations(code).square() * (settings.decorrelation * code.rows() as f32),
            ));
        }
        if settings.variational {
            // The gradient passes the cap, so that the divergence can bring a value back from beyond it.
            let raw = forward.get(pass, Port::LogVariance)?;
            let log_variance = raw.min(MAX_LOG_VARIANCE).detach() + (raw - raw.detach());
            let divergence = code.square() + log_variance.exp() - log_variance - 1.0;
            penalties.push(("kl", divergence * (0.5 * settings.beta.unwrap_or(1.0))));
            code = code + (log_variance * 0.5).exp() * pass.normal(code.dims());
        }
        let code = settings.code_noise.map_or(code, |noise| corrupt(noise, pass, code));
        penalties.iter().for_each(|&(name, penalty)| pass.note(name, penalty));
        Ok(Self {
            code,
            penalty: penalties.into_iter().map(|(_, penalty)| penalty.sum()).reduce(|sum, next| sum + next),
        })
    }

    /// `loss` with the penalties added.
    pub fn penalise(self, loss: Tensor<'g>) -> Tensor<'g> {
        self.penalty.map_or(loss, |penalty| loss.sum() + penalty)
    }
}

/// `x` under fresh `noise`.
pub fn corrupt<'g>(noise: Noise, pass: &mut Pass<'g>, x: Tensor<'g>) -> Tensor<'g> {
    match noise {
        Noise::Mask { rate } if pass.first_rules => pass.uniform(x.dims()).greater(rate).select(x, 0.0),
        Noise::Mask { rate } => pass.dropout(x, rate),
        Noise::Gaussian { std } => x + pass.normal(x.dims()) * std,
        Noise::Scratches { contrast } => scratched(pass, x, contrast),
        Noise::SaltPepper { rate } => {
            let draw = pass.uniform(x.dims());
            draw.greater(rate).select(x, draw.greater(rate / 2.0))
        }
    }
}

/// An image's units are its channels: each has one rate, and pays at every position.
fn rate_divergence(code: Tensor<'_>, Sparsity { target, weight }: Sparsity) -> Tensor<'_> {
    let count = (code.count() / code.columns()) as f32;
    let rate = code.sum_over_rows() * ((1.0 - 2.0 * RATE_MARGIN) / count) + RATE_MARGIN;
    let divergence = target * (target.ln() - rate.ln()) + (1.0 - target) * ((1.0 - target).ln() - (1.0 - rate).ln());
    divergence * (weight * count)
}

/// The correlation matrix of the code's units or channels, with zeros on its diagonal.
///
/// Covariances would not do: an encoder can lower those just by shrinking its code.
fn cross_correlations(code: Tensor<'_>) -> Tensor<'_> {
    let (units, count) = (code.columns(), code.count() / code.columns());
    let code = code.reshape([count, units]);
    let centred = code - code.sum_over_rows() / count as f32;
    let unit_length = centred / (centred.square().sum_over_rows() + VARIANCE_FLOOR * count as f32).sqrt();
    let is_off_diagonal = code.graph().indices([units, units], units + 1).to_float();
    is_off_diagonal.select(unit_length.product(unit_length, [true, false]), 0.0)
}

/// Terms that add up to the squared Frobenius norm of each row's Jacobian J, exactly or on average.
fn contraction<'g>(
    forward: &mut Forward<'_, 'g>,
    pass: &mut Pass<'g>,
    input: Tensor<'g>,
    code: Tensor<'g>,
) -> Result<Tensor<'g>> {
    let (graph, layers) = (pass.graph(), forward.architecture());
    if let [below @ .., last] = layers.encoder()
        && last.product == Some(Product::Dense)
        && below.iter().all(|stage| stage.kind == "reshape" && stage.activation == Activation::Linear)
    {
        let sums = forward.node(pass, last.nodes[1])?;
        // Row j of J is the slope of unit j times its weights.
        let slopes = graph.gradients(code, &[sums])[0];
        return Ok(slopes.square() * pass.weight(&format!("{}.weight", last.id))?.square().sum_each_row());
    }
    // For random signs v, |vJ|² averages to |J|², and vJ is one backward pass. The signs are keyed by a sum of whole
    // numbers from the row's own values, so that a row repeated in a batch adds the same term again.
    let keys = (input.abs() * 251.0).min(1e4).to_word().to_float().sum_each_row().to_word();
    let signs = pass.uniform_by(keys, code.count() / code.rows()).greater(0.5) * 2.0 - 1.0;
    Ok(graph.gradients(code * signs.reshape(code.dims()), &[input])[0].square())
}
