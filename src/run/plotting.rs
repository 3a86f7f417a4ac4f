//! Several runs' measures on one plot.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Output;
use super::files::{Beside, MODEL};
use crate::data::Destination;
use crate::report::{LinePlot, Picture, smoothed};
use crate::{Error, Result};

/// As many as the legend has room for.
const MOST_LINES: usize = 18;
/// A run's two tables, and the column that counts the lines of each.
const TABLES: [(Beside, &str); 2] = [(Beside::Metrics, "epoch"), (Beside::Steps, "step")];

/// A plot of runs that have finished or are still training, from the tables beside their models.
#[derive(Clone, Debug, Default)]
pub struct Plotting {
    /// Each run's model file, its folder, or one of its tables.
    pub runs: Vec<PathBuf>,
    /// Columns of one of those tables. By default `held_out_loss`, or `loss` if a run has under two epochs of that.
    pub measures: Vec<String>,
    /// A phase as the tables name it; by default each run's latest.
    pub phase: Option<String>,
}

/// What a plot shows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plotted {
    /// The picture.
    #[serde(serialize_with = "crate::run::lossy")]
    pub out: PathBuf,
    /// What the horizontal axis counts: `epoch` or `step`.
    pub against: &'static str,
    /// Its lines.
    pub lines: Vec<PlottedLine>,
}

/// One measure of one run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlottedLine {
    /// The part of the run's path that sets it apart from the others.
    pub run: String,
    /// The column.
    pub measure: String,
    /// The latest epoch or step.
    pub reached: u64,
    /// The value there.
    pub last: f64,
    /// The least value.
    pub least: f64,
}

impl Plotting {
    /// Draws the plot to a PNG file.
    pub fn run(&self, out: &Output) -> Result<Plotted> {
        if !(1..=MOST_LINES).contains(&(self.runs.len() * self.measures.len().max(1))) {
            return Err(Error::Report(format!("a plot has 1 to {MOST_LINES} lines, one for each run and measure")));
        }
        let models = self.runs.iter().map(|run| model_of(run)).collect::<Result<Vec<_>>>()?;
        let inputs = models.iter().flat_map(|model| TABLES.map(|(file, _)| file.of(model))).chain(models.clone());
        let destination = inputs.fold(Destination::new(&out.path).overwrite(out.force), Destination::protect);
        Picture::check_name(&destination).and_then(|()| destination.check())?;
        let runs = models.iter().map(|model| Run::read(model, self.phase.as_deref())).collect::<Result<Vec<_>>>()?;
        let is_judged = |run: &Run| run.curve("held_out_loss").is_ok_and(|(_, points)| points.len() > 1);
        let usual = [if runs.iter().all(is_judged) { "held_out_loss" } else { "loss" }.to_owned()];
        let measures = if self.measures.is_empty() { &usual[..] } else { &self.measures };

        let against = runs[0].curve(&measures[0])?.0;
        let label = if let [measure] = measures { measure.replace('_', " ") } else { "value".into() };
        let (mut plot, mut lines) = (LinePlot::new(&measures.join(", "), against, &label), Vec::new());
        for (run, name) in runs.iter().zip(names(&models)) {
            for measure in measures {
                let (own, points) = run.curve(measure)?;
                if own != against {
                    let first = &measures[0];
                    return Err(Error::Report(format!(
                        "{first} goes by {against} and {measure} by {own}; plot them apart"
                    )));
                }
                let legend = match (runs.len(), measures.len()) {
                    (_, 1) => name.clone(),
                    (1, _) => measure.clone(),
                    _ => format!("{name} {measure}"),
                };
                // A spike in the gradient is what one looks for, so only losses are smoothed.
                plot = plot.line(&legend, if measure.starts_with("loss") { smoothed(points) } else { points.clone() });
                let (reached, last) = points.last().copied().unwrap_or_default();
                let least = points.iter().map(|point| point.1).fold(last, f64::min);
                let (run, measure, reached) = (name.clone(), measure.clone(), reached as u64);
                lines.push(PlottedLine { run, measure, reached, last, least });
            }
        }
        plot.draw()?.stage(&destination)?.commit()?;
        Ok(Plotted { out: out.path.clone(), against, lines })
    }
}

