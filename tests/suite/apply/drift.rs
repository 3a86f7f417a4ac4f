//! Following a stream.

use serde_json::{Value, json};

use super::numbers;
use crate::run::folder::{Folder, assert_has, plane};

/// Rows in a plane with a little noise; `turned` ones lie in another plane.
fn rows(count: usize, turned: bool, seed: u64) -> Vec<f32> {
    let (mut values, mut random) = (plane(count, 0.0, seed), autoenc::Random::new(seed, 1));
    values.chunks_mut(6).filter(|_| turned).for_each(|row| row.rotate_left(2));
    values.iter().map(|value| value + 0.1 * random.normal()).collect()
}

fn shifts(found: &Value) -> Vec<(u64, &str)> {
    let windows = found["windows"].as_array().unwrap().iter();
    windows.filter_map(|window| Some((window["rows"]["start"].as_u64()?, window["shift"].as_str()?))).collect()
}

#[test]
fn a_stream_is_learnt_and_its_changes_are_reported() {
    let folder = Folder::new();
    folder.write(
        "recipe.toml",
        "model.encoder = [{ type = 'dense', units = 2 }]\n[train]\nlearning_rate = 0.03\nbatch_size = 10",
    );
    folder.write_rows("old.npy", &rows(400, false, 0));
    folder.write_rows("stream.npy", &[rows(200, false, 1), rows(400, true, 2)].concat());
    folder.write_rows("same.npy", &rows(130, true, 3));
    folder.write_rows("back.npy", &rows(50, false, 4));
    folder.succeeds("train recipe.toml --data old.npy --out a.safetensors --no-reports");

    let found = folder.json("stream a.safetensors stream.npy --window 50 --out b.safetensors");
    assert_eq!(shifts(&found), [(200, "rose")]);
    let [learning, unchanged] = ["error", "error_without_learning"].map(|key| numbers(&found["windows"], key));
    // A window is measured before it is learnt.
    assert!(learning[0] == unchanged[0] && learning[4] > 10.0 * learning[3], "{learning:?}");
    assert!(learning[11] < 0.1 * unchanged[11], "{learning:?} {unchanged:?}");
    assert_has(&folder.text("b.drift.csv"), &["\"first_row\",", "\n200,50,", "\"rose\""]);

    // The next file goes on from the last one's level.
    let found = folder.json("stream b.safetensors same.npy --window 50 --out c.safetensors");
    assert_eq!((shifts(&found), &found["windows"][1]["rows"]), (vec![], &json!({ "start": 50, "end": 130 })));
    assert_eq!(shifts(&folder.json("stream c.safetensors back.npy --out d.safetensors")), [(0, "rose")]);

    let again = "stream a.safetensors same.npy";
    folder.fails(&format!("{again} --out a.safetensors --force"), 1, &["one of the inputs"]);
    folder.fails(&format!("{again} --out b.safetensors"), 1, &["already exists"]);
    folder.write("e.checkpoint", "an interrupted run");
    folder.fails(&format!("{again} --out e.safetensors"), 1, &["e.checkpoint already exists"]);
    folder.fails(&format!("{again} --window 4"), 1, &["at least 16"]);
    folder.fails(&format!("{again} --set l1=1"), 1, &["train.l1", "cannot change"]);
}
