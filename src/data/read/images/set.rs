//! The images of a folder or a file: one for each page of each file that can be read.

use std::path::Path;

use image::DynamicImage;
use rayon::prelude::*;

use super::formats::{self, Probe};
use crate::data::DataSettings;
use crate::data::read::listing::{Entry, Listing, Origins, Unreadable};
use crate::data::read::{fault, limits, listed};
use crate::{Pair, Result};

/// How many pixels are decoded at once, unless one image has more.
const PIXELS_AT_ONCE: u64 = 1 << 27;

#[derive(Clone, Debug)]
pub struct ImageSet {
    pub listing: Listing,
    unreadable: Unreadable,
    /// Whether every image has been decoded once, so that all unreadable files are known.
    is_surveyed: bool,
    /// Each image's header, name and file.
    pub probes: Vec<Probe>,
    pub names: Vec<String>,
    pub origins: Origins,
}

impl ImageSet {
    /// Reads the headers. The set is fit for use once it is settled.
    pub fn new(path: &Path, settings: &DataSettings, listing: Listing) -> Result<Self> {
        let mut unreadable = Unreadable::new(path, settings);
        let headers: Vec<_> = listing.files.par_iter().map(|file| formats::probe(&file.path)).collect();
        let (mut probes, mut names, mut files) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (file, pages)) in listing.files.iter().zip(headers).enumerate() {
            let pages = unreadable.sift(index, file, pages)?.unwrap_or_default();
            names.extend((1..=pages.len()).map(|page| match pages.len() {
                1 => file.name.clone(),
                count => format!("{}#{page:01$}", file.name, count.to_string().len()),
            }));
            files.extend(pages.iter().map(|_| index));
            probes.extend(pages);
        }
        Ok(Self {
            origins: Origins { listed: listing.files.len(), files },
            listing,
            unreadable,
            is_surveyed: false,
            probes,
            names,
        })
    }

    pub fn file(&self, image: usize) -> &Entry {
        &self.listing.files[self.origins.files[image]]
    }

    pub fn decode(&self, image: usize) -> Result<DynamicImage> {
        formats::decode(&self.file(image).path, &self.probes[image])
    }

    /// Decodes and converts every image, on all cores, and hands `sink` the results in order. `size` is that of a
    /// result. Tells whether all were readable; if not, the set must be settled again.
    pub fn decode_all<T: Send>(
        &mut self,
        size: Pair,
        convert: impl Fn(usize, DynamicImage) -> T + Sync,
        mut sink: impl FnMut(T) -> Result<()>,
    ) -> Result<bool> {
        let sizes = self.probes.iter().map(|probe| probe.size).chain([size]);
        let largest = sizes.map(|size| limits::product(&size)).fold(1, u64::max);
        let at_once = (PIXELS_AT_ONCE / largest).clamp(1, 16 * rayon::current_num_threads() as u64) as usize;
        let (count, mut is_whole) = (self.probes.len(), true);
        for first in (0..count).step_by(at_once) {
            let batch = first..count.min(first + at_once);
            let results: Vec<_> = batch.into_par_iter().map(|image| Ok(convert(image, self.decode(image)?))).collect();
            for (result, &file) in results.into_iter().zip(&self.origins.files[first..]) {
                match self.unreadable.sift(file, &self.listing.files[file], result)? {
                    Some(converted) if is_whole => sink(converted)?,
                    _ => is_whole = false,
                }
            }
        }
        self.is_surveyed = true;
        Ok(is_whole)
    }

    /// Decodes every image, if that has not been done, to find the files that fail.
    pub fn survey(&mut self) -> Result<()> {
        if self.is_surveyed { Ok(()) } else { self.decode_all([1; 2], |_, _| (), |()| Ok(())).map(drop) }
    }

    /// Leaves out the files that are known to be unreadable, or refuses, naming all that are.
    pub fn settle(&mut self) -> Result<()> {
        if self.unreadable.is_refused() {
            self.survey()?;
        }
        self.unreadable.check(self.origins.listed)?;
        self.leave_out(&self.unreadable.clone());
        Ok(())
    }

    /// As [`settle`](Self::settle), for inputs with their `targets`: a pair is left out if either file is unreadable.
    pub fn settle_with(&mut self, targets: &mut Self) -> Result<()> {
        if self.unreadable.is_refused() || targets.unreadable.is_refused() {
            self.survey()?;
            targets.survey()?;
        }
        let both = self.unreadable.joined(&targets.unreadable);
        both.check(self.origins.listed)?;
        self.leave_out(&both);
        targets.leave_out(&both);
        let [inputs, wanted] = [&*self, &*targets].map(|set| set.origins.files.chunk_by(usize::eq));
        match inputs.zip(wanted).find(|(pages, others)| pages.len() != others.len()) {
            Some((pages, others)) => {
                let cause = format!("this target has {} pages, but its input has {}", others.len(), pages.len());
                Err(fault(&targets.listing.files[others[0]].path, cause))
            }
            None => Ok(()),
        }
    }

    fn leave_out(&mut self, unreadable: &Unreadable) {
        let files = &self.origins.files;
        let kept = (0..files.len()).filter(|&image| !unreadable.holds(files[image])).collect();
        let kept = Origins { listed: files.len(), files: kept };
        (self.probes, self.names) = (kept.select(&self.probes), kept.select(&self.names));
        self.origins.files = kept.select(files);
    }

    /// Sentences on what is not read, for a summary.
    pub fn notes(&self) -> Vec<String> {
        let naming = |what: &str, has: fn(&Probe) -> bool| {
            let images = self.names.iter().zip(&self.probes).filter(|(_, probe)| has(probe));
            let names = listed(images.map(|(name, _)| name));
            (!names.is_empty()).then(|| format!("{what}: {names}."))
        };
        let files = self.origins.files.chunk_by(usize::eq).count();
        let notes = [
            (files < self.probes.len()).then(|| format!("Each page is an image, {} in all.", self.probes.len())),
            naming("Only the first frame is read of the animations", |probe| probe.animated),
            naming("Further channels or layers are not read in", |probe| probe.layered),
        ];
        notes.into_iter().flatten().chain(self.listing.notes()).chain(self.unreadable.notes()).collect()
    }
}
