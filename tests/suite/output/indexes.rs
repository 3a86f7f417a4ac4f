//! The paths in an index, and two jobs that add to one.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use autoenc::apply::Index;
use autoenc::run::{DataFiles, Event, Monitor, Output, SavedModel};
use serde_json::Value;

use super::{TABLE, with_models};
use crate::data::files::assert_refused;
use crate::device::gpu;
use crate::run::folder::{Folder, ROWS};

fn stored_sources(folder: &Folder, name: &str) -> Vec<String> {
    let index = Index::from_bytes(&folder.read(name)).unwrap();
    index.parts().map(|(_, entries)| entries.source.as_ref().unwrap().to_str().unwrap().into()).collect()
}

fn skipped_baselines(folder: &Folder, index: &str) -> Value {
    folder.json(&format!("search {index} t.csv --evaluate"))["skipped"].take()
}

#[test]
fn an_index_holds_relative_paths_and_moves_with_its_data() {
    let folder = with_models();
    fs::create_dir_all(folder.path("home/data")).unwrap();
    folder.write("home/data/t.csv", TABLE);
    let mut index = folder.command("index m --out home/indexes/i");
    assert!(index.arg(folder.path("home/data/t.csv")).output().unwrap().status.success());
    assert_eq!(stored_sources(&folder, "home/indexes/i"), ["../data/t.csv"]);

    fs::rename(folder.path("home"), folder.path("moved")).unwrap();
    assert_eq!(skipped_baselines(&folder, "moved/indexes/i"), Value::Array(vec![]));
    assert_eq!(folder.json("index m moved/data/t.csv --out moved/indexes/i --add")["replaced"], 4);
    folder.fails("search moved/indexes/i t.csv --out moved/data/t.csv --force", 1, &["one of the inputs"]);

    Index::load(folder.path("moved/indexes/i")).unwrap().save(folder.path("copy")).unwrap();
    assert_eq!(stored_sources(&folder, "copy"), ["moved/data/t.csv"]);
}

#[test]
fn an_index_with_full_paths_is_still_searched_and_added_to() {
    let folder = with_models();
    folder.succeeds("index m t.csv --out i");
    fs::create_dir(folder.path("old")).unwrap();
    folder.write("old/i", Index::load(folder.path("i")).unwrap().to_bytes().unwrap());
    assert!(std::path::Path::new(&stored_sources(&folder, "old/i")[0]).is_absolute());
    assert_eq!(skipped_baselines(&folder, "old/i"), Value::Array(vec![]));
    assert_eq!(folder.json("index m t.csv --out old/i --add")["replaced"], 4);
    assert_eq!(stored_sources(&folder, "old/i"), ["../t.csv"]);
}

#[test]
fn an_index_without_a_checksum_is_added_to() {
    let (folder, old) = (Folder::new(), include_bytes!("../../fixtures/index-v1.safetensors"));
    folder.write("i", old);
    folder.write("m", safetensors::SafeTensors::deserialize(old).unwrap().tensor("model").unwrap().data());
    folder.write("more.txt", "butter and flour\n");
    assert_eq!(folder.json("index m more.txt --out i --add")["rows"], 3);
    assert_eq!(folder.json("search i --text keel")["results"][0][0]["name"], "b");
}

#[test]
fn of_two_additions_at_once_both_are_kept_or_one_is_refused() {
    /// Adds its own rows at one of the moments when the job asks whether to stop.
    struct Rival<'a> {
        folder: &'a Folder,
        moment: usize,
        asked: AtomicUsize,
        added: AtomicUsize,
    }
    impl Monitor for Rival<'_> {
        fn event(&self, _: Event) {}

        fn wants_stop(&self) -> bool {
            if self.asked.fetch_add(1, Ordering::Relaxed) == self.moment {
                match add(self.folder, "t.csv", &()) {
                    Ok(rows) => self.added.store(rows, Ordering::Relaxed),
                    refused => assert_refused(refused, &["another run is writing"]),
                }
            }
            false
        }
    }
    fn add(folder: &Folder, data: &str, monitor: &dyn Monitor) -> autoenc::Result<usize> {
        let (files, out) = (DataFiles::new(folder.path(data)), Output { path: folder.path("i"), force: false });
        Ok(SavedModel::load(folder.path("m"), monitor)?.index(&gpu(), &files, None, true, &out)?.examples)
    }

    let outcomes = [0, 1].map(|moment| {
        let folder = with_models();
        let rival = Rival { folder: &folder, moment, asked: 0.into(), added: 0.into() };
        add(&folder, "data.npy", &rival).unwrap();
        assert!(rival.asked.into_inner() > moment);
        (rival.added.into_inner(), Index::load(folder.path("i")).unwrap().len())
    });
    assert_eq!(outcomes, [(4, ROWS + 4), (0, ROWS)]);
}
