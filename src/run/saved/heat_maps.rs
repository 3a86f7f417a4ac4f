//! A picture for each image of where a model's error lies.

use super::{Output, SavedModel, Scoring};
use crate::apply::{ErrorMap, compare_images, image_shapes};
use crate::data::{DataKind, Fit, ImageWriter, Preprocessing, Transform, image_name};
use crate::network::Autoencoder;
use crate::recipe::Loss;
use crate::{Error, Pair, Result, Shape};

/// The side of the patches that smooth the map of a model without a `score_patch`.
const SMOOTHING: usize = 3;

/// Heat maps on their way into a folder.
pub(super) struct HeatMaps {
    writer: ImageWriter,
    names: Vec<String>,
    /// Each file's size and how it was brought to the model's, unless it was read whole.
    fitted: Option<(Vec<Pair>, Fit)>,
}

impl SavedModel<'_> {
    /// Refuses now what could not be written for images of these `names`, or for so many without.
    pub(super) fn start_maps(
        &self,
        job: &Scoring,
        out: &Output,
        names: Option<&[String]>,
        count: usize,
    ) -> Result<HeatMaps> {
        let destination = self.destination(out, job.inputs())?;
        if !destination.takes_a_folder() {
            return Err(Error::Data(format!("{}: heat maps go into a folder; end its name in /", out.path.display())));
        }
        let writer = destination.images(&Transform::default())?;
        let names = Vec::from_iter((0..count).map(|row| image_name(names, row, count)));
        writer.check(names.iter().map(|name| (name, None)), 3)?;
        let stored = &self.model.preprocessing().input;
        let source = job.data.source().settings(&self.settings);
        let mut fitted = None;
        if !stored.patches && source.kind()? == DataKind::Images {
            let files = source.images(&Preprocessing::default(), 1)?;
            let sizes = Vec::from_iter(files.headers().into_iter().map(|header| header.0));
            fitted =
                (self.model.preprocessing().target.is_none() && sizes.len() == count).then_some((sizes, stored.fit));
        }
        Ok(HeatMaps { writer, names, fitted })
    }

    /// The maps that `job` asks of a model whose score is a sum, ready to be put in place. Each has its own scale.
    pub(super) fn stage_maps(&self, network: &Autoencoder, job: &Scoring) -> Result<Option<HeatMaps>> {
        let Some(out) = &job.maps else { return Ok(None) };
        if image_shapes(&self.model)[1].is_none() || self.model.recipe().train.loss == Loss::CrossEntropy {
            return Err(Error::Model("heat maps need a model that gives images".into()));
        }
        let (images, names, _) = self.judged_images(&job.data)?;
        let (mut maps, mut done) = (self.start_maps(job, out, names.as_deref(), images.chosen.len())?, 0);
        for rows in images.batches() {
            let rows = rows?;
            compare_images(network, rows.inputs.as_ref(), rows.targets.as_deref(), SMOOTHING, |compared| {
                done += 1;
                maps.add(done - 1, &compared.map, None).and_then(|()| self.check_stop())
            })?;
        }
        Ok(Some(maps))
    }
}

impl HeatMaps {
    /// Draws from black through red and yellow to white. The `threshold` is pure red; without one, the worst is white.
    pub fn add(&mut self, image: usize, map: &ErrorMap, threshold: Option<f32>) -> Result<()> {
        let (size, fit) = self.fitted.as_ref().map_or((map.size, Fit::Stretch), |(sizes, fit)| (sizes[image], *fit));
        let [lines, columns] = places(size, map.size, fit);
        let (worst, area) = (map.worst().0.max(f32::MIN_POSITIVE), size[0] * size[1]);
        let mut planes = vec![0.0; 3 * area];
        for (y, line) in lines.iter().enumerate() {
            for (x, column) in columns.iter().enumerate() {
                let error = line.zip(*column).map_or(0.0, |pixel| map.at(pixel.into()));
                // It never saturates, so the worst place stands out even among bad ones.
                let heat = threshold.map_or(error / worst, |it| error / (error + 2.0 * it).max(f32::MIN_POSITIVE));
                for plane in 0..3 {
                    planes[plane * area + y * size[1] + x] = (3.0 * heat - plane as f32).clamp(0.0, 1.0);
                }
            }
        }
        self.writer.write(&self.names[image], Shape::image(3, size[0], size[1]), &planes)
    }

    pub fn finish(self) -> Result<()> {
        self.writer.finish()
    }
}

/// For each line and each column of an image of the `own` size: where it lay once fitted, unless it was cut off.
fn places(own: Pair, fitted: Pair, fit: Fit) -> [Vec<Option<usize>>; 2] {
    let [down, across] = [0, 1].map(|axis| fitted[axis] as f64 / own[axis] as f64);
    let scales = match fit {
        Fit::Crop => [down.max(across); 2],
        Fit::Pad => [down.min(across); 2],
        Fit::Stretch => [down, across],
    };
    [0, 1].map(|axis| {
        let place = |at: usize| (at as f64 + 0.5 - own[axis] as f64 / 2.0) * scales[axis] + fitted[axis] as f64 / 2.0;
        (0..own[axis]).map(place).map(|at| (0.0..fitted[axis] as f64).contains(&at).then_some(at as usize)).collect()
    })
}
