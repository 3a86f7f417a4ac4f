//! Each command from end to end, with its errors and exit codes.

use autoenc::data::{Dataset, Examples};
use autoenc::model::{Model, weights_from_bytes};
use autoenc::network::Autoencoder;
use autoenc::nn::Entry;
use autoenc::recipe::Recipe;
use image::GrayImage;

use crate::device::gpu;
use crate::device::has_f16;
use crate::model::file::VERSION_1;
use crate::run::folder::{Folder, ROWS, WIDTH, assert_close, assert_has, plane};

const TRAIN: &str = "train recipe.toml --data data.npy";

/// A folder that also holds `m.safetensors`.
fn trained() -> Folder {
    let folder = Folder::new();
    folder.training("m", &[]).run(&gpu(), &()).unwrap();
    folder
}

#[test]
fn train_makes_a_numbered_folder_with_the_model_and_its_reports() {
    let folder = Folder::new();
    let output = folder.command(TRAIN).env_remove("XDG_RUNTIME_DIR").output().unwrap();
    let [summary, progress] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_has(
        &summary,
        &["8 epochs on 36 examples", &gpu().summary().name, "used as they are", "4 held-out", "PCA with 2"],
    );
    assert_has(&progress, &["epoch 8/8", "held-out", "examples/s"]);
    assert!(!summary.contains("no better") && !progress.contains("error"), "{summary}{progress}");
    let files = [
        "checkpoint",
        "codes.png",
        "loss.png",
        "metrics.csv",
        "reconstructions.png",
        "safetensors",
        "steps.csv",
        "tensorboard",
    ];
    assert_eq!(folder.list("runs/001"), files.map(|name| format!("model.{name}")));

    let untrained = folder.succeeds(&format!("{TRAIN} --set epochs=0"));
    assert_has(&untrained, &["002", "no better than predicting the mean"]);
    assert_has(
        &folder.succeeds(&format!("{TRAIN} --set epochs=0 --resume --no-reports")),
        &["002", "already finished"],
    );
}

#[test]
fn without_data_train_takes_the_built_in_sample() {
    let summary = Folder::new().json("train --set epochs=0 --no-reports");
    assert_eq!(
        [&summary["training_examples"], &summary["held_out_examples"], &summary["code_values"]],
        [5000, 1000, 32]
    );
}

#[test]
fn f16_says_that_it_falls_back_only_on_an_adapter_without_the_type() {
    let summary = Folder::new().json(&format!("{TRAIN} --set precision=f16 --set epochs=0 --no-reports"));
    assert_eq!(summary["notes"].to_string().contains("falls back to f32"), !has_f16());
}

#[test]
fn encode_decode_reconstruct_and_evaluate_agree() {
    let folder = trained();
    assert_eq!(folder.json("encode m.safetensors data.npy --out codes.npy")["examples"], ROWS);
    folder.succeeds("encode m.safetensors data.npy --out codes.csv");
    folder.succeeds("decode m.safetensors codes.csv --out decoded.npy");
    folder.succeeds("reconstruct m.safetensors data.npy --out output.npy --kernels tiled");
    let output = folder.rows("output.npy", WIDTH);
    folder.succeeds("reconstruct m.safetensors data.npy --out half.npy --precision f16");
    assert_close(&folder.rows("half.npy", WIDTH), &output, 3e-3);
    folder.succeeds("reconstruct m.safetensors data.npy --out single.npy");
    assert_eq!(folder.read("half.npy") != folder.read("single.npy"), has_f16());
    assert_close(&folder.rows("codes.csv", 2), &folder.rows("codes.npy", 2), 1e-6);
    assert_close(&folder.rows("decoded.npy", WIDTH), &output, 1e-4);

    folder.write("typed.csv", "0,1\n2,3\n");
    assert_eq!(folder.json("decode m.safetensors typed.csv --out typed.npy --set header=false")["examples"], 2);

    folder.write_rows("zeros.npy", &[0.0; ROWS * WIDTH]);
    for (flags, wanted) in [("", "data.npy"), ("--targets zeros.npy", "zeros.npy")] {
        let total: f32 = output.iter().zip(folder.rows(wanted, WIDTH)).map(|(a, b)| (a - b).powi(2)).sum();
        let found = folder.json(&format!("evaluate m.safetensors data.npy {flags}"));
        let found = ["examples", "squared_error", "mse"].map(|key| found[key].as_f64().unwrap() as f32);
        assert_close(&found, &[ROWS as f32, total / ROWS as f32, total / (ROWS * WIDTH) as f32], 1e-3);
    }
}

