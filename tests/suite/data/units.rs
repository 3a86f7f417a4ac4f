//! One meaning for a value, whatever the entry point, the file's type and the other rows.

use std::sync::Arc;

use autoenc::data::{DataSource, Dataset, Examples, Preprocessing, Scaling, Transform};
use autoenc::embed::{Budget, Frame};
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::nn::Entry;
use autoenc::recipe::Recipe;
use autoenc::train::Trainer;
use autoenc::{Random, Shape};

use super::files::{assert_refused, floats, npy};
use crate::device::gpu;
use crate::embed;
use crate::run::folder::{Folder, WIDTH, assert_close, assert_has, plane};

const QUICK: &str = "--out m.safetensors --set epochs=2 --no-reports --force";

fn table(header: &str, values: &[f32], cell: impl Fn(f32) -> String) -> String {
    let line = |row: &[f32]| Vec::from_iter(row.iter().map(|&value| cell(value))).join(",") + "\n";
    format!("{header}\n{}", String::from_iter(values.chunks(header.split(',').count()).map(line)))
}

fn load(folder: &Folder) -> Model {
    Model::load(folder.path("m.safetensors")).unwrap()
}

fn codes(folder: &Folder, name: &str, content: impl AsRef<[u8]>, flags: &str) -> Vec<f32> {
    folder.write(name, content);
    folder.succeeds(&format!("encode m.safetensors {name} --out codes.npy --force {flags}"));
    folder.rows("codes.npy", load(folder).architecture().code().values())
}

#[test]
fn a_table_s_row_has_one_code_and_one_output_at_every_entry_point() {
    for seed in 0..3 {
        let (folder, mut random) = (Folder::new(), Random::new(seed, 0));
        let mut row = |_| ([900.0 + 80.0 * random.normal(), 0.02 * random.normal()], random.below(3));
        let rows = Vec::from_iter((0..60).map(&mut row));
        let line = |&([price, share], kind): &([f32; 2], usize)| format!("{price},{},{share}\n", ["a", "b", "c"][kind]);
        let text = |rows: &[_]| format!("price,kind,share\n{}", String::from_iter(rows.iter().map(line)));
        folder.write("t.csv", text(&rows));
        folder.succeeds(&format!("train --data t.csv {QUICK}"));
        let (at, shape) = (random.below(60), Shape::Features(5));
        let wanted = &codes(&folder, "t.csv", text(&rows), "")[2 * at..][..2];
        let ([price, share], kind) = rows[at];
        let raw = [price, f32::from(kind == 0), f32::from(kind == 1), f32::from(kind == 2), share];
        assert_close(&codes(&folder, "one.csv", text(&rows[at..=at]), ""), wanted, 1e-4);
        assert_close(&codes(&folder, "one.npy", floats(&[1, 5], &raw), ""), wanted, 1e-4);

        let (model, examples) = (load(&folder), Examples::from_floats(shape, raw.into()).unwrap());
        let network = Autoencoder::new(&gpu(), &model).unwrap();
        assert_close(network.encode(&examples).unwrap().values(), wanted, 1e-4);
        let source = DataSource::new(folder.path("t.csv"));
        // The second is scaled by all its rows, and not as the model's training rows were.
        for data in [source.open_as(model.preprocessing(), shape, shape), source.open(None)] {
            let all = network.encode(data.unwrap().examples.as_ref()).unwrap();
            assert_close(&all.values()[2 * at..][..2], wanted, 1e-4);
        }
        let [input, code, output] = [&raw[..], &[0.0; 2], &[0.0; 5]].map(|values| embed::buffer(&gpu(), values));
        let frames = [(&input, shape), (&code, Shape::Features(2)), (&output, shape)].map(|(a, b)| Frame::buffer(a, b));
        let [encoding, decoding] = [
            network.bind_encode(frames[0].clone(), frames[1].clone(), Budget::default()),
            network.bind_decode(frames[1].clone(), frames[2].clone(), Budget::default()),
        ];
        embed::submit(&gpu(), |encoder| [encoding, decoding].map(|bound| bound.unwrap().record(encoder)));
        assert_close(&embed::floats(&gpu(), &code), wanted, 1e-4);

        folder.succeeds("reconstruct m.safetensors one.npy --out back.npy");
        let back = folder.rows("back.npy", 5);
        assert!((back[0] - 900.0).abs() < 400.0 && (back[1..4].iter().sum::<f32>() - 1.0).abs() < 1e-5, "{back:?}");
        assert_close(network.reconstruct(&examples).unwrap().values(), &back, 1e-2);
        assert_close(&embed::floats(&gpu(), &output), &back, 1e-2);
    }
}

