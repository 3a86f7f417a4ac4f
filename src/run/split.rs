//! Rows with their targets and labels, and holding some of them out.

use std::sync::Arc;

use crate::data::{Data, Dataset, Examples, Labels, Subset};
use crate::{Random, Result};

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

    /// What the model should give.
    pub fn wanted(&self) -> &dyn Dataset {
        self.targets.as_deref().unwrap_or(self.inputs.as_ref())
    }

    /// At most `limit` rows, and at least one, spread evenly so that sorted data shows all its kinds.
    pub fn spread(&self, limit: usize) -> Result<Self> {
        let count = limit.max(1).min(self.len());
        self.pick((0..count).map(|index| index * self.len() / count).collect())
    }

    /// The rows to train on and those held out, each in their old order. Rows of one group stay together.
    pub fn split(self, groups: Option<&[usize]>, share: f64, seed: u64) -> Result<(Self, Option<Self>)> {
        let count = groups.map_or(self.len(), |groups| groups.iter().max().map_or(0, |last| last + 1));
        if share == 0.0 || count < 2 {
            return Ok((self, None));
        }
        let held = ((count as f64 * share).round() as usize).clamp(1, count - 1);
        let mut is_held: Vec<bool> = (0..count).map(|group| group < held).collect();
        Random::new(seed, SPLIT).shuffle(&mut is_held);
        let (held_out, training) = (0..self.len()).partition(|&row| is_held[groups.map_or(row, |groups| groups[row])]);
        Ok((self.pick(training)?, Some(self.pick(held_out)?)))
    }

    fn pick(&self, rows: Vec<usize>) -> Result<Self> {
        let subset = |whole: &Arc<dyn Dataset>| -> Result<Arc<dyn Dataset>> {
            Ok(Arc::new(Subset::new(whole.clone(), rows.clone())?))
        };
        Ok(Self {
            inputs: subset(&self.inputs)?,
            targets: self.targets.as_ref().map(subset).transpose()?,
            labels: self.labels.as_ref().map(|labels| Labels {
                classes: rows.iter().map(|&row| labels.classes[row]).collect(),
                names: labels.names.clone(),
            }),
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
        let (training, held_out) = rows.split(Some(&groups), 0.25, 7).unwrap();
        let [training, held_out] = [training, held_out.unwrap()].map(|rows| rows.labels.unwrap().classes);
        assert_eq!((training.len(), held_out.len()), (45, 15));
        assert!(held_out.iter().all(|group| !training.contains(group)));
    }
}
