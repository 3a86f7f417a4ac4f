//! Image files and folders of them.

mod files;
mod floats;
mod format;
mod formats;
mod patches;
mod plan;
mod rgba;
mod set;
mod style;
#[cfg(feature = "report")]
mod whole;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use files::ImageFiles;
pub use format::{Format, foreign_format, not_read};
use formats::Depth;
use patches::{Patches, Tiling, tiles};
use plan::Plan;
use set::ImageSet;
use style::Planes;
#[cfg(feature = "report")]
pub(crate) use whole::WholeImages;

use super::array::{Element, Kind, Rows};
use super::listing::{Listing, Origins};
use super::store::Store;
use super::{Part, Request, fault, limits, scaling};
use crate::data::{DataSettings, Scale, Scaling};
use crate::{Pair, Result, Shape};

/// The patches that an epoch should have, if the images are large enough to give that many different ones.
const EPOCH_PATCHES: usize = 4096;

pub(super) fn read(request: Request) -> Result<Part> {
    let set = ImageSet::new(request.path, request.settings, Listing::images(request.path)?)?;
    let mut folder = Folder { request, set };
    // A file that fails only once it is decoded has had a say in the plan, so that is made again without it.
    loop {
        folder.set.settle()?;
        let plan = Plan::new(request, &folder.set.probes, false)?;
        let tiling = folder.tiling(&plan)?;
        if let Some(pixels) = folder.decode(&plan)? {
            return folder.into_part(pixels, plan, tiling, 1);
        }
    }
}

/// Reads inputs and targets of the same names. Targets may be larger than their inputs by one whole factor.
pub(super) fn read_pair(inputs: Request, targets: Request) -> Result<(Part, Part)> {
    let (listing, mut matched) = (Listing::images(inputs.path)?, Listing::images(targets.path)?);
    matched.match_to(targets.path, &listing)?;
    let mut first = Folder { request: inputs, set: ImageSet::new(inputs.path, inputs.settings, listing)? };
    let mut second = Folder { request: targets, set: ImageSet::new(targets.path, targets.settings, matched)? };
    loop {
        first.set.settle_with(&mut second.set)?;
        let (plan, target_plan, zoom) = plan_pair(&first, &second)?;
        let tiling = first.tiling(&plan)?;
        if let (Some(pixels), Some(target_pixels)) = (first.decode(&plan)?, second.decode(&target_plan)?) {
            let inputs = first.into_part(pixels, plan, tiling.clone(), 1)?;
            let mut targets = second.into_part(target_pixels, target_plan, tiling, zoom)?;
            targets.notes.push("Images are matched by name.".into());
            return Ok((inputs, targets));
        }
    }
}

/// The plans for inputs and targets, and how many times larger the targets are.
fn plan_pair(first: &Folder, second: &Folder) -> Result<(Plan, Plan, usize)> {
    let (inputs, targets) = (first.request, second.request);
    let zoom = (second.set.probes[0].size[0] / first.set.probes[0].size[0]).max(1);
    for ((input, target), image) in first.set.probes.iter().zip(&second.set.probes).zip(0..) {
        check_target(&second.set, image, target.size, input.size.map(|side| side * zoom))?;
    }
    let plan = Plan::new(inputs, &first.set.probes, zoom > 1)?;
    let size = plan.size.map(|side| side * zoom);
    let own_channels = plan::own_channels(&second.set.probes);
    let like_inputs = inputs.settings.channels.is_some() || own_channels == plan::own_channels(&first.set.probes);
    let channels = if like_inputs { plan.style.channels } else { own_channels };
    let own = Shape::image(channels, size[0], size[1]);
    let own = if plan.shape.size().is_some() { own } else { Shape::Features(own.values()) };
    let settings = DataSettings { size: Some(size), patch: None, channels: Some(channels), ..targets.settings.clone() };
    let request = Request { shape: targets.shape.or(Some(own)), settings: &settings, ..targets };
    let mut target_plan = Plan::new(request, &second.set.probes, false)?;
    target_plan.transform.patches = plan.transform.patches;
    if plan.transform.patches && target_plan.size != size {
        let cause = format!("these targets give patches of {own}, but the model's output is {}", target_plan.shape);
        return Err(fault(targets.path, cause));
    }
    Ok((plan, target_plan, zoom))
}

fn check_target(targets: &ImageSet, image: usize, found: Pair, wanted: Pair) -> Result<()> {
    if found == wanted {
        return Ok(());
    }
    let sizes = format!("{}x{}, but its input calls for {}x{}", found[1], found[0], wanted[1], wanted[0]);
    Err(fault(&targets.file(image).path, format_args!("this target is {sizes}")))
}

/// One side of the data.
struct Folder<'a> {
    request: Request<'a>,
    set: ImageSet,
}

/// Decoded images, one after another.
struct Pixels {
    store: Store,
    element: Element,
    /// Where each begins.
    offsets: Vec<u64>,
}