#[test]
fn pixels_have_one_code_in_every_type_and_spelling_beside_any_rows() {
    let (folder, mut random) = (Folder::new(), Random::new(0, 0));
    let bytes = Vec::from_iter((0..40 * 4).map(|_| random.below(200) as u8));
    folder.write("p.npy", npy("|u1", false, &[40, 4], &bytes));
    folder.succeeds(&format!("train --data p.npy {QUICK}"));
    for row in [[255u8, 7, 0, 90], [0, 2, 1, 0]] {
        let (wanted, levels) = (codes(&folder, "a.npy", npy("|u1", false, &[1, 4], &row), ""), row.map(f32::from));
        let words = row.map(|level| (u16::from(level) * 257).to_le_bytes()).concat();
        let files = [
            ("a.npy", npy("<u2", false, &[1, 4], &words)),
            ("a.npy", npy("<i8", false, &[1, 4], &row.map(|level| i64::from(level).to_le_bytes()).concat())),
            ("a.npy", floats(&[1, 4], &levels.map(|level| level / 255.0))),
            ("a.csv", table("a,b,c,d", &levels, |level| level.to_string()).into()),
            ("a.csv", table("a,b,c,d", &levels, |level| format!("{level:.1}")).into()),
            ("a.csv", table("a,b,c,d", &[levels, [100.5; 4]].concat(), |level| level.to_string()).into()),
        ];
        for (name, content) in files {
            assert_close(&codes(&folder, name, content, "")[..2], &wanted, 1e-5);
        }
        assert_close(&codes(&folder, "a.npy", floats(&[1, 4], &levels), "--set data.white=255"), &wanted, 1e-5);
    }
    folder.write("levels.npy", floats(&[1, 4], &[255.0, 7.0, 0.0, 90.0]));
    folder.write("dark.csv", "a,b,c,d\n0,1,0,1\n");
    folder.write("shares.csv", "a,b,c,d\n0,0.5,0,1.02\n");
    for name in ["levels.npy", "dark.csv", "shares.csv"] {
        folder.fails(&format!("encode m.safetensors {name} --out no.npy"), 1, &[name, "`data.white`"]);
    }
    folder.fails("train --data p.npy --out no.safetensors --set data.white=255", 1, &["`data.white`"]);
    folder.succeeds(&format!("train --data p.npy --validation levels.npy --set data.white=255 {QUICK}"));

    let [array, table] = ["back.npy", "back.csv"].map(|name| {
        folder.succeeds(&format!("reconstruct m.safetensors p.npy --out {name}"));
        codes(&folder, name, folder.read(name), "")
    });
    assert_close(&table, &array, 1e-4);
}

#[test]
fn zeros_and_ones_mean_the_same_as_floats_and_as_bytes() {
    let (folder, mut random) = (Folder::new(), Random::new(0, 0));
    let bits = Vec::from_iter((0..40 * 4).map(|_| random.below(2) as u8));
    let (as_bytes, as_floats) =
        (npy("|u1", false, &[40, 4], &bits), floats(&[40, 4], &Vec::from_iter(bits.iter().map(|&bit| bit.into()))));
    folder.write("f.npy", &as_floats);
    folder.write("b.npy", &as_bytes);
    folder.succeeds(&format!("train --data f.npy {QUICK}"));
    assert_eq!(codes(&folder, "a.npy", &as_bytes, ""), codes(&folder, "a.npy", &as_floats, ""));
    folder.write("white.npy", npy("|u1", false, &[1, 4], &[0, 255, 0, 255]));
    folder.fails("encode m.safetensors white.npy --out no.npy", 1, &["`data.white`"]);
    let wanted = codes(&folder, "a.npy", &as_floats, "");
    folder.succeeds(&format!("train --data b.npy {QUICK}"));
    assert_eq!([&as_bytes, &as_floats].map(|file| codes(&folder, "a.npy", file, "")), [wanted.clone(), wanted]);
}

#[test]
fn a_column_that_differs_by_rounding_alone_is_constant() {
    let folder = Folder::new();
    let lines = (0..40).map(|row| format!("{},{}\n", row % 7, ["0.3", "0.30000000000000004"][row % 2]));
    folder.write("t.csv", format!("a,b\n{}", String::from_iter(lines)));
    folder.succeeds(&format!("train --data t.csv {QUICK}"));
    folder.write("later.csv", "a,b\n3,0.3\n3,0.3000001\n");
    let scores = &folder.json("score m.safetensors later.csv")["scores"];
    assert!((scores[0].as_f64().unwrap() - scores[1].as_f64().unwrap()).abs() < 1e-5, "{scores}");
}

