//! A tensor in a pickle, which is a strided view of a storage.

use half::{bf16, f16};

use super::pickle::{Id, Pickle, Value};
use super::{damaged, refused};
use crate::shape::count_of;
use crate::{Array, Result};

/// No layer's weights have more axes.
const MOST_AXES: usize = 8;

pub struct View<'a> {
    name: &'a str,
    /// The name of the archive's entry that holds the values.
    pub storage: &'a str,
    /// Gives the value at an index of a storage.
    element: fn(&[u8], usize) -> Option<f32>,
    offset: usize,
    dims: Vec<usize>,
    strides: Vec<usize>,
}

impl<'a> View<'a> {
    /// `None` for a tensor of integers, and for what is no tensor.
    pub fn of(pickle: &Pickle<'a>, name: &'a str, id: Id) -> Result<Option<Self>> {
        let found = match call(pickle, id) {
            Some(("_rebuild_parameter" | "_rebuild_parameter_with_state", &[tensor, ..])) => call(pickle, tensor),
            found => found,
        };
        let unusual = || refused(format_args!("`{name:.200}` is no dense tensor of f16, bf16, f32 or f64; convert it"));
        let (storage, offset, dims, strides) = match found {
            Some(("_rebuild_tensor_v2", &[storage, offset, dims, strides, _, _])) => (storage, offset, dims, strides),
            // Newer types come with an untyped storage.
            Some(("_rebuild_tensor_v3", &[.., kind]))
                if matches!(pickle[kind], Value::Global("uint16" | "uint32" | "uint64")) =>
            {
                return Ok(None);
            }
            Some((function, _)) if function.starts_with("_rebuild") => return Err(unusual()),
            _ => return Ok(None),
        };
        let malformed = || damaged(format_args!("the tensor `{name:.200}` is malformed"));
        let (class, storage) = class_and_name(pickle, storage).ok_or_else(malformed)?;
        let element: fn(&[u8], usize) -> _ = match class {
            "HalfStorage" => |bytes, at| nth(bytes, at).map(|value| f16::from_le_bytes(value).into()),
            "BFloat16Storage" => |bytes, at| nth(bytes, at).map(|value| bf16::from_le_bytes(value).into()),
            "FloatStorage" => |bytes, at| nth(bytes, at).map(f32::from_le_bytes),
            "DoubleStorage" => |bytes, at| nth(bytes, at).map(|value| f64::from_le_bytes(value) as f32),
            "BoolStorage" | "ByteStorage" | "CharStorage" | "ShortStorage" | "IntStorage" | "LongStorage" => {
                return Ok(None);
            }
            _ => return Err(unusual()),
        };
        match (count(pickle, offset), counts(pickle, dims), counts(pickle, strides)) {
            (Some(offset), Some(dims), Some(strides)) if dims.len() == strides.len() => {
                Ok(Some(Self { name, storage, element, offset, dims, strides }))
            }
            _ => Err(malformed()),
        }
    }

    pub fn len(&self) -> usize {
        count_of(&self.dims)
    }

    pub fn array(&self, storage: &[u8]) -> Result<Array> {
        let value = |mut index: usize| {
            let mut at = self.offset;
            for (&dim, &stride) in self.dims.iter().zip(&self.strides).rev() {
                at = at.saturating_add((index % dim).saturating_mul(stride));
                index /= dim;
            }
            (self.element)(storage, at)
        };
        let values: Option<Vec<_>> = (0..self.len()).map(value).collect();
        let array = values.and_then(|values| Array::new(self.dims.clone(), values).ok());
        array.ok_or_else(|| damaged(format_args!("the tensor `{:.200}` reaches beyond its storage", self.name)))
    }
}

fn nth<const N: usize>(bytes: &[u8], index: usize) -> Option<[u8; N]> {
    bytes.as_chunks().0.get(index).copied()
}

/// A function's name, and its arguments.
fn call<'p>(pickle: &'p Pickle, id: Id) -> Option<(&'p str, &'p [Id])> {
    let Value::Call(function, arguments) = pickle[id] else { return None };
    let (Value::Global(name), Value::Tuple(arguments)) = (&pickle[function], &pickle[arguments]) else { return None };
    Some((name, arguments))
}

/// A storage's key is `("storage", class, name, device, length)`.
fn class_and_name<'a>(pickle: &Pickle<'a>, storage: Id) -> Option<(&'a str, &'a str)> {
    let Value::Persistent(key) = pickle[storage] else { return None };
    let Value::Tuple(key) = &pickle[key] else { return None };
    let (&Value::Global(class), &Value::Text(name)) = (&pickle[*key.get(1)?], &pickle[*key.get(2)?]) else {
        return None;
    };
    Some((class, name))
}

fn count(pickle: &Pickle, id: Id) -> Option<usize> {
    let Value::Integer(number) = pickle[id] else { return None };
    number.try_into().ok()
}

fn counts(pickle: &Pickle, id: Id) -> Option<Vec<usize>> {
    match &pickle[id] {
        Value::Tuple(items) if items.len() <= MOST_AXES => items.iter().map(|&item| count(pickle, item)).collect(),
        _ => None,
    }
}
