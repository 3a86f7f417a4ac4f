//! What a run found, as text.

use crate::run::{Comparison, Denoising, Quality, Summary};

use super::images;
use super::text::{columns, count, counted, number, percent};

pub fn describe(summary: &Summary) -> String {
    let Summary { adapter, kernels, seconds, reports, .. } = summary;
    let [epochs, examples] = [counted(summary.epochs.len(), "epoch"), counted(summary.training_examples, "example")];
    let mut lines = vec![
        format!("Trained {} for {epochs} on {examples}, in {seconds:.1} s.", counted(summary.parameters, "parameter")),
        format!("Adapter: {adapter}, {kernels} kernels."),
    ];
    lines.extend(summary.notes.iter().cloned());
    lines.extend(
        summary.best_epoch.map(|epoch| format!("Kept the weights of epoch {epoch}, the best on held-out rows.")),
    );
    if summary.skipped_steps > 0 {
        lines.push(format!(
            "Skipped {} whose f16 gradient overflowed.",
            counted(summary.skipped_steps as usize, "step")
        ));
    }
    lines.extend(reports.classification.as_ref().map(|found| {
        let which = which_rows(summary.held_out_examples > 0);
        format!("\nAccuracy on {} {which}: {}", count(found.examples), percent(found.accuracy))
    }));
    lines.extend(reports.quality.as_ref().map(|quality| compare(quality, summary.code_values)));
    lines.extend(
        reports.filling.iter().map(|check| super::fill::compare(check, which_rows(summary.held_out_examples > 0))),
    );
    if let Some(quality) = &reports.quality {
        let which = if quality.held_out { "held-out " } else { "training " };
        lines.extend(quality.fidelity.iter().map(|found| images::fidelity(found, which)));
        lines.extend(quality.detection.iter().map(|found| images::detection(found, which)));
    }
    lines.extend(
        reports.code.as_ref().map(|code| super::codes::describe(code, which_rows(summary.held_out_examples > 0))),
    );
    lines.extend((!reports.comparisons.is_empty()).then(|| beside_alone(&reports.comparisons)));
    lines.extend(reports.window.and(reports.quality.as_ref()).and_then(super::episodes::verdict));
    lines.extend(reports.skipped.iter().cloned());
    lines.push(format!("\nSaved {}, and beside it:", summary.model.display()));
    lines.extend(reports.pictures.iter().chain(&summary.files).map(|path| format!("  {}", path.display())));
    lines.join("\n")
}

fn which_rows(are_held_out: bool) -> &'static str {
    if are_held_out { "held-out examples" } else { "training examples, as none are held out" }
}

fn compare(quality: &Quality, code_values: usize) -> String {
    let errors = [
        (format!("this model, with a code of {}", counted(code_values, "value")), Some(quality.model.squared_error)),
        (format!("PCA with {}", counted(code_values, "component")), quality.squared_error_of_pca),
        ("predicting the mean".into(), quality.squared_error_of_mean),
    ];
    let rows =
        Vec::from_iter(errors.into_iter().filter_map(|(name, error)| Some([format!("  {name}"), number(error?)])));
    let which = which_rows(quality.held_out);
    let verdict =
        quality.advice.as_ref().map(|advice| format!("\nThe model is no better than predicting the mean. {advice}"));
    let gain = quality.denoising.map(|Denoising { squared_error_of_input, squared_error, gain_db, .. }| {
        let (before, after) = (number(squared_error_of_input), number(squared_error));
        format!("\nOn noisy input it takes the squared error from {before} to {after}: a gain of {gain_db:.1} dB.")
    });
    let (examples, below) = (count(quality.model.examples), String::from_iter(gain.into_iter().chain(verdict)));
    format!("\nSquared error on {examples} {which}:\n{}{below}", columns(&rows))
}

fn beside_alone(comparisons: &[Comparison]) -> String {
    let line = |found: &Comparison| match found.accuracy.zip(found.accuracy_alone) {
        Some((with, alone)) => [format!("  {}", found.name), "accuracy".into(), percent(with), percent(alone)],
        None => [format!("  {}", found.name), "loss".into(), number(found.loss), number(found.loss_alone)],
    };
    let heading = ["", "", "this run", "trained alone"].map(String::from);
    format!("\n{}", columns(&Vec::from_iter([heading].into_iter().chain(comparisons.iter().map(line)))))
}
