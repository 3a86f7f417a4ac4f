//! Reconstructing image files at their own sizes.

use super::{Output, SavedModel, Written};
use crate::data::{Destination, Examples, ImageFiles, RowWriter, Transform};
use crate::network::Autoencoder;
use crate::run::Event;
use crate::{Array, Error, Result, Shape};

/// Images of one size go through the device together, up to about this many values.
const VALUES_AT_ONCE: usize = 1 << 22;

impl SavedModel<'_> {
    pub(super) fn reconstruct_images(
        &self,
        network: &Autoencoder,
        images: &ImageFiles,
        destination: &Destination,
        out: &Output,
    ) -> Result<Written> {
        let names = Vec::from_iter(images.names());
        let transform = &Transform { image: None, ..self.model.preprocessing().output().clone() };
        let mut pictures = destination.takes_images().then(|| destination.images(transform)).transpose()?;
        pictures.iter().try_for_each(|writer| writer.check(names.iter()))?;
        self.check_stop()?;
        let mut array: Option<(RowWriter, Shape)> = None;
        let (mut done, total) = (0, names.len());
        while done < total {
            let outputs = network.reconstruct(&Examples::from_array(read_alike(images, done)?)?)?;
            let shape = Shape::try_from(outputs.dims()[1..].to_vec()).map_err(Error::Data)?;
            if pictures.is_none() && array.is_none() {
                array = Some((destination.examples(total, shape, transform)?, shape));
            }
            for (values, name) in outputs.rows().zip(&names[done..]) {
                match (&mut pictures, &mut array) {
                    (Some(writer), _) => writer.write(name, shape, values)?,
                    (_, Some((writer, first))) if *first == shape => writer.write(values)?,
                    _ => {
                        let cause = format!("{name} differs in size from {}, so no array can hold both", names[0]);
                        return Err(Error::Data(format!("{cause}; write to a folder instead")));
                    }
                }
            }
            done += outputs.dims()[0];
            self.monitor.event(Event::Applying { done, total });
            self.check_stop()?;
        }
        pictures.map(|writer| writer.finish()).or(array.map(|(writer, _)| writer.finish())).transpose()?;
        Ok(Written { out: out.path.clone(), examples: Some(total) })
    }
}

/// Image `first` and some that follow it with the same size, as `[N, C, H, W]`.
fn read_alike(images: &ImageFiles, first: usize) -> Result<Array> {
    let image = images.read(first)?;
    let (dims, most) = (image.dims().to_vec(), VALUES_AT_ONCE / image.values().len());
    let (mut count, mut values) = (1, image.into_values());
    for index in first + 1..images.names().len().min(first + most) {
        let next = images.read(index)?;
        if next.dims() != dims {
            break;
        }
        values.extend_from_slice(next.values());
        count += 1;
    }
    Array::new([vec![count], dims].concat(), values)
}