#[test]
fn pairs_train_towards_their_targets() {
    let folder = Folder::new();
    folder.write_rows("negated.npy", &Vec::from_iter(plane(ROWS, 1.0, 0).iter().map(|value| -value)));
    let train =
        format!("{TRAIN} --targets negated.npy --set epochs=20 --no-reports --out m.safetensors --validation data.npy");
    folder.fails(&train, 1, &["--validation-targets"]);
    let summary = folder.json(&format!("{train} --validation-targets negated.npy"));
    // A model that gave its input back would be off by about 50.
    assert!(summary["epochs"][19]["held_out_squared_error"].as_f64().unwrap() < 2.0, "{summary}");
}

#[test]
fn a_table_gets_a_recipe_and_comes_back_in_its_own_units() {
    let folder = Folder::new();
    let rows: String = (0..8).map(|row| format!("r{row};{};{}\n", 1000 + row, row * row)).collect();
    folder.write("t.csv", format!("id;height;mass\n{rows}"));
    let train = "train --data t.csv --set epochs=0 --no-reports --out t.safetensors";
    folder.succeeds(&format!("{train} --set encoder=[{{type=\"dense\",units=2}}] --set delimiter=;"));
    let written = Recipe::load(folder.path("t.recipe.toml")).unwrap();
    assert_eq!(written.differences(Model::load(folder.path("t.safetensors")).unwrap().recipe()), [""; 0]);
    assert_eq!((written.train.epochs, written.train.warmup_steps, written.data.delimiter), (0, 0, Some(';')));

    folder.write("later.csv", "mass,id,height\n9,x,1003\n");
    folder.succeeds("reconstruct t.safetensors later.csv --out back.csv --set delimiter=,");
    let back = folder.text("back.csv").replace('"', "");
    let cells: Vec<_> = back.trim().split([',', '\n']).map(str::trim).collect();
    assert_eq!(cells[..4], ["id", "height", "mass", "x"]);
    assert_close(&[cells[4].parse().unwrap()], &[1003.5], 10.0);
    folder.fails(
        "encode t.safetensors t.csv --out c.npy --set scaling=none",
        1,
        &["data.scaling", "settled in training"],
    );

    let edited = folder.text("t.recipe.toml") + "# edited\n";
    folder.write("t.recipe.toml", &edited);
    folder.succeeds("train t.recipe.toml --data t.csv --no-reports --out t.safetensors --force");
    assert_eq!(folder.text("t.recipe.toml"), edited);
}

#[test]
fn photographs_come_back_at_their_own_sizes() {
    let (folder, sizes) = (Folder::new(), [("a", (16, 8)), ("b", (9, 11))]);
    std::fs::create_dir(folder.path("photos")).unwrap();
    for (name, (width, height)) in sizes {
        let image = GrayImage::from_fn(width, height, |x, y| [(9 * x + 5 * y) as u8].into());
        image.save(folder.path(&format!("photos/{name}.png"))).unwrap();
    }
    folder.write(
        "conv.toml",
        "[model]\nencoder = [{ type = 'conv', channels = 1, kernel = 4, stride = 2, padding = 1 }]",
    );
    let train = "train conv.toml --data photos --set patch=8 --set patches_per_image=5 --set epochs=0 --no-reports";
    folder.fails(&format!("{train} --out photos/m.safetensors"), 1, &["lies in the data folder"]);
    assert_eq!(folder.json(&format!("{train} --out m.safetensors"))["held_out_examples"], 5);

    folder.succeeds("reconstruct m.safetensors photos --out restored");
    for (name, size) in sizes {
        assert_eq!(image::image_dimensions(folder.path(&format!("restored/{name}.png"))).unwrap(), size);
    }
    folder.fails("reconstruct m.safetensors photos --out restored", 1, &["a.png already exists"]);
    folder.succeeds("reconstruct m.safetensors photos --out restored --force");
    folder.fails("reconstruct m.safetensors photos --out photos --force", 1, &["one of the inputs"]);
    folder.fails("reconstruct m.safetensors photos --out all.npy", 1, &["b.png differs in size"]);
    folder.succeeds("reconstruct m.safetensors photos/b.png --out b.npy");
    assert_eq!(
        autoenc::data::DataSource::new(folder.path("b.npy")).open(None).unwrap().examples.shape().dims(),
        [1, 11, 9]
    );
}

