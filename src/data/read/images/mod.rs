//! Image files and folders of them.

mod decode;
mod files;
mod patches;
mod plan;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use decode::Probe;
pub use files::ImageFiles;
use patches::{Patches, Tiling, tiles};
use plan::Plan;
use rayon::prelude::*;

use super::array::{Element, Kind, Rows};
use super::listing::Listing;
use super::store::Store;
use super::{Part, Request, fault, limits, scaling};
use crate::data::{DataSettings, Scale, Scaling};
use crate::{Result, Shape};

/// How many source pixels are decoded at once, unless one image has more.
const PIXELS_AT_ONCE: u64 = 1 << 27;
/// The patches that an epoch should have, if the images are large enough to give that many different ones.
const EPOCH_PATCHES: usize = 4096;

pub(super) fn read(request: Request) -> Result<Part> {
    let folder = Folder::new(request, Listing::images(request.path)?)?;
    let plan = Plan::new(request, &folder.probes)?;
    let tiling = folder.tiling(&plan)?;
    folder.into_part(plan, tiling, 1)
}

/// Reads inputs and targets of the same names. Targets may be larger than their inputs by one whole factor.
pub(super) fn read_pair(inputs: Request, targets: Request) -> Result<(Part, Part)> {
    let first = Folder::new(inputs, Listing::images(inputs.path)?)?;
    let mut listing = Listing::images(targets.path)?;
    listing.match_to(targets.path, &first.listing)?;
    let second = Folder::new(targets, listing)?;
    let zoom = (second.probes[0].size[0] / first.probes[0].size[0]).max(1);
    for ((input, target), image) in first.probes.iter().zip(&second.probes).zip(&second.listing.files) {
        let (found, wanted) = (target.size, input.size.map(|side| side * zoom));
        if found != wanted {
            let sizes = format!("{}x{}, but its input calls for {}x{}", found[1], found[0], wanted[1], wanted[0]);
            return Err(fault(&image.path, format_args!("this target is {sizes}")));
        }
    }
    let plan = Plan::new(inputs, &first.probes)?;
    let size = plan.size.map(|side| side * zoom);
    let own_channels = plan::own_channels(&second.probes);
    let like_inputs = inputs.settings.channels.is_some() || own_channels == plan::own_channels(&first.probes);
    let channels = if like_inputs { plan.style.channels } else { own_channels };
    let own = Shape::image(channels, size[0], size[1]);
    let own = if plan.shape.size().is_some() { own } else { Shape::Features(own.values()) };
    let settings = DataSettings { size: Some(size), patch: None, channels: Some(channels), ..targets.settings.clone() };
    let request = Request { shape: targets.shape.or(Some(own)), settings: &settings, ..targets };
    let mut target_plan = Plan::new(request, &second.probes)?;
    target_plan.transform.patches = plan.transform.patches;
    if plan.transform.patches && target_plan.size != size {
        let cause = format!("these targets give patches of {own}, but the model's output is {}", target_plan.shape);
        return Err(fault(targets.path, cause));
    }
    let tiling = first.tiling(&plan)?;
    let inputs = first.into_part(plan, tiling.clone(), 1)?;
    let mut targets = second.into_part(target_plan, tiling, zoom)?;
    targets.notes.push("Images are matched by name.".into());
    Ok((inputs, targets))
}

/// Images whose headers have been read.
struct Folder<'a> {
    request: Request<'a>,
    listing: Listing,
    probes: Vec<Probe>,
}

impl<'a> Folder<'a> {
    fn new(request: Request<'a>, listing: Listing) -> Result<Self> {
        // Collected in two steps so that the first bad file is named, whichever thread meets one first.
        let probes: Vec<_> = listing.files.par_iter().map(|image| decode::probe(&image.path)).collect();
        Ok(Self { request, probes: probes.into_iter().collect::<Result<_>>()?, listing })
    }

    fn tiling(&self, plan: &Plan) -> Result<Option<Tiling>> {
        if !plan.transform.patches {
            return Ok(None);
        }
        let (patch, training) = (plan.size, self.request.stored.is_none());
        let covering: usize = self.probes.iter().map(|probe| tiles(probe.size, patch)).sum();
        let mut starts = vec![0usize];
        for (probe, image) in self.probes.iter().zip(&self.listing.files) {
            let [height, width] = probe.size;
            if height < patch[0] || width < patch[1] {
                let cause = format!("{width}x{height} is smaller than a patch of {}x{}", patch[1], patch[0]);
                return Err(fault(&image.path, format_args!("{cause}; train with a smaller `data.patch`")));
            }
            let count = match self.request.settings.patches_per_image {
                _ if !training => tiles(probe.size, patch),
                Some(count) => count,
                None if probe.size == patch => 1,
                None => tiles(probe.size, patch) * EPOCH_PATCHES.div_ceil(covering).min(8),
            };
            starts.push(starts[starts.len() - 1].saturating_add(count));
        }
        let tiling = Tiling { patch, sizes: self.probes.iter().map(|probe| probe.size).collect(), starts };
        limits::check(self.request.path, "patches", tiling.rows() as u64, limits::PATCHES)?;
        Ok(Some(tiling))
    }

