//! Windowed PCA, as a user would do it without this engine.

use crate::Result;
use crate::apply::series::{Overlap, filled};
use crate::data::{Dataset, Windows};
use crate::report::Pca;

/// Two scores for each place of `scored`: its own squared error, and the mean of its windows' squared errors. The first
/// suits short faults and the second long ones.
pub(in crate::run) fn pca_scores(training: &Windows, scored: &Windows, components: usize) -> Result<[Vec<f32>; 2]> {
    let (pca, shown, line) = (Pca::fit(&filled(training), components, 0)?, filled(scored), scored.timeline());
    let (mut of_values, mut of_windows) = (Overlap::new(&shown, shown.shape().channels()), Overlap::new(&shown, 1));
    pca.for_each_residual(&shown, |residuals, _| {
        of_values.add(residuals);
        of_windows.add(&vec![residuals.iter().map(|residual| residual * residual).sum(); line.window]);
    })?;
    let mut of_rows = vec![0.0; line.len()];
    for (at, residual) in of_values.means().into_iter().enumerate().filter(|&(at, _)| !scored.values[at].is_nan()) {
        of_rows[at % line.len()] += residual * residual;
    }
    Ok([of_rows, of_windows.means()])
}
