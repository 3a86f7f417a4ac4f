//! The safetensors container that models, checkpoints and indexes share: named tensors, metadata, a kind and a version.

use std::collections::BTreeMap;

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::json;

use super::checksum::{self, Stored, checksum};
use crate::{Array, Error, Result, Weights};

/// The newest format that this release reads, and the one that it writes.
const FORMAT_VERSION: u32 = 2;
/// The longest header accepted. A large table's categories are the most that one holds.
pub(crate) const HEADER_BYTES: usize = 64 << 20;
/// The header's length comes first, in this many bytes.
const LENGTH_BYTES: usize = 8;

/// The contents of a file.
pub(crate) struct Container {
    pub metadata: BTreeMap<String, String>,
    pub tensors: Weights,
    /// Tensors of bytes.
    pub blobs: BTreeMap<String, Vec<u8>>,
}

impl Container {
    /// The bytes of a file of this `kind`, which depend on the arguments alone.
    pub fn write<'a>(
        kind: &str,
        mut metadata: BTreeMap<String, String>,
        tensors: impl IntoIterator<Item = (&'a String, &'a Array)>,
        blobs: &[(&str, &[u8])],
    ) -> Vec<u8> {
        metadata.insert("kind".into(), kind.into());
        metadata.insert("format_version".into(), FORMAT_VERSION.to_string());
        let arrays: BTreeMap<_, _> = tensors.into_iter().collect();
        let lengths = Vec::from_iter(blobs.iter().map(|(_, blob)| [blob.len()]));
        let floats =
            arrays.iter().map(|(name, array)| (name.as_str(), "F32", array.dims(), size_of_val(array.values())));
        let others = blobs.iter().zip(&lengths).map(|(&(name, blob), shape)| (name, "U8", &shape[..], blob.len()));
        let mut end = 0;
        let layout = Vec::from_iter(floats.chain(others).map(|(name, dtype, shape, length)| {
            end += length;
            (name, dtype, shape, [end - length, end])
        }));
        // The safetensors crate writes metadata in hash order, so equal models would give different files.
        let header = |sum: String| {
            let mut header = json!({ "__metadata__": metadata });
            header["__metadata__"][checksum::KEY] = sum.into();
            for (name, dtype, shape, offsets) in &layout {
                header[name] = json!({ "data_offsets": offsets, "dtype": dtype, "shape": shape });
            }
            let mut header = header.to_string().into_bytes();
            header.resize(header.len().next_multiple_of(LENGTH_BYTES), b' ');
            [&(header.len() as u64).to_le_bytes()[..], &header].concat()
        };

        // All checksums are equally long, so the true one can take this one's place once the data is there.
        let mut bytes = header(checksum(&BTreeMap::new(), Vec::new()));
        let start = bytes.len();
        bytes.reserve_exact(end);
        bytes.extend(arrays.values().flat_map(|array| array.values()).flat_map(|value| value.to_le_bytes()));
        blobs.iter().for_each(|(_, blob)| bytes.extend_from_slice(blob));
        let stored = layout.iter().map(|&(name, dtype, shape, [from, to])| Stored {
            name: name.into(),
            dtype: dtype.into(),
            shape,
            bytes: &bytes[start + from..start + to],
        });
        let header = header(checksum(&metadata, stored.collect()));
        bytes[..start].copy_from_slice(&header);
        bytes
    }

    /// Reads a file that must be of this `kind` or one of its `stand_ins`, and in a format that this release knows.
    pub fn read(bytes: &[u8], kind: &str, stand_ins: &[&str]) -> Result<Self> {
        let (header, data) = split(bytes)?;
        let metadata = metadata(&header);
        let (Some(version), Some(found)) = (metadata.get("format_version"), metadata.get("kind")) else {
            return Err(Error::Model(format!(
                "this is a safetensors file, but no autoenc {kind}: its metadata has no recipe or format version. \
                 Bare weights need a recipe: import them with it, or start a training run from them"
            )));
        };
        check_version(version)?;
        verify(&metadata, &header, data)?;
        if found != kind && !stand_ins.contains(&found.as_str()) {
            let article = if kind.starts_with('i') { "an" } else { "a" };
            return Err(Error::Model(format!("this file's kind is \"{found}\", but {article} {kind} is needed")));
        }
        let (blobs, numbers): (Vec<_>, _) = header.tensors().into_iter().partition(|(_, info)| info.dtype == Dtype::U8);
        let blob = |(name, info): (String, &TensorInfo)| Ok((name.clone(), place(&name, info, data)?.to_vec()));
        Ok(Self {
            tensors: tensors(numbers, data)?,
            blobs: blobs.into_iter().map(blob).collect::<Result<_>>()?,
            metadata,
        })
    }

    /// Reads the tensors of any safetensors file, ours or not.
    pub fn read_tensors(bytes: &[u8]) -> Result<Weights> {
        let (header, data) = split(bytes)?;
        let metadata = metadata(&header);
        if let (Some(version), true) = (metadata.get("format_version"), metadata.contains_key("recipe")) {
            check_version(version)?;
            verify(&metadata, &header, data)?;
        }
        tensors(header.tensors().into_iter().collect(), data)
    }

    /// A piece of metadata that must be there.
    pub fn text(&self, key: &str) -> Result<&str> {
        let text = self.metadata.get(key).map(String::as_str);
        text.ok_or_else(|| Error::Model(format!("the file is damaged: its metadata has no `{key}`")))
    }
}

