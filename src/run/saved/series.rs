//! A model of a time series, applied to files. Every result has one row for each row of the file.

use std::sync::Arc;

use serde_json::json;

use super::scoring::{separation, worst_first, write_array};
use super::{Fault, SavedModel, Scored, Scores, Scoring, Written};
use crate::apply::Entry;
use crate::apply::series::{Blame, Sensor, Usual, expected};
use crate::data::{Data, DataKind, Dataset, Destination, Transform, Windows};
use crate::gpu::Gpu;
use crate::network::Autoencoder;
use crate::output::NewFile;
use crate::run::DataFiles;
use crate::run::series::{Judged, pca_scores};
use crate::{Array, Error, Result, Shape};

impl SavedModel<'_> {
    /// Scores each row of the series that `windows` are cut from, and writes the table and the plot.
    pub(super) fn score_series(
        &self,
        network: &Autoencoder,
        job: &Scoring,
        windows: &Windows,
        [table, plot]: [Option<Destination>; 2],
    ) -> Result<Scores> {
        let (series, line) = (&windows.series, windows.timeline());
        let normal = self.normal_classes(job, series.labels.as_ref())?;
        let judged = Judged::new(network, windows, &self.usual(network, job, windows)?, job.false_alarms)?;
        let scores = by_row(windows, &judged.scores);
        let ranked = worst_first(&scores);
        let entry = |row: usize| Entry {
            name: series.names.as_ref().map(|names| names[row].clone()),
            label: series.labels.as_ref().and_then(|labels| labels.name(row)).map(String::from),
            snippet: None,
        };
        let scored = |&row: &usize| Scored {
            row,
            score: scores[row],
            entry: entry(row),
            faults: faults(&judged, line.places[row]),
        };
        let worst = ranked.iter().take(job.top).map(scored).collect();
        let auroc = separation(&scores, series.labels.as_ref(), &normal)?;
        if auroc.is_none() && job.baseline.is_some() {
            return Err(Error::Data("`--baseline` needs data with labels, both normal and not".into()));
        }
        let auroc_of_pca = auroc.map(|_| self.auroc_of_windowed_pca(job, windows, &normal)).transpose()?.flatten();

        let plot = plot.map(|plot| judged.plot()?.stage(&plot)).transpose()?;
        let record = |&row: &usize| {
            let Entry { name, label, .. } = entry(row);
            let named = |blame: Blame| format!("{}: {}", judged.sensors[blame.sensor as usize].name, blame.symptom);
            let [first, second, third] = judged.assessment.blames[line.places[row]].map(|blame| blame.map(named));
            let is_alarm = scores[row] > judged.threshold;
            let episode = is_alarm.then(|| judged.episodes.partition_point(|places| places.end <= line.places[row]));
            let [row, score, is_alarm] = [row.to_string(), scores[row].to_string(), is_alarm.to_string()].map(Some);
            [row, name, label, score, is_alarm, episode.map(|it| it.to_string()), first, second, third]
                .map(Option::unwrap_or_default)
        };
        match table {
            Some(table) if table.takes_an_array() => write_array(&table, &scores)?,
            Some(table) => {
                let name = if series.times.is_some() { "time" } else { "id" };
                let header = ["row", name, "label", "score", "anomaly", "episode", "fault_1", "fault_2", "fault_3"];
                table.records(header, &Vec::from_iter(ranked.iter().map(record)))?;
            }
            None => {}
        }
        plot.map(NewFile::commit).transpose()?;
        let (limit, series) = (Some((judged.threshold, judged.false_alarms)), Some(judged.findings()));
        Ok(Scores { auroc, auroc_of_pca, series, ..Scores::new(scores, limit, worst) })
    }

    /// What is usual: as in the reference, or else in training. A checkpoint knows neither, and goes by `scored`.
    fn usual(&self, network: &Autoencoder, job: &Scoring, scored: &Windows) -> Result<Usual> {
        match (&job.reference, Usual::of(&self.model)) {
            (Some(files), _) => Usual::measure(network, &self.open_windows(files)?, None),
            (None, Some(usual)) => Ok(usual),
            (None, None) => {
                self.note(&["The model holds no errors of normal rows, so this file sets its own threshold.".into()]);
                Usual::measure(network, scored, None)
            }
        }
    }

    fn open_windows(&self, files: &DataFiles) -> Result<Windows> {
        let no_series = || Error::Data(format!("{}: this is no series", files.inputs.display()));
        self.open(files)?.examples.windows().ok_or_else(no_series)
    }

    /// PCA learns from the time that a run would train on, and gets the better of its two scores.
    fn auroc_of_windowed_pca(&self, job: &Scoring, scored: &Windows, normal: &[String]) -> Result<Option<f64>> {
        let all = job
            .baseline
            .as_ref()
            .map_or_else(|| Ok(scored.clone()), |path| self.open_windows(&DataFiles::new(path)))?;
        if job.baseline.is_none() {
            self.note(&[
                "PCA is fitted to this file. If the model was trained on another, give that to `--baseline`.".into()
            ]);
        }
        let training = all.pick(&all.split(self.model.recipe().train.validation_split).0);
        let both = match pca_scores(&training, scored, self.model.architecture().code().values()) {
            Ok(both) => both,
            Err(reason) => {
                self.note(&[format!("The comparison with PCA is skipped: {reason}.")]);
                return Ok(None);
            }
        };
        let [own, of_windows] =
            both.map(|scores| separation(&by_row(scored, &scores), scored.series.labels.as_ref(), normal));
        Ok(own?.zip(of_windows?).map(|(own, of_windows)| own.max(of_windows)))
    }

    /// Writes the mean of the windows' outputs for each row of `data`, whose examples are `windows`.
    pub(super) fn reconstruct_series(
        &self,
        gpu: &Gpu,
        (data, windows): (&Data, &Windows),
        destination: Destination,
    ) -> Result<Written> {
        let (network, sensors) = (self.network(gpu)?, Sensor::all(&self.model));
        let expected = expected(&network, windows, &sensors, self.model.usual_sensors())?;
        let (line, channels, transform) =
            (windows.timeline(), windows.shape().channels(), self.model.preprocessing().input.of_rows());
        let values =
            Vec::from_iter(line.places.iter().flat_map(|&place| expected[place..].iter().step_by(line.len()).copied()));
        let (by_row, count) = (data.clone().by_row(), line.recordings.len());
        let (rows, writer) = if data.kind == DataKind::Array && count > 1 && destination.takes_an_array() {
            // It keeps its axes: series, time and sensors.
            let shape = Shape::Sequence { channels: line.places.len() / count, length: channels };
            let transform = Transform { scales: transform.scales.repeat(shape.channels()), ..Transform::default() };
            (count, destination.examples(count, shape, &transform)?)
        } else {
            let rows = line.places.len();
            (rows, destination.rows_of(&by_row).examples(rows, Shape::Features(channels), &transform)?)
        };
        self.stream(writer, |sink| sink(Array::new([rows, values.len() / rows], values)?))
    }
}

