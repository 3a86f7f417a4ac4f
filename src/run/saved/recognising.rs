//! Classes from a few examples or from descriptions, without any training.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Output, SavedModel};
use crate::apply::{Distance, Episodes, Prototypes};
use crate::data::{Data, DataKind, DataSettings, Dataset, Destination, Examples, Labels, Subset};
use crate::gpu::Gpu;
use crate::run::DataFiles;
use crate::{Error, Result};

/// What tells a model's codes apart as classes.
#[derive(Clone, Debug, Default)]
pub struct Recognition {
    /// Labelled examples. In a folder without sub-folders, each file's name is its class.
    pub examples: Option<DataFiles>,
    /// A row for each class, also for those without examples: attributes, or text.
    pub descriptions: Option<PathBuf>,
    /// The model that encodes descriptions in text. By default it is the model itself if that takes text, and else they
    /// count as their TF-IDF.
    pub text_model: Option<PathBuf>,
    /// Whether only the classes without examples are answers.
    pub unseen_only: bool,
    /// How codes are compared with prototypes.
    pub distance: Distance,
}

impl Recognition {
    /// Every field is named, so that a new one cannot be overlooked.
    fn inputs(&self) -> impl Iterator<Item = &Path> {
        let Self { examples, descriptions, text_model, unseen_only: _, distance: _ } = self;
        examples.iter().flat_map(DataFiles::paths).chain(descriptions.as_deref()).chain(text_model.as_deref())
    }
}

/// The class of one row.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Recognised {
    /// Its number, from 0.
    pub row: usize,
    /// Its file name or id, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The class of the nearest prototype. A document with none of the model's words has none.
    pub class: Option<String>,
    /// The cosine or the distance.
    pub score: f64,
}

/// How often the nearest prototype is the right one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FewShotReport {
    /// The labelled rows that were classified, over all episodes. Documents with none of the model's words are not.
    pub examples: usize,
    /// The share that is right.
    pub accuracy: f64,
    /// Its standard error over the episodes, if there are several.
    pub standard_error: Option<f64>,
    /// The share that is right with the inputs in place of their codes.
    pub accuracy_on_inputs: f64,
    /// One over the number of classes.
    pub chance: f64,
}

/// Each described class's name and vector.
struct Descriptions {
    names: Vec<String>,
    vectors: std::sync::Arc<dyn Dataset>,
}

