//! The library's side of `calls.py`. For each line `CALL MODEL DATA` that it reads, it prints that call's seconds.
//!
//! Files are read and prepared before the clock starts, so these are the engine's own times.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use autoenc::apply::{Distance, Entries, Index, anomalies, fill};
use autoenc::data::{DataSource, Dataset};
use autoenc::{Autoencoder, Error, Examples, Gpu, Model, Result, Trainer};

struct Case {
    model: Model,
    network: Autoencoder,
    data: Arc<dyn Dataset>,
    codes: Option<Examples>,
    index: Option<Index>,
}

fn main() -> Result<()> {
    // `cargo bench` passes this flag, and nobody would be writing to the input.
    if std::env::args().any(|argument| argument == "--bench") {
        println!("Run benches/calls.py, which starts this program.");
        return Ok(());
    }
    let (gpu, mut cases) = (Gpu::new()?, HashMap::new());
    for line in std::io::stdin().lines() {
        let line = line.map_err(Error::io("standard input"))?;
        let [call, path, data] = Vec::from_iter(line.split('\t'))[..] else {
            return Err(Error::Data(format!("{line:?} is not a call, a model and data")));
        };
        let key = format!("{path} {data}");
        if !cases.contains_key(&key) {
            cases.insert(key.clone(), Case::open(&gpu, path, data)?);
        }
        cases.get_mut(&key).map_or(Ok(()), |case| case.time(&gpu, call, path).map(|seconds| println!("{seconds}")))?;
    }
    Ok(())
}

impl Case {
    fn open(gpu: &Gpu, model: &str, data: &str) -> Result<Self> {
        let model = Model::load(model)?;
        let layers = model.architecture();
        let data = DataSource::new(data).open_as(model.preprocessing(), layers.input, layers.output())?.examples;
        Ok(Self { network: Autoencoder::new(gpu, &model)?, model, data, codes: None, index: None })
    }

    /// The mean of as many calls as fit in a fifth of a second, or of one.
    fn time(&mut self, gpu: &Gpu, call: &str, path: &str) -> Result<f64> {
        if call == "decode" && self.codes.is_none() {
            self.codes = Some(Examples::from_array(self.network.encode(self.data.as_ref())?)?);
        }
        if call == "search" && self.index.is_none() {
            self.index = Some(Index::load(format!("{path}.index"))?);
        }
        let (start, mut calls) = (Instant::now(), 0.0);
        while start.elapsed().as_secs_f64() < 0.2 {
            self.call(gpu, call, path)?;
            calls += 1.0;
        }
        Ok(start.elapsed().as_secs_f64() / calls)
    }

    fn call(&self, gpu: &Gpu, call: &str, path: &str) -> Result<()> {
        let Self { model, network, data, .. } = self;
        match (call, &self.codes, &self.index) {
            ("load", ..) => Model::load(path).map(used),
            ("fit", ..) => {
                let fresh = Model::new(model.recipe().clone(), data.shape())?;
                let fresh = fresh.with_preprocessing(model.preprocessing().clone())?;
                Trainer::new(gpu, &fresh, data.clone(), None)?.finish().map(used)
            }
            ("encode", ..) => network.encode(data.as_ref()).map(used),
            ("decode", Some(codes), _) => network.decode(codes).map(used),
            ("reconstruct", ..) => network.reconstruct(data.as_ref()).map(used),
            ("evaluate", ..) => network.evaluate(data.as_ref(), None).map(used),
            ("score", ..) => anomalies(network, data.as_ref(), None).map(used),
            ("fill", ..) => fill(network, data.as_ref()).map(used),
            ("index", ..) => Index::new(model.clone(), Distance::default()).add(gpu, data.as_ref(), Entries::default()),
            ("search", _, Some(index)) => index.search(gpu, data.as_ref(), 10).map(used),
            _ => Err(Error::Data(format!("there is no call named {call:?}"))),
        }
    }
}

fn used<T>(result: T) {
    black_box(result);
}
