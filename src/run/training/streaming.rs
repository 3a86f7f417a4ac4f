//! Keeping a model file up to date with a stream of data.

use std::path::PathBuf;

use serde::Serialize;

use crate::apply::{Shift, Stream, Window};
use crate::data::Destination;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::recipe::{Recipe, Schedule, TrainSettings};
use crate::report::LinePlot;
use crate::run::files::{Beside, MODEL, Request, RunFiles};
use crate::run::sources::settled_differences;
use crate::run::{DataFiles, Event, Monitor};
use crate::{Error, Result};

/// A saved model, taken through new data in the order in which that arrived. See [`Stream`].
#[derive(Clone, Debug)]
pub struct Streaming {
    /// The model to start from.
    pub model: PathBuf,
    /// The new data.
    pub data: PathBuf,
    /// The rows that are measured together.
    pub window: usize,
    /// Changes to `[train]` for this stream alone, and to the keys about the file's form.
    pub overrides: Vec<String>,
    /// The new model file, or a folder for it; by default a numbered folder in `runs`.
    pub out: Option<PathBuf>,
    /// Allows an existing model and the files beside it to be replaced.
    pub force: bool,
}

/// What a stream did to a model's error.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Drift {
    /// The new model file.
    #[serde(serialize_with = "crate::run::lossy")]
    pub model: PathBuf,
    /// The table and the plot of the windows.
    #[serde(serialize_with = "crate::run::all_lossy")]
    pub files: Vec<PathBuf>,
    /// Every window.
    pub windows: Vec<Window>,
}

impl Streaming {
    /// Learns from the stream and saves the model. `monitor` hears of each shift when it is found.
    pub fn run(&self, gpu: &Gpu, monitor: &dyn Monitor) -> Result<Drift> {
        let files = RunFiles::lock(Request {
            out: self.out.as_deref(),
            name: MODEL,
            beside: &[&[Beside::Checkpoint][..], &Beside::REPORTS].concat(),
            inputs: &[self.model.clone(), self.data.clone()],
            resume: false,
            force: self.force,
        })?;
        files.check_free()?;
        let model = Model::load(&self.model)?;
        let recipe = self.recipe(&model)?;
        let model = DataFiles::new(&self.data).fit(&model, &recipe.data, false)?;
        let data = DataFiles::new(&self.data).open_for(&model, &recipe.data, monitor)?;
        data.notes.iter().for_each(|note| monitor.event(Event::Note(note)));
        let (mut stream, mut windows) =
            (Stream::new(gpu, &model, data.examples.clone(), self.window, &recipe.train)?, vec![]);
        while let Some(window) = stream.advance()? {
            if let Some(shift) = window.shift {
                let (first, last) = (window.rows.start, window.rows.end - 1);
                monitor.event(Event::Note(&format!("The error {} in rows {first} to {last}.", verb(shift))));
            }
            monitor.event(Event::Applying { done: window.rows.end, total: data.examples.len() });
            if monitor.wants_stop() {
                return Err(Error::Interrupted);
            }
            windows.push(window);
        }
        files.model_place.write(&stream.model()?.to_bytes())?;
        files.clear()?;
        let written = [Beside::DriftTable, Beside::Drift].map(|file| files.path(file));
        let line = |window: &Window| {
            let Window { rows, error, error_without_learning, shift } = window;
            let shift = shift.map_or("none", verb).to_owned();
            [
                rows.start.to_string(),
                rows.len().to_string(),
                error.to_string(),
                error_without_learning.to_string(),
                shift,
            ]
        };
        let header = ["first_row", "rows", "error", "error_without_learning", "shift"];
        let lines = Vec::from_iter(windows.iter().map(line));
        Destination::new(&written[0]).records_at(&files.place(Beside::DriftTable)?, header, &lines)?;
        let curve =
            |error: fn(&Window) -> f64| windows.iter().map(move |window| (window.rows.end as f64, error(window)));
        let plot = LinePlot::new("Error on rows not yet learnt", "rows", "mean score")
            .line("learning", curve(|window| window.error))
            .line("without learning", curve(|window| window.error_without_learning))
            .draw()?;
        files.place(Beside::Drift)?.write(&plot.png()?)?;
        Ok(Drift { model: files.model.clone(), files: written.into(), windows })
    }

    /// The model's recipe with gentler steps, and then the overrides.
    fn recipe(&self, model: &Model) -> Result<Recipe> {
        let own = &model.recipe().train;
        let train = TrainSettings {
            learning_rate: 0.3 * own.learning_rate,
            schedule: Schedule::Constant,
            warmup_steps: 20,
            batch_size: own.batch_size.min(64),
            epochs: 4,
            ..own.clone()
        };
        let gentle = Recipe { train, ..model.recipe().clone() };
        let mut recipe = gentle.clone();
        recipe.set_all(&self.overrides)?;
        let steps = [
            "optimizer",
            "learning_rate",
            "momentum",
            "weight_decay",
            "warmup_steps",
            "clip_norm",
            "batch_size",
            "epochs",
            "seed",
            "precision",
        ];
        let is_open = |key: &str| key.strip_prefix("train.").is_some_and(|key| steps.contains(&key));
        match settled_differences(&gentle, &recipe).find(|difference| !is_open(&difference.key)) {
            Some(key) => {
                Err(Error::Recipe(format!("{key} cannot change in a stream; only `{}` can", steps.join("`, `"))))
            }
            None => Ok(recipe),
        }
    }
}

fn verb(shift: Shift) -> &'static str {
    match shift {
        Shift::Rose => "rose",
        Shift::Fell => "fell",
    }
}
