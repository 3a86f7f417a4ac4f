//! Belief networks and dictionaries from the command line.

use crate::run::folder::{Folder, ROWS, WIDTH, assert_has};

const RECIPE: &str = "[model]\nencoder = [{ type = 'dense', units = 4, activation = 'sigmoid' }]\n\
                      [pretrain]\nmethod = 'rbm'\nepochs = 2\n[train]\nepochs = 0\nvalidation_split = 0";

#[test]
fn an_rbm_is_sampled_and_gives_likelihoods_until_it_is_fine_tuned() {
    let folder = Folder::new();
    folder.write("recipe.toml", RECIPE);
    let train = "train recipe.toml --data data.npy --out m.safetensors";
    folder.fails(train, 1, &["binary RBM", "row 0", "gaussian"]);
    assert_has(&folder.succeeds(&format!("{train} --set visible=gaussian")), &["m.pretraining.png"]);

    folder.succeeds("sample m.safetensors --count 5 --gibbs-steps 3 --out samples.npy");
    assert_eq!(folder.rows("samples.npy", WIDTH).len(), 5 * WIDTH);
    let found = folder.json("likelihood m.safetensors data.npy --chains 8 --steps 20");
    let [likelihood, energy, partition] =
        ["log_likelihood", "free_energy", "log_partition"].map(|key| found[key].as_f64().unwrap());
    assert!(found["examples"] == ROWS && (likelihood + energy + partition).abs() < 1e-3, "{found}");
    folder.fails("likelihood m.safetensors data.npy --steps 0", 1, &["1 to 1000000 steps"]);
    folder.fails("encode m.safetensors data.npy --search --out codes.npy", 1, &["no dictionary"]);

    let unroll = "train --init m.safetensors --data data.npy --set epochs=1 --out tuned.safetensors --no-reports";
    assert_has(&folder.succeeds(unroll), &["not repeated", "for 1 epoch"]);
    folder.fails("likelihood tuned.safetensors data.npy", 1, &["no RBM or deep belief network"]);
}

#[test]
fn encode_searches_a_dictionary_when_asked() {
    let folder = Folder::new();
    folder.write("recipe.toml", RECIPE.replace("rbm", "sparse_coding").replace("sigmoid", "linear"));
    folder.succeeds("train recipe.toml --data data.npy --set iterations=3 --out m.safetensors --no-reports");
    folder.succeeds("encode m.safetensors data.npy --search --out searched.npy");
    folder.succeeds("encode m.safetensors data.npy --out predicted.npy");
    assert!(folder.rows("searched.npy", 4).contains(&0.0) && !folder.rows("predicted.npy", 4).contains(&0.0));
}
