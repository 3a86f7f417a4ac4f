//! Ranking the rows of a file by how unusual they are.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::faults::{Fault, Faults};
use super::{Output, SavedModel};
use crate::apply::{Anomaly, Entry, anomalies, auroc, usual_errors};
use crate::data::{Data, Destination, Labels, Subset};
use crate::gpu::Gpu;
use crate::network::Autoencoder;
use crate::output::NewFile;
use crate::report::{Pca, Picture, neighbour_distances};
use crate::run::DataFiles;
use crate::run::sources::entries_of;
use crate::{Error, Result};

/// The classes that count as normal unless others are named.
const NORMAL_NAMES: [&str; 7] = ["0", "normal", "ok", "good", "false", "no", "benign"];
pub(super) const NO_THRESHOLD: &str =
    "The model holds no errors of held-out rows; for a threshold, give `--reference`.";
pub(super) const NO_BASELINE: &str = "`--baseline` needs data with labels, a normal class and no separate targets";

/// What [`SavedModel::score`] is to do.
#[derive(Clone, Debug)]
pub struct Scoring {
    /// The rows to score.
    pub data: DataFiles,
    /// Normal rows to set the threshold by, in place of those that the model's run held out.
    pub reference: Option<DataFiles>,
    /// The share of normal rows that may pass the threshold.
    pub false_alarms: f64,
    /// The classes that are normal. By default one named like `0` or `normal`, of two.
    pub normal: Vec<String>,
    /// The model's training data, for a PCA baseline.
    pub baseline: Option<PathBuf>,
    /// How many of the worst rows to describe.
    pub top: usize,
    /// Whether rows with labels are given an AUROC, and a table its baselines.
    pub auroc: bool,
    /// A table of all rows from the worst, or an array of their scores in the data's order.
    pub out: Option<Output>,
    /// A picture of the worst images, of a table's cells at fault, or of a time series and its alarms.
    pub sheet: Option<Output>,
    /// A folder for a heat map of each image's errors.
    pub maps: Option<Output>,
}

impl Scoring {
    /// The ten worst rows, with one false alarm in a hundred.
    pub fn new(data: DataFiles) -> Self {
        let (reference, normal, baseline, out, sheet) = Default::default();
        Self { data, reference, false_alarms: 0.01, normal, baseline, top: 10, auroc: true, out, sheet, maps: None }
    }

    /// Every field is named, so that a new one cannot be overlooked.
    pub(super) fn inputs(&self) -> impl Iterator<Item = &Path> {
        let Self { data, reference, baseline, false_alarms: _, normal: _, top: _, auroc: _, out: _, sheet: _, maps: _ } =
            self;
        data.paths().chain(reference.iter().flat_map(DataFiles::paths)).chain(baseline.as_deref())
    }
}

/// How unusual the rows of a file are.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// Each row's [score](Anomaly::score), in the data's order.
    pub scores: Vec<f32>,
    /// The score above which a row is an anomaly, if there were held-out rows to set it by.
    pub threshold: Option<f32>,
    /// The share of normal rows that is expected to pass it.
    pub false_alarms: Option<f64>,
    /// How many rows pass it.
    pub anomalies: Option<usize>,
    /// The chance that a row of another class scores above a normal one, if there are both.
    pub auroc: Option<f64>,
    /// The same for PCA with as many components as the code has values.
    pub auroc_of_pca: Option<f64>,
    /// For a table, the same for the distance to the fifth nearest row of the baseline's data, or else of its own.
    pub auroc_of_neighbours: Option<f64>,
    /// The worst rows, worst first.
    pub worst: Vec<Scored>,
    /// For a time series, its episodes and its drift.
    #[serde(flatten)]
    pub series: Option<crate::run::SeriesFindings>,
}

impl Scores {
    /// With no AUROC yet. `limit` is the threshold and its share of false alarms.
    pub(super) fn new(scores: Vec<f32>, limit: Option<(f32, f64)>, worst: Vec<Scored>) -> Self {
        let (threshold, false_alarms) = limit.unzip();
        let anomalies = threshold.map(|threshold| scores.iter().filter(|&&score| score > threshold).count());
        let (auroc, auroc_of_pca, auroc_of_neighbours, series) = Default::default();
        Self { scores, threshold, false_alarms, anomalies, auroc, auroc_of_pca, auroc_of_neighbours, worst, series }
    }
}

/// One of the worst rows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Scored {
    /// Its number, from 0.
    pub row: usize,
    /// Its score.
    pub score: f32,
    /// Its name, label and snippet.
    #[serde(flatten)]
    pub entry: Entry,
    /// The columns, pixels or words that add most to its score.
    pub faults: Vec<Fault>,
}

