//! What a `[classifier]` table adds to a run: classes from the labels, and accuracy.

use crate::data::{Labels, Preprocessing};
use crate::model::Model;
use crate::network::{Accuracy, Classifier, DeviceWeights};
use crate::nn::limits;
use crate::recipe::Recipe;
use crate::run::sources::NO_LABELS;
use crate::train::{Rows, epoch_rows};
use crate::{Error, Result};

pub(super) fn labels_of(rows: &Rows) -> Result<&Labels> {
    rows.labels.as_ref().ok_or_else(|| Error::Data(NO_LABELS.into()))
}

/// Takes a classifier's classes from the labels of `rows`, unless the recipe and the preprocessing agree on them already.
pub(super) fn settle_classes(recipe: &mut Recipe, preprocessing: &mut Preprocessing, rows: &Rows) -> Result<()> {
    let Some(classifier) = &mut recipe.classifier else { return Ok(()) };
    let labels = labels_of(rows)?;
    let used = labels.labelled_rows()?;
    if classifier.classes == Some(preprocessing.classes.len()) {
        return Ok(());
    }
    let found = labels.names.len();
    let fault = match classifier.classes {
        Some(stated) if found > stated => {
            format!("the labels have {found} classes, but `classifier.classes` is {stated}")
        }
        None if found > limits::CLASSES => {
            format!("the labels have {found} classes, over the limit of {}", limits::CLASSES)
        }
        None if used.iter().all(|&row| labels.classes[row] == labels.classes[used[0]]) => {
            "all labels are of one class, and a classifier needs at least two".into()
        }
        _ => {
            classifier.classes.get_or_insert(found);
            preprocessing.classes = labels.names.clone();
            return Ok(());
        }
    };
    Err(Error::Data(fault))
}

/// Numbers the labels of `rows` as `model` numbers its classes, if it is a classifier. `what` names them in an error.
pub(super) fn match_labels(model: &Model, rows: &mut Rows, what: &str) -> Result<()> {
    if model.architecture().head.is_some() {
        let matched = labels_of(rows).and_then(|labels| labels.matched_to(&model.classes(), rows.len()));
        rows.labels = Some(matched.map_err(|fault| Error::Data(format!("{what}: {fault}")))?);
    }
    Ok(())
}

/// A sentence on the labels that a classifier is trained on.
pub(super) fn describe(model: &Model, training: &Rows) -> Result<Option<String>> {
    let Ok(settings) = model.classifier() else { return Ok(None) };
    let labels = labels_of(training)?.clone().at_most(settings.max_labels, model.recipe().train.seed);
    let (labelled, rows, classes) = (labels.labelled_rows()?, training.len(), model.classes().len());
    let mut note = format!("{} of the {rows} training rows have a label, of {classes} classes.", labelled.len());
    let repeats = epoch_rows(&labels, settings)?.iter().filter(|&&row| row == labelled[0]).count();
    if repeats > 1 {
        note += &format!(" An epoch takes them {repeats} times.");
    }
    if labelled.len() < rows && !settings.uses_unlabelled_rows() {
        note += " The others are not used in training the classifier.";
    }
    Ok(Some(note))
}

/// How the classifier with these `weights` does on `rows`, if any of them has a label.
pub(super) fn accuracy(model: &Model, weights: &DeviceWeights, rows: &Rows) -> Result<Option<Accuracy>> {
    let labels = rows.labels.as_ref().filter(|_| rows.has_labels());
    labels.map(|labels| Classifier::with_weights(model, weights)?.evaluate(rows.inputs.as_ref(), labels)).transpose()
}
