//! Searches of documents by their words, alone and joined with their codes.

use autoenc::apply::{Distance, Entries, Hit, Index, SearchBy};
use autoenc::data::{Data, DataSource};
use autoenc::model::Model;
use autoenc::recipe::{Layer, Recipe};
use autoenc::{Random, Shape};
use image::{GrayImage, Luma};
use safetensors::SafeTensors;

use super::{documents, json_lines, numbers};
use crate::data::files::assert_refused;
use crate::device::gpu;
use crate::run::folder::{Folder, assert_has};

const WITH_WORDS: &[u8] = include_bytes!("../../fixtures/index-v2-words.safetensors");

fn posts(count: usize, seed: u64) -> Vec<String> {
    documents(count, seed).into_iter().map(|(_, text)| text).collect()
}

/// An untrained model of the topics' words.
fn model() -> Model {
    let data = DataSource::texts(posts(60, 0)).open(None).unwrap();
    let model = Model::new(Recipe::new([Layer::dense(8)]), data.examples.shape()).unwrap();
    model.with_preprocessing(data.preprocessing).unwrap()
}

fn opened(model: &Model, texts: impl IntoIterator<Item = impl Into<String>>) -> Data {
    let shape = model.architecture().input;
    DataSource::texts(texts).for_search().open_as(model.preprocessing(), shape, shape).unwrap()
}

fn index_of(distance: Distance, parts: &[&[String]]) -> Index {
    let mut index = Index::new(model(), distance);
    for part in parts {
        index.add(&gpu(), opened(index.model(), *part).examples.as_ref(), Entries::default()).unwrap();
    }
    index
}

fn search(index: &Index, text: &str, by: SearchBy, count: usize) -> Vec<Hit> {
    index.search_by(&gpu(), opened(index.model(), [text]).examples.as_ref(), by, count).unwrap().concat()
}

fn rows(hits: &[Hit]) -> Vec<usize> {
    hits.iter().map(|hit| hit.row).collect()
}

#[test]
fn words_alone_score_as_bm25_and_a_joint_score_adds_the_cosine() {
    let index = index_of(Distance::Centred, &[&["keel keel zebra", "keel", "mast oven tide comet"].map(String::from)]);
    let part = |documents: f64, count: f64, length: f64| {
        let rarity = (1.0 + (3.0 - documents + 0.5) / (documents + 0.5)).ln();
        rarity * 2.2 * count / (count + 1.2 * (0.25 + 0.75 * length / (8.0 / 3.0)))
    };
    let hits = search(&index, "the zebras of a keel", SearchBy::Words, 9);
    assert_eq!(rows(&hits), [0, 1]);
    let wanted = [part(2.0, 2.0, 3.0) + part(1.0, 1.0, 3.0), part(2.0, 1.0, 1.0)];
    assert!(hits.iter().zip(wanted).all(|(hit, wanted)| (hit.score - wanted).abs() < 1e-12), "{hits:?}");

    let [cosine, joint] = [SearchBy::Codes, SearchBy::Both].map(|by| search(&index, "tide", by, 1)[0]);
    let wanted = 0.9 * part(1.0, 3.0, 4.0) / part(1.0, 1e15, 4.0) + 0.1 * cosine.score;
    assert!([cosine.row, joint.row] == [2, 2] && (joint.score - wanted).abs() < 1e-9, "{cosine:?} {joint:?}");
}

#[test]
fn words_count_more_side_by_side_and_in_a_document_s_opening() {
    let filler = "filler ".repeat(60);
    let texts =
        [format!("{filler}zebra crossing"), format!("crossing zebra {filler}"), format!("zebra crossing {filler}")];
    let index = index_of(Distance::Centred, &[&texts]);
    assert_eq!(rows(&search(&index, "zebra crossing", SearchBy::Words, 3)), [0, 1, 2]);
    assert_eq!(rows(&search(&index, "zebra crossing", SearchBy::Both, 3)), [2, 1, 0]);
}

