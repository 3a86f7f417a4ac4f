//! Imports point one way, in the order of the table in the architecture page.

use std::fs;
use std::path::Path;

/// All code below `folder`, without comments.
fn code(folder: &Path) -> String {
    let file =
        |path: &Path| fs::read_to_string(path).unwrap().lines().filter(|line| !line.trim().starts_with("//")).collect();
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { code(&path) } else { file(&path) }).collect()
}

#[test]
fn a_module_uses_only_those_before_it() {
    let rows = include_str!("../../docs/architecture.md").lines().filter_map(|line| line.strip_prefix("| `src/"));
    let modules = Vec::from_iter(rows.filter_map(|row| row.split('/').next()));
    assert!(modules.len() > 10);
    for (at, module) in modules.iter().enumerate() {
        let code = code(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module));
        assert_eq!(
            modules[at + 1..].iter().find(|later| code.contains(&format!("crate::{later}::"))),
            None,
            "in {module}"
        );
    }
}