impl Folder<'_> {
    fn tiling(&self, plan: &Plan) -> Result<Option<Tiling>> {
        if !plan.transform.patches {
            return Ok(None);
        }
        let (patch, training) = (plan.size, self.request.stored.is_none());
        let covering: usize = self.set.probes.iter().map(|probe| tiles(probe.size, patch)).sum();
        let mut starts = vec![0usize];
        for (probe, image) in self.set.probes.iter().zip(0..) {
            let [height, width] = probe.size;
            if height < patch[0] || width < patch[1] {
                let cause = format!("{width}x{height} is smaller than a patch of {}x{}", patch[1], patch[0]);
                return Err(fault(
                    &self.set.file(image).path,
                    format_args!("{cause}; train with a smaller `data.patch`"),
                ));
            }
            let count = match self.request.settings.patches_per_image {
                _ if !training => tiles(probe.size, patch),
                Some(count) => count,
                None if probe.size == patch => 1,
                None => tiles(probe.size, patch) * EPOCH_PATCHES.div_ceil(covering).min(8),
            };
            starts.push(starts[starts.len() - 1].saturating_add(count));
        }
        let tiling = Tiling { patch, sizes: self.set.probes.iter().map(|probe| probe.size).collect(), starts };
        limits::check(self.request.path, "patches", tiling.rows() as u64, limits::PATCHES)?;
        Ok(Some(tiling))
    }

    /// Decodes every image into one store; gives nothing if some turn out to be unreadable.
    fn decode(&mut self, plan: &Plan) -> Result<Option<Pixels>> {
        let (probes, progress) = (self.set.probes.clone(), self.request.progress);
        let element = match probes.iter().map(|probe| probe.depth).max() {
            Some(Depth::Float) => Element::native(Kind::Float, 4),
            Some(Depth::Word) => Element::native(Kind::Unsigned, 2),
            _ => Element::native(Kind::Unsigned, 1),
        };
        let sizes =
            Vec::from_iter(probes.iter().map(|probe| if plan.transform.patches { probe.size } else { plan.size }));
        let (count, mut offsets) = (sizes.len(), vec![0]);
        for (index, size) in sizes.iter().enumerate() {
            offsets.push(offsets[index] + limits::product(size) * (plan.style.channels * element.bytes) as u64);
        }
        limits::check(self.request.path, "decoded bytes", offsets[count], limits::UNPACKED_BYTES)?;
        let (mut store, done) = (Store::for_bytes(offsets[count])?, AtomicUsize::new(0));
        let stored = |index: usize, image| -> Vec<u8> {
            let planes = plan.style.planes(image, probes[index].premultiplied, sizes[index]);
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, count);
            let planes: Vec<u8> = match (planes, element.bytes) {
                (Planes::Levels(levels), 1) => levels.into_iter().map(style::to_byte).collect(),
                (Planes::Levels(levels), 2) => bytemuck::cast_slice(&levels).to_vec(),
                (planes, _) => bytemuck::cast_slice(&planes.into_floats()).to_vec(),
            };
            if plan.transform.patches {
                patches::strips(&planes, sizes[index], plan.size[1], element.bytes)
            } else {
                planes
            }
        };
        let is_whole = self.set.decode_all(plan.size, stored, |bytes| store.append(&bytes))?;
        Ok(is_whole.then_some(Pixels { store, element, offsets }))
    }

    fn into_part(self, pixels: Pixels, mut plan: Plan, tiling: Option<Tiling>, zoom: usize) -> Result<Part> {
        let (Self { request, set }, Pixels { store, element, offsets }) = (self, pixels);
        let (shape, count) = (plan.shape, set.probes.len());
        let mut notes = [plan.notes(&set.probes), set.notes()].concat();
        let (mut names, mut origins) = (set.names.clone(), set.origins.clone());
        let mut labels = set.listing.labels(&origins, request.classes);
        notes.extend(labels.iter().map(|labels| format!("Sub-folders give {} classes.", labels.names.len())));
        if request.stored.is_none() && request.settings.scaling == Some(Scaling::None) {
            plan.transform.scales = vec![Scale { offset: 0.0, spread: 1.0 / 255.0 }; shape.channels()];
            notes.push("The model sees them multiplied by 255.".into());
        }
        let stored = request.stored.map(|_| plan.transform.for_pixels());
        let mut formats = Vec::from_iter(set.probes.iter().map(formats::Probe::output_format));
        let mut part = if let Some(tiling) = tiling {
            let places: Vec<_> = (0..tiling.rows()).map(|row| tiling.locate(row, 0)).collect();
            let images = Origins { listed: count, files: places.iter().map(|&(image, _)| image).collect() };
            names = places.iter().map(|(image, [top, left])| format!("{}@{left},{top}", names[*image])).collect();
            (formats, origins.files) = (images.select(&formats), images.select(&origins.files));
            if let Some(labels) = &mut labels {
                labels.classes = images.select(&labels.classes);
            }
            let [height, width] = plan.size;
            notes.insert(0, format!("{} patches of {width}x{height} are cut from {count} images.", places.len()));
            let patches = Patches { tiling, zoom, shape, store, element, offsets };
            Part { groups: Some(images.files), ..Part::new(Arc::new(patches), plan.transform, notes) }
        } else {
            let divisor = element.white().unwrap_or(1.0);
            let rows = Rows { store, element, len: count, shape, divisor, places: None };
            Part::new(Arc::new(rows), plan.transform, notes)
        };
        (part.labels, part.names, part.headings) = (labels, Some(names), [Some("file".into()), None]);
        (part.origins, part.formats) = (Some(origins), formats);
        scaling::rescale(Request { stored: stored.as_ref(), ..request }, part)
    }
}