    /// Decodes every image, on all cores, into one store; also gives where each begins.
    fn decode(&self, plan: &Plan, element: Element) -> Result<(Store, Vec<u64>)> {
        let size = |index: usize| if plan.transform.patches { self.probes[index].size } else { plan.size };
        let count = self.probes.len();
        let mut offsets = vec![0];
        for index in 0..count {
            offsets.push(offsets[index] + limits::product(&size(index)) * (plan.style.channels * element.bytes) as u64);
        }
        limits::check(self.request.path, "decoded bytes", offsets[count], limits::UNPACKED_BYTES)?;
        let mut store = Store::for_bytes(offsets[count])?;
        let done = AtomicUsize::new(0);
        let decode = |index: usize| -> Result<Vec<u8>> {
            let (planes, _) = plan.style.decode(&self.listing.files[index].path, Some(size(index)))?;
            (self.request.progress)(done.fetch_add(1, Ordering::Relaxed) + 1, count);
            Ok(match element.bytes {
                1 => planes.iter().map(|&level| ((u32::from(level) + 128) / 257) as u8).collect(),
                _ => bytemuck::cast_slice(&planes).to_vec(),
            })
        };
        let sizes = self.probes.iter().map(|probe| probe.size).chain([plan.size]);
        let largest = sizes.map(|size| limits::product(&size)).max().unwrap_or(1);
        let at_once = (PIXELS_AT_ONCE / largest).clamp(1, 16 * rayon::current_num_threads() as u64) as usize;
        for first in (0..count).step_by(at_once) {
            let images: Vec<_> = (first..count.min(first + at_once)).into_par_iter().map(decode).collect();
            images.into_iter().try_for_each(|image| store.append(&image?))?;
        }
        Ok((store, offsets))
    }

    fn into_part(self, mut plan: Plan, tiling: Option<Tiling>, zoom: usize) -> Result<Part> {
        let element = Element::native(Kind::Unsigned, if self.probes.iter().any(|probe| probe.deep) { 2 } else { 1 });
        let (store, offsets) = self.decode(&plan, element)?;
        let (shape, count) = (plan.shape, self.probes.len());
        let mut notes = plan.notes(&self.probes);
        notes.extend(self.listing.notes());
        let mut labels = self.listing.labels(self.request.classes);
        notes.extend(labels.iter().map(|labels| format!("Sub-folders give {} classes.", labels.names.len())));
        if self.request.stored.is_none() && self.request.settings.scaling == Some(Scaling::None) {
            plan.transform.scales = vec![Scale { offset: 0.0, spread: 1.0 / 255.0 }; shape.channels()];
            notes.push("The model sees them multiplied by 255.".into());
        }
        let stored = self.request.stored.map(|_| plan.transform.for_pixels());
        let mut names: Vec<String> = self.listing.files.into_iter().map(|image| image.name).collect();
        let mut part = if let Some(tiling) = tiling {
            let places: Vec<_> = (0..tiling.rows()).map(|row| tiling.locate(row, 0)).collect();
            names = places.iter().map(|(image, [top, left])| format!("{}@{left},{top}", names[*image])).collect();
            if let Some(labels) = &mut labels {
                labels.classes = places.iter().map(|&(image, _)| labels.classes[image]).collect();
            }
            let [height, width] = plan.size;
            notes.insert(0, format!("{} patches of {width}x{height} are cut from {count} images.", places.len()));
            let patches = Patches { tiling, zoom, shape, store, element, offsets };
            let groups = Some(places.iter().map(|&(image, _)| image).collect());
            Part { groups, ..Part::new(Arc::new(patches), plan.transform, notes) }
        } else {
            let divisor = element.white().unwrap_or(1.0);
            let rows = Rows { store, element, len: count, shape, divisor, places: None };
            Part::new(Arc::new(rows), plan.transform, notes)
        };
        (part.labels, part.names, part.headings) = (labels, Some(names), [Some("file".into()), None]);
        scaling::rescale(Request { stored: stored.as_ref(), ..self.request }, part)
    }
}