impl SavedModel<'_> {
    /// Scores each row by its reconstruction error.
    pub fn score(&self, gpu: &Gpu, job: &Scoring) -> Result<Scores> {
        // A stored threshold holds for the model's own size alone.
        let whole = self.model.is_imported() && self.model.usual_errors().is_none();
        self.fitted(&job.data, whole)?.score_at_own_size(gpu, job)
    }

    fn score_at_own_size(&self, gpu: &Gpu, job: &Scoring) -> Result<Scores> {
        if !(job.false_alarms > 0.0 && job.false_alarms < 1.0) {
            return Err(Error::Data(format!(
                "`--false-alarms` is a share above 0 and under 1, not {}",
                job.false_alarms
            )));
        }
        self.model.architecture().require_decoder()?;
        self.check_targets(&job.data)?;
        let destination =
            |out: &Option<Output>| out.as_ref().map(|out| self.destination(out, job.inputs())).transpose();
        let (table, sheet) = (destination(&job.out)?, destination(&job.sheet)?);
        table.iter().filter(|table| !table.takes_an_array()).try_for_each(|table| table.check_table().map(drop))?;
        sheet.iter().try_for_each(Picture::check_name)?;
        if let Some(side) = self.model.recipe().train.score_patch {
            return self.score_worst_patches(&self.network(gpu)?, job, side, [table, sheet]);
        }
        let (data, network) = (self.open(&job.data)?, self.network(gpu)?);
        let maps = self.stage_maps(&network, job)?;
        if let Some(windows) = data.examples.windows() {
            return self.score_series(&network, job, &windows, [table, sheet]);
        }
        let normal = self.normal_classes(job, data.labels.as_ref())?;
        let found = anomalies(&network, data.examples.as_ref(), data.targets.as_deref())?;
        let limit = self.threshold(&network, job, &normal)?;
        let scores = Vec::from_iter(found.iter().map(|anomaly| anomaly.score));
        let is_ranked = job.top > 0 || table.is_some() || sheet.is_some();
        let ranked = if is_ranked { worst_first(&scores) } else { Vec::new() };

        let (worst, entries) = (&ranked[..job.top.min(ranked.len())], entries_of(&data));
        let faults = Faults { network: &network, data: &data, found: &found };
        let scored = |(&row, faults)| Scored { row, score: scores[row], entry: entries.entry(row), faults };
        let worst = worst.iter().zip(faults.explain(worst)?).map(scored).collect();
        let auroc = separation(&scores, data.labels.as_ref(), &normal)?;
        let baseline = job.baseline.as_ref().map(|path| self.auroc_of_pca(&DataFiles::new(path), &data, &normal));
        let auroc_of_pca = baseline.transpose()?.flatten();
        let auroc_of_neighbours =
            auroc.map(|_| self.auroc_of_neighbours(gpu, job, &data, &normal)).transpose()?.flatten();
        let all = Scores { auroc, auroc_of_pca, auroc_of_neighbours, ..Scores::new(scores, limit, worst) };
        let flagged = all.anomalies.unwrap_or(all.worst.len());
        let sheet = sheet.map(|sheet| faults.sheet(&ranked, flagged)?.stage(&sheet)).transpose()?;
        table.map(|table| Self::write_scores(&table.rows_of(&data), &faults, &ranked, &all)).transpose()?;
        sheet.map(NewFile::commit).transpose()?;
        maps.map(|maps| maps.finish()).transpose()?;
        Ok(all)
    }

    pub(super) fn normal_classes(&self, job: &Scoring, labels: Option<&Labels>) -> Result<Vec<String>> {
        if !job.auroc && job.reference.is_none() {
            return Ok(Vec::new());
        }
        let Some(labels) = labels else {
            let fault = Error::Data("`--normal` names a class, and the data has no labels; give `--labels`".into());
            return if job.normal.is_empty() { Ok(Vec::new()) } else { Err(fault) };
        };
        if !job.normal.is_empty() {
            self.note(&Vec::from_iter(
                labels.rows_in(&job.normal).err().map(|fault| format!("There is no AUROC: {fault}.")),
            ));
            return Ok(job.normal.clone());
        }
        let classes = Vec::from_iter(labels.rows_by_class().map(|(name, _)| name.to_owned()));
        let usual = classes.iter().filter(|name| NORMAL_NAMES.contains(&name.to_lowercase().as_str()));
        let usual = Vec::from_iter(usual.filter(|name| classes.len() == 2 || *name != "0").cloned());
        self.note(&[match &usual[..] {
            [] => "For the AUROC, name the normal classes with `--normal`.".into(),
            usual => format!("Rows of the class {} count as normal.", usual.join(" or ")),
        }]);
        Ok(usual)
    }

    fn threshold(&self, network: &Autoencoder, job: &Scoring, normal: &[String]) -> Result<Option<(f32, f64)>> {
        let measured = job.reference.as_ref().map(|files| {
            self.check_targets(files)?;
            let data = self.open(files)?;
            let rows = normal_rows(&data, normal)?;
            let targets = data.targets.map(|targets| Subset::new(targets, rows.clone())).transpose()?;
            usual_errors(network, &Subset::new(data.examples, rows)?, targets.as_ref().map(|targets| targets as _))
        });
        let measured = measured.transpose()?;
        let Some(usual) = measured.as_ref().or(self.model.usual_errors()) else {
            self.note(&[NO_THRESHOLD.into()]);
            return Ok(None);
        };
        Ok(Some(usual.threshold(job.false_alarms)))
    }

    fn auroc_of_pca(&self, training: &DataFiles, data: &Data, normal: &[String]) -> Result<Option<f64>> {
        if normal.is_empty() || data.targets.is_some() {
            return Err(Error::Data(NO_BASELINE.into()));
        }
        let training = self.open(training)?;
        let rows = Subset::new(training.examples.as_ref(), normal_rows(&training, normal)?)?;
        match Pca::fit(&rows, self.model.architecture().code().values(), 0) {
            Ok(pca) => {
                let errors = pca.squared_errors(data.examples.as_ref())?.into_iter().map(|error| error as f32);
                separation(&Vec::from_iter(errors), data.labels.as_ref(), normal)
            }
            Err(reason) => {
                self.note(&[format!("The comparison with PCA is skipped: {reason}.")]);
                Ok(None)
            }
        }
    }

    fn auroc_of_neighbours(&self, gpu: &Gpu, job: &Scoring, data: &Data, normal: &[String]) -> Result<Option<f64>> {
        if self.model.preprocessing().input.table.is_none() || data.targets.is_some() {
            return Ok(None);
        }
        let training = job.baseline.as_ref().filter(|&path| *path != job.data.inputs).map(|path| {
            let training = self.open(&DataFiles::new(path))?;
            Subset::new(training.examples.clone(), normal_rows(&training, normal)?)
        });
        let training = training.transpose()?;
        let distances = neighbour_distances(gpu, data.examples.as_ref(), training.as_ref().map(|rows| rows as _))?;
        separation(&distances, data.labels.as_ref(), normal)
    }

    fn write_scores(table: &Destination, faults: &Faults, ranked: &[usize], all: &Scores) -> Result<()> {
        if table.takes_an_array() {
            return write_array(table, &all.scores);
        }
        let entries = entries_of(faults.data);
        let line = |&row: &usize| {
            let (Entry { name, label, snippet }, Anomaly { score, faults: parts }) =
                (entries.entry(row), &faults.found[row]);
            let verdict = all.threshold.map(|threshold| (*score > threshold).to_string());
            let [first, second, third] = [0, 1, 2].map(|rank| parts.get(rank).map(|&(part, _)| faults.name(part)));
            [Some(row.to_string()), name, label, Some(score.to_string()), verdict, first, second, third, snippet]
                .map(Option::unwrap_or_default)
        };
        let header = ["row", "id", "label", "score", "anomaly", "fault_1", "fault_2", "fault_3", "snippet"];
        table.records(header, &Vec::from_iter(ranked.iter().map(line)))
    }
}

