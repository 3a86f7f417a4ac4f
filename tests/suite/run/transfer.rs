//! Kept layers, several tasks at once, and domain adaptation.

use std::sync::Arc;

use autoenc::model::Model;
use autoenc::recipe::{Layer, Recipe};
use autoenc::run::{TaskList, Training};
use autoenc::train::{Lesson, Sharing, Tasks, Trainer};
use autoenc::{Random, Shape};

use super::folder::{Folder, assert_close, plane};
use super::training::run_for;
use crate::apply::{examples, numbers, table};
use crate::data::files::assert_refused;
use crate::device::gpu;

const TWO_LAYERS: &str = "model.encoder = [{ type = 'dense', units = 4 }, { type = 'dense', units = 4 }]
[train]\nlearning_rate = 0.03\nbatch_size = 20\nepochs = 10\nvalidation_split = 0.2\n";

fn load(folder: &Folder, name: &str) -> Model {
    Model::load(folder.path(&format!("{name}.safetensors"))).unwrap()
}

/// Which of `names` are the same tensor in both models.
fn same<const N: usize>(a: &Model, b: &Model, names: [&str; N]) -> [bool; N] {
    names.map(|name| a.weights()[&format!("{name}.weight")] == b.weights()[&format!("{name}.weight")])
}

/// Rows in a plane, whose class is the sign of the value at `column`.
fn signs(column: usize, seed: u64) -> String {
    table(plane(100, 0.0, seed).chunks(6).map(|row| (if row[column] > 0.0 { "plus" } else { "minus" }, row.to_vec())))
}

#[test]
fn the_first_layers_can_be_kept() {
    let folder = Folder::new();
    folder.write("recipe.toml", TWO_LAYERS);
    folder.write("a.csv", signs(0, 0));
    folder.write("b.csv", signs(1, 1));
    folder.succeeds("train recipe.toml --data a.csv --out m.safetensors --no-reports");
    let untrained = "--data b.csv --keep 1 --set epochs=0 --no-reports";
    folder.succeeds(&format!("finetune m.safetensors {untrained} --out c.safetensors"));
    folder.succeeds(&format!(
        "train recipe.toml --init m.safetensors {untrained} --set model.encoder.1.units=3 --out n.safetensors"
    ));
    let [source, classifier, narrow] = ["m", "c", "n"].map(|name| load(&folder, name));
    for model in [&classifier, &narrow] {
        assert_eq!(same(&source, model, ["encoder.0", "encoder.1"]), [true, false]);
        assert_eq!(source.preprocessing().input, model.preprocessing().input);
    }
    assert_eq!(classifier.classifier().unwrap().layer_rates, [0.3, 1.0]);
    folder.fails("finetune m.safetensors --data b.csv --keep 3", 1, &["from 1 to the 2 layers"]);
    folder.fails(
        &format!("finetune m.safetensors {untrained} --set model.encoder.0.units=5"),
        1,
        &["encoder.0 cannot be kept"],
    );
    folder.fails("train recipe.toml --data b.csv --keep 1", 1, &["--init"]);
}

#[test]
fn a_shared_layer_gets_the_weighted_sum_of_the_gradients() {
    let mut recipe = Recipe::new([Layer::dense(2)]);
    recipe.set_all(["optimizer=sgd", "learning_rate=0.01", "epochs=1"]).unwrap();
    let model = Model::new(recipe, Shape::Features(6)).unwrap();
    let lessons =
        [0, 1].map(|seed| Lesson::reconstruction(&model, Arc::new(examples(6, plane(8, 0.0, seed))), None).unwrap());
    let settings = &model.recipe().train;
    let alone =
        lessons.clone().map(|lesson| lesson.trainer(&gpu(), model.weights(), settings).unwrap().finish().unwrap());
    let tasks = Tasks::new(vec![model.clone(); 2], Sharing::Lower, None).unwrap();
    let lessons = lessons.into_iter().zip([1.0, 2.0]).collect();
    let joint = Trainer::for_tasks(&gpu(), &tasks, lessons, &tasks.weights(), settings).unwrap().finish().unwrap();
    let second = &tasks.models(&joint).unwrap()[1];
    for (name, shares) in [("encoder.0.weight", [1.0, 2.0]), ("decoder.0.weight", [0.0, 2.0])] {
        let [start, a, b] = [model.weights(), &alone[0], &alone[1]].map(|weights| weights[name].values());
        let wanted = (0..12).map(|at| start[at] + shares[0] * (a[at] - start[at]) + shares[1] * (b[at] - start[at]));
        assert_close(second.weights()[name].values(), &Vec::from_iter(wanted), 1e-5);
    }
    let wider = Model::new(Recipe::new([Layer::dense(3)]), Shape::Features(6)).unwrap();
    assert_refused(Tasks::new(vec![model, wider], Sharing::Lower, None), &["[2, 6]", "[3, 6]", "task 2"]);
}

