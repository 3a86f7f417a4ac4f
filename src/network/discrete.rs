//! A discrete code as whole numbers.

use super::joined::Joined;
use super::kept::Job;
use super::{Autoencoder, Forward, check_shape};
use crate::data::Dataset;
use crate::gpu::block_on;
use crate::nn::{Architecture, Port};
use crate::{Array, Error, Result};

impl Autoencoder {
    /// The indices of each example's discrete code, laid out as [`encode`](Self::encode) lays out the values that they
    /// stand for. They are whole numbers under the [codebook's size](Architecture::codebook_size).
    pub fn encode_indices(&self, data: &dyn Dataset) -> Result<Array> {
        let mut all = Joined::new(data.len());
        self.encode_indices_into(data, |rows| all.push(rows))?;
        all.finish()
    }

    /// The output for each row of such indices.
    pub fn decode_indices(&self, indices: &dyn Dataset) -> Result<Array> {
        let mut all = Joined::new(indices.len());
        self.decode_indices_into(indices, |rows| all.push(rows))?;
        all.finish()
    }

    /// As [`encode_indices`](Self::encode_indices), handing `sink` some rows at a time.
    pub fn encode_indices_into(&self, data: &dyn Dataset, mut sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        let (layers, code) = self.encoder_for(data.shape())?;
        layers.port(Port::Indices)?;
        let mut first_row = 0;
        let data = &self.model.preprocessing().input.scaled(data);
        let make = || {
            self.mapper(data, |pass, batch| {
                let input = batch.values(layers.input);
                let indices = Forward::new(&layers).set(Port::Input, input)?.get(pass, Port::Indices)?;
                Ok(if code.size().is_none() { indices.channels_first().flatten() } else { indices })
            })
        };
        block_on(self.run_job(Job::EncodeIndices, data, make, |rows| {
            if let Some(row) = rows.rows().position(|row| row.iter().any(|index| index.is_nan())) {
                return Err(Error::Data(format!("row {} has no code, as its values overflow", first_row + row)));
            }
            first_row += rows.dims()[0];
            sink(rows)
        }))
    }

    /// As [`decode_indices`](Self::decode_indices), handing `sink` some rows at a time.
    pub fn decode_indices_into(&self, indices: &dyn Dataset, sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        let own = self.model.architecture();
        own.port(Port::Indices)?;
        let size = indices.shape().size().filter(|_| own.code().size().is_some());
        let layers = self.decoder_for(size.map_or(own.code(), |size| own.code().with_size(size)))?;
        let shape = layers.shape_at(Port::Indices);
        check_shape("indices", indices.shape(), shape)?;
        check_indices(&layers, indices)?;
        let make = || {
            self.mapper(indices, |pass, batch| {
                Forward::new(&layers).set(Port::Indices, batch.values(shape))?.get(pass, Port::Output)
            })
        };
        block_on(self.run_job(Job::DecodeIndices, indices, make, self.unscaling(sink)))
    }
}

fn check_indices(layers: &Architecture, indices: &dyn Dataset) -> Result<()> {
    let entries = layers.codebook_size().unwrap_or(1);
    for row in 0..indices.len() {
        let is_index = |value: &f32| value.fract() == 0.0 && (0.0..entries as f32).contains(value);
        if let Some((at, value)) = indices.values(row)?.iter().enumerate().find(|(_, value)| !is_index(value)) {
            return Err(Error::Data(format!(
                "row {row} holds {value} at position {at}, but this model's codes are whole numbers from 0 to {}",
                entries.saturating_sub(1)
            )));
        }
    }
    Ok(())
}
