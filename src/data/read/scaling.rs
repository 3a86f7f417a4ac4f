//! Scaling arrays and images.

use super::{Part, Request};
use crate::Result;
use crate::data::{Encoding, Subset, Transform};

pub const STORED: &str = "Values are scaled as in training.";

/// Gives arrays and images the stored scales, or else those that their training rows call for.
pub fn rescale(request: Request, mut part: Part) -> Result<Part> {
    let (rows, shape) = (request.fitter.training_rows(part.facts())?, part.examples.shape());
    let like = request.scaled_like.map(|like| {
        let Transform { scaling, range, whole, deep, scales, in_f64, .. } =
            if like.pixels { like.clone() } else { like.for_pixels() };
        Transform { scaling, range, whole, deep, scales, in_f64, ..part.transform.clone() }
    });
    if let Some(stored) = request.stored.cloned().or(like) {
        part.notes.extend((!stored.scales.is_empty()).then(|| STORED.to_owned()));
        let image = stored.image.filter(|image| image.values() == shape.values()).or(part.transform.image);
        part.transform = Transform { image: stored.image.and(image), ..stored };
    } else {
        part.transform.deep = part.transform.pixels && part.examples.encoding() != Encoding::Byte;
        let training = Subset::new(part.examples.as_ref(), rows)?;
        part.notes.extend(part.transform.fit_to(&training, request.scaling(), request.fitter.plan.needs)?);
    }
    part.examples = part.transform.shared(part.examples);
    Ok(part)
}