#[test]
fn a_model_file_of_each_format_version_gives_its_pinned_results() {
    let files: [[&[u8]; 2]; 2] = [
        [VERSION_1, include_bytes!("../../fixtures/model-v1-results.safetensors")],
        [
            include_bytes!("../../fixtures/model-v2.safetensors"),
            include_bytes!("../../fixtures/model-v2-results.safetensors"),
        ],
    ];
    for [model, results] in files {
        let pinned = weights_from_bytes(results).unwrap();
        let network = Autoencoder::new(&gpu(), &Model::from_bytes(model).unwrap()).unwrap();
        let input: &dyn Dataset = &Examples::from_array(pinned["input"].clone()).unwrap();
        assert_close(network.encode(input).unwrap().values(), pinned["code"].values(), 1e-5);
        assert_close(network.reconstruct(input).unwrap().values(), pinned["output"].values(), 1e-5);
    }
}

#[test]
fn export_writes_each_part_and_replaces_nothing_unasked() {
    let folder = trained();
    let model = Model::load(folder.path("m.safetensors")).unwrap();
    for (flags, part) in
        [("", Entry::Reconstruct), ("--part encoder", Entry::Encode), ("--part decoder", Entry::Decode)]
    {
        folder.succeeds(&format!("export m.safetensors --out m.onnx --force {flags}"));
        assert_eq!(folder.read("m.onnx"), model.to_onnx(part).unwrap());
    }
    folder.fails("export m.safetensors --out m.onnx", 1, &["already exists"]);
    folder.fails("export m.safetensors --out m.safetensors --force", 1, &["one of the inputs"]);
    folder.fails("export m.safetensors --out . --force", 1, &["directory"]);
}

#[test]
fn inspect_shows_recipes_and_models() {
    let folder = trained();
    assert_has(&folder.succeeds("inspect"), &["default", "mnist-deep"]);
    assert_has(&folder.succeeds("inspect mnist-unpool"), &["[8, 7, 7]", "passes round the code", "any size"]);
    let found = folder.json("inspect m.safetensors");
    assert_eq!(found["parameters"], (6 * 2 + 2) + (2 + 2) + (2 * 6 + 6));
    assert_eq!(found["weight_bytes"], 4 * (36 + 4));
    assert_eq!(folder.json("inspect recipe.toml --data data.npy")["layers"], found["layers"]);
    assert_eq!(Recipe::from_toml(&folder.succeeds("inspect default --toml --set epochs=3")).unwrap().train.epochs, 3);
}

#[test]
fn devices_and_completions_print_their_lists() {
    let folder = Folder::new();
    assert_eq!(folder.json("devices")["adapters"][0]["name"], gpu().summary().name);
    assert_has(&folder.succeeds("completions bash"), &["reconstruct", "--checkpoint-every"]);
}

#[test]
fn closed_outputs_are_no_failure() {
    let folder = Folder::new();
    for line in ["completions zsh", &format!("{TRAIN} --no-reports")] {
        let (_, closed) = std::io::pipe().unwrap();
        assert!(folder.command(line).stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap().success());
    }
}

#[test]
fn failures_name_their_cause_and_leave_nothing_behind() {
    let folder = trained();
    folder.write("v1.safetensors", VERSION_1);
    let failures: [(&str, i32, &[&str]); 16] = [
        ("trian", 2, &["train"]),
        ("train --targets data.npy", 2, &["--data"]),
        ("train --checkpoint-every soon", 2, &["seconds"]),
        ("encode m.safetensors data.npy", 2, &["--out"]),
        ("train defualt", 1, &["default"]),
        ("train --data absent.npy --out new/m.safetensors", 1, &["absent.npy"]),
        ("train --data data.npy --set epoch=3", 1, &["epochs"]),
        ("train --adapter abacus", 1, &["no adapter matches `abacus`"]),
        ("train recipe.toml --data data.npy --init v1.safetensors", 1, &["v1.safetensors", "encoder.1.weight"]),
        ("encode data.npy m.safetensors --out c.npy", 1, &["data.npy", "no safetensors file"]),
        ("search m.checkpoint data.npy", 1, &["checkpoint", "index is needed"]),
        ("encode m.safetensors data.npy --out data.npy --force", 1, &["one of the inputs"]),
        ("evaluate v1.safetensors data.npy", 1, &["[2, 6, 8]"]),
        ("decode m.safetensors data.npy --out o.npy", 1, &["data.npy", "2"]),
        ("decode v1.safetensors data.npy --out o.npy", 1, &["passes round its code", "indices"]),
        ("inspect absent.toml", 1, &["absent.toml"]),
    ];
    for (line, code, parts) in failures {
        folder.fails(line, code, parts);
    }
}
