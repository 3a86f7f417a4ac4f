//! What a command may write, and what it must keep.

#[cfg(unix)]
mod breaks;
mod checksums;
mod indexes;
#[cfg(unix)]
mod links;
mod messages;
mod replacing;
mod stand_ins;

use std::fs;

use autoenc::Shape;
use autoenc::data::{DataKind, Preprocessing, Transform};
use autoenc::model::Model;
use autoenc::recipe::{Layer, Recipe};
use image::{GrayImage, Luma};

use crate::run::folder::{Folder, WIDTH};

const TABLE: &str = "label,a,b,c,d,e,f\nx,1,0,0,0,0,0\ny,0,1,0,0,0,0\nx,2,0,0,0,0,1\ny,0,2,0,0,1,0\n";
const TRAIN: &str = "train recipe.toml --data data.npy --set epochs=2";

fn untrained(input: Shape) -> Model {
    Model::new(Recipe::new([Layer::dense(2)]), input).unwrap()
}

/// A folder that also holds the table `t.csv` and its model `m`, and the images in `photos` and their model `p`.
fn with_models() -> Folder {
    let folder = Folder::new();
    folder.write("t.csv", TABLE);
    untrained(Shape::Features(WIDTH)).save(folder.path("m")).unwrap();
    let input = Transform { kind: DataKind::Images, pixels: true, ..Transform::default() };
    let of_images = untrained(Shape::image(1, 2, 3)).with_preprocessing(Preprocessing { input, ..Default::default() });
    of_images.unwrap().save(folder.path("p")).unwrap();
    for (class, level) in [("dark", 10), ("dark", 20), ("light", 200), ("light", 220)] {
        fs::create_dir_all(folder.path(&format!("photos/{class}"))).unwrap();
        GrayImage::from_pixel(3, 2, Luma([level])).save(folder.path(&format!("photos/{class}/{level}.png"))).unwrap();
    }
    folder
}

/// Checks that a command is refused for `cause`, and that the file `name` stays as it is.
#[track_caller]
fn assert_keeps(folder: &Folder, name: &str, line: &str, cause: &str) {
    let before = folder.read(name);
    folder.fails(line, 1, &[cause]);
    assert!(folder.read(name) == before, "`{line}` changed {name}");
}

fn hidden(folder: &Folder, name: &str) -> Vec<String> {
    folder.list(name).into_iter().filter(|name| name.starts_with('.')).collect()
}
