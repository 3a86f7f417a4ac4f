//! What `train` and `score` found in a time series, as text.

use crate::run::{AlarmEpisode, Quality, Scores, SeriesFindings, Stretch};

use super::text::{columns, count, counted, number, percent, printable};

/// Whether a model of a series beats its baseline.
pub fn verdict(quality: &Quality) -> Option<String> {
    let verb = if quality.model.squared_error < quality.squared_error_of_pca? { "beats" } else { "loses to" };
    Some(format!(
        "In squared error the model {verb} windowed PCA. With labels, `score` compares how well they find faults."
    ))
}

/// The `top` episodes with the highest peaks, the drift, and the AUROC beside that of PCA.
pub fn describe(found: &Scores, series: &SeriesFindings, top: usize) -> String {
    let (alarms, rows) = (found.anomalies.unwrap_or(0), counted(found.scores.len(), "row"));
    let (threshold, share) = (number(found.threshold.unwrap_or(0.0)), percent(found.false_alarms.unwrap_or(0.0)));
    let mut lines = vec![format!(
        "{} of {rows} score above {threshold}, in {}. About {share} of normal rows would.",
        count(alarms),
        counted(series.episodes.len(), "episode")
    )];
    let mut shown = Vec::from_iter(series.episodes.iter().enumerate());
    shown.sort_by(|a, b| b.1.peak.total_cmp(&a.1.peak));
    shown.truncate(top);
    shown.sort_by_key(|&(number, _)| number);
    if !shown.is_empty() {
        lines.extend(
            (shown.len() < series.episodes.len()).then(|| format!("The {} with the highest peaks:", shown.len())),
        );
        let heading = ["  from", "to", "alarms", "peak", "sensor", "symptom"].map(String::from);
        lines.push(columns(&Vec::from_iter([heading].into_iter().chain(shown.iter().map(|it| line(it.1))))));
    }
    lines.extend(
        series
            .drift
            .iter()
            .take(top)
            .map(ends)
            .map(|[from, to]| format!("Drift: scores are higher than usual from {from} to {to}.")),
    );
    let more = series.drift.len().saturating_sub(top);
    lines.extend((more > 0).then(|| format!("Further stretches of drift: {}.", count(more))));
    lines.extend(found.auroc.map(|auroc| match found.auroc_of_pca {
        Some(pca) if pca > auroc => format!("AUROC {auroc:.4}. The model loses to windowed PCA, which has {pca:.4}."),
        Some(pca) => format!("AUROC {auroc:.4}. Windowed PCA has {pca:.4}."),
        None => format!("AUROC {auroc:.4}"),
    }));
    lines.join("\n")
}

fn line(episode: &AlarmEpisode) -> [String; 6] {
    let (AlarmEpisode { alarms, peak, sensor, symptom, .. }, [from, to]) = (episode, ends(&episode.time));
    [format!("  {from}"), to, count(*alarms), number(*peak), printable(sensor), symptom.to_string()]
}

fn ends(time: &Stretch) -> [String; 2] {
    [(&time.start, time.first_row), (&time.end, time.last_row)].map(|(name, row)| {
        name.as_deref().filter(|name| !name.is_empty()).map_or_else(|| format!("row {row}"), printable)
    })
}
