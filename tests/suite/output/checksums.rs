//! Damage to a model, a checkpoint or an index is refused.

use autoenc::Shape;
use autoenc::model::Model;
use safetensors::SafeTensors;

use super::{TRAIN, untrained, with_models};
use crate::data::files::assert_refused;

#[test]
fn a_zeroed_block_is_refused_in_every_kind_of_file() {
    let folder = with_models();
    folder.succeeds(&format!("{TRAIN} --no-reports --out a"));
    folder.succeeds("index m t.csv --out i");
    for name in ["m", "a.checkpoint", "i"] {
        let mut bytes = folder.read(name);
        let data = 8 + SafeTensors::read_metadata(&bytes).unwrap().0;
        bytes[data + 24..][..16].fill(0);
        folder.write(name, bytes);
    }
    for line in [
        "evaluate m t.csv",
        "train --init m --data t.csv",
        "evaluate a.checkpoint data.npy",
        &format!("{TRAIN} --out a --resume"),
        &format!("{TRAIN} --init a.checkpoint"),
        "search i t.csv",
    ] {
        folder.fails(line, 1, &["damaged", "checksum"]);
    }
}

#[test]
fn no_flipped_bit_gives_another_model() {
    let model = untrained(Shape::Features(3));
    let bytes = model.to_bytes();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 7);
        assert!(Model::from_bytes(&damaged).ok().is_none_or(|found| found == model), "byte {at}");
    }
}

#[test]
fn a_file_that_another_program_rewrites_opens_unless_it_changed_under_its_old_checksum() {
    let model = untrained(Shape::Features(3));
    let bytes = model.to_bytes();
    let mut metadata = SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap();
    let saved = |tensors: &[u8], metadata: &_| {
        safetensors::serialize(SafeTensors::deserialize(tensors).unwrap().tensors(), Some(Clone::clone(metadata)))
    };
    assert_eq!(Model::from_bytes(&saved(&bytes, &metadata).unwrap()).unwrap(), model);

    let mut weights = model.weights().clone();
    weights.get_mut("encoder.0.weight").unwrap().values_mut()[0] = 7.0;
    let edited = model.with_weights(weights).unwrap();
    let stale = saved(&edited.to_bytes(), &metadata).unwrap();
    assert_refused(Model::from_bytes(&stale), &["on purpose", "without `checksum`"]);
    metadata.remove("checksum");
    assert_eq!(Model::from_bytes(&saved(&stale, &metadata).unwrap()).unwrap(), edited);
}

/// Files in use carry this checksum, so its definition must never change.
#[test]
fn the_checksum_is_the_one_that_the_manual_defines() {
    let bytes = untrained(Shape::Features(3)).to_bytes();
    let mut metadata = SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap();
    let stated = metadata.remove("checksum").unwrap();
    let (mut texts, mut tensors) = (Vec::from_iter(metadata), SafeTensors::deserialize(&bytes).unwrap().tensors());
    texts.sort();
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    let texts = texts.into_iter().flat_map(|(key, text)| [key, text].map(String::into_bytes));
    let tensors = tensors.into_iter().flat_map(|(name, view)| {
        let shape = view.shape().iter().flat_map(|&extent| (extent as u64).to_le_bytes()).collect();
        [name.into_bytes(), b"F32".into(), shape, view.data().into()]
    });
    let pieces = texts.chain(tensors).flat_map(|piece| [(piece.len() as u64).to_le_bytes().into(), piece].concat());
    assert_eq!(stated, format!("{:08x}", crc32fast::hash(&Vec::from_iter(pieces))));
}