#[test]
fn a_small_spread_about_a_large_level_is_kept_or_refused() {
    let (folder, small) = (Folder::new(), Vec::from_iter(plane(40, 0.0, 0).iter().map(|value| 20.0 * value)));
    let mut found = Vec::new();
    for level in [0.0, 1.7e9] {
        let bytes = Vec::from_iter(small.iter().flat_map(|&value| (level + f64::from(value)).to_le_bytes()));
        folder.write("x.npy", npy("<f8", false, &[40, WIDTH], &bytes));
        folder.succeeds(&format!("train recipe.toml --data x.npy --set scaling=standardize {QUICK} --set epochs=0"));
        found.push(codes(&folder, "x.npy", folder.read("x.npy"), ""));
    }
    assert_close(&found[1], &found[0], 1e-5);
    assert_refused(load(&folder).to_onnx(Entry::Reconstruct), &["32-bit floats", "value 0", "1.700e9"]);
    let [input, output] =
        [(); 2].map(|()| Frame::buffer(&embed::buffer(&gpu(), &[0.0; WIDTH]), Shape::Features(WIDTH)));
    let network = Autoencoder::new(&gpu(), &load(&folder)).unwrap();
    assert_refused(network.bind_reconstruct(input, output, Budget::default()), &["32-bit floats"]);
}

#[test]
fn a_recipe_that_starts_from_a_model_takes_its_columns_and_scales() {
    let (folder, values) = (Folder::new(), plane(40, 5.0, 0));
    let original = table("a,b,c,d,e,f", &values, |value| value.to_string());
    let reversed = Vec::from_iter(values[..20 * WIDTH].chunks(WIDTH).flat_map(|row| row.iter().rev().copied()));
    folder.write("t.csv", &original);
    folder.write("turned.csv", table("f,e,d,c,b,a", &reversed, |value| value.to_string()));
    folder.write_rows("fewer.npy", &values[..20 * WIDTH]);
    for (first, second) in [("t.csv", "turned.csv"), ("data.npy --set scaling=standardize", "fewer.npy")] {
        folder.succeeds(&format!("train recipe.toml --data {first} {QUICK}"));
        let wanted = codes(&folder, "t.csv", &original, "");
        std::fs::rename(folder.path("m.safetensors"), folder.path("first.safetensors")).unwrap();
        folder.succeeds(&format!("train recipe.toml --init first.safetensors --data {second} {QUICK} --set epochs=0"));
        assert_eq!(codes(&folder, "t.csv", &original, ""), wanted);
    }
}

/// The rows of 40 that the default seed holds out.
fn held_out_rows() -> Vec<usize> {
    let folder = Folder::new();
    let lines = (0..40)
        .map(|row| format!("word{} shared\n", char::from(b'a' + row / 7).to_string().repeat(1 + usize::from(row % 7))));
    let lines = Vec::from_iter(lines);
    folder.write("t.txt", lines.concat());
    folder.succeeds("train --data t.txt --out m.safetensors --set epochs=0 --no-reports");
    let words = load(&folder).preprocessing().input.vocabulary.clone().unwrap().words;
    Vec::from_iter((0..40).filter(|&row| !words.iter().any(|word| lines[row] == format!("{word} shared\n"))))
}

#[test]
fn held_out_rows_have_no_say_in_words_scales_or_weights() {
    let (folder, held_out) = (Folder::new(), held_out_rows());
    assert_eq!(held_out.len(), 4);
    let (plain, mut odd) = (plane(40, 1.0, 0), plane(40, 1.0, 0));
    held_out.iter().for_each(|&row| odd[row * WIDTH..][..WIDTH].fill(500.5));
    for flags in ["--data x.npy", "--data x.csv", "--data data.npy --targets x.csv"] {
        let [first, second] = [&plain, &odd].map(|values| {
            folder.write("x.npy", floats(&[40, WIDTH], values));
            folder.write("x.csv", table("a,b,c,d,e,f", values, |value| value.to_string()));
            folder.succeeds(&format!("train {flags} {QUICK}"));
            load(&folder).with_usual_errors(None)
        });
        assert!(first == second, "{flags}");
    }
}

