//! Prototypes for classes that have a description but no example.

use nalgebra::{DMatrix, DVector, SymmetricEigen};

use super::Prototypes;
use super::distance::present;
use crate::data::{Dataset, Examples};
use crate::{Error, Result};

/// The penalties tried, as shares of a description's mean square.
const RIDGES: [f64; 6] = [1e-3, 1e-2, 0.1, 0.3, 1.0, 3.0];
const MOST_CLASSES: usize = 4096;

impl Prototypes {
    /// Prototypes for the classes `names`, whose rows in `descriptions` are attributes or the codes of texts.
    ///
    /// A class that has a prototype here keeps it. The others get theirs from a ridge regression from description to
    /// code, learnt on those. Mapping this way round keeps a few classes from becoming everyone's neighbour (Shigeto
    /// and others, 2015). With `unseen_only`, the result has only the classes that had no prototype.
    pub fn described(&self, names: &[String], descriptions: &dyn Dataset, unseen_only: bool) -> Result<Self> {
        if names.len() != descriptions.len() || names.len() > MOST_CLASSES {
            let (classes, rows) = (names.len(), descriptions.len());
            return Err(Error::Data(format!("{rows} descriptions for {classes} classes, of at most {MOST_CLASSES}")));
        }
        if let Some(twice) = (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
            return Err(Error::Data(format!("the class {:?} is described twice", names[twice])));
        }
        let row_of = |class: &String| {
            let missing = || Error::Data(format!("the class {class:?} has examples but no description"));
            names.iter().position(|name| name == class).ok_or_else(missing)
        };
        let seen = self.classes.iter().map(row_of).collect::<Result<Vec<_>>>()?;
        let unseen = Vec::from_iter((0..names.len()).filter(|row| !seen.contains(row)));
        let (descriptions, known) = (matrix(descriptions)?, matrix(&self.codes)?);
        let twin =
            |&row: &usize| (0..names.len()).find(|&it| it != row && descriptions.row(it) == descriptions.row(row));
        if let Some((row, other)) = unseen.iter().find_map(|row| Some((*row, twin(row)?))) {
            return Err(Error::Data(format!("the descriptions of {:?} and {:?} are alike", names[row], names[other])));
        }
        let mut all = regress(&descriptions, &seen, &known)?;
        seen.iter().zip(known.row_iter()).for_each(|(&row, code)| all.set_row(row, &code));
        let kept = if unseen_only { unseen } else { (0..names.len()).collect() };
        if kept.is_empty() {
            return Err(Error::Data("every class that is described has examples, so none is unseen".into()));
        }
        let codes = all.select_rows(&kept).transpose().iter().map(|&value| value as f32).collect();
        let classes = kept.iter().map(|&row| names[row].clone()).collect();
        Ok(Self { classes, codes: Examples::from_floats(self.codes.shape(), codes)?, space: self.space.clone() })
    }
}

fn matrix(data: &dyn Dataset) -> Result<DMatrix<f64>> {
    let rows = (0..data.len()).map(|row| data.values(row)).collect::<Result<Vec<_>>>()?;
    Ok(DMatrix::from_row_iterator(data.len(), data.shape().values(), rows.into_iter().flatten().map(present)))
}

/// The code that each description predicts, from the `codes` of the rows `seen`.
fn regress(descriptions: &DMatrix<f64>, seen: &[usize], codes: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    let less = |rows: &DMatrix<f64>, of: &DMatrix<f64>| rows - DVector::repeat(rows.nrows(), 1.0) * of.row_mean();
    let (all, targets) = (less(descriptions, &descriptions.select_rows(seen)), less(codes, codes));
    let likeness = &all * all.select_rows(seen).transpose();
    let among_seen = likeness.select_rows(seen);
    let (count, size) = (seen.len() as f64, among_seen.diagonal().mean());
    let eigen = SymmetricEigen::try_new(among_seen.clone(), f64::EPSILON, 100 * seen.len()).filter(|_| size > 0.0);
    let eigen = eigen.ok_or_else(|| Error::Data("the classes with examples are all described alike".into()))?;
    let inverse = |ridge: f64| {
        let shrunk = DMatrix::from_diagonal(&eigen.eigenvalues.map(|value| 1.0 / (value + ridge * size)));
        &eigen.eigenvectors * shrunk * eigen.eigenvectors.transpose()
    };
    // The error on each class of a fit to the others has a closed form.
    let left_out_error = |inverse: &DMatrix<f64>| {
        let fit = &among_seen * inverse;
        let residuals = &targets - &fit * &targets;
        let error = |row| residuals.row(row).norm_squared() / (1.0 - 1.0 / count - fit[(row, row)]).powi(2);
        (0..seen.len()).map(error).sum::<f64>()
    };
    let fits = RIDGES.map(inverse).map(|inverse| (left_out_error(&inverse), inverse));
    let best = fits.iter().fold(&fits[0], |best, fit| if fit.0 < best.0 { fit } else { best });
    Ok(likeness * &best.1 * targets + DVector::repeat(descriptions.nrows(), 1.0) * codes.row_mean())
}
