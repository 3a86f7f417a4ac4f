//! The weights in a file of `torch.save`: a zip archive with one pickle, and the bytes of each tensor's storage.

mod pickle;
mod tensor;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Display;
use std::io::{Cursor, Read};

use pickle::{Id, Pickle, Value};
use tensor::View;
use zip::ZipArchive;

use crate::{Error, Result, Weights};

/// Where training checkpoints keep their state dict, the likeliest first.
const NESTS: [&str; 3] = ["state_dict", "model_state_dict", "model"];
/// The most bytes that reading may make of each byte of the file. Shared weights and f16 make several.
const GROWTH: usize = 32;
/// So many more are allowed for any file.
const SPARE_BYTES: usize = 1 << 20;
const SAVE_STATE_DICT: &str = "save them with `torch.save(model.state_dict(), path)`";

/// The floating-point tensors of a state dict, which may be part of a training checkpoint. No code in the file runs.
pub(super) fn read(bytes: &[u8]) -> Result<Weights> {
    if bytes.starts_with(&[pickle::PROTOCOL]) {
        return Err(refused("it is a bare pickle, as PyTorch wrote before 1.6; load it in PyTorch, and save it again"));
    }
    let mut archive = Archive::open(bytes)?;
    let program = archive.unpack("data.pkl")?;
    // Its values take far more room than its bytes.
    archive.spend(program.len().saturating_mul(GROWTH / 2))?;
    let pickle = Pickle::read(&program)?;
    let (mut weights, mut storages) = (Weights::new(), HashMap::new());
    for &(key, value) in state_dict(&pickle)? {
        let Value::Text(name) = pickle[key] else { continue };
        let Some(view) = View::of(&pickle, name, value)? else { continue };
        archive.spend(view.len().saturating_mul(size_of::<f32>()).saturating_add(name.len() + view.storage.len()))?;
        let storage = match storages.entry(view.storage) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(archive.unpack(&format!("data/{}", view.storage))?),
        };
        weights.insert(name.into(), view.array(storage)?);
    }
    if weights.is_empty() {
        let nests = NESTS.join("`, `");
        return Err(refused(format_args!("it has no weights at its top or under `{nests}`; {SAVE_STATE_DICT}")));
    }
    Ok(weights)
}

fn state_dict<'p>(pickle: &'p Pickle) -> Result<&'p [(Id, Id)]> {
    let entries = |id: Id| match &pickle[id] {
        Value::Dict(entries) => Ok(entries.as_slice()),
        Value::Instance => {
            Err(refused(format_args!("it holds a whole model, and not just its weights; {SAVE_STATE_DICT}")))
        }
        _ => Ok(&[][..]),
    };
    let top = entries(pickle.root)?;
    let under = |nest| top.iter().find(|&&(key, _)| matches!(pickle[key], Value::Text(name) if name == nest));
    for &(_, value) in NESTS.into_iter().filter_map(under) {
        if let nested @ [_, ..] = entries(value)? {
            return Ok(nested);
        }
    }
    Ok(top)
}

struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// The one folder that all entries lie in, with its slash.
    folder: String,
    /// How many more bytes may be made from it.
    allowance: usize,
}

impl<'a> Archive<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let names = zip.file_names().filter_map(|name| Some(name.ok()?.strip_suffix("/data.pkl")?.to_owned() + "/"));
        let folder = names.min_by_key(String::len).ok_or_else(|| damaged("it has no `data.pkl`"))?;
        let has_byte_order = zip.index_for_name(&format!("{folder}byteorder")).is_some();
        let mut archive =
            Self { zip, folder, allowance: bytes.len().saturating_mul(GROWTH).saturating_add(SPARE_BYTES) };
        if has_byte_order && archive.unpack("byteorder")? != b"little" {
            return Err(refused("it is big-endian; load it in PyTorch on this machine, and save it again"));
        }
        Ok(archive)
    }

    /// The size that an entry states may be false, so memory is taken only as its bytes arrive.
    fn unpack(&mut self, name: &str) -> Result<Vec<u8>> {
        let entry = self.zip.by_name(&format!("{}{name}", self.folder)).map_err(damaged)?;
        let mut bytes = Vec::new();
        entry.take((self.allowance as u64).saturating_add(1)).read_to_end(&mut bytes).map_err(damaged)?;
        self.spend(bytes.len())?;
        Ok(bytes)
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        let too_large = || damaged(format_args!("its contents are over {GROWTH} times its size"));
        self.allowance = self.allowance.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }
}

fn refused(reason: impl Display) -> Error {
    Error::Model(format!("this PyTorch file cannot be read: {reason}"))
}

fn damaged(cause: impl Display) -> Error {
    Error::Model(format!("this is no PyTorch file, or a damaged one: {cause}"))
}
