//! What follows training: the error beside its baselines, and the pictures.

use std::path::PathBuf;

use serde::Serialize;

use super::history::History;
use super::pictures;
use super::previews::curve_by_step;
use super::quality::JUDGED;
use super::rows::within;
use super::setup::Setup;
use super::skipping::attempt;
use super::{Comparison, Quality, pretraining, supervision};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::{Accuracy, Autoencoder};
use crate::recipe::Loss;
use crate::report::{FillCheck, Levels, Picture, code_map, column_panels, image_rows, loss_curve, reconstructions};
use crate::run::CodeQuality;
use crate::run::files::{Beside, RunFiles};
use crate::run::images::{in_own_units, values};
use crate::train::Rows;
use crate::{Array, Error, Result};

/// The most codes and code values in the map.
const MAPPED: (usize, usize) = (3000, 1 << 22);
const IMAGES_SHOWN: usize = 12;
const VECTORS_SHOWN: (usize, usize) = (200, 1 << 22);

/// The reports on a trained model. One that cannot be made is left out, with its reason.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Reports {
    /// The model's error beside its baselines.
    pub quality: Option<Quality>,
    /// How well a table's predictor fills hidden cells of the same rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filling: Option<FillCheck>,
    /// The figures of a sparse or a discrete code, on the same rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<CodeQuality>,
    /// A classifier's accuracy on the held-out rows, or on training rows if none are held out.
    pub classification: Option<Accuracy>,
    /// After adaptation or several tasks, how each model does beside one that was trained alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub comparisons: Vec<Comparison>,
    /// For a time series, the rows in a window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<usize>,
    /// The PNG files.
    #[serde(serialize_with = "crate::run::all_lossy")]
    pub pictures: Vec<PathBuf>,
    /// A sentence for each report that was left out.
    pub skipped: Vec<String>,
}

impl Reports {
    pub(super) fn make(
        gpu: &Gpu,
        model: &Model,
        setup: &Setup,
        history: &History,
        last_phase: usize,
        files: &RunFiles,
    ) -> Self {
        let mut reports = Self { window: model.recipe().data.series, ..Self::default() };
        let rows = setup.held_out.as_ref().unwrap_or(&setup.training);
        let Some(network) = attempt(&mut reports.skipped, "Every report", Autoencoder::new(gpu, model)) else {
            return reports;
        };
        let (network, mut pictures) = (network.in_model_units(), Vec::new());
        // No squared error or picture tells how good a model of text is.
        if model.recipe().has_decoder() && model.preprocessing().output().vocabulary.is_none() {
            let quality = Quality::measure(&network, setup, rows, &mut reports.skipped);
            reports.quality = attempt(&mut reports.skipped, "The error", quality);
            let picture = match setup.training.inputs.windows() {
                Some(training) => crate::run::series::plot_of_run(&network, &training, &files.model),
                None => outputs(&network, model, rows),
            };
            pictures.push(("The picture of reconstructions", Beside::Reconstructions, picture));
        }
        if model.recipe().predictor().is_some() {
            let donors = setup.held_out.as_ref().map(|_| setup.training.inputs.as_ref());
            let check = FillCheck::measure(&network, rows.inputs.as_ref(), donors);
            reports.filling = attempt(&mut reports.skipped, "The trial of filling", check);
        }
        if CodeQuality::suits(model.architecture()) {
            let judged = rows.spread(within(JUDGED, model.architecture().input.values()));
            let code = judged.and_then(|it| CodeQuality::measure(&network, &setup.training, &it, &mut reports.skipped));
            reports.code = attempt(&mut reports.skipped, "The use of the code", code);
        }
        if model.architecture().head.is_some() {
            let accuracy = supervision::accuracy(model, network.weights(), rows);
            reports.classification = attempt(&mut reports.skipped, "The accuracy", accuracy).flatten();
        }

        let pca = reports
            .quality
            .as_ref()
            .filter(|quality| quality.held_out)
            .and_then(|quality| quality.squared_error_of_pca)
            .map(|error| error / model.preprocessing().output().error_unit().unwrap_or(1.0));
        if last_phase > 0 {
            pictures.push(("The curves of pre-training", Beside::Pretraining, pretraining::curves(model, history)));
        }
        if last_phase == 0 || model.recipe().train.epochs > 0 {
            pictures.push(("The loss curve", Beside::Loss, curve(model, history, last_phase, pca)));
        }
        pictures.push(("The map of codes", Beside::Codes, codes(&network, model, rows)));
        pictures.extend(pictures::of_images(&network, model, rows));
        for (what, file, picture) in pictures {
            let path = files.path(file);
            let written = picture.and_then(|picture| files.place(file)?.write(&picture.png()?));
            if attempt(&mut reports.skipped, what, written).is_some() {
                reports.pictures.push(path);
            }
        }
        reports
    }
}

