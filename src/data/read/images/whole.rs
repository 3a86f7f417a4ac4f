//! Image files with their targets and labels, as examples of their own sizes.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::ImageFiles;
use super::set::ImageSet;
use crate::data::read::RowFacts;
use crate::data::read::fitting::labels_from;
use crate::data::read::listing::Listing;
use crate::data::{DataSettings, Dataset, Labels, Preprocessing};
use crate::{Pair, Result, Shape};

/// The images that a model of patches is judged on. They are decoded only when they are asked for.
pub(crate) struct WholeImages {
    pub inputs: ImageFiles,
    targets: Option<ImageFiles>,
    pub labels: Option<Labels>,
}

impl WholeImages {
    /// `patches` are the shapes of a patch and of the model's output for it.
    pub fn open(
        path: &Path,
        [targets, labels]: [Option<&Path>; 2],
        settings: &DataSettings,
        stored: &Preprocessing,
        patches: [Shape; 2],
    ) -> Result<Self> {
        let mut set = ImageFiles::listed(path, settings, Listing::images(path)?)?;
        let mut matched = None;
        if let Some(path) = targets {
            let mut listing = Listing::images(path)?;
            listing.match_to(path, &set.listing)?;
            let targets = matched.insert(ImageFiles::listed(path, settings, listing)?);
            set.settle_with(targets)?;
            check_sizes(&set, targets, patches)?;
        }
        set.settle()?;
        let facts = RowFacts { len: set.names.len(), origins: Some(&set.origins), ..RowFacts::default() };
        let of_file = labels.map(|path| labels_from(path, facts)).transpose()?;
        Ok(Self {
            labels: of_file.or_else(|| set.listing.labels(&set.origins, &stored.classes)),
            inputs: ImageFiles::of(set, &stored.input, patches[0].channels())?,
            targets: matched.map(|set| ImageFiles::of(set, stored.output(), patches[1].channels())).transpose()?,
        })
    }

    /// Cuts `images` into runs of one size, each of at most `values` input values or else of one image.
    pub fn runs(&self, images: &[usize], values: usize) -> Vec<Range<usize>> {
        let (mut runs, mut start) = (Vec::new(), 0);
        for alike in images.chunk_by(|&a, &b| self.inputs.shape(a) == self.inputs.shape(b)) {
            for run in alike.chunks((values / self.inputs.shape(alike[0]).values()).max(1)) {
                runs.push(start..start + run.len());
                start += run.len();
            }
        }
        runs
    }

    /// The inputs of `images`, which are at least one and have one size.
    pub fn inputs(&self, images: &[usize]) -> Result<Arc<dyn Dataset>> {
        self.inputs.examples(images)
    }

    /// Their targets, if they have any.
    pub fn targets(&self, images: &[usize]) -> Result<Option<Arc<dyn Dataset>>> {
        self.targets.as_ref().map(|targets| targets.examples(images)).transpose()
    }
}

/// Refuses a target that is not as many times larger than its input as the model's output is.
fn check_sizes(inputs: &ImageSet, targets: &ImageSet, patches: [Shape; 2]) -> Result<()> {
    let [from, to]: [Pair; 2] = patches.map(|patch| patch.size().unwrap_or([1; 2]));
    for (image, (input, target)) in inputs.probes.iter().zip(&targets.probes).enumerate() {
        super::check_target(targets, image, target.size, [0, 1].map(|axis| input.size[axis] * to[axis] / from[axis]))?;
    }
    Ok(())
}
