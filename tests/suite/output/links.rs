//! Links are followed, and modes are kept.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use autoenc::Shape;
use autoenc::model::Model;

use super::{TRAIN, assert_keeps, hidden, untrained, with_models};
use crate::run::folder::Folder;

/// Makes `name` a link to a file of mode 600 in the folder `private`, and gives that file's path.
fn link_to_private(folder: &Folder, name: &str) -> String {
    let target = format!("private/{}", name.replace('/', "-"));
    fs::create_dir_all(folder.path("private")).unwrap();
    folder.write(&target, "old");
    fs::set_permissions(folder.path(&target), Permissions::from_mode(0o600)).unwrap();
    symlink(folder.path(&target), folder.path(name)).unwrap();
    target
}

fn mode(folder: &Folder, name: &str) -> u32 {
    folder.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn the_target_of_a_link_is_written_and_keeps_its_mode() {
    let folder = with_models();
    fs::create_dir_all(folder.path("out/dark")).unwrap();
    for (line, names) in [
        ("encode m t.csv --out codes.csv", &["codes.csv"][..]),
        ("index m t.csv --out i", &["i"]),
        ("reconstruct p photos --out out", &["out/dark/10.png"]),
        (&format!("{TRAIN} --out a"), &["a", "a.checkpoint", "a.metrics.csv", "a.loss.png"]),
    ] {
        let targets = Vec::from_iter(names.iter().map(|name| link_to_private(&folder, name)));
        assert_keeps(&folder, &targets[0], line, "already exists");
        folder.succeeds(&format!("{line} --force"));
        for (name, target) in names.iter().zip(targets) {
            assert!(folder.path(name).is_symlink() && folder.read(&target) != b"old", "{name}");
            assert_eq!(mode(&folder, &target), 0o600, "{name}");
        }
    }
    fs::set_permissions(folder.path("out/dark/20.png"), Permissions::from_mode(0o640)).unwrap();
    folder.succeeds("reconstruct p photos --out out --force");
    assert_eq!(mode(&folder, "out/dark/20.png"), 0o640);

    let (target, model) = (link_to_private(&folder, "saved"), untrained(Shape::Features(3)));
    model.save(folder.path("saved")).unwrap();
    assert_eq!((Model::load(folder.path(&target)).unwrap(), mode(&folder, &target)), (model, 0o600));
    assert_eq!([".", "private", "out"].map(|name| hidden(&folder, name)).concat(), [""; 0]);
}

#[test]
fn a_link_to_nothing_gets_its_target_and_a_circle_is_refused() {
    let folder = with_models();
    symlink("later/codes.npy", folder.path("codes.npy")).unwrap();
    folder.succeeds("encode m t.csv --out codes.npy");
    assert!(folder.path("codes.npy").is_symlink());
    assert_eq!(folder.rows("later/codes.npy", 2).len(), 8);

    symlink("new/../circle.npy", folder.path("circle.npy")).unwrap();
    folder.fails("encode m t.csv --out circle.npy --force", 1, &["circle.npy", "symbolic links"]);
}

#[test]
fn an_input_is_kept_under_each_of_its_names() {
    let folder = with_models();
    symlink("t.csv", folder.path("soft.csv")).unwrap();
    symlink("new/../t.csv", folder.path("winding.csv")).unwrap();
    fs::hard_link(folder.path("t.csv"), folder.path("hard.csv")).unwrap();
    for name in ["soft.csv", "winding.csv", "hard.csv"] {
        assert_keeps(&folder, "t.csv", &format!("encode m t.csv --out {name} --force"), "one of the inputs");
    }
    assert_keeps(&folder, "t.csv", "encode m soft.csv --out t.csv --force", "one of the inputs");

    fs::create_dir(folder.path("chosen")).unwrap();
    symlink("../photos/dark/10.png", folder.path("chosen/10.png")).unwrap();
    symlink("../photos/light", folder.path("chosen/more")).unwrap();
    for (name, line) in [
        ("photos/dark/10.png", "reconstruct p chosen --out photos/dark"),
        ("photos/light/200.png", "score p chosen --sheet photos/light/200.png"),
    ] {
        assert_keeps(&folder, name, &format!("{line} --force"), "one of the inputs");
    }
}
