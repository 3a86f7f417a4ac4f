//! Models of other programs. `tests/imports/` compares their results with those programs' own.

mod diffusers;
pub mod oidn;
mod onnx;

use autoenc::{Model, Random};

use crate::allocation::largest_allocation;
use crate::run::folder::Folder;

/// Imports `file` cut short and with bytes changed. None may panic or allocate much, and what is accepted must save.
fn check_damage(name: &str, file: &[u8], worth_changing: std::ops::Range<usize>) {
    let (folder, mut random, mut refused) = (Folder::new(), Random::new(3, 0), 0);
    for case in 0..1500 {
        let mut bytes = file.to_vec();
        for _ in 0..1 + random.below(3) {
            let at = worth_changing.start + random.below(worth_changing.len());
            bytes[at] = [0, 1, 0x7f, 0xff, bytes[at].wrapping_add(1), random.bits() as u8][random.below(6)];
        }
        bytes.truncate(if case % 10 == 0 { random.below(file.len()) } else { file.len() });
        folder.write(name, bytes);
        let (imported, largest) = largest_allocation(|| Model::import(folder.path(name)));
        assert!(largest < 8 << 20, "case {case} allocated {largest} bytes");
        match imported {
            Ok(model) => assert_eq!(Model::from_bytes(&model.to_bytes()).unwrap(), model, "case {case}"),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 500, "only {refused} were refused");
}
