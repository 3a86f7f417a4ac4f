//! Jobs on data that is in no file, beside the same jobs on files.

use std::sync::atomic::{AtomicBool, Ordering};

use autoenc::data::{InMemory, Table};
use autoenc::run::{DataFiles, Learner, Output, SavedModel, Training};
use autoenc::{Array, Autoencoder, Error, Examples, Model, Shape};

use super::folder::{Folder, ROWS, WIDTH, plane};
use crate::device::gpu;

fn array(values: &[f32]) -> DataFiles {
    InMemory::floats(Array::new([values.len() / WIDTH, WIDTH], values.to_vec()).unwrap()).unwrap().into()
}

fn trained(folder: &Folder) -> Model {
    folder.training("m", &[]).fit(&gpu(), None, &()).unwrap().model
}

#[test]
fn an_array_trains_the_model_that_its_file_does_and_nothing_is_written() {
    let (folder, data) = (Folder::new(), array(&plane(ROWS, 1.0, 0)));
    let fitted = Training { data: Some(data.clone()), ..folder.training("m", &[]) }.fit(&gpu(), None, &()).unwrap();
    assert_eq!(folder.list("."), ["data.npy", "recipe.toml"]);
    folder.training("m", &[]).run(&gpu(), &()).unwrap();
    assert!(fitted.model.to_bytes() == folder.read("m.safetensors"));

    let model = SavedModel::new(fitted.model, &());
    model.encode(&gpu(), &folder.path("data.npy"), &Output { path: folder.path("codes.npy"), force: false }).unwrap();
    assert_eq!(model.encoded(&gpu(), &data).unwrap().into_values(), folder.rows("codes.npy", 2));
}

#[test]
fn a_table_trains_the_model_that_its_file_does() {
    let (folder, mut table) = (Folder::new(), Table::default());
    let size = |row: usize| if row == 7 { f64::NAN } else { row as f64 / 4.0 };
    let colour = |row: usize| ["red", "green", "blue"][row % 3];
    table.push_numbers("size", (0..ROWS).map(size).collect()).unwrap();
    table.push_texts("colour", (0..ROWS).map(colour)).unwrap();
    assert!(table.push_numbers("short", vec![1.0]).unwrap_err().to_string().contains("has 1 rows"));
    let lines = (0..ROWS).map(|row| format!("{},{}\n", size(row), colour(row)));
    folder.write("table.csv", format!("size,colour\n{}", String::from_iter(lines)));
    let [ours, theirs] = [InMemory::table(table).into(), DataFiles::new(folder.path("table.csv"))]
        .map(|data| Training { data: Some(data), ..folder.training("m", &[]) }.fit(&gpu(), None, &()).unwrap().model);
    assert!(ours.weights() == theirs.weights());
}

#[test]
fn an_array_whose_bytes_do_not_match_its_shape_is_refused() {
    for (kind, dims) in [("<f4", [2, 3]), ("<f8", [usize::MAX, 2]), ("<c8", [1, 1])] {
        assert!(InMemory::array(kind, &dims, [0; 8]).is_err(), "{kind} {dims:?}");
    }
}

#[test]
fn a_learner_lowers_its_loss_and_is_unchanged_by_bad_data() {
    let (folder, data) = (Folder::new(), array(&plane(ROWS, 1.0, 0)));
    let mut learner = Learner::new(&folder.training("m", &[]), &gpu(), None, &()).unwrap();
    let losses = Vec::from_iter((0..10).map(|_| learner.learn(&gpu(), &data, &()).unwrap()));
    assert!(losses[9] < losses[0] / 2.0, "{losses:?}");
    let before = learner.model.to_bytes();
    assert!(learner.learn(&gpu(), &array(&[f32::NAN; WIDTH]), &()).is_err());
    assert!(learner.model.to_bytes() == before);
    assert_eq!(learner.state.map(|state| state.steps), Some(40));
}

#[test]
fn calls_of_one_size_reuse_their_buffers_and_each_gets_its_own_result() {
    let (model, gpu) = (trained(&Folder::new()), autoenc::Gpu::new().unwrap());
    let rows = |seed| Examples::from_floats(Shape::Features(WIDTH), plane(5, 1.0, seed)).unwrap();
    let network = Autoencoder::new(&gpu, &model).unwrap();
    let weights = gpu.allocated_bytes();
    network.encode(&rows(0)).unwrap();
    let held = gpu.allocated_bytes();
    for seed in 1..4 {
        let fresh = Autoencoder::new(&gpu, &model).unwrap().encode(&rows(seed)).unwrap();
        assert_eq!(network.encode(&rows(seed)).unwrap(), fresh);
    }
    assert!(held > weights && gpu.allocated_bytes() == held);
}

#[test]
fn an_interrupted_call_leaves_the_model_usable() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let (model, data) = (SavedModel::new(trained(&Folder::new()), &()), array(&plane(ROWS, 1.0, 0)));
    let gpu = gpu().interruptible(|| STOP.load(Ordering::Relaxed));
    let before = model.encoded(&gpu, &data).unwrap();
    STOP.store(true, Ordering::Relaxed);
    assert!(matches!(model.encoded(&gpu, &data), Err(Error::Interrupted)));
    STOP.store(false, Ordering::Relaxed);
    assert_eq!(model.encoded(&gpu, &data).unwrap(), before);
}