pub(super) fn outputs(network: &Autoencoder, model: &Model, rows: &Rows) -> Result<Picture> {
    let (layers, preprocessing) = (model.architecture(), model.preprocessing());
    if model.recipe().train.loss == Loss::CrossEntropy {
        return Err(Error::Report("under `cross_entropy` the outputs are logits".into()));
    }
    let Some(image) = preprocessing.output().image_shape(layers.output()) else {
        let rows = rows.spread(within(VECTORS_SHOWN, layers.output().values()))?;
        let wanted = Array::new([rows.len(), layers.output().values()], values(rows.wanted())?)?;
        let output = network.reconstruct(rows.inputs.as_ref())?;
        return match preprocessing.output().table.is_some() && output.dims() == wanted.dims() {
            true => column_panels(
                ["Columns and their reconstructions", "output"],
                preprocessing.output(),
                [&wanted, &output],
                &[],
            ),
            false => reconstructions(&wanted, &output),
        };
    };
    let rows = rows.spread(IMAGES_SHOWN)?;
    let wanted = in_own_units(values(rows.wanted())?, image, preprocessing.output())?;
    let output = in_own_units(network.reconstruct(rows.inputs.as_ref())?.into_values(), image, preprocessing.output())?;
    match preprocessing.input.image_shape(layers.input).filter(|_| rows.targets.is_some()) {
        Some(input) => {
            let input = in_own_units(values(rows.inputs.as_ref())?, input, &preprocessing.input)?;
            let lines = [("target", &wanted), ("output", &output), ("input", &input)];
            image_rows("Targets, outputs and inputs", &lines, Levels::FirstRow)
        }
        None => reconstructions(&wanted, &output),
    }
}

fn curve(model: &Model, history: &History, phase: usize, pca: Option<f64>) -> Result<Picture> {
    let epochs = history.of(phase);
    if epochs.len() < 2 {
        let steps = history.steps.losses(phase).last().map_or(0, |last| last.0 as u64);
        return curve_by_step("Loss while training", history, phase, steps);
    }
    let training: Vec<_> = epochs.iter().map(|epoch| epoch.training_loss.into()).collect();
    let held_out: Vec<_> = epochs.iter().filter_map(|epoch| epoch.held_out_loss.map(f64::from)).collect();
    let pca_name = format!("PCA-{}", model.architecture().code().values());
    match model.recipe().train.loss {
        _ if model.architecture().head.is_some() => loss_curve("cross-entropy", &training, &held_out, None),
        _ if model.recipe().train.regularisers != Default::default() || !model.architecture().columns.is_empty() => {
            loss_curve("loss", &training, &held_out, None)
        }
        _ if model.recipe().predictor().is_some() => loss_curve("loss", &training, &held_out, None),
        _ if model.architecture().vector_quantiser().is_some() => loss_curve("loss", &training, &held_out, None),
        Loss::Mse => loss_curve("squared error", &training, &held_out, pca.map(|level| (pca_name.as_str(), level))),
        loss => loss_curve(loss.name(), &training, &held_out, None),
    }
}

fn codes(network: &Autoencoder, model: &Model, rows: &Rows) -> Result<Picture> {
    let rows = rows.spread(within(MAPPED, model.architecture().code().values()))?;
    code_map(&network.encode(rows.inputs.as_ref())?, rows.labels.as_ref())
}