/// The model file that `run` stands for. It need not exist yet.
fn model_of(run: &Path) -> Result<PathBuf> {
    if !run.is_dir() {
        let of_table = TABLES.iter().find_map(|(file, _)| file.model_of(run));
        return Ok(of_table.unwrap_or_else(|| run.into()));
    }
    let entries = fs::read_dir(run).map_err(Error::io(run))?.flatten();
    match &Vec::from_iter(entries.filter_map(|entry| Beside::Metrics.model_of(&entry.path())))[..] {
        [] => Ok(run.join(MODEL)),
        [model] => Ok(model.clone()),
        all => Err(Error::Data(format!("{} holds {} runs; name their model files", run.display(), all.len()))),
    }
}

/// Each model's path without the folders at its start and the names at its end that all of them share.
fn names(models: &[PathBuf]) -> Vec<String> {
    let parts = |model: &PathBuf| Vec::from_iter(model.iter().map(|part| part.to_string_lossy().into_owned()));
    let mut paths = Vec::from_iter(models.iter().map(parts));
    while paths.iter().all(|path| path.len() > 1 && path[0] == paths[0][0]) {
        paths.iter_mut().for_each(|path| drop(path.remove(0)));
    }
    while paths.iter().all(|path| path.len() > 1 && path.last() == paths[0].last()) {
        paths.iter_mut().for_each(|path| drop(path.pop()));
    }
    paths.iter().map(|path| path.join("/").trim_end_matches(".safetensors").into()).collect()
}

/// One phase of a run.
struct Run<'a> {
    model: &'a Path,
    columns: Vec<Column>,
}

struct Column {
    name: String,
    against: &'static str,
    points: Vec<(f64, f64)>,
}

impl<'a> Run<'a> {
    fn read(model: &'a Path, asked: Option<&str>) -> Result<Self> {
        let (mut columns, mut phases) = (Vec::new(), Vec::<String>::new());
        let mut tables = Vec::new();
        for (file, against) in TABLES {
            let path = file.of(model);
            // Runs of release 0.2 have no table of steps.
            if file == Beside::Steps && !path.exists() {
                continue;
            }
            let text = fs::read_to_string(&path).map_err(Error::io(&path))?;
            if !text.starts_with(&format!("phase,{against},")) {
                return Err(Error::Data(format!("{}: this is no table that a run wrote", path.display())));
            }
            for phase in lines(&text).skip(1).map(|cells| cells[0]) {
                if !phases.iter().any(|known| known == phase) {
                    phases.push(phase.into());
                }
            }
            tables.push((path, against, text));
        }
        if let Some(asked) = asked.filter(|&asked| !phases.iter().any(|phase| phase == asked)) {
            return Err(Error::Data(format!("{} has no phase {asked:?}, only {phases:?}", model.display())));
        }
        let phase = asked.or(phases.last().map(String::as_str));
        for (path, against, text) in &tables {
            let (mut lines, first) = (lines(text), columns.len());
            let names = lines.next().into_iter().flatten().skip(2);
            columns.extend(names.map(|name| Column { name: name.into(), against, points: Vec::new() }));
            for (number, cells) in (2..).zip(lines).filter(|(_, cells)| Some(cells[0]) == phase) {
                let damaged = || Error::Data(format!("{}: line {number} is damaged", path.display()));
                let value = |at: usize| cells.get(at).and_then(|cell| cell.parse().ok()).ok_or_else(damaged);
                for (at, column) in (2..).zip(&mut columns[first..]).filter(|(at, _)| cells.get(*at) != Some(&"")) {
                    column.points.push((value(1)?, value(at)?));
                }
            }
        }
        columns.retain(|column| !column.points.is_empty());
        Ok(Self { model, columns })
    }

    /// What `measure` goes by, and its points.
    fn curve(&self, measure: &str) -> Result<(&'static str, &Vec<(f64, f64)>)> {
        let found = self.columns.iter().find(|column| column.name == measure);
        found.map(|column| (column.against, &column.points)).ok_or_else(|| {
            let known = Vec::from_iter(self.columns.iter().map(|column| column.name.as_str())).join(", ");
            let known = if known.is_empty() { "nothing yet" } else { &known };
            Error::Data(format!("{} has no measure {measure:?}; it has {known}", self.model.display()))
        })
    }
}

/// The cells of each line that is finished. A run quotes none.
fn lines(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text[..text.rfind('\n').unwrap_or(0)].lines().map(|line| line.split(',').collect())
}