#[test]
fn the_trainer_honours_the_recipe_as_the_command_does() {
    let (folder, shape) = (Folder::new(), Shape::Features(WIDTH));
    let overrides = ["validation_split=0.3", "patience=1", "epochs=60", "scaling=standardize"];
    let summary = folder.training("m", &overrides).run(&gpu(), &()).unwrap();
    assert!(summary.epochs.len() < 60);
    let (trained, raw) = (load(&folder), Arc::new(Examples::from_floats(shape, plane(40, 1.0, 0)).unwrap()));
    let bare = Model::new(trained.recipe().clone(), shape).unwrap();
    assert_refused(Trainer::new(&gpu(), &bare, raw.clone(), None), &["`data.scaling`"]);
    let fresh = bare.clone().with_preprocessing(trained.preprocessing().clone()).unwrap();
    let mut trainer = Trainer::new(&gpu(), &fresh, raw.clone(), None).unwrap();
    assert!(&trainer.finish().unwrap() == trained.weights());
    assert_eq!(trainer.step(), 3 * summary.epochs.len() as u64);

    let input = Transform::fit(raw.as_ref(), Scaling::Standardize).unwrap();
    let firsts = Vec::from_iter((0..40).map(|row| input.scaled(raw.as_ref()).values(row).unwrap()[0]));
    assert_close(&[firsts.iter().sum(), firsts.iter().map(|value| value * value).sum()], &[0.0, 40.0], 1e-3);
    let fitted = bare.with_preprocessing(Preprocessing { input, ..Preprocessing::default() }).unwrap();
    assert!(Trainer::new(&gpu(), &fitted, raw, None).unwrap().held_out_loss().unwrap().unwrap() < 100.0);
}

#[test]
fn the_trainer_refuses_what_it_cannot_honour() {
    let shape = Shape::Features(WIDTH);
    let data: Arc<dyn Dataset> = Arc::new(Examples::from_floats(shape, plane(40, 1.0, 0)).unwrap());
    let model = |keys| {
        Model::new(
            Recipe::from_toml(&format!("model.encoder = [{{ type = 'dense', units = 2 }}]\n{keys}")).unwrap(),
            shape,
        )
    };
    let stack = model("pretrain.epochs = 1\ntrain.epochs = 0").unwrap();
    assert_refused(Trainer::new(&gpu(), &stack, data.clone(), None), &["`[pretrain]`", "`stack::pretrain`"]);
    let pretrained = autoenc::stack::pretrain(&gpu(), &stack, &data).unwrap();
    assert!(&Trainer::new(&gpu(), &pretrained, data.clone(), None).unwrap().finish().unwrap() == pretrained.weights());
    let blind = model("train = { patience = 2, validation_split = 0 }").unwrap();
    assert_refused(Trainer::new(&gpu(), &blind, data, None).and_then(|mut it| it.finish()), &["`patience`"]);
}

