//! The jobs of a model file whose code is sparse or discrete.

use std::io::Write;
use std::path::Path;

use super::{Findings, Output, SavedModel, Written};
use crate::Result;
use crate::gpu::Gpu;
use crate::run::{CodeQuality, DataFiles};
use crate::train::Rows;

impl SavedModel<'_> {
    pub(super) fn measure_code(&self, gpu: &Gpu, files: &DataFiles) -> Result<Findings> {
        self.check_targets(files)?;
        let (rows, network) = (Rows::from(self.fitted(files, false)?.open(files)?), self.network(gpu)?);
        let (errors, mut skipped) = (network.evaluate(rows.inputs.as_ref(), rows.targets.as_deref())?, Vec::new());
        let code = CodeQuality::measure(&network, &rows, &rows, &mut skipped)?;
        skipped.extend(code.beats_pca.map(|_| "PCA is fitted to these very examples, which flatters it.".into()));
        self.note(&skipped);
        Ok(Findings::Codes { errors, code })
    }

    /// Writes a dictionary into a folder, as the files that EleutherAI's `sparsify` loads.
    pub fn export_sparsify(&self, out: &Output) -> Result<Written> {
        let files = self.model.to_sparsify()?;
        let mut folder = self.unchecked_destination(out, []).door().claim_folder(&out.path)?;
        files.iter().try_for_each(|(name, bytes)| folder.add(Path::new(name), |file| file.write_all(bytes)))?;
        folder.commit()?;
        Ok(Written { out: out.path.clone(), examples: None })
    }
}
