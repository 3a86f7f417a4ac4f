//! Classes from a few examples, and from descriptions.

use autoenc::Random;
use autoenc::apply::{Distance, Episodes, Prototypes};
use autoenc::data::Labels;
use serde_json::json;

use super::{TOPICS, documents, examples, json_lines, table, with_first_two};
use crate::data::files::assert_refused;
use crate::device::gpu;
use crate::run::folder::{Folder, assert_has};

/// Nine classes on a grid, named by their places, in the first two values. The other values are loud noise.
fn grid(each: usize, seed: u64, is_wanted: impl Fn(usize) -> bool) -> String {
    let (mut random, names) = (Random::new(seed, 0), ["a0", "a1", "a2", "b0", "b1", "b2", "c0", "c1", "c2"]);
    table((0..9 * each).map(|row| row % 9).filter(|&class| is_wanted(class)).map(|class| {
        let place = [class / 3, class % 3].map(|at| at as f32 + 0.05 * random.normal());
        (names[class], [place, [(); 2].map(|()| 9.0 * random.normal())].concat())
    }))
}

#[test]
fn a_prototype_is_the_mean_of_its_class() {
    let labels = Labels::from_names(&["b", "a", "b", ""], &[]);
    let prototypes = Prototypes::new(&examples(1, vec![0.0, 10.0, 4.0, 99.0]), &labels, Distance::Euclidean).unwrap();
    let hits = prototypes.classify(&gpu(), &examples(1, vec![5.0, 7.0])).unwrap();
    assert_eq!(
        Vec::from_iter(hits.iter().map(|hit| (&*prototypes.classes()[hit.row], hit.score))),
        [("b", 3.0), ("a", 3.0)]
    );
    assert_refused(
        Prototypes::new(&examples(1, vec![0.0]), &Labels::from_numbers([3]), Distance::Cosine),
        &["two classes"],
    );
}

#[test]
fn episodes_keep_their_queries_from_their_examples() {
    let labels = Labels::from_numbers((0..60).map(|row| row % 6));
    for episode in (Episodes { ways: 3, shots: 2, count: 20, seed: 0 }).draw(&labels).unwrap() {
        assert_eq!((episode.examples.len(), episode.queries.len()), (6, 24));
        assert!(
            episode
                .queries
                .iter()
                .all(|row| !episode.examples.contains(row) && episode.examples.iter().any(|it| it % 6 == row % 6))
        );
    }
    for episode in (Episodes { ways: 2, shots: 0, count: 20, seed: 0 }).draw(&labels).unwrap() {
        assert_eq!((episode.examples.len(), episode.queries.len()), (40, 20));
        assert!(episode.queries.iter().all(|row| episode.examples.iter().all(|it| it % 6 != row % 6)));
    }
    assert_refused(
        Episodes { ways: 2, shots: 10, count: 1, seed: 0 }.draw(&labels),
        &["more than 10 rows", "there are 0"],
    );
}

#[test]
fn one_example_of_each_class_is_enough() {
    let folder = with_first_two();
    folder.write("one.csv", grid(1, 0, |_| true));
    folder.write("many.csv", grid(10, 1, |_| true));
    let found = folder.json("few-shot m.safetensors many.csv --examples one.csv --distance euclidean");
    assert!(found["accuracy"] == 1.0 && found["accuracy_on_inputs"].as_f64().unwrap() < 0.4, "{found}");
    let found =
        folder.json("few-shot m.safetensors many.csv --shots 1 --ways 4 --episodes 30 --seed 1 --distance euclidean");
    assert_eq!(
        [&found["examples"], &found["accuracy"], &found["chance"]],
        [&json!(30 * 4 * 9), &json!(1.0), &json!(0.25)]
    );
    assert_eq!(
        folder.json("classify m.safetensors many.csv --examples one.csv --out c.csv")["predictions"][8]["class"],
        "c2"
    );
    assert_has(&folder.text("c.csv"), &["\"label\",\"predicted\",\"score\"", "\"a2\",\"a2\","]);
    folder.fails("classify m.safetensors many.csv --examples data.npy", 1, &["data.npy has no labels"]);
    folder.fails("classify m.safetensors many.csv --examples one.csv --out one.csv", 1, &["one of the inputs"]);
    folder.fails("few-shot m.safetensors many.csv --shots 0", 1, &["descriptions"]);
    folder.fails("few-shot m.safetensors many.csv", 2, &["--examples", "--shots"]);
    folder.fails("few-shot m.safetensors many.csv --examples one.csv --ways 2", 2, &["--ways"]);
}

