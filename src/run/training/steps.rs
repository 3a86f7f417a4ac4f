//! What each step measured, thinned out as a run grows long, and its form in a checkpoint.

use std::collections::BTreeMap;

use crate::train::StepReport;
use crate::{Array, Result, Weights};

/// Each step has its own record up to here. Then a record stands for 10 steps, from ten times as far for 100, and so on.
const SINGLE_STEPS: u64 = 10_000;
/// The measures that every phase has. Its loss terms follow.
pub(super) const MEASURES: [&str; 3] = ["loss", "learning_rate", "gradient_norm"];
const TENSORS: &str = "run/steps/";
/// A tensor holds a step's number as two digits of this base, since an `f32` cannot hold it whole.
const BASE: u64 = 1 << 16;

/// The records of each phase that has begun.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Steps(pub BTreeMap<usize, PhaseSteps>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct PhaseSteps {
    pub measures: Vec<String>,
    pub records: Vec<Record>,
}

/// One step, or several: their mean losses, the last one's rate, and their largest gradient norm.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Record {
    /// The last of them.
    pub step: u64,
    count: u32,
    /// One for each measure; NaN where there is none.
    pub values: Vec<f32>,
}

impl Record {
    /// Whether the next step begins another.
    pub fn is_complete(&self) -> bool {
        let tens = (self.step.saturating_sub(1) / SINGLE_STEPS).checked_ilog10().map_or(0, |tens| tens + 1);
        self.step.is_multiple_of(10u64.pow(tens))
    }
}

impl Steps {
    /// Makes ready for the steps of `phase`, whose loss has these `terms`.
    pub fn begin(&mut self, phase: usize, terms: &[String]) {
        let terms = terms.iter().map(|term| format!("loss_{term}"));
        let measures = Vec::from_iter(MEASURES.map(String::from).into_iter().chain(terms));
        // Another release may have named other terms.
        if self.0.get(&phase).is_none_or(|known| known.measures != measures) {
            self.0.insert(phase, PhaseSteps { measures, records: Vec::new() });
        }
    }

    /// Takes in the next step of a `phase` that has begun, and gives the record that it is in.
    pub fn push(&mut self, phase: usize, report: &StepReport) -> &Record {
        let PhaseSteps { measures, records } = self.0.entry(phase).or_default();
        let own = [report.loss, report.learning_rate, report.gradient_norm.unwrap_or(f32::NAN)];
        let values = own.into_iter().chain(report.terms).take(measures.len());
        match records.last_mut().filter(|last| !last.is_complete()) {
            None => records.push(Record { step: report.step, count: 1, values: values.collect() }),
            Some(open) => {
                (open.step, open.count) = (report.step, open.count + 1);
                for ((kept, new), measure) in open.values.iter_mut().zip(values).zip(measures) {
                    *kept = match measure.as_str() {
                        "learning_rate" => new,
                        "gradient_norm" => kept.max(new),
                        _ => *kept + (new - *kept) / open.count as f32,
                    };
                }
            }
        }
        &records[records.len() - 1]
    }

    /// The loss of `phase` against the step.
    pub fn losses(&self, phase: usize) -> Vec<(f64, f64)> {
        let records = self.0.get(&phase).into_iter().flat_map(|steps| &steps.records);
        records.map(|record| (record.step as f64, record.values[0].into())).collect()
    }

    /// A tensor for each phase, whose name holds the phase and its measures.
    pub fn to_tensors(&self) -> Result<Weights> {
        let tensor = |(phase, PhaseSteps { measures, records }): (&usize, &PhaseSteps)| {
            let rows = records.iter().flat_map(|Record { step, count, values }| {
                [(step / BASE) as f32, (step % BASE) as f32, *count as f32].into_iter().chain(values.iter().copied())
            });
            let array = Array::new([records.len(), 3 + measures.len()], rows.collect())?;
            Ok((format!("{TENSORS}{phase}/{}", measures.join(",")), array))
        };
        self.0.iter().filter(|(_, steps)| !steps.records.is_empty()).map(tensor).collect()
    }

    /// Takes those out of a checkpoint's `tensors`, unless they are damaged. Older checkpoints have none.
    pub fn take_from(tensors: &mut Weights) -> Option<Self> {
        let phase = |(name, array): (String, Array)| {
            let (phase, measures) = name[TENSORS.len()..].split_once('/')?;
            let measures = Vec::from_iter(measures.split(',').map(String::from));
            let is_plain = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            (measures.iter().all(is_plain) && array.dims().get(1..) == Some(&[3 + measures.len()])).then_some(())?;
            let record = |row: &[f32]| Record {
                step: u64::from(row[0] as u16) * BASE + u64::from(row[1] as u16),
                count: (row[2] as u32).min(u32::MAX / 2),
                values: row[3..].into(),
            };
            let records = array.values().chunks(3 + measures.len()).map(record).collect();
            Some((phase.parse().ok()?, PhaseSteps { measures, records }))
        };
        tensors.extract_if(.., |name, _| name.starts_with(TENSORS)).map(phase).collect::<Option<_>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(mut steps: Steps, numbers: std::ops::RangeInclusive<u64>) -> Steps {
        steps.begin(2, &["kl".into()]);
        for step in numbers {
            let gradient_norm = (step % 3 > 0).then_some(if step == 654_322 { 9.0 } else { 1.0 });
            let (loss, learning_rate, terms) = ((step % 2) as f32, step as f32, [2.0; _]);
            steps.push(2, &StepReport { step, rows: 1, loss, skipped: false, learning_rate, gradient_norm, terms });
        }
        steps
    }

    #[test]
    fn a_million_steps_keep_their_mean_and_their_spike_in_few_records_also_through_a_checkpoint() {
        let mut tensors = logged(Steps::default(), 1..=654_345).to_tensors().unwrap();
        let steps = logged(Steps::take_from(&mut tensors).unwrap(), 654_346..=1_000_000);
        let records = &steps.0[&2].records;
        assert_eq!((records.len(), records[9_999].step, records[10_000].step), (28_000, 10_000, 10_010));
        let spikes = Vec::from_iter(records.iter().filter(|record| record.values[2] > 1.0));
        let [Record { step: 654_400, count: 100, values }] = spikes[..] else { panic!("{spikes:?}") };
        assert!((values[0] - 0.5).abs() < 1e-5 && values[1..] == [654_400.0, 9.0, 2.0], "{values:?}");
    }
}