/// Passes the bytes at `path` to `parse`, and names the file in any error.
#[cfg(feature = "files")]
pub(crate) fn load<T>(path: &std::path::Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    use std::io::Read;

    let named = |error: Error| Error::Model(format!("{}: {error}", path.display()));
    let mut file = std::fs::File::open(path).map_err(Error::io(path))?;
    let mut bytes = Vec::new();
    // A data set given in a model's place may be huge, so its first bytes decide whether the rest is read.
    file.by_ref().take(LENGTH_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::io(path))?;
    header_length(&bytes).map_err(named)?;
    // The file's bytes, and the tensors that are made of them.
    let size = file.metadata().map_err(Error::io(path))?.len();
    crate::memory::check(&format!("reading {}", path.display()), size.saturating_mul(2))?;
    file.read_to_end(&mut bytes).map_err(Error::io(path))?;
    parse(&bytes).map_err(named)
}

/// The `kind` that the file at `path` states, unless it is none of ours.
#[cfg(feature = "report")]
pub(crate) fn kind_of(path: &std::path::Path) -> Result<Option<String>> {
    use std::io::Read;

    let (mut file, mut bytes) = (std::fs::File::open(path).map_err(Error::io(path))?, Vec::new());
    file.by_ref().take(LENGTH_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::io(path))?;
    file.take(header_length(&bytes).unwrap_or(1).saturating_sub(1) as u64)
        .read_to_end(&mut bytes)
        .map_err(Error::io(path))?;
    let header = bytes.get(LENGTH_BYTES..).and_then(|header| serde_json::from_slice(header).ok());
    Ok(header
        .map(|header| metadata(&header))
        .filter(|it| it.contains_key("format_version"))
        .and_then(|mut it| it.remove("kind")))
}

fn header_length(bytes: &[u8]) -> Result<usize> {
    let fault = match bytes.split_first_chunk::<LENGTH_BYTES>() {
        Some((length, [b'{', ..])) => match usize::try_from(u64::from_le_bytes(*length)) {
            Ok(length) if length <= HEADER_BYTES => return Ok(length),
            _ => format!("this is no safetensors file, or its header is over the limit of {HEADER_BYTES} bytes"),
        },
        _ if bytes.is_empty() => "the file is empty".into(),
        _ if bytes.len() <= LENGTH_BYTES => format!("the file is truncated: it has only {} bytes", bytes.len()),
        _ if bytes.starts_with(b"PK") => "this is a zip archive, as `torch.save` and Keras write, and no model file; \
                                          `import` reads PyTorch's weights, beside a recipe"
            .into(),
        _ => "this is no safetensors file".into(),
    };
    Err(Error::Model(fault))
}