impl Data {
    /// For a series, one example for each row of the file: the window that ends there, or else the first to hold it.
    pub(super) fn by_row(mut self) -> Self {
        let Some(windows) = self.examples.windows() else { return self };
        let line = windows.timeline();
        let first_to_hold = |&place: &usize| windows.starts.partition_point(|&start| start + line.window <= place);
        self.examples = Arc::new(windows.pick(&Vec::from_iter(line.places.iter().map(first_to_hold))));
        (self.names, self.labels) = (windows.series.names.clone(), windows.series.labels.clone());
        self
    }
}

/// The `scores` of places in the order of the file's rows. A row with no value scores 0.
fn by_row(windows: &Windows, scores: &[f32]) -> Vec<f32> {
    windows.timeline().places.iter().map(|&place| scores[place].max(0.0)).collect()
}

/// The sensor that is most at fault at `place`, and any others that would raise an alarm by themselves.
fn faults(judged: &Judged, place: usize) -> Vec<Fault> {
    let blames = judged.assessment.blames[place].into_iter().flatten().enumerate();
    let blames = Vec::from_iter(blames.filter(|(rank, it)| *rank == 0 || it.score > judged.threshold).map(|it| it.1));
    let total: f64 = blames.iter().map(|blame| f64::from(blame.score)).sum();
    let fault = |blame: &Blame| {
        let sensor = &judged.sensors[blame.sensor as usize];
        let shown = |values: &[f32]| match judged.reading(values, sensor, place) {
            number if !sensor.is_category() => json!(format!("{number:.6e}").parse::<f64>().ok()),
            number => json!((number as usize).checked_sub(1).map_or("(a new category)", |at| &sensor.categories[at])),
        };
        let [value, expected] = [&judged.windows.values[..], &judged.assessment.expected].map(shown);
        Fault { part: sensor.name.clone(), share: (f64::from(blame.score) / total) as f32, value, expected }
    };
    blames.iter().map(fault).collect()
}