#[test]
fn attributes_place_classes_that_have_no_example() {
    let folder = with_first_two();
    let attributes = (0..9)
        .map(|class| format!("{}{},{},{}\n", ["a", "b", "c"][class / 3], class % 3, class % 3, class / 3 + class % 3));
    folder.write("classes.csv", format!("class,size,weight\n{}", String::from_iter(attributes)));
    folder.write("seen.csv", grid(5, 0, |class| class % 4 != 0));
    folder.write("all.csv", grid(5, 1, |_| true));
    let zero_shot = "m.safetensors all.csv --distance euclidean --descriptions classes.csv";
    assert_eq!(folder.json(&format!("few-shot {zero_shot} --examples seen.csv"))["accuracy"], 1.0);
    assert_eq!(
        folder.json(&format!("classify {zero_shot} --examples seen.csv --unseen-only"))["predictions"][0]["class"],
        "a0"
    );
    let found = folder.json(&format!("few-shot {zero_shot} --shots 0 --ways 3 --episodes 10"));
    assert!(found["accuracy"] == 1.0 && found["accuracy_on_inputs"].as_f64().unwrap() < 0.7, "{found}");

    folder.write("classes.csv", folder.text("classes.csv").replace("a1,", "other,"));
    folder.fails(&format!("classify {zero_shot} --examples seen.csv"), 1, &["\"a1\" has examples but no description"]);
}

#[test]
fn in_a_folder_without_sub_folders_file_names_are_the_classes() {
    let folder = Folder::new();
    folder.write("posts.jsonl", json_lines(&documents(90, 0)));
    folder.succeeds("train --data posts.jsonl --out m.safetensors --no-reports --set model.encoder.1.units=4");
    std::fs::create_dir(folder.path("one")).unwrap();
    TOPICS.iter().for_each(|(topic, words)| folder.write(&format!("one/{topic}.txt"), words[..3].join(" ")));
    assert_eq!(folder.json("few-shot m.safetensors posts.jsonl --examples one")["accuracy"], 1.0);
    folder.write("new.txt", "the comet\nthe zebra\n");
    let found = &folder.json("classify m.safetensors new.txt --examples one")["predictions"];
    assert_eq!([&found[0]["class"], &found[1]["class"]], [&json!("space"), &json!(null)]);
}

#[test]
fn texts_describe_classes_by_their_words_or_through_a_model() {
    let folder = with_first_two();
    let (across, down) = (["western", "central", "eastern"], ["upper", "middle", "lower"]);
    let text =
        |class: usize| (format!("{}{}", ["a", "b", "c"][class / 3], class % 3), [across[class / 3], down[class % 3]]);
    let lines = (0..9).map(text).map(|(class, words)| format!("{class},the {} one\n", words.join(" ")));
    folder.write("classes.csv", format!("class,description\n{}", String::from_iter(lines)));
    folder.write("seen.csv", grid(5, 0, |class| class % 4 != 0));
    folder.write("all.csv", grid(5, 1, |_| true));
    folder.write("linear.toml", "model.encoder = [{ type = 'dense', units = 32 }]\ntrain.epochs = 0");
    folder.succeeds("train linear.toml --data classes.csv --out text.safetensors --no-reports");
    let zero_shot =
        "few-shot m.safetensors all.csv --distance euclidean --examples seen.csv --descriptions classes.csv";
    for text_model in ["", "--text-model text.safetensors"] {
        assert_eq!(folder.json(&format!("{zero_shot} {text_model}"))["accuracy"], 1.0);
    }
    folder.write("classes.csv", folder.text("classes.csv").replace("western upper", "hidden"));
    folder.fails(&format!("{zero_shot} --text-model text.safetensors"), 1, &["\"a0\" has no word"]);
}
