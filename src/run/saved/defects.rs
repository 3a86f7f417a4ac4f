//! Scoring whole images of any sizes by their worst patch.

use super::heat_maps::HeatMaps;
use super::scoring::{NO_BASELINE, NO_THRESHOLD, separation, worst_first, write_array};
use super::{Fault, SavedModel, Scored, Scores, Scoring};
use crate::apply::{Compared, Entries, Entry, compare_images, crop, image_shapes};
use crate::data::Destination;
use crate::network::Autoencoder;
use crate::output::NewFile;
use crate::report::Picture;
use crate::run::judged_images::JudgedImages;
use crate::run::patch_pca::PatchPca;
use crate::run::{DataFiles, Event};
use crate::{Error, Pair, Result, Shape};

/// The largest side of the part of an image that a sheet shows.
const SIDE_SHOWN: usize = 64;

/// What is kept of each image.
struct Finding {
    score: f32,
    size: Pair,
    /// The worst pixel of the worst patch, if anything is wrong.
    fault: Option<(Pair, Fault)>,
}

impl SavedModel<'_> {
    /// [`score`](Self::score) for a model with a `score_patch` of this `side`.
    pub(super) fn score_worst_patches(
        &self,
        network: &Autoencoder,
        job: &Scoring,
        side: usize,
        [table, sheet]: [Option<Destination>; 2],
    ) -> Result<Scores> {
        let (images, names, notes) = self.judged_images(&job.data)?;
        self.note(&notes);
        let (total, normal) = (images.chosen.len(), self.normal_classes(job, images.labels())?);
        let mut maps = job.maps.as_ref().map(|out| self.start_maps(job, out, names.as_deref(), total)).transpose()?;
        let normal_images = |files: &DataFiles| self.judged_images(files)?.0.of_classes(&normal);
        let measured = job.reference.as_ref().map(|files| {
            self.check_targets(files)?;
            normal_images(files)?.usual_errors(network)
        });
        let usual = measured.transpose()?.or_else(|| self.model.usual_errors().cloned());
        self.note(&Vec::from_iter(usual.is_none().then(|| NO_THRESHOLD.into())));
        let limit = usual.map(|usual| usual.threshold(job.false_alarms));
        let threshold = limit.map(|(threshold, _)| threshold);
        if job.baseline.is_some() && (normal.is_empty() || job.data.targets.is_some()) {
            return Err(Error::Data(NO_BASELINE.into()));
        }
        let fit = |path| PatchPca::fit(normal_images(&DataFiles::new(path))?, image_shapes(&self.model)[0]);
        let pca = job.baseline.as_ref().map(fit).transpose()?;

        let (mut found, mut of_pca) = (Vec::with_capacity(total), Vec::new());
        for rows in images.batches() {
            let rows = rows?;
            compare_images(network, rows.inputs.as_ref(), rows.targets.as_deref(), side, |compared| {
                maps.iter_mut().try_for_each(|maps| maps.add(found.len(), &compared.map, threshold))?;
                found.push(self.finding(&compared));
                self.monitor.event(Event::Applying { done: found.len(), total });
                self.check_stop()
            })?;
            pca.iter().try_for_each(|pca| pca.scores(rows.inputs.as_ref()).map(|scores| of_pca.extend(scores)))?;
        }
        let scores = Vec::from_iter(found.iter().map(|finding| finding.score));
        let ranked = worst_first(&scores);
        let entries = Entries { names, labels: images.labels().cloned(), ..Entries::default() };
        let scored = |&row: &usize| {
            let faults = Vec::from_iter(found[row].fault.iter().map(|(_, fault)| fault.clone()));
            Scored { row, score: scores[row], entry: entries.entry(row), faults }
        };
        let mut worst = Vec::from_iter(ranked.iter().map(scored));
        let auroc = separation(&scores, images.labels(), &normal)?;
        let auroc_of_pca = pca.map(|_| separation(&of_pca, images.labels(), &normal)).transpose()?.flatten();
        let sheet =
            sheet.map(|out| self.sheet_of_defects(network, &images, &found, &ranked)?.stage(&out)).transpose()?;
        table.map(|table| write_scores(&table, &scores, &worst, threshold)).transpose()?;
        sheet.map(NewFile::commit).transpose()?;
        maps.map(HeatMaps::finish).transpose()?;
        worst.truncate(job.top);
        Ok(Scores { auroc, auroc_of_pca, ..Scores::new(scores, limit, worst) })
    }

    fn finding(&self, Compared { shape, output, wanted, map }: &Compared) -> Finding {
        let anomaly = map.anomaly(output, wanted);
        let fault = anomaly.faults.first().map(|&(pixel, share)| {
            let place @ [y, x] = [pixel / map.size[1], pixel % map.size[1]];
            let [value, expected] = [wanted, output].map(|values| {
                let (mut colour, transform) =
                    (crop(values, *shape, place, [1; 2]), self.model.preprocessing().output());
                transform.undo(shape.with_size([1; 2]), &mut colour);
                super::faults::number(colour.iter().sum::<f32>() / colour.len() as f32)
            });
            (place, Fault { part: format!("x={x} y={y}"), share, value, expected })
        });
        Finding { score: anomaly.score, size: map.size, fault }
    }

    /// The surroundings of the worst images' faults.
    fn sheet_of_defects(
        &self,
        network: &Autoencoder,
        images: &JudgedImages,
        found: &[Finding],
        ranked: &[usize],
    ) -> Result<Picture> {
        let shown = &ranked[..ranked.len().min(super::faults::IMAGES_SHOWN)];
        let size = [0, 1].map(|axis| shown.iter().map(|&row| found[row].size[axis]).fold(SIDE_SHOWN, usize::min));
        let (mut sides, mut part) = ([Vec::new(), Vec::new()], Shape::image(1, size[0], size[1]));
        for &row in shown {
            let (rows, Finding { size: whole, fault, .. }) = (images.pick(&[row])?, &found[row]);
            let centre = fault.as_ref().map_or([0; 2], |fault| fault.0);
            let corner = [0, 1].map(|axis| centre[axis].saturating_sub(size[axis] / 2).min(whole[axis] - size[axis]));
            compare_images(network, rows.inputs.as_ref(), rows.targets.as_deref(), 1, |it| {
                part = it.shape.with_size(size);
                sides
                    .iter_mut()
                    .zip([it.wanted, it.output])
                    .for_each(|(all, own)| all.extend(crop(own, it.shape, corner, size)));
                Ok(())
            })?;
        }
        super::faults::sheet_of(sides, part, self.model.preprocessing().output())
    }
}

fn write_scores(table: &Destination, scores: &[f32], ranked: &[Scored], threshold: Option<f32>) -> Result<()> {
    if table.takes_an_array() {
        return write_array(table, scores);
    }
    let line = |Scored { row, score, entry: Entry { name, label, .. }, faults }: &Scored| {
        let (verdict, fault) =
            (threshold.map(|it| (*score > it).to_string()), faults.first().map(|it| it.part.clone()));
        [Some(row.to_string()), name.clone(), label.clone(), Some(score.to_string()), verdict, fault]
            .map(Option::unwrap_or_default)
    };
    table.records(["row", "id", "label", "score", "anomaly", "fault_1"], &Vec::from_iter(ranked.iter().map(line)))
}