#[test]
fn the_first_joint_hits_are_those_of_ranking_every_row() {
    let mut texts = posts(200, 1);
    (0..200).step_by(7).for_each(|row| texts[row] += &format!(" ticket {}", row % 3));
    texts.push("ticket 2".into());
    for distance in [Distance::Centred, Distance::Euclidean, Distance::Hamming] {
        let index = index_of(distance, &[&texts]);
        let queries = opened(index.model(), posts(12, 2).into_iter().chain(["keel ticket 2".into(), "ticket".into()]));
        let [first, all] = [5, 999].map(|count| index.search(&gpu(), queries.examples.as_ref(), count).unwrap());
        assert!(first.iter().zip(&all).all(|(first, all)| first[..] == all[..5]), "{distance}");
        assert!(all.concat().iter().all(|hit| hit.score.abs() <= 1.0), "{distance}");
        assert_eq!([all[0].len(), all[12].len(), all[13].len()], [200, 201, 30]);
    }
}

#[test]
fn names_numbers_and_identifiers_are_found_though_the_model_knows_none() {
    let mut texts = posts(30, 1);
    texts[7] += " See E0599 in serde_json 1.0.7.";
    texts.push("Ångström, 4711".into());
    let mut index = index_of(Distance::Centred, &[&texts]);
    for (text, row) in [("e0599", 7), ("json", 7), ("1.0.7", 7), ("4711", 30), ("ÅNGSTRÖM", 30)] {
        assert_eq!(rows(&index.search_text(&gpu(), text, 5).unwrap()), [row], "{text}");
    }
    assert!(!rows(&search(&index, "keel", SearchBy::Codes, 99)).contains(&30));

    let more = opened(index.model(), ["4711", "4711 again"]);
    index.add(&gpu(), more.examples.as_ref(), Entries { hidden: [0].into(), ..Entries::default() }).unwrap();
    assert_eq!(rows(&index.search_like(&gpu(), 30, 5).unwrap()), [32]);
}

#[test]
fn adding_and_removing_give_the_index_that_those_rows_alone_would() {
    let [a, mut b, mut c] = [1, 2, 3].map(|seed| posts(150, seed));
    b[0] = "only here".into();
    c[1] = "zebra".into();
    let mut index = index_of(Distance::Centred, &[&a, &b, &c]);
    index.remove(1);
    assert!(index == index_of(Distance::Centred, &[&a, &c]));
    assert!(Index::from_bytes(&index.to_bytes().unwrap()).unwrap() == index);
}

/// The fixture must never be written anew: every later release has to search it.
#[test]
fn an_index_with_words_opens_and_damage_to_them_is_refused() {
    let index = Index::from_bytes(WITH_WORDS).unwrap();
    assert_eq!(rows(&search(&index, "E0599", SearchBy::Both, 3)), [2]);
    assert_eq!(rows(&search(&index, "masts", SearchBy::Words, 3)), [1]);

    // Without its checksum, only the words' own checks stand in the way.
    let mut unchecked = WITH_WORDS.to_vec();
    let key = unchecked.windows(8).position(|text| text == b"checksum").unwrap();
    unchecked[key] = b'_';
    let length = SafeTensors::deserialize(WITH_WORDS).unwrap().tensor("words").unwrap().data().len();
    let with = |bytes: &[u8], back: usize, byte: u8| {
        let mut bytes = bytes.to_vec();
        *bytes.iter_mut().nth_back(back).unwrap() = byte;
        Index::from_bytes(&bytes)
    };
    assert_refused(with(WITH_WORDS, 2, 2), &["damaged", "checksum"]);
    for (back, byte) in [(0, 0x80), (1, 9), (2, 0), (3, 3), (length - 2, 3)] {
        assert_refused(with(&unchecked, back, byte), &["damaged", "its words"]);
    }
    let mut random = Random::new(0, 0);
    for index in (0..300).flat_map(|_| with(&unchecked, random.below(length), random.below(256) as u8)) {
        assert!(search(&index, "keel mast e0599", SearchBy::Words, 9).iter().all(|hit| hit.row < 3 && hit.score > 0.0));
    }
}

