//! The figures of a sparse or a discrete code, as text.

use crate::run::{CodeQuality, CodeUsage};

use super::text::{columns, count, counted, number};

/// `rows` says which examples they were taken on.
pub fn describe(quality: &CodeQuality, rows: &str) -> String {
    let (own, pca, usage) = match quality.usage {
        CodeUsage::Sparse { units, k, active_units, dead_units } => (
            format!("this model, with {} of {}", count(k), counted(units, "unit")),
            format!("PCA with {}", counted(k, "component")),
            format!(
                "Active units: {active_units:.1} on average. Dead units, which none of these examples uses: {}.",
                count(dead_units)
            ),
        ),
        CodeUsage::Discrete { indices, bits_per_example, bits_of_pca, codebook_size, entries_used, perplexity } => (
            format!("this model, with {} in {} bits", counted(indices, "whole number"), bits_per_example.ceil()),
            format!("PCA, rounded to {}", counted(bits_of_pca.unwrap_or(0), "bit")),
            format!(
                "Codebook entries in use: {} of {}, with a perplexity of {perplexity:.0}.",
                count(entries_used),
                count(codebook_size)
            ),
        ),
    };
    let shares = [(own, quality.unexplained_variance), (pca, quality.unexplained_variance_of_pca)];
    let table =
        Vec::from_iter(shares.iter().filter_map(|(name, share)| Some([format!("  {name}"), number((*share)?)])));
    let heading = format!("Unexplained variance on {} {rows}:\n", count(quality.examples));
    let table = if table.is_empty() { String::new() } else { heading + &columns(&table) + "\n" };
    let verdict = if quality.beats_pca == Some(false) { "\nThe model is no better than PCA." } else { "" };
    format!("\n{table}{usage}{verdict}")
}
