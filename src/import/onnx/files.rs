//! The values of an ONNX tensor, from the file itself or from one beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path};

use half::{bf16, f16};

use super::constant::{Constant, Values};
use super::refused;
use crate::model::onnx::proto::Tensor;
use crate::nn::Extent;
use crate::{Error, Result, memory};

/// A named tensor of the file at `path`.
pub(super) fn initializer(mut tensor: Tensor, path: &Path) -> Result<Constant> {
    let entry =
        |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
    if let Some(location) = entry("location").map(Path::new) {
        // A file must not make the importer copy just any other one into the model.
        if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(refused(format!("its weights lie outside its own folder, in {location:?}")));
        }
        let (beside, number) = (path.with_file_name(location), |key| entry(key).and_then(|it| it.parse::<u64>().ok()));
        let size = std::fs::metadata(&beside).map_err(Error::io(&beside))?.len();
        let (offset, length) = (number("offset").unwrap_or(0), number("length").unwrap_or(size).min(size));
        memory::check("reading its weights", length.saturating_mul(3))?;
        let mut bytes = Vec::new();
        let read =
            |mut file: File| file.seek(SeekFrom::Start(offset)).and_then(|_| file.take(length).read_to_end(&mut bytes));
        File::open(&beside).and_then(read).map_err(Error::io(&beside))?;
        tensor.raw_data = bytes;
    }
    Ok(Constant { name: Some(tensor.name.clone()), ..constant(&tensor)? })
}

pub(super) fn constant(tensor: &Tensor) -> Result<Constant> {
    fn raw<const N: usize, T>(tensor: &Tensor, number: impl Fn([u8; N]) -> T) -> impl Iterator<Item = T> {
        tensor.raw_data.as_chunks().0.iter().copied().map(number)
    }

    let words = || tensor.int32_data.iter().copied();
    let halves = || raw(tensor, u16::from_le_bytes).chain(words().map(|word| word as u16));
    let whole = |numbers: &mut dyn Iterator<Item = i64>| {
        Values::Whole(numbers.take(Constant::MOST_VALUES + 1).map(Extent::Fixed).collect())
    };
    let values = match tensor.data_type {
        1 => Values::Floats(raw(tensor, f32::from_le_bytes).chain(tensor.float_data.iter().copied()).collect()),
        10 => Values::Floats(halves().map(|bits| f16::from_bits(bits).to_f32()).collect()),
        16 => Values::Floats(halves().map(|bits| bf16::from_bits(bits).to_f32()).collect()),
        11 => Values::Floats(
            raw(tensor, f64::from_le_bytes).chain(tensor.double_data.iter().copied()).map(|it| it as f32).collect(),
        ),
        6 => whole(&mut raw(tensor, i32::from_le_bytes).chain(words()).map(i64::from)),
        7 => whole(&mut raw(tensor, i64::from_le_bytes).chain(tensor.int64_data.iter().copied())),
        9 => whole(&mut raw(tensor, u8::from_le_bytes).map(i64::from).chain(words().map(i64::from))),
        other => {
            return Err(refused(format!(
                "the tensor {:?} has the data type {other}, which is not supported",
                tensor.name
            )));
        }
    };
    if matches!(&values, Values::Whole(values) if values.len() > Constant::MOST_VALUES) {
        let (name, limit) = (&tensor.name, Constant::MOST_VALUES);
        return Err(refused(format!("the tensor {name:?} has more than the limit of {limit} whole numbers")));
    }
    let dims = tensor.dims.iter().map(|&dim| usize::try_from(dim).unwrap_or(usize::MAX)).collect();
    Constant::new(dims, values).map_err(|_| refused(format!("the tensor {:?} is damaged or cut short", tensor.name)))
}