#[test]
fn an_index_without_words_is_searched_and_added_to_by_its_codes() {
    let (folder, bytes) = (Folder::new(), include_bytes!("../../fixtures/index-v1.safetensors"));
    folder.write("old.index", bytes);
    Index::from_bytes(bytes).unwrap().model().save(folder.path("m.safetensors")).unwrap();
    folder.write("more.jsonl", json_lines(&[("sailing", "keel zebra".into())]));
    assert_eq!(folder.json("index m.safetensors more.jsonl --out old.index --add")["words"], false);
    let found = folder.json("search old.index --text keel");
    assert!(found["by"] == "codes" && found["results"][0][0]["row"] == 2, "{found}");
    folder.fails("search old.index --text keel --by words", 1, &["keeps none", "anew"]);
    folder.fails("search old.index --text zebra", 1, &["none of the model's 4 words"]);
}

#[test]
fn the_command_finds_rare_words_and_says_when_it_loses() {
    let folder = Folder::new();
    model().save(folder.path("m.safetensors")).unwrap();
    let lines = |texts: &[(&str, &str)]| json_lines(&Vec::from_iter(texts.iter().map(|&(a, b)| (a, b.into()))));
    folder.write("a.jsonl", lines(&[("a", "keel mast"), ("b", "oven flour 4711"), ("c", "orbit comet")]));
    folder.write("b.jsonl", lines(&[("d", "Zanzibar")]));
    assert_has(&folder.succeeds("index m.safetensors a.jsonl --out i"), &["with all their words"]);
    folder.succeeds("index m.safetensors b.jsonl --out i --add");
    let found = folder.json("search i b.jsonl");
    assert!(found["by"] == "both" && numbers(&found["results"][0], "row") == [3.0], "{found}");
    folder.fails("search i --text 4711 --by codes", 1, &["none of the model's 18 words"]);
    folder.fails("search i --text 4712", 1, &["none of the indexed documents'"]);
    folder.fails("search i --text 4711 --by sound", 2, &["words, codes or both"]);

    folder.write("q.jsonl", lines(&[("a", "keel mast"), ("b", "4711"), ("d", "zanzibar")]));
    let found = folder.json("search i q.jsonl --evaluate --top 1");
    assert!(numbers(&found["methods"], "precision")[..3] == [1.0, 1.0, 1.0 / 3.0] && found["beaten_by"].is_null());
    assert_has(&folder.succeeds("search i q.jsonl --evaluate --top 1 --by codes"), &["loses to BM25"]);
}

#[test]
fn images_of_another_size_are_added_at_the_size_of_the_first() {
    let folder = Folder::new();
    for (name, side) in [("small", 16), ("large", 24)] {
        std::fs::create_dir(folder.path(name)).unwrap();
        for level in [40, 200] {
            GrayImage::from_pixel(side, side, Luma([level])).save(folder.path(&format!("{name}/{level}.png"))).unwrap();
        }
    }
    let mut stored = DataSource::new(folder.path("small")).open(None).unwrap().preprocessing;
    (stored.input.patches, stored.input.image) = (true, None);
    let model = Model::new(Recipe::new([Layer::conv(2, 2).stride(2)]), Shape::image(1, 8, 8)).unwrap();
    model.with_preprocessing(stored).unwrap().save(folder.path("m.safetensors")).unwrap();
    folder.succeeds("index m.safetensors small --out i --distance euclidean");
    assert_eq!(folder.json("index m.safetensors large --out i --add")["rows"], 4);
    let hits = &folder.json("search i --like 0 --top 1 --sheet sheet.png")["results"][0];
    assert_eq!(numbers(hits, "row"), [2.0]);
}
