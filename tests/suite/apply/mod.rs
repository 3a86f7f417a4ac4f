//! Putting codes to work, and the data that those tests share.

mod anomalies;
mod drift;
mod index;
mod neighbours;
mod recognition;
mod tables;
mod text;
mod words;

use autoenc::data::Examples;
use autoenc::model::Model;
use autoenc::recipe::{Layer, Recipe};
use autoenc::{Array, Random, Shape};

use crate::run::folder::Folder;

const TOPICS: [(&str, [&str; 6]); 3] = [
    ("cooking", ["oven", "flour", "butter", "simmer", "garlic", "dough"]),
    ("sailing", ["keel", "mast", "anchor", "harbour", "rudder", "tide"]),
    ("space", ["orbit", "comet", "rocket", "nebula", "lander", "eclipse"]),
];

/// Each topic in turn, as its name and three of its words. Two documents of one topic may well share no word.
fn documents(count: usize, seed: u64) -> Vec<(&'static str, String)> {
    let mut random = Random::new(seed, 0);
    let document = |number: usize| {
        let (topic, words) = TOPICS[number % 3];
        let [a, b, c] = [(); 3].map(|()| words[random.below(6)]);
        (topic, format!("The {a} and the {b} of a {c}."))
    };
    (0..count).map(document).collect()
}

fn json_lines(documents: &[(&str, String)]) -> String {
    documents.iter().map(|(label, text)| format!("{}\n", serde_json::json!({ "label": label, "text": text }))).collect()
}

pub fn examples(width: usize, values: Vec<f32>) -> Examples {
    Examples::from_floats(Shape::Features(width), values).unwrap()
}

/// A model whose code is the first two of its input's values, and whose output has zeros after those.
fn first_two(input: Shape) -> Model {
    let model = Model::new(Recipe::new([Layer::dense(2)]), input).unwrap();
    let mut weights = model.weights().clone();
    for array in weights.values_mut().filter(|array| array.dims().len() == 2) {
        let (dims, columns) = (array.dims().to_vec(), array.dims()[1]);
        let mut places = 0usize..;
        *array = Array::from_fn(dims, || f32::from(places.next().is_some_and(|at| at / columns == at % columns)));
    }
    model.with_weights(weights).unwrap()
}

/// A folder with [`first_two`] for rows of six values as `m.safetensors`.
fn with_first_two() -> Folder {
    let folder = Folder::new();
    first_two(Shape::Features(6)).save(folder.path("m.safetensors")).unwrap();
    folder
}

/// A table of six values a row, from each row's label and its first values.
pub fn table<'a>(rows: impl IntoIterator<Item = (&'a str, Vec<f32>)>) -> String {
    let line = |(label, mut values): (&str, Vec<f32>)| {
        values.resize(6, 0.0);
        format!("{label},{}\n", Vec::from_iter(values.iter().map(f32::to_string)).join(","))
    };
    format!("label,a,b,c,d,e,f\n{}", String::from_iter(rows.into_iter().map(line)))
}

pub fn numbers(values: &serde_json::Value, key: &str) -> Vec<f64> {
    values.as_array().unwrap().iter().map(|value| value[key].as_f64().unwrap()).collect()
}