/// The rows' numbers by falling score.
pub(super) fn worst_first(scores: &[f32]) -> Vec<usize> {
    let mut ranked = Vec::from_iter(0..scores.len());
    ranked.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    ranked
}

pub(super) fn write_array(out: &Destination, scores: &[f32]) -> Result<()> {
    let mut writer = out.codes(scores.len(), 1)?;
    writer.write(scores).and_then(|()| writer.finish())
}

/// All rows, unless labels tell which are normal.
fn normal_rows(data: &Data, normal: &[String]) -> Result<Vec<usize>> {
    match data.labels.as_ref().filter(|_| !normal.is_empty()) {
        Some(labels) => labels.rows_in(normal),
        None => Ok((0..data.examples.len()).collect()),
    }
}

pub(super) fn separation(scores: &[f32], labels: Option<&Labels>, normal: &[String]) -> Result<Option<f64>> {
    let Some(labels) = labels.filter(|_| !normal.is_empty()) else { return Ok(None) };
    let Ok(usual) = labels.rows_in(normal) else { return Ok(None) };
    let unusual = Vec::from_iter(labels.labelled_rows()?.into_iter().filter(|row| usual.binary_search(row).is_err()));
    let [usual, unusual] = [usual, unusual].map(|rows| Vec::from_iter(rows.into_iter().map(|row| scores[row])));
    Ok(auroc(&usual, &unusual))
}
