//! Learning and applying the scale of each feature or channel.

use std::sync::Arc;

use super::{Part, Request};
use crate::data::examples::check_read;
use crate::data::{Dataset, Encoding, Scale, Scaling, Transform};
use crate::{Error, Result, Shape};

/// Running statistics, by Welford's method.
#[derive(Clone, Copy)]
pub struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
    least: f64,
    most: f64,
}

impl Moments {
    pub const EMPTY: Self = Self { count: 0.0, mean: 0.0, squares: 0.0, least: f64::MAX, most: f64::MIN };

    pub fn add(&mut self, value: f64) {
        self.count += 1.0;
        let step = value - self.mean;
        self.mean += step / self.count;
        self.squares += step * (value - self.mean);
        (self.least, self.most) = (self.least.min(value), self.most.max(value));
    }

    /// The least and the greatest value, as far as `f32` reaches.
    pub fn range(&self) -> Option<[f32; 2]> {
        (self.count > 0.0).then(|| [self.least, self.most].map(|value| (value as f32).clamp(f32::MIN, f32::MAX)))
    }

    /// A constant column keeps its unit.
    pub fn scale(&self, scaling: Scaling) -> Scale {
        let (offset, spread) = match scaling {
            _ if self.count == 0.0 => (0.0, 1.0),
            Scaling::None => (0.0, 1.0),
            Scaling::Pixels => (0.0, 255.0),
            Scaling::Standardize | Scaling::Auto => (self.mean, (self.squares / self.count).sqrt()),
            Scaling::MinMax => (self.least, self.most - self.least),
        };
        Scale { offset, spread: if spread > 0.0 { spread } else { 1.0 } }
    }
}

/// What `scaling` did to each `unit`, for the summary.
pub fn describe(scaling: Scaling, unit: &str) -> String {
    match scaling {
        Scaling::None => "Values are used as they are.".into(),
        Scaling::Pixels => "Values are divided by 255.".into(),
        Scaling::Standardize | Scaling::Auto => {
            format!("Each {unit} is standardised to mean 0 and standard deviation 1.")
        }
        Scaling::MinMax => format!("Each {unit} is scaled from its range to [0, 1]."),
    }
}

pub const STORED: &str = "Values are scaled as in training.";

/// Gives arrays and images the stored scales, or the ones that the settings ask to be learnt.
pub fn rescale(request: Request, mut part: Part) -> Result<Part> {
    let shape = part.examples.shape();
    if let Some(stored) = request.stored {
        part.transform = stored.clone();
        part.notes.extend((!stored.scales.is_empty()).then(|| STORED.to_owned()));
    } else if let Some(scaling @ (Scaling::Standardize | Scaling::MinMax)) = request.settings.scaling {
        let mut moments = vec![Moments::EMPTY; shape.channels()];
        for row in request.fitted_rows.map_or_else(|| (0..part.examples.len()).collect(), Vec::from) {
            let values = part.examples.values(row)?;
            for (moments, values) in moments.iter_mut().zip(values.chunks(shape.values() / shape.channels())) {
                values.iter().for_each(|&value| moments.add(value.into()));
            }
        }
        part.transform.scales = moments.iter().map(|moments| moments.scale(scaling)).collect();
        part.notes.push(describe(scaling, if shape.size().is_some() { "channel" } else { "feature" }));
    }
    if !part.transform.scales.is_empty() {
        part.examples = Arc::new(Scaled { unscaled: part.examples, transform: part.transform.clone() });
    }
    Ok(part)
}

struct Scaled {
    unscaled: Arc<dyn Dataset>,
    transform: Transform,
}

impl Dataset for Scaled {
    fn len(&self) -> usize {
        self.unscaled.len()
    }

    fn shape(&self) -> Shape {
        self.unscaled.shape()
    }

    fn encoding(&self) -> Encoding {
        Encoding::Float
    }

    fn read(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()> {
        check_read(self, row, out)?;
        let encoding = self.unscaled.encoding();
        let used = out.len() / 4 * encoding.bytes();
        self.unscaled.read(row, draw, &mut out[..used])?;
        let mut values: Vec<f32> = match encoding {
            Encoding::Byte => out[..used].iter().map(|&byte| f32::from(byte) / 255.0).collect(),
            Encoding::Float => bytemuck::pod_collect_to_vec(out),
        };
        self.transform.apply(self.shape(), &mut values);
        if values.iter().any(|value| !value.is_finite()) {
            return Err(Error::Data(format!("row {row} is too large for 32-bit floats once scaled as in training")));
        }
        out.copy_from_slice(bytemuck::cast_slice(&values));
        Ok(())
    }
}