#[test]
fn a_model_file_spells_out_its_pretraining() {
    let stored = |name| {
        let model = Model::new(Recipe::built_in(name).unwrap(), Shape::Features(12)).unwrap();
        let loaded = Model::from_bytes(&model.to_bytes()).unwrap();
        let plans = [&model, &loaded].map(|it| {
            let plans = it.recipe().pretraining(it.architecture()).unwrap().into_iter();
            Vec::from_iter(plans.map(|(_, plan)| (std::mem::discriminant(&plan.learner), plan.settings.epochs)))
        });
        assert!(plans[0] == plans[1] && loaded.to_bytes() == model.to_bytes(), "{name}");
        String::from_utf8_lossy(&model.to_bytes()).into_owned()
    };
    assert_has(&stored("dbn"), &["gibbs_steps = 1", "visible = \\\"binary", "mean_field = false", "mean_field = true"]);
    assert_has(&stored("sparse-coding"), &["inference = \\\"fista"]);
    assert_has(&stored("stacked-denoising"), &["[pretrain]\\nbatch_size = 64"]);
    assert_has(&stored("dbn-autoencoder"), &["persistent = false"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_model_too_large_for_memory_is_refused_with_its_need() {
    let folder = Folder::new();
    let layers = "{ type = 'dense', units = 5600 },".repeat(9);
    folder.write("huge.toml", format!("[model]\nencoder = [{layers}]"));
    let line = format!("ulimit -v 8000000 && exec '{}' train huge.toml --data data.npy", env!("CARGO_BIN_EXE_autoenc"));
    let output = std::process::Command::new("sh").args(["-c", &line]).current_dir(folder.path(".")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stderr), &["training 501", "GiB of memory"]);
}

#[test]
fn a_table_that_continues_an_array_s_model_is_later_matched_by_name() {
    let (folder, values) = (Folder::new(), plane(40, 5.0, 0));
    let reversed = Vec::from_iter(values.chunks(WIDTH).flat_map(|row| row.iter().rev().copied()));
    let [original, turned] = [("a,b,c,d,e,f", &values), ("f,e,d,c,b,a", &reversed)]
        .map(|(header, values)| table(header, values, |value| value.to_string()));
    folder.write("t.csv", &original);
    folder.succeeds("train recipe.toml --data data.npy --set scaling=standardize --no-reports --out first.safetensors");
    folder.succeeds(&format!("train recipe.toml --init first.safetensors --data t.csv {QUICK}"));
    assert_eq!(codes(&folder, "a.csv", turned, ""), codes(&folder, "a.csv", original, ""));
}

#[test]
fn inputs_and_targets_keep_their_own_units() {
    let (folder, mut random) = (Folder::new(), Random::new(0, 0));
    let bytes = Vec::from_iter((0..40 * WIDTH).map(|_| random.below(256) as u8));
    folder.write("bytes.npy", npy("|u1", false, &[40, WIDTH], &bytes));
    folder.write_rows("levels.npy", &Vec::from_iter(bytes.iter().map(|&byte| f32::from(byte))));
    folder.write_rows("y.npy", &plane(40, 500.0, 0));
    folder.succeeds(&format!("train --data bytes.npy --targets y.npy {QUICK}"));
    let [wanted, found] = ["bytes.npy", "levels.npy --set white=255"]
        .map(|data| folder.json(&format!("evaluate m.safetensors {data} --targets y.npy"))["mse"].as_f64().unwrap());
    assert!((found / wanted - 1.0).abs() < 1e-4, "{found} against {wanted}");
    let worst = &folder.json("score m.safetensors bytes.npy")["worst"][0]["faults"][0];
    assert!(worst["value"].as_f64().unwrap() < 1.01 && worst["expected"].as_f64().unwrap() > 400.0, "{worst}");
}

#[test]
fn a_large_constant_does_not_stop_an_export() {
    let folder = Folder::new();
    folder.write("t.csv", format!("a,b\n{}", String::from_iter((0..40).map(|row| format!("{},250000\n", row % 7)))));
    folder.succeeds(&format!("train --data t.csv {QUICK}"));
    folder.succeeds("export m.safetensors --out m.onnx");
}

#[test]
fn a_key_for_another_kind_of_data_is_refused() {
    let folder = Folder::new();
    folder.write("t.csv", table("a,b,c,d,e,f", &plane(40, 0.0, 0), |value| value.to_string()));
    let of_arrays =
        ["ignore=['a']", "default_missing=false", "patch=2", "delimiter=;", "words=5"].map(|it| ("data.npy", it));
    for (data, key) in
        of_arrays.into_iter().chain(["skip_unreadable=true", "size=4", "array=x"].map(|it| ("t.csv", it)))
    {
        let name = format!("`data.{}`", key.split('=').next().unwrap());
        folder.fails(&format!("train --data {data} --set data.{key} {QUICK}"), 1, &[&name, "no effect"]);
    }
}

#[test]
fn a_model_of_decimal_commas_reads_its_own_output() {
    let folder = Folder::new();
    let lines = (0..40).map(|row| format!("{},{row};{}\n", 100 + row * 17, row % 3));
    folder.write("t.csv", format!("price;count\n{}", String::from_iter(lines)));
    folder.succeeds(&format!("train --data t.csv {QUICK}"));
    folder.succeeds("reconstruct m.safetensors t.csv --out back.csv");
    folder.succeeds("reconstruct m.safetensors t.csv --out back.npy");
    let (wanted, text) = (codes(&folder, "back.npy", folder.read("back.npy"), ""), folder.text("back.csv"));
    assert_close(&codes(&folder, "all.csv", &text, ""), &wanted, 1e-3);
    let first = String::from_iter(text.split_inclusive('\n').take(2));
    assert_close(&codes(&folder, "one.csv", first, ""), &wanted[..wanted.len() / 40], 1e-3);
}

#[test]
fn targets_whose_ids_are_spelt_otherwise_are_not_paired_by_position() {
    let folder = Folder::new();
    folder.write("x.csv", "id,x\n1,0.5\n2,1.5\n3,4\n");
    for targets in ["id,y\n3.0,1\n1.0,2\n2.0,3\n", "id,y\n03,1\n01,2\n02,3\n"] {
        folder.write("y.csv", targets);
        folder.fails(&format!("train --data x.csv --targets y.csv {QUICK}"), 1, &["the id \"1\" is written"]);
    }
}
