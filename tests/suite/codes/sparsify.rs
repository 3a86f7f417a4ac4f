//! The files of EleutherAI's `sparsify`. `tests/imports/sparsify_check.py` compares results with the package's own.

use autoenc::model::weights_from_bytes;

use crate::reference::Values;
use crate::run::folder::{Folder, ROWS, WIDTH, assert_close};

/// Holds the model `m`, whose features are scaled each on its own, and its export `sae`.
fn exported() -> Folder {
    let folder = Folder::new();
    let small = "--set model.encoder.0.units=24 --set model.encoder.1.k=3 --set data.scaling=standardize";
    folder.succeeds(&format!("train top-k --data data.npy {small} --set epochs=3 --no-reports -o m"));
    folder.succeeds("export m -o sae/");
    folder
}

#[test]
fn the_files_follow_sparsifys_formula_in_the_datas_units_and_come_back() {
    let folder = exported();
    assert_eq!(folder.list("sae"), ["cfg.json", "sae.safetensors"]);
    let weights = weights_from_bytes(&folder.read("sae/sae.safetensors")).unwrap();
    let [encoder, bias, decoder, b_dec] =
        ["encoder.weight", "encoder.bias", "W_dec", "b_dec"].map(|name| Values::from(&weights[name]));
    let x = Values::new(&[ROWS, WIDTH], &Vec::from_iter(folder.rows("data.npy", WIDTH).into_iter().map(f64::from)));
    let scores = x.zip(&b_dec, |x, b| x - b).product(&encoder, [false, true]).plus(&bias).map(|it| it.max(0.0));
    let codes = scores.gather(1, &scores.top_k(3)).scatter(1, &scores.top_k(3), 24);
    let output = codes.product(&decoder, [false; 2]).plus(&b_dec);

    folder.succeeds("import sae -o back");
    for (model, (command, wanted)) in
        ["m", "back"].into_iter().flat_map(|it| [(it, ("encode", &codes)), (it, ("reconstruct", &output))])
    {
        folder.succeeds(&format!("{command} {model} data.npy -o got.npy --force"));
        let values = Vec::from_iter(wanted.data.iter().map(|&value| value as f32));
        assert_close(&folder.rows("got.npy", wanted.columns()), &values, 1e-4);
    }
    folder.succeeds("train --init back --data data.npy --set epochs=1 --no-reports -o further");
}

#[test]
fn other_models_and_other_coders_are_refused() {
    let folder = exported();
    folder.fails("export m -o sae --format sparsify", 1, &["cfg.json already exists"]);
    folder.fails("import sae -o sae/sae.safetensors --force", 1, &["one of the inputs"]);
    folder.training("plain", &["epochs=0"]).run(&crate::device::gpu(), &()).unwrap();
    folder.fails("export plain.safetensors -o other/", 1, &["cannot hold this model", "`top-k`"]);
    for (config, part) in [
        (r#"{"k": 3, "transcode": true}"#, "`transcode`"),
        (r#"{"k": 3, "activation": "groupmax"}"#, "`activation`"),
        (r#"{"k": 25}"#, "only 24 units"),
        ("{}", "missing field `k`"),
    ] {
        folder.write("sae/cfg.json", config);
        folder.fails("import sae -o back", 1, &[part]);
    }
}