impl SavedModel<'_> {
    /// The class of each example. They are also written to `out`, as [`write_classes`](Self::write_classes) does.
    pub fn recognise(
        &self,
        gpu: &Gpu,
        data: &Path,
        how: &Recognition,
        out: Option<&Output>,
    ) -> Result<Vec<Recognised>> {
        let destination = out.map(|out| self.destination(out, how.inputs().chain([data]))).transpose()?;
        destination.iter().try_for_each(Destination::check_classes)?;
        let ((examples, labels), descriptions) = (self.examples(how)?, self.descriptions(gpu, how)?);
        let prototypes = prototypes(&self.codes(gpu, &examples)?, &labels, descriptions.as_ref(), how)?;
        let data = self.open_at_own_size(&DataFiles::new(data))?;
        let hits = prototypes.classify(gpu, &self.codes(gpu, &data)?)?;
        let mut classes = Vec::from_iter(hits.iter().map(|hit| (Some(hit.row), hit.score)));
        data.blank_rows().for_each(|row| classes[row] = (None, 0.0));
        if let Some(destination) = destination {
            let rows = Vec::from_iter(classes.iter().map(|&(class, score)| (class, score as f32)));
            destination.rows_of(&data).classes(prototypes.classes(), &rows, "score")?;
        }
        let name = |row: usize| data.names.as_ref().and_then(|names| names.get(row).cloned());
        let classes = classes
            .into_iter()
            .map(|(class, score)| (class.map(|class| prototypes.classes()[class].clone()), score))
            .enumerate();
        Ok(classes.map(|(row, (class, score))| Recognised { row, name: name(row), class, score }).collect())
    }

    /// Measures [`recognise`](Self::recognise) on labelled data.
    pub fn evaluate_recognition(&self, gpu: &Gpu, files: &DataFiles, how: &Recognition) -> Result<FewShotReport> {
        let ((examples, known), descriptions) = (self.examples(how)?, self.descriptions(gpu, how)?);
        let (data, labels) = self.labelled(files)?;
        let measure = |examples: &dyn Dataset, queries: &dyn Dataset| {
            let prototypes = prototypes(examples, &known, descriptions.as_ref(), how)?;
            Result::Ok((prototypes.accuracy(gpu, queries, &labels)?, 1.0 / prototypes.classes().len() as f64))
        };
        let (accuracy, chance) = measure(&self.codes(gpu, &examples)?, &self.codes(gpu, &data)?)?;
        let (accuracy_on_inputs, _) = measure(examples.examples.as_ref(), data.examples.as_ref())?;
        let examples = labels.labelled_rows()?.len();
        Ok(FewShotReport { examples, accuracy, standard_error: None, accuracy_on_inputs, chance })
    }

    /// Measures it on tasks that are drawn from labelled data. Tasks of no shots need descriptions.
    pub fn evaluate_episodes(
        &self,
        gpu: &Gpu,
        files: &DataFiles,
        how: &Recognition,
        episodes: Episodes,
    ) -> Result<FewShotReport> {
        if how.examples.is_some() || (episodes.shots == 0) != how.descriptions.is_some() {
            return Err(Error::Data(
                "episodes draw their own examples, and take descriptions only with 0 shots".into(),
            ));
        }
        let ((data, labels), descriptions) = (self.labelled(files)?, self.descriptions(gpu, how)?);
        let (codes, how) = (self.codes(gpu, &data)?, &Recognition { unseen_only: true, ..how.clone() });
        let in_data = Vec::from_iter(labels.rows_by_class().map(|(name, _)| name.to_owned()));
        let descriptions = descriptions.map(|all| all.of_classes(in_data)).transpose()?;
        let (mut accuracies, mut on_inputs, mut examples) = (Vec::new(), 0.0, 0);
        for episode in episodes.draw(&labels)? {
            let measure = |all: &dyn Dataset| {
                let (examples, known) =
                    (Subset::new(all, episode.examples.clone())?, labels.of_rows(&episode.examples));
                let (queries, wanted) = (Subset::new(all, episode.queries.clone())?, labels.of_rows(&episode.queries));
                prototypes(&examples, &known, descriptions.as_ref(), how)?.accuracy(gpu, &queries, &wanted)
            };
            accuracies.push(measure(&codes)?);
            on_inputs += measure(data.examples.as_ref())?;
            examples += episode.queries.len();
            self.stepped(accuracies.len(), episodes.count)?;
        }
        let count = episodes.count as f64;
        let accuracy = accuracies.iter().sum::<f64>() / count;
        let squares: f64 = accuracies.iter().map(|each| (each - accuracy).powi(2)).sum();
        let standard_error = (episodes.count > 1).then(|| (squares / (count - 1.0) / count).sqrt());
        let (accuracy_on_inputs, chance) = (on_inputs / count, 1.0 / episodes.ways as f64);
        Ok(FewShotReport { examples, accuracy, standard_error, accuracy_on_inputs, chance })
    }

    fn codes(&self, gpu: &Gpu, data: &Data) -> Result<Examples> {
        Examples::from_array(self.network(gpu)?.encode(data.examples.as_ref())?)
    }

    fn open_at_own_size(&self, files: &DataFiles) -> Result<Data> {
        self.fitted(files, false)?.open_whole(files)
    }

    fn labelled(&self, files: &DataFiles) -> Result<(Data, Labels)> {
        let data = self.open_at_own_size(files)?;
        let labels = without_blank_rows(labels_of(&data, files)?, &data);
        Ok((data, labels))
    }

    fn examples(&self, how: &Recognition) -> Result<(Data, Labels)> {
        let files = how
            .examples
            .as_ref()
            .ok_or_else(|| Error::Data("give examples of the classes with `--examples`".into()))?;
        let data = self.open_at_own_size(files)?;
        let given = match data.labels.is_none() && files.inputs.is_dir() {
            true => Labels::from_names(&stems(&data), &[]),
            false => labels_of(&data, files)?.clone(),
        };
        let labels = without_blank_rows(&given, &data);
        let is_lost = |rows: &[usize]| rows.iter().all(|&row| labels.name(row).is_none());
        if let Some((class, _)) = given.rows_by_class().find(|(_, rows)| is_lost(rows)) {
            return Err(Error::Data(format!("the examples of {class:?} have no word that is known")));
        }
        Ok((data, labels))
    }

    fn descriptions(&self, gpu: &Gpu, how: &Recognition) -> Result<Option<Descriptions>> {
        let Some(path) = &how.descriptions else { return Ok(None) };
        let (files, plain) = (DataFiles::new(path), DataSettings::default());
        let given = how.text_model.as_ref().map(|path| SavedModel::load(path, self.monitor)).transpose()?;
        let by_itself = files.open(&plain, self.monitor, |source| source.open(None));
        let is_text = by_itself.as_ref().is_ok_and(|data| data.kind == DataKind::Text);
        let own = Some(self).filter(|own| is_text && own.model.preprocessing().input.vocabulary.is_some());
        let (data, vectors) = match given.as_ref().or(own) {
            Some(reader) => {
                let data = files.open_for(&reader.model, &plain, self.monitor)?;
                let vectors = std::sync::Arc::new(reader.codes(gpu, &data)?) as _;
                (data, vectors)
            }
            None => by_itself.map(|data| (data.clone(), data.examples))?,
        };
        let name = |row: usize| match (&data.labels, &data.names) {
            (Some(labels), _) => labels.name(row).unwrap_or_default().to_owned(),
            (_, Some(names)) if path.is_dir() => stem(&names[row]).into(),
            (_, Some(names)) => names[row].clone(),
            _ => row.to_string(),
        };
        if let Some(blank) = data.blank_rows().next() {
            return Err(Error::Data(format!("the description of {:?} has no word that is known", name(blank))));
        }
        Ok(Some(Descriptions { names: (0..data.examples.len()).map(name).collect(), vectors }))
    }
}

