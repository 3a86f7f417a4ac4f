//! The auxiliary loss that brings a dictionary's dead units back (Gao and others, 2024).

use crate::Result;
use crate::graph::Tensor;
use crate::network::{Forward, Pass};
use crate::recipe::Regularisers;

/// Unless the recipe says otherwise, a unit is dead after so many rows that an average one would have fired this often.
const MISSED_TURNS: f32 = 300.0;
/// The most dead units that learn from one row. Each costs as much as a living one.
const MOST_REVIVED: usize = 8;
/// They are chosen among one in so many units, or among at least this many.
const CANDIDATE_SHARE: usize = 32;
const LEAST_CANDIDATES: usize = 32;

/// Counts the rows since each unit fired, and gives the weighted error with which each row's strongest dead units
/// give what `output` lacks of `target`. `forward` has made that output.
pub(super) fn loss<'g>(
    settings: &Regularisers,
    forward: &mut Forward<'_, 'g>,
    pass: &mut Pass<'g>,
    [output, target]: [Tensor<'g>; 2],
    mask: Option<Tensor<'g>>,
) -> Result<Option<Tensor<'g>>> {
    let layers = forward.architecture();
    let dictionary = layers.dictionary().filter(|_| settings.revival > 0.0 && pass.is_training());
    let Some((dictionary, directions)) = dictionary.and_then(|it| Some((it, it.directions?))) else { return Ok(None) };
    let (code, graph, rows) = (dictionary.code, pass.graph(), output.rows());

    let (values, positions) = (forward.node(pass, code.values)?, forward.node(pass, code.positions)?);
    let (has_fired, idle) = (values.sparse_column_sums(positions, code.units), pass.statistic(dictionary.idle_rows)?);
    // A count of zero in a later slice means that the unit has fired in this batch.
    let counted = if pass.starts_batch { idle + rows as f32 } else { idle.select(idle + rows as f32, 0.0) };
    idle.assign(has_fired.select(0.0, counted));

    // The counts from before the step, so that all slices of a batch agree.
    let idle = pass.weight(dictionary.idle_rows)?.reshape([1, code.units]);
    let dead_after = settings.dead_after.map_or(MISSED_TURNS * code.units as f32 / code.k as f32, |rows| rows as f32);
    let positions = strongest_dead(forward.node(pass, code.scores)?, idle, dead_after);

    // Taking these values from the scores would make the encoder's gradient dense.
    let centred = forward.node(pass, 0)?.channels_first().flatten() - pass.weight(dictionary.pre_bias)?;
    let mut values = centred.detach().sampled_product(positions, pass.weight(dictionary.weight)?);
    if let Some(bias) = dictionary.bias {
        let biases = pass.weight(bias)?.reshape([code.units, 1]);
        values = values + graph.constant(1.0, [rows, 1]).sampled_product(positions, biases);
    }
    let flat = |x: Tensor<'g>| x.channels_first().flatten();
    let error = values.sparse_product(positions, pass.weight(directions)?) - flat(target - output).detach();
    Ok(Some(mask.map_or(error, |mask| flat(mask).select(error, 0.0)).square().sum() * settings.revival))
}

/// For each row, the dead units with the highest `scores`. Where too few are above zero there is no entry, so that a
/// healthy dictionary pays little.
fn strongest_dead<'g>(scores: Tensor<'g>, idle: Tensor<'g>, dead_after: f32) -> Tensor<'g> {
    let (rows, units) = (scores.rows(), scores.columns());
    let is_dead = idle.greater(dead_after - 0.5);
    // Ranking all units again would cost as much as the code did. If more are dead than this, they take turns by lot.
    let count = (units / CANDIDATE_SHARE).max(LEAST_CANDIDATES).min(units);
    let lots = scores.graph().indices([1, units], units).hash(idle.to_word()).uniform(1).reshape([1, units]);
    let candidates = (lots * is_dead).top_k(count);
    let (is_dead, candidates) = (is_dead.gather(1, candidates), candidates.broadcast([rows, count]));
    let scores = scores.gather(1, candidates).max(0.0) * is_dead;
    let strongest = scores.top_k(MOST_REVIVED.min(count));
    scores.gather(1, strongest).select(candidates.gather(1, strongest), -1.0).detach()
}
