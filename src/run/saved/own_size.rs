//! Reconstructing image files at their own sizes.

use std::path::Path;

use super::{Output, SavedModel, Written};
use crate::data::{DataSource, Destination, Examples, ImageFiles, ImageFormat, ImageWriter, RowWriter, Transform};
use crate::gpu::{Gpu, block_on};
use crate::network::{Autoencoder, TiledInference};
use crate::run::Event;
use crate::{Error, Pair, Result, Shape};

/// Images of one size go through the device together, up to about this many values. Larger ones go a tile at a time.
const VALUES_AT_ONCE: usize = 1 << 21;

/// Where the outputs go.
enum Sink<'a> {
    Images(ImageWriter),
    /// An array or a table, with the shape of its rows.
    Rows(RowWriter<'a>, Shape),
}

impl SavedModel<'_> {
    /// Writes a denoiser's output for rendered frames, whose albedo and any normals are in image files of their own.
    ///
    /// Each is one image, or a folder with one for each frame. Normals that are stored as levels run from -1 to 1.
    pub fn reconstruct_guided(
        &self,
        gpu: &Gpu,
        colour: &Path,
        albedo: &Path,
        normals: Option<&Path>,
        out: &Output,
    ) -> Result<Written> {
        let (layers, preprocessing) = (self.model.architecture(), self.model.preprocessing());
        layers.require_decoder()?;
        let (taken, given) = (layers.input.channels(), if normals.is_some() { 9 } else { 6 });
        if !layers.takes_any_size() || !preprocessing.input.scales.is_empty() {
            return Err(Error::Model(
                "albedo and normals are for a denoiser that takes unscaled images of any size".into(),
            ));
        } else if taken != given {
            let parts = "3 each for the colour, the albedo and the normals";
            return Err(Error::Data(format!(
                "the model takes {taken} channels, and these images give {given}: {parts}"
            )));
        }
        let destination = self.destination(out, [colour, albedo].into_iter().chain(normals))?;
        let images =
            DataSource::new(colour).settings(&self.settings).images(preprocessing, 3)?.with_guide(albedo, false)?;
        let images = normals.into_iter().try_fold(images, |images, path| images.with_guide(path, true))?;
        self.note(&images.notes());
        self.reconstruct_images(&self.network(gpu)?.in_model_units(), &images, &destination, out)
    }

    pub(super) fn reconstruct_images(
        &self,
        network: &Autoencoder,
        images: &ImageFiles,
        destination: &Destination,
        out: &Output,
    ) -> Result<Written> {
        let (names, headers) = (Vec::from_iter(images.names()), images.headers());
        let transform = &Transform { image: None, ..self.model.preprocessing().output().clone() };
        let layers = self.model.architecture();
        let tiled = |image: usize| {
            TiledInference::new(&layers.fitted_to(layers.input.with_size(headers[image].0))?, network.weights())
        };
        let (mut done, total) = (0, names.len());
        let mut sink = if destination.takes_images() {
            let (writer, formats) = (destination.images(transform)?, headers.iter().map(|header| Some(header.1)));
            writer.check(names.iter().zip(formats), self.model.architecture().output().channels())?;
            Sink::Images(writer)
        } else {
            let shape = tiled(0)?.output;
            Sink::Rows(destination.examples(total, shape, transform)?, shape)
        };
        self.check_stop()?;
        while done < total {
            let tiled = tiled(done)?;
            let (input, output) = (layers.input.with_size(headers[done].0), tiled.output);
            if matches!(sink, Sink::Rows(_, first) if first != output) {
                let cause = format!("{} differs in size from {}, so no array can hold both", names[done], names[0]);
                return Err(Error::Data(format!("{cause}; write to a folder instead")));
            }
            let alike = headers[done..].iter().take_while(|(size, _)| *size == headers[done].0);
            let count = alike.take(VALUES_AT_ONCE / input.values().max(output.values())).count();
            if count == 0 {
                self.reconstruct_large(&tiled, images.windows(done)?, &mut sink, names[done], headers[done].1)?;
                done += 1;
            } else {
                let values = (done..done + count).map(|image| images.in_model_units(image));
                let examples = Examples::from_floats(input, values.collect::<Result<Vec<_>>>()?.concat())?;
                block_on(tiled.reconstruct(&examples, |result| {
                    match &mut sink {
                        Sink::Images(writer) => {
                            writer.write_as(names[done], Some(headers[done].1), output, result.values())?
                        }
                        Sink::Rows(writer, _) => writer.write(result.values())?,
                    }
                    done += 1;
                    Ok(())
                }))?;
            }
            self.monitor.event(Event::Applying { done, total });
            self.check_stop()?;
        }
        match sink {
            Sink::Images(writer) => writer.finish()?,
            Sink::Rows(writer, _) => writer.finish()?,
        }
        Ok(Written { out: out.path.clone(), examples: Some(total) })
    }

    /// Only the pixels of the input and of the output are held whole, and the input's are dropped before encoding.
    fn reconstruct_large(
        &self,
        tiled: &TiledInference,
        window: impl Fn(Pair, Pair) -> Vec<f32> + Sync,
        sink: &mut Sink,
        name: &str,
        format: ImageFormat,
    ) -> Result<()> {
        match sink {
            Sink::Images(writer) => {
                let mut canvas = writer.canvas(Some(format), tiled.output)?;
                block_on(tiled.stream(window, |corner, size, part| {
                    canvas.paint(corner, size, part).and_then(|()| self.check_stop())
                }))?;
                writer.add(name, &canvas)
            }
            Sink::Rows(writer, _) => {
                let mut values = vec![0.0; tiled.output.values()];
                block_on(tiled.stream(window, |corner, size, part| {
                    tiled.paste(corner, size, &part, &mut values);
                    self.check_stop()
                }))?;
                writer.write(&values)
            }
        }
    }
}
