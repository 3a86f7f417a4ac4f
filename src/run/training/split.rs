//! Rows with their targets and labels, and holding some of them out.

use std::collections::HashSet;
use std::sync::Arc;

use super::supervision::labels_of;
use crate::data::{Data, Dataset, Examples, Labels, Subset};
use crate::model::Model;
use crate::train::Lesson;
use crate::{Error, Random, Result};

/// Sets the split's random numbers apart from every other use of the seed.
const SPLIT: u64 = u64::from_be_bytes(*b"split\0\0\0");

#[derive(Clone)]
pub(super) struct Rows {
    pub inputs: Arc<dyn Dataset>,
    pub targets: Option<Arc<dyn Dataset>>,
    pub labels: Option<Labels>,
}

impl From<Data> for Rows {
    fn from(data: Data) -> Self {
        Self { inputs: data.examples, targets: data.targets, labels: data.labels }
    }
}

impl From<(Examples, Labels)> for Rows {
    fn from((examples, labels): (Examples, Labels)) -> Self {
        Self { inputs: Arc::new(examples), targets: None, labels: Some(labels) }
    }
}

impl Rows {
    pub fn len(&self) -> usize {
        self.inputs.len()
    }

    pub fn has_labels(&self) -> bool {
        self.labels.as_ref().is_some_and(|labels| labels.labelled_rows().is_ok())
    }

    /// What the model should give.
    pub fn wanted(&self) -> &dyn Dataset {
        self.targets.as_deref().unwrap_or(self.inputs.as_ref())
    }

    /// What `model` is to learn from them.
    pub fn lesson(&self, model: &Model) -> Result<Lesson> {
        let (inputs, targets) = (self.inputs.clone(), self.targets.clone());
        match model.architecture().head {
            Some(_) => Lesson::classification(model, inputs, targets, labels_of(self)?),
            None => Lesson::reconstruction(model, inputs, targets),
        }
    }

    /// Those of these `classes`, which are then the only ones, and where they lay.
    pub fn of_classes(&self, classes: &[String]) -> Result<(Self, Vec<usize>)> {
        let labels = self.labels.as_ref().ok_or_else(|| Error::Data("`--only` needs data with labels".into()))?;
        let rows = labels.rows_in(classes)?;
        let names = Vec::from_iter(rows.iter().filter_map(|&row| labels.name(row)));
        Ok((Self { labels: Some(Labels::from_names(&names, &[])), ..self.pick(rows.clone())? }, rows))
    }

    /// At most `limit` rows, and at least one, spread evenly so that sorted data shows all its kinds.
    pub fn spread(&self, limit: usize) -> Result<Self> {
        let count = limit.max(1).min(self.len());
        self.pick((0..count).map(|index| index * self.len() / count).collect())
    }

    /// The rows to train on and those held out, each in their old order. Rows of one group stay together.
    /// Under `keeps_classes`, each class keeps a row to train on.
    pub fn split(
        self,
        groups: Option<&[usize]>,
        share: f64,
        seed: u64,
        keeps_classes: bool,
    ) -> Result<(Self, Option<Self>)> {
        let count = groups.map_or(self.len(), |groups| groups.iter().max().map_or(0, |last| last + 1));
        if share == 0.0 || count < 2 {
            return Ok((self, None));
        }
        let held = ((count as f64 * share).round() as usize).clamp(1, count - 1);
        let mut is_held: Vec<bool> = (0..count).map(|group| group < held).collect();
        Random::new(seed, SPLIT).shuffle(&mut is_held);
        let group = |row: usize| groups.map_or(row, |groups| groups[row]);
        if let Some(labels) = self.labels.as_ref().filter(|_| keeps_classes) {
            let labelled = labels.labelled_rows()?;
            let mut kept: HashSet<_> =
                labelled.iter().filter(|&&row| !is_held[group(row)]).map(|&row| labels.classes[row]).collect();
            labelled
                .into_iter()
                .filter(|&row| kept.insert(labels.classes[row]))
                .for_each(|row| is_held[group(row)] = false);
        }
        let (held_out, training): (Vec<_>, _) = (0..self.len()).partition(|&row| is_held[group(row)]);
        if held_out.is_empty() {
            return Ok((self, None));
        }
        Ok((self.pick(training)?, Some(self.pick(held_out)?)))
    }

    fn pick(&self, rows: Vec<usize>) -> Result<Self> {
        let subset = |whole: &Arc<dyn Dataset>| -> Result<Arc<dyn Dataset>> {
            Ok(Arc::new(Subset::new(whole.clone(), rows.clone())?))
        };
        Ok(Self {
            inputs: subset(&self.inputs)?,
            targets: self.targets.as_ref().map(subset).transpose()?,
            labels: self.labels.as_ref().map(|labels| labels.of_rows(&rows)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;

    #[test]
    fn a_group_lies_wholly_on_one_side() {
        let groups: Vec<usize> = (0..60).map(|row| row / 3).collect();
        let examples = Examples::from_floats(Shape::Features(1), vec![0.0; 60]).unwrap();
        let rows = Rows::from((examples, Labels::from_numbers(groups.iter().map(|&group| group as i32))));
        let (training, held_out) = rows.split(Some(&groups), 0.25, 7, false).unwrap();
        let [training, held_out] = [training, held_out.unwrap()].map(|rows| rows.labels.unwrap().classes);
        assert_eq!((training.len(), held_out.len()), (45, 15));
        assert!(held_out.iter().all(|group| !training.contains(group)));
    }

    #[test]
    fn a_classifier_keeps_the_only_row_of_a_class() {
        let examples = Examples::from_floats(Shape::Features(1), vec![0.0; 30]).unwrap();
        let rows = Rows::from((examples, Labels::from_numbers((0..30).map(|row| row.min(10)))));
        let (training, held_out) = rows.split(None, 0.5, 7, true).unwrap();
        assert_eq!(training.labels.unwrap().classes[..11], Vec::from_iter(0..=10));
        assert!(held_out.unwrap().labels.unwrap().classes.iter().all(|&class| class == 10));
    }
}
