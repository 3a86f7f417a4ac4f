//! Rows reach the device the same, whether one thread reads them or several, and whether they stay there or not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use autoenc::data::{Dataset, Encoding, Examples};
use autoenc::gpu::Gpu;
use autoenc::recipe::TrainSettings;
use autoenc::train::{Cost, Objective, Trainer};
use autoenc::{Error, Result, Shape};

use super::{Batch, Pass, steps, uniform_values, vectors};
use crate::device::gpu;

/// Counts its reads, which can be slow, and fail from some row on.
struct Watched {
    examples: Examples,
    is_fixed: bool,
    pause: Duration,
    sound_rows: usize,
    reads: AtomicUsize,
}

impl Watched {
    fn new(rows: usize, width: usize, encoding: Encoding, is_fixed: bool) -> Self {
        let (shape, mut values) = (Shape::Features(width), uniform_values(rows * width));
        values[rows / 2] = f32::NAN;
        let examples = match encoding {
            Encoding::Byte => Examples::from_bytes(shape, values.iter().map(|value| (value * 256.0) as u8).collect()),
            Encoding::Float => Examples::with_missing(shape, values),
        };
        Self { examples: examples.unwrap(), is_fixed, pause: Duration::ZERO, sound_rows: rows, reads: 0.into() }
    }
}

impl Dataset for Watched {
    fn len(&self) -> usize {
        self.examples.len()
    }

    fn shape(&self) -> Shape {
        self.examples.shape()
    }

    fn encoding(&self) -> Encoding {
        self.examples.encoding()
    }

    fn has_missing(&self) -> bool {
        self.examples.has_missing()
    }

    fn is_fixed(&self) -> bool {
        self.is_fixed
    }

    fn read(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        std::thread::sleep(self.pause);
        if row < self.sound_rows { self.examples.read(row, draw, out) } else { Err(Error::Data(format!("row {row}"))) }
    }
}

/// Pulls the weights `0`, `1` and so on towards the rows of the feed of that number, which have these widths.
struct Towards(Vec<usize>);

impl Objective for Towards {
    fn cost<'g>(&self, pass: &mut Pass<'g>, batches: &[Batch<'g>]) -> Result<Cost<'g>> {
        let mut total = pass.graph().constant(0.0, [1]);
        for (feed, (batch, &width)) in batches.iter().zip(&self.0).enumerate() {
            total = total + (batch.values(Shape::Features(width)) - pass.weight(&feed.to_string())?).square().sum();
        }
        Ok(total.into())
    }
}

fn trainer(gpu: &Gpu, data: &[Arc<Watched>]) -> Trainer {
    let widths = Vec::from_iter(data.iter().map(|data| data.shape().values()));
    let zeros = Vec::from_iter(widths.iter().enumerate().map(|(feed, &width)| (feed.to_string(), vec![0.0; width])));
    let weights = vectors(gpu, &Vec::from_iter(zeros.iter().map(|(name, zeros)| (&name[..], &zeros[..]))));
    let settings = TrainSettings { batch_size: 7, epochs: 3, ..Default::default() };
    let data = data.iter().map(|data| data.clone() as _).collect();
    Trainer::with_objective(&weights, Arc::new(Towards(widths)), data, &settings).unwrap()
}

#[test]
fn rows_that_stay_on_the_device_are_read_once_and_give_the_same_bits() {
    let (gpu, rows) = (gpu().with_software_rules(false), 23);
    let bytes = [1, 3, 6, 12, 32].map(|width| (width, Encoding::Byte));
    let feeds = [&bytes[..], &[1, 5, 8].map(|width| (width, Encoding::Float))].concat();
    // The limit cuts a batch into slices, and still holds the bytes.
    let cases = [(gpu.clone(), &feeds[..], 1), (gpu.with_buffer_limit(6 * 32), &feeds[2..5], 2)];
    for (gpu, feeds, slices) in cases {
        let [streamed, kept] = [(false, 3 * rows), (true, rows)].map(|(is_fixed, reads)| {
            let data = feeds.iter().map(|&(width, encoding)| Arc::new(Watched::new(rows, width, encoding, is_fixed)));
            let data = Vec::from_iter(data);
            let mut trainer = trainer(&gpu, &data);
            let reports = steps(&mut trainer, 12);
            assert_eq!(trainer.stepper().slices(7).count(), slices);
            assert!(data.iter().all(|data| data.reads.load(Ordering::Relaxed) == reads));
            (reports, trainer.state().unwrap())
        });
        assert_eq!(streamed, kept);
    }
}

#[test]
fn rows_are_streamed_on_a_software_driver_and_where_they_do_not_fit() {
    let (hardware, rows) = (gpu().with_software_rules(false), 200);
    // The data takes 25,600 bytes.
    for (gpu, is_kept) in [
        (hardware.with_memory_limit(80_000), true),
        (hardware.with_memory_limit(40_000), false),
        (hardware.with_buffer_limit(6000), false),
        (gpu().with_software_rules(true), false),
    ] {
        let data = [Arc::new(Watched::new(rows, 32, Encoding::Float, true))];
        steps(&mut trainer(&gpu, &data), 2);
        assert_eq!(data[0].reads.load(Ordering::Relaxed), if is_kept { rows } else { 14 });
    }
}

#[test]
fn slow_rows_that_threads_share_keep_their_places_and_the_first_fault_is_named() {
    let slow = Watched { pause: Duration::from_micros(300), ..Watched::new(30, 3001, Encoding::Byte, false) };
    let copy = |data: &Watched| {
        let mut found = Vec::new();
        let result = vectors(&gpu(), &[]).map_rows(
            &[data],
            0,
            |_, batches| Ok(batches[0].values(data.shape()) * 255.0),
            |rows| {
                found.extend(rows.values().iter().map(|value| value.round()));
                Ok(())
            },
        );
        result.map(|()| found)
    };
    let wanted = (0..30).flat_map(|row| slow.examples.values(row).unwrap()).map(|value| (value * 255.0).round());
    assert!(copy(&slow).unwrap().into_iter().eq(wanted));
    assert_eq!(copy(&Watched { sound_rows: 14, ..slow }).unwrap_err().to_string(), "row 14");
}
