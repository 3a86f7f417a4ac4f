//! What is wrong with an anomaly, in the data's own terms.

use serde::Serialize;
use serde_json::{Value, json};

use crate::apply::Anomaly;
use crate::data::{Data, Dataset, Subset, Transform, cell_text};
use crate::network::{Autoencoder, Predictor};
use crate::recipe::Loss;
use crate::report::{Levels, Picture, column_panels, image_rows};
use crate::run::images::{in_own_units, values};
use crate::{Array, Error, Result, Shape};

pub(super) const IMAGES_SHOWN: usize = 12;
const ROWS_PLOTTED: usize = 2000;

/// A column, pixel or word that adds much to a row's score.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fault {
    /// The column's name, the word, the pixel as `x=3 y=4`, or the value's number.
    pub part: String,
    /// Its share of the score.
    pub share: f32,
    /// The number or category that the row has there, in the data's own units; for a pixel, the mean of its channels.
    pub value: Value,
    /// What the model gave for it. It is null under `cross_entropy`.
    pub expected: Value,
}

pub(super) struct Faults<'a> {
    pub network: &'a Autoencoder,
    pub data: &'a Data,
    pub found: &'a [Anomaly],
}

impl Faults<'_> {
    fn output(&self) -> (Shape, &Transform) {
        (self.network.model().architecture().output(), self.network.model().preprocessing().output())
    }

    fn image(&self) -> Option<Shape> {
        self.output().1.image_shape(self.output().0)
    }

    fn gives_values(&self) -> bool {
        self.network.model().recipe().train.loss != Loss::CrossEntropy
    }

    pub fn name(&self, part: usize) -> String {
        let Transform { table, vocabulary, .. } = self.output().1;
        match (table, vocabulary, self.image().and_then(Shape::size)) {
            (Some(schema), ..) => schema.columns[part].name.clone(),
            (_, Some(vocabulary), _) => vocabulary.words[part].clone(),
            (.., Some([_, width])) => format!("x={} y={}", part % width, part / width),
            _ => format!("value_{part}"),
        }
    }

    /// The faults of each of `rows`.
    pub fn explain(&self, rows: &[usize]) -> Result<Vec<Vec<Fault>>> {
        let (mut all, (shape, transform)) = (Vec::new(), self.output());
        if rows.is_empty() {
            return Ok(all);
        }
        self.expected(rows, |output| {
            let row = rows[all.len()];
            let mut both = [self.wanted().values(row)?, output.into()];
            both.iter_mut().for_each(|values| transform.undo(shape, values));
            let fault = |&(part, share): &(usize, f32)| {
                let [value, expected] = both.each_ref().map(|values| self.shown(values, part));
                Fault {
                    part: self.name(part),
                    share,
                    value,
                    expected: if self.gives_values() { expected } else { Value::Null },
                }
            };
            // A category can be in doubt and yet be the likeliest.
            all.push(self.found[row].faults.iter().map(fault).filter(|it| it.value != it.expected).collect());
            Ok(())
        })?;
        Ok(all)
    }

    /// Hands `sink` what each of `rows` was compared with for its score, in the model's units.
    fn expected(&self, rows: &[usize], mut sink: impl FnMut(&[f32]) -> Result<()>) -> Result<()> {
        let (network, rows) =
            (self.network.clone().in_model_units(), Subset::new(self.data.examples.as_ref(), rows.into())?);
        match Predictor::of(network.model()).filter(|_| self.data.targets.is_none()) {
            Some(predictor) => predictor.check_rows(&network, &rows, |_, expected| sink(expected)),
            None => network.reconstruct_into(&rows, |outputs| outputs.rows().try_for_each(&mut sink)),
        }
    }

    /// A table's columns against what was expected of them: in the first of `ranked`, of which so many are `flagged`,
    /// and in a sample of the others.
    fn panels(&self, ranked: &[usize], flagged: usize) -> Result<Picture> {
        let (worst, others) = ranked.split_at(flagged.min(ROWS_PLOTTED / 2));
        let rows = [worst, &Vec::from_iter(others.iter().step_by(others.len() / ROWS_PLOTTED + 1).copied())].concat();
        let (dims, mut outputs) = ([rows.len(), self.output().0.values()], Vec::new());
        self.expected(&rows, |output| {
            outputs.extend(output);
            Ok(())
        })?;
        let wanted = Array::new(dims, values(&Subset::new(&self.wanted(), rows)?)?)?;
        let marked = worst.iter().enumerate().filter_map(|(at, &row)| Some((at, self.found[row].faults.first()?.0)));
        let titles = ["Cells and what was expected of them", "expected"];
        column_panels(titles, self.output().1, [&wanted, &Array::new(dims, outputs)?], &Vec::from_iter(marked))
    }

    fn wanted(&self) -> impl Dataset {
        self.output().1.scaled(self.data.targets.as_deref().unwrap_or(self.data.examples.as_ref()))
    }

    fn shown(&self, values: &[f32], part: usize) -> Value {
        let Some((column, span)) = self.output().1.table.as_ref().and_then(|schema| schema.spans().nth(part)) else {
            let channels = self.image().map_or(1, Shape::channels);
            return number(values[part..].iter().step_by(values.len() / channels).sum::<f32>() / channels as f32);
        };
        match column.categories.iter().zip(&values[span.clone()]).max_by(|a, b| a.1.total_cmp(b.1)) {
            Some((category, &mark)) => json!(if mark == 0.0 { "(a new category)" } else { category }),
            None => {
                let scale = self.output().1.scale(span.start);
                json!(cell_text(values[span.start], scale, false).parse::<f64>().ok())
            }
        }
    }

    /// The first of `ranked` over their reconstructions and their errors, or for a table its [panels](Self::panels).
    pub fn sheet(&self, ranked: &[usize], flagged: usize) -> Result<Picture> {
        if self.image().is_none() && self.output().1.table.is_some() && self.gives_values() {
            return self.panels(ranked, flagged);
        }
        let image = self.image().filter(|_| self.gives_values());
        let image = image.ok_or_else(|| Error::Report("a sheet needs a model that gives images or a table".into()))?;
        let rows = &ranked[..ranked.len().min(IMAGES_SHOWN)];
        let wanted = values(&Subset::new(&self.wanted(), rows.into())?)?;
        let inputs = Subset::new(self.data.examples.as_ref(), rows.into())?;
        let outputs = self.network.clone().in_model_units().reconstruct(&inputs)?.into_values();
        sheet_of([wanted, outputs], image, self.output().1)
    }
}

/// Images over their reconstructions and their errors. Both `sides` are in the model's units.
pub(super) fn sheet_of(sides: [Vec<f32>; 2], image: Shape, transform: &Transform) -> Result<Picture> {
    let [wanted, outputs] = sides.map(|values| in_own_units(values, image, transform));
    let (wanted, outputs) = (wanted?, outputs?);
    let black = wanted.values().iter().copied().fold(0.0, f32::min);
    let errors = wanted.values().iter().zip(outputs.values()).map(|(wanted, output)| black + (wanted - output).abs());
    let errors = Array::new(wanted.dims(), errors.collect())?;
    image_rows("The most unusual", &[("image", &wanted), ("output", &outputs), ("error", &errors)], Levels::FirstRow)
}

/// As text first, or 0.1 would come out as 0.10000000149.
pub(super) fn number(value: f32) -> Value {
    json!(value.to_string().parse::<f64>().ok())
}
