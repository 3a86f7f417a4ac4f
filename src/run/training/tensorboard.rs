//! TensorBoard's event files: its messages with their field numbers, and the records that frame them.

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// `SessionLog.START`. At step 0 it tells a TensorBoard that is running to forget what earlier files said.
const START: i32 = 1;

/// Seconds since 1970.
pub(super) fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0.0, |time| time.as_secs_f64())
}

/// When the events of an earlier file happened, by their first tag and their step.
#[derive(Default)]
pub(super) struct Times(HashMap<(String, i64), f64>);

impl Times {
    /// Reads a file as far as it is whole.
    pub fn read(&mut self, mut file: &[u8]) {
        while let Some(event) = take(&mut file) {
            let first = event.summary.and_then(|summary| summary.values.into_iter().next());
            self.0.extend(first.map(|first| ((first.tag, event.step), event.wall_time)));
        }
    }
}

/// Appends what a file starts with.
pub(super) fn start(file: &mut Vec<u8>, times: &Times) {
    let wall_time = times.0.values().copied().fold(now(), f64::min);
    put(file, &Event { wall_time, file_version: Some("brain.Event:2".into()), ..Event::default() });
    put(file, &Event { wall_time, session_log: Some(SessionLog { status: START }), ..Event::default() });
}

/// Appends tagged `values` at a `step`. They keep their time if they are among the `times`.
pub(super) fn scalars(file: &mut Vec<u8>, step: u64, values: impl Iterator<Item = (String, f32)>, times: &Times) {
    let values = values.filter(|(_, value)| !value.is_nan());
    let (values, step) =
        (Vec::from_iter(values.map(|(tag, value)| Value { tag, simple_value: Some(value) })), step as i64);
    let known = values.first().and_then(|first| times.0.get(&(first.tag.clone(), step)).copied());
    put(
        file,
        &Event { wall_time: known.unwrap_or_else(now), step, summary: Some(Summary { values }), ..Event::default() },
    );
}

fn put(file: &mut Vec<u8>, event: &Event) {
    let content = event.encode_to_vec();
    for part in [&(content.len() as u64).to_le_bytes()[..], &content] {
        file.extend(part);
        file.extend(masked_crc(part));
    }
}

fn take(file: &mut &[u8]) -> Option<Event> {
    let mut checked = |length: usize| {
        let part = file.split_off(..length)?;
        (file.split_off(..4)? == masked_crc(part)).then_some(part)
    };
    let length = u64::from_le_bytes(checked(8)?.try_into().ok()?);
    Event::decode(checked(length.try_into().ok()?)?).ok()
}

/// CRC-32C, scrambled as TensorFlow's records have it.
fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    static TABLE: std::sync::LazyLock<[u32; 256]> = std::sync::LazyLock::new(|| {
        std::array::from_fn(|byte| (0..8).fold(byte as u32, |crc, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78)))
    });
    let table = &*TABLE;
    let crc = !bytes.iter().fold(!0, |crc: u32, &byte| table[usize::from(crc as u8 ^ byte)] ^ (crc >> 8));
    crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_has_the_bytes_that_tensorboard_writes() {
        let (mut file, times) = (Vec::new(), Times([(("train/loss".into(), 300), 1.5)].into()));
        scalars(&mut file, 300, [("train/loss".into(), 0.0), ("train/none".into(), f32::NAN)].into_iter(), &times);
        let hex = String::from_iter(file.iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(
            hex,
            "2100000000000000017becf609000000000000f83f10ac022a130a110a0a747261696e2f6c6f73731500000000158d4e08"
        );
        let mut read = Times::default();
        read.read(&[&file[..], &file[..20]].concat());
        assert_eq!(read.0, times.0);
    }
}