/// The header, and the data, which is checked to be as long as the header says.
fn split(bytes: &[u8]) -> Result<(Metadata, &[u8])> {
    let length = header_length(bytes)?;
    let Some((header, data)) = bytes[LENGTH_BYTES..].split_at_checked(length) else {
        return Err(Error::Model(format!(
            "the file is truncated: it ends within its header, after {} bytes",
            bytes.len()
        )));
    };
    let header: Metadata = serde_json::from_slice(header)
        .map_err(|error| Error::Model(format!("the file's safetensors header is damaged: {error}")))?;
    let (has, needs) = (data.len(), header.data_len());
    if has != needs {
        let state = if has < needs { "truncated" } else { "damaged" };
        return Err(Error::Model(format!("the file is {state}: its tensors take {needs} bytes, but it holds {has}")));
    }
    Ok((header, data))
}

fn metadata(header: &Metadata) -> BTreeMap<String, String> {
    header.metadata().iter().flatten().map(|(key, text)| (key.clone(), text.clone())).collect()
}

fn verify(metadata: &BTreeMap<String, String>, header: &Metadata, data: &[u8]) -> Result<()> {
    let mut stored = Vec::new();
    for (name, info) in header.tensors() {
        let bytes = place(&name, info, data)?;
        stored.push(Stored { name, dtype: info.dtype.to_string(), shape: &info.shape, bytes });
    }
    checksum::verify(metadata, stored)
}

fn check_version(version: &str) -> Result<()> {
    match version.parse::<u32>() {
        Ok(1..=FORMAT_VERSION) => Ok(()),
        Ok(newer @ 1..) => Err(Error::Model(format!(
            "the file has format version {newer}, but this release reads up to version {FORMAT_VERSION}; update autoenc"
        ))),
        _ => Err(Error::Model(format!("the file is damaged: its format version is {version:?}"))),
    }
}

fn tensors(mut infos: Vec<(String, &TensorInfo)>, data: &[u8]) -> Result<Weights> {
    infos.sort_by(|a, b| a.0.cmp(&b.0));
    let wanted = infos.into_iter().filter(|(name, _)| !super::is_batch_counter(name));
    wanted.map(|(name, info)| tensor(&name, info, data).map(|array| (name, array))).collect()
}

fn tensor(name: &str, info: &TensorInfo, data: &[u8]) -> Result<Array> {
    fn decode<const N: usize>(bytes: &[u8], number: impl Fn([u8; N]) -> f32) -> Vec<f32> {
        bytes.as_chunks().0.iter().copied().map(number).collect()
    }

    let bytes = place(name, info, data)?;
    let values = match info.dtype {
        Dtype::F32 => decode(bytes, f32::from_le_bytes),
        Dtype::F64 => decode(bytes, |bytes| f64::from_le_bytes(bytes) as f32),
        Dtype::F16 => decode(bytes, |bytes| f16::from_le_bytes(bytes).to_f32()),
        Dtype::BF16 => decode(bytes, |bytes| bf16::from_le_bytes(bytes).to_f32()),
        other => return Err(Error::Model(format!("the tensor `{name}` holds {other}, not F32, F16, BF16 or F64"))),
    };
    Array::new(info.shape.clone(), values).map_err(|_| misplaced(name))
}

fn place<'a>(name: &str, info: &TensorInfo, data: &'a [u8]) -> Result<&'a [u8]> {
    data.get(info.data_offsets.0..info.data_offsets.1).ok_or_else(|| misplaced(name))
}

fn misplaced(name: &str) -> Error {
    Error::Model(format!("the file is damaged: the tensor `{name}` does not fit its place"))
}
