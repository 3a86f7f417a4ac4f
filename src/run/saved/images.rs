//! Opening data as whole images, and measuring how faithful a model's outputs for those are.

use super::SavedModel;
use crate::Result;
use crate::gpu::Gpu;
use crate::run::judged_images::JudgedImages;
use crate::run::{DataFiles, Fidelity};
use crate::train::Rows;

/// Images, their names if they have any, and the sentences on reading them.
type Opened = (JudgedImages, Option<Vec<String>>, Vec<String>);

impl SavedModel<'_> {
    /// PSNR and SSIM beside doing nothing, if the model gives pixels.
    ///
    /// Without targets, a model that was trained under noise gets the images with that noise.
    pub fn fidelity(&self, gpu: &Gpu, files: &DataFiles) -> Result<Option<Fidelity>> {
        if !Fidelity::suits(&self.model) {
            return Ok(None);
        }
        Fidelity::measure(&self.network(gpu)?, &self.judged_images(files)?.0)
    }

    pub(super) fn judged_images(&self, files: &DataFiles) -> Result<Opened> {
        if let Some(images) = JudgedImages::whole(files, &self.model, &self.settings)? {
            let (names, notes) = images.names_and_notes().unzip();
            return Ok((images, names, notes.unwrap_or_default()));
        }
        let mut data = files.open_for(&self.fitted(files, false)?.model, &self.settings, self.monitor)?;
        let (names, notes) = (data.names.take(), std::mem::take(&mut data.notes));
        Ok((Rows::from(data).into(), names, notes))
    }
}