#[test]
fn tasks_share_their_lower_or_their_upper_layers() {
    let folder = Folder::new();
    folder.write("recipe.toml", format!("{TWO_LAYERS}[classifier]"));
    folder.write("a.csv", signs(0, 0));
    folder.write("b.csv", signs(1, 1));
    let narrow =
        (0..60).map(|row| format!("{},{}\n", ["minus", "plus"][row % 2], 50.0 - (row % 2) as f32 + 0.001 * row as f32));
    folder.write("c.csv", format!("label,level\n{}", String::from_iter(narrow)));
    let tasks = |head: &str, second: &str| {
        format!("{head}\n[[task]]\nname = 'a'\ndata = 'a.csv'\n[[task]]\nname = 'b'\ndata = '{second}'")
    };

    for (head, second, shared) in
        [("layers = 1", "b.csv", [true, false, false]), ("shared = 'upper'", "c.csv", [false, true, true])]
    {
        folder.write("tasks.toml", tasks(head, second));
        let found = &folder.json("multitask tasks.toml --recipe recipe.toml --out both --force")["comparisons"];
        let accuracies = [numbers(found, "accuracy"), numbers(found, "accuracy_alone")].concat();
        assert!(accuracies.len() == 4 && accuracies.iter().all(|&accuracy| accuracy >= 0.9), "{found}");
        let [a, b] = ["both/a", "both/b"].map(|name| load(&folder, name));
        assert_eq!(same(&a, &b, ["encoder.0", "encoder.1", "head"]), shared);
        assert_eq!(a.preprocessing().input == b.preprocessing().input, shared[0]);
        assert!(folder.json(&format!("evaluate both/b.safetensors {second}"))["accuracy"].as_f64().unwrap() > 0.9);
    }

    let (tasks_file, out) = (Some(TaskList::load(folder.path("tasks.toml")).unwrap()), Some(folder.path("broken")));
    let broken = Training { data: None, tasks: tasks_file, out, resume: true, ..folder.training("", &[]) };
    run_for(&broken, 7).unwrap_err();
    for _ in 0..2 {
        broken.run(&gpu(), &()).unwrap();
        assert!(folder.read("broken/b.safetensors") == folder.read("both/b.safetensors"));
    }
    folder.write("tasks.toml", tasks("shared = 'upper'", "b.csv"));
    folder.fails("multitask tasks.toml --recipe recipe.toml --out broken --resume", 1, &["of task 2"]);
    folder.write("tasks.toml", tasks("layer = 1", "b.csv"));
    folder.fails("multitask tasks.toml --recipe recipe.toml", 1, &["line 1", "did you mean `layers`"]);
    folder.write("tasks.toml", tasks("", "b.csv").replace("'b'", "'../b'"));
    folder.fails("multitask tasks.toml --recipe recipe.toml", 1, &["\"../b\""]);
    folder.write("tasks.toml", tasks("", "b.csv") + "\nset = ['label=f']");
    folder.fails("multitask tasks.toml --recipe recipe.toml", 1, &["one of the model's inputs"]);
}

#[test]
fn alignment_carries_source_labels_to_a_shifted_target() {
    // Both values tell the class in the source. In the target, the second is far off and tells nothing.
    let mut random = Random::new(0, 0);
    let mut domain = |second: fn(f32) -> f32| {
        table((0..200).map(|row| {
            let sign = [-1.0, 1.0][row % 2];
            (
                ["minus", "plus"][row % 2],
                Vec::from_iter([sign, second(sign)].map(|value| value + 0.2 * random.normal())),
            )
        }))
    };
    let folder = Folder::new();
    folder.write("recipe.toml", format!("{TWO_LAYERS}[classifier]"));
    folder.write("source.csv", domain(|sign| sign));
    folder.write("target.csv", domain(|_| 6.0));
    let adapt = "train recipe.toml --data source.csv --adapt-to target.csv";
    let found = &folder.json(&format!("{adapt} --out a.safetensors"))["comparisons"][0];
    assert!(found["accuracy"].as_f64().unwrap() > 0.95 && found["accuracy_alone"].as_f64().unwrap() < 0.6, "{found}");

    // The target's labels play no part.
    folder.write("target.csv", folder.text("target.csv").replace("minus", "plus"));
    folder.succeeds(&format!("{adapt} --out b.safetensors --no-reports"));
    folder.assert_same_run("a", "b");
    folder.fails(&format!("{adapt} --out b.safetensors --resume --alignment 2"), 1, &["the alignment"]);
    folder.fails(&format!("{adapt} --alignment 0"), 1, &["classifier.reconstruction"]);

    folder.write("recipe.toml", TWO_LAYERS.replace("units = 4", "units = 2"));
    let found = &folder.json(&format!("{adapt} --alignment 0 --out c.safetensors"))["comparisons"][0];
    assert!(found["loss"].as_f64().unwrap() < 0.5 * found["loss_alone"].as_f64().unwrap(), "{found}");
}

#[test]
fn a_small_task_is_compared_with_a_twin_of_as_many_steps() {
    let folder = Folder::new();
    folder.write("recipe.toml", TWO_LAYERS);
    folder.write_rows("large.npy", &plane(2000, 0.0, 0));
    folder.write_rows("small.npy", &plane(25, 0.0, 1));
    let tasks = "[[task]]\nname = 'a'\ndata = 'large.npy'\n[[task]]\nname = 'b'\ndata = 'small.npy'\n";
    folder.write("tasks.toml", tasks);
    // Its own two steps would leave the loss above 1.
    let small = &folder.json("multitask tasks.toml --recipe recipe.toml --set epochs=2 --out both")["comparisons"][1];
    assert!(small["loss_alone"].as_f64().unwrap() < 0.1, "{small}");
    folder.write("tasks.toml", format!("{tasks}recipe = 'recipe.toml'"));
    folder.fails("multitask tasks.toml --finetune both/a.safetensors", 1, &["takes no `recipe`"]);
}