impl Descriptions {
    fn of_classes(self, names: Vec<String>) -> Result<Self> {
        let row = |class: &String| {
            let missing = || Error::Data(format!("the class {class:?} has no description"));
            self.names.iter().position(|name| name == class).ok_or_else(missing)
        };
        let rows = names.iter().map(row).collect::<Result<_>>()?;
        Ok(Self { names, vectors: std::sync::Arc::new(Subset::new(self.vectors, rows)?) })
    }
}

fn prototypes(
    codes: &dyn Dataset,
    labels: &Labels,
    described: Option<&Descriptions>,
    how: &Recognition,
) -> Result<Prototypes> {
    let seen = Prototypes::new(codes, labels, how.distance)?;
    match described {
        Some(Descriptions { names, vectors }) => seen.described(names, vectors.as_ref(), how.unseen_only),
        None => Ok(seen),
    }
}

fn labels_of<'a>(data: &'a Data, files: &DataFiles) -> Result<&'a Labels> {
    let cause = "has no labels; give a labels file, a sub-folder for each class, or a column named `label`";
    data.labels.as_ref().ok_or_else(|| Error::Data(format!("{} {cause}", files.inputs.display())))
}

fn stems(data: &Data) -> Vec<&str> {
    data.names.iter().flatten().map(|name| stem(name)).collect()
}

fn stem(name: &str) -> &str {
    let known = |(_, extension): &(&str, &str)| extension.len() <= 8;
    name.rsplit_once('.').filter(known).map_or(name, |(stem, _)| stem)
}

/// A document with none of the model's words gets no class, so it is neither judged nor taken as an example of one.
fn without_blank_rows(labels: &Labels, data: &Data) -> Labels {
    let mut labels = labels.clone();
    data.blank_rows().for_each(|row| labels.classes[row] = -1);
    labels
}
