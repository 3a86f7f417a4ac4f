//! Classes as points in the space of codes.

use super::distance::{Space, present};
use super::{Distance, Hit};
use crate::data::{Dataset, Examples, Labels};
use crate::gpu::Gpu;
use crate::{Error, Result};

/// One code for each class. A new code belongs to the class of the nearest.
#[derive(Clone, Debug)]
pub struct Prototypes {
    pub(super) classes: Vec<String>,
    pub(super) codes: Examples,
    pub(super) space: Space,
}

impl Prototypes {
    /// The mean of each class's `codes`. One example of a class is enough, and rows without a label are left out.
    pub fn new(codes: &dyn Dataset, labels: &Labels, distance: Distance) -> Result<Self> {
        labels.check_rows(codes.len())?;
        let (mut classes, mut means) = (Vec::new(), Vec::new());
        for (name, rows) in labels.rows_by_class() {
            let mut sums = vec![0.0; codes.shape().values()];
            for &row in &rows {
                sums.iter_mut().zip(codes.values(row)?).for_each(|(sum, value)| *sum += present(value));
            }
            means.extend(sums.iter().map(|sum| (sum / rows.len() as f64) as f32));
            classes.push(name.to_owned());
        }
        if classes.len() < 2 {
            return Err(Error::Data(format!("examples of at least two classes are needed, not of {}", classes.len())));
        }
        let codes = Examples::from_floats(codes.shape(), means)?;
        Ok(Self { classes, space: Space::around(&codes, distance)?, codes })
    }

    /// The name of each class, by number.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The nearest prototype to each of `codes`. Its `row` is the class's number.
    pub fn classify(&self, gpu: &Gpu, codes: &dyn Dataset) -> Result<Vec<Hit>> {
        Ok(self.space.nearest(gpu, &self.codes, codes, 1, None)?.into_iter().flatten().collect())
    }

    /// The share of the labelled `codes` that get their class, which must be one of these.
    pub fn accuracy(&self, gpu: &Gpu, codes: &dyn Dataset, labels: &Labels) -> Result<f64> {
        let labels = labels.matched_to(&self.classes, codes.len())?;
        let (hits, labelled) = (self.classify(gpu, codes)?, labels.labelled_rows()?);
        let right = labelled.iter().filter(|&&row| hits[row].row == labels.classes[row] as usize).count();
        Ok(right as f64 / labelled.len() as f64)
    }
}
