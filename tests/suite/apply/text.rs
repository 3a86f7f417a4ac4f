//! Text as data, and searches of documents and words.

use autoenc::data::{Data, DataKind, DataSource};
use autoenc::model::Model;
use serde_json::json;

use super::{TOPICS, documents, json_lines, numbers};
use crate::data::files::{
    Folder as Files, all_values, assert_near, assert_noted, assert_refused, gzip, open, open_later, source,
};
use crate::run::folder::{Folder, assert_has};

fn words(data: &Data) -> &[String] {
    &data.preprocessing.input.vocabulary.as_ref().unwrap().words
}

#[test]
fn words_are_split_folded_and_weighted() {
    let files = Files::new();
    let path = files.file("a.txt", "The Straße, the STRASSE and 42 cafe\u{301}s don’t\n\nＣａｆéｓ by x 東京\n");
    let counts = open(&path, "weighting = 'counts'");
    assert_eq!(words(&counts), ["cafés", "strasse", "京", "東"]);
    assert_eq!(all_values(counts.examples.as_ref()), [1.0, 2.0, 0.0, 0.0, 1.0, 0.0, 1.0, 1.0]);
    assert_eq!(counts.names.unwrap(), ["line 1", "line 3"]);
    assert_eq!(all_values(open(&path, "weighting = 'binary'\nwords = 2").examples.as_ref()), [1.0, 1.0, 1.0, 0.0]);
    let twice = (1.0 + 2f32.ln()) * (1.0 + 1.5f32.ln());
    let wanted = [1.0 / twice.hypot(1.0), twice / twice.hypot(1.0), 1.0, 0.0];
    assert_near(&all_values(open(&path, "words = 2").examples.as_ref()), &wanted, 1e-6);
    assert!(words(&open(&path, "stop_words = 'none'")).contains(&"don't".into()));
    assert_eq!(words(&open(&path, "stop_words = ['CAFÉS', 'and']\nwords = 2")), ["strasse", "the"]);
}

#[test]
fn every_form_of_a_corpus_gives_the_same_examples() {
    let (files, texts) =
        (Files::new(), [("pie", "Flour, butter and more flour"), ("yacht", "A mast; a keel and butter")]);
    let lines = json_lines(&texts.map(|(label, text)| (label, text.into())));
    let wanted = open(files.file("a.jsonl", &lines), "");
    assert_eq!(wanted.snippets.as_ref().unwrap()[1], texts[1].1);
    let [(_, first), (_, second)] = texts;
    files.file("folder/pie/1.md", first);
    files.file("folder/yacht/2.TXT.gz", gzip(second.as_bytes()));
    files.file("folder/notes.pdf", "%PDF");
    let utf16 = format!("\u{feff}Title\r\n\r\nID;Class;Body\r\n1;pie;{first}\r\n2;yacht;\"{second}\"\r\n");
    let forms = [
        (files.file("b.jsonl.gz", gzip(lines.as_bytes())), ""),
        (
            files.file(
                "c.json",
                json!(texts.map(|(class, post)| json!({ "Class": class, "post": post, "n": 1 }))).to_string(),
            ),
            "",
        ),
        (files.file("d.csv", format!("review,label\n\"{first}\",pie\n{second},yacht\n")), "text = 'Review'"),
        (files.file("e.csv", Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes))), "text = 'body'"),
        (files.path("folder"), ""),
    ];
    for (path, settings) in forms {
        let found = open(&path, settings);
        assert_eq!(
            (found.kind, words(&found), &found.labels),
            (DataKind::Text, words(&wanted), &wanted.labels),
            "{path:?}"
        );
        assert_eq!(all_values(found.examples.as_ref()), all_values(wanted.examples.as_ref()), "{path:?}");
    }
    assert_noted(&open(files.path("folder"), ""), "notes.pdf");
}

#[test]
fn text_is_told_from_tables_and_images() {
    let files = Files::new();
    let kind = |name: &str, text: &str| open(files.file(name, text), "").kind;
    assert_eq!(kind("a.txt", "1.5 2.5\n3.5 4.5\n"), DataKind::Table);
    assert_eq!(kind("b.txt", "colour\tshape\nred\tround\nred\tflat\n"), DataKind::Table);
    assert_eq!(kind("c.txt", "Well, rain came\nLater, sun came\n"), DataKind::Text);
    let posts = String::from_iter((0..6).map(|post| format!("word{post} comes right here,a\n")));
    assert_eq!(kind("d.csv", &format!("post,label\n{posts}")), DataKind::Text);
    assert_eq!(kind("e.txt", "The rocket weighs 1,000 tons.\nThe moon is 384,000 km away.\n"), DataKind::Text);
    assert_eq!(open(files.file("f.txt", "After the long rain, the sun came out\n".repeat(40)), "").examples.len(), 40);
    assert_eq!(
        kind("g.txt", &format!("city,kind\n{}", "\"Paris, France\",big\nRome,big\nBern,small\n".repeat(3))),
        DataKind::Table
    );
    let reviews = String::from_iter((0..40).map(|row| {
        format!(
            "ham\t{}review{row} of the film{}\n",
            ["", "\""][usize::from(row == 5)],
            ["", "\""][usize::from(row == 20)]
        )
    }));
    let reviews = open(files.file("h.tsv", reviews), "");
    assert_eq!((reviews.kind, reviews.examples.len()), (DataKind::Text, 40));
    let ledger = String::from_iter((0..30).map(|row| format!("Card payment to the shop in street{row},{row}\n")));
    assert_eq!(kind("i.csv", &format!("description,amount\n{ledger}")), DataKind::Table);
    let rated = files.file("j.csv", format!("review,content\n{}", posts.replace(",a", ",dvd")));
    assert_eq!(open(&rated, "").snippets.unwrap()[0], "word0 comes right here");
    assert_eq!(open(&rated, "header = true").kind, DataKind::Table);
    files.file("captioned/1.txt", "a caption");
    files.image("captioned/1.png", image::GrayImage::new(2, 2));
    assert_eq!(open(files.path("captioned"), "").kind, DataKind::Images);
}

#[test]
fn a_later_file_is_a_document_if_training_files_were() {
    let files = Files::new();
    let path = files.file("notes/a.txt", "keel and mast\nmast and tide\n");
    let rows = |training: &Data| open_later(&path, training).unwrap().examples.len();
    assert_eq!([rows(&open(files.path("notes"), "")), rows(&open(&path, ""))], [1, 2]);
}

#[test]
fn json_may_nest_its_text_and_later_files_use_the_same_field() {
    let files = Files::new();
    let snippets = |data: Data| data.snippets.unwrap();
    let nested = "{\"url\": \"a long address\", \"text\": [\"keel\", \"mast\"]}\n{\"text\": {\"plain\": \"tide\"}}";
    assert_eq!(snippets(open(files.file("a.jsonl", nested), "")), ["keel mast", "tide"]);
    assert_eq!(open(files.file("b.json", "{\"one\": \"keel\", \"two\": \"mast\"}"), "").names.unwrap(), ["one", "two"]);
    let authored =
        json!([{ "author_id": 7, "post_id": 1, "text": "keel" }, { "author_id": 7, "post_id": 2, "text": "mast" }]);
    assert_eq!(open(files.file("e.json", authored.to_string()), "").names.unwrap(), ["1", "2"]);
    let posts = |title: &str| json!([{ "title": title, "review": "keel and mast" }, { "review": "tide" }]).to_string();
    let (training, later) =
        (open(files.file("c.json", posts("oar")), ""), files.file("d.json", posts(&"tide ".repeat(9))));
    assert_eq!(snippets(open_later(later, &training).unwrap()), ["keel and mast", "tide"]);
}

#[test]
fn one_long_document_keeps_its_commonest_words() {
    let files = Files::new();
    assert_eq!(
        words(&open(files.file("a.txt", "abbey rocket moon rocket abacus moon rocket"), "words = 2")),
        ["rocket", "moon"]
    );
}

#[test]
fn a_word_is_the_words_that_stand_near_it() {
    let files = Files::new();
    let data = open(files.file("a.txt", "red wine\nred rose\nalone\n"), "unit = 'word'");
    assert_eq!(
        (words(&data), data.names.as_deref().unwrap()),
        (&["red", "alone", "rose", "wine"].map(String::from)[..], &["red", "rose", "wine"].map(String::from)[..])
    );
    let half = 0.5f32.sqrt();
    assert_near(
        &all_values(data.examples.as_ref()),
        &[0.0, 0.0, half, half, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0],
        1e-6,
    );
}

#[test]
fn text_that_cannot_be_used_is_refused() {
    let files = Files::new();
    let refused = |name: &str, bytes: &[u8], settings, parts: &[&str]| {
        assert_refused(source(files.file(name, bytes), settings).open(None), parts);
    };
    refused("a.jsonl", b"\n\n", "", &["corpus is empty"]);
    refused("b.jsonl", b"{\"text\": \" \"}\n", "", &["corpus is empty"]);
    refused("c.txt", b"the and of 12\n", "", &["no words but"]);
    refused("d.jsonl", b"{\"text\": \"keel\"}\n{\"text\": \n", "", &["not valid JSON", "line 3"]);
    refused("e.jsonl", b"{\"post\": \"keel\"}\n", "text = 'body'", &["\"body\"", "\"post\""]);
    refused("f.txt", b"keel and mast\ncaf\xe9 au lait\n", "", &["line 2", "UTF-8"]);
    let training = open(files.file("g.txt", "keel and mast\n"), "");
    let shape = training.examples.shape();
    assert_refused(
        DataSource::texts(["zebra"]).open_as(&training.preprocessing, shape, shape),
        &["none of the model's 2 words"],
    );
    assert_refused(open_later(files.image("h.png", image::GrayImage::new(2, 1)), &training), &["trained on text"]);
    assert_refused(open_later(files.path("g.txt"), &open(files.file("i.csv", "1,2\n3,5\n"), "")), &["g.txt"]);
}

#[test]
fn documents_are_found_by_topic_and_words_by_their_company() {
    let folder = Folder::new();
    folder.write("posts.jsonl", json_lines(&documents(90, 0)));
    folder.write("new.jsonl", json_lines(&documents(30, 1)) + "{\"label\": \"\", \"text\": \"zebra\"}");
    folder.succeeds("train --data posts.jsonl --out m.safetensors --no-reports --set model.encoder.1.units=4");
    assert_eq!(Model::load(folder.path("m.safetensors")).unwrap().architecture().input.values(), 18);
    folder.succeeds("index m.safetensors posts.jsonl --out posts.index");

    let hits = &folder.json("search posts.index --text RUDDER --top 30")["results"][0];
    assert!(hits.as_array().unwrap().iter().all(|hit| hit["label"] == "sailing"), "{hits}");
    assert!(hits.as_array().unwrap().iter().any(|hit| !hit["snippet"].as_str().unwrap().contains("rudder")));
    folder.fails("search posts.index --text zebra", 1, &["typed text", "none of the model's 18 words"]);
    assert_eq!(folder.json("search posts.index new.jsonl")["results"][30], json!([]));

    folder.succeeds("index m.safetensors new.jsonl --out new.index");
    assert_eq!(numbers(&folder.json("search new.index --text keel --top 99")["results"][0], "row").len(), 30);
    assert_eq!(numbers(&folder.json("search new.index --text zebra")["results"][0], "row"), [30.0]);

    let found = folder.json("search posts.index new.jsonl --evaluate --top 30 --components 3 --plot curve.png");
    let (names, precisions) =
        (["words and codes", "BM25", "codes-4", "TF-IDF", "LSA-3"], numbers(&found["methods"], "precision"));
    assert!(names.iter().enumerate().all(|(at, name)| found["methods"][at]["name"] == *name), "{found}");
    assert!([0, 2, 4].iter().all(|&at| precisions[at] > 0.99), "{precisions:?}");
    assert!([1, 3].iter().all(|&at| (0.5..0.95).contains(&precisions[at])), "{precisions:?}");
    assert!(folder.path("curve.png").exists());

    folder.fails(
        "train --init m.safetensors --data posts.jsonl --set weighting=binary",
        1,
        &["data.weighting", "settled"],
    );
    // Going on with other settings must not renumber the words under the weights.
    folder.write("few.txt", "tide and eclipse\n");
    folder.succeeds(
        "train --init m.safetensors --data few.txt --set documents=lines --set epochs=0 --no-reports -o n.safetensors",
    );
    let [old, new] = ["m", "n"].map(|name| Model::load(folder.path(&format!("{name}.safetensors"))).unwrap());
    assert_eq!(old.preprocessing().input, new.preprocessing().input);

    folder.succeeds(
        "train words --data posts.jsonl --out w.safetensors --no-reports --set epochs=200 --set validation_split=0",
    );
    folder.succeeds("index w.safetensors posts.jsonl --out words.index");
    let hits = &folder.json("search words.index --text Orbit --top 5")["results"][0];
    let mut near = Vec::from_iter(hits.as_array().unwrap().iter().map(|hit| hit["name"].as_str().unwrap()));
    near.push("orbit");
    assert!(TOPICS[2].1.iter().all(|word| near.contains(word)), "{near:?}");
    folder.fails("search words.index --text zebra", 1, &["no word", "zebra"]);
    folder.fails("search words.index --text 3", 1, &["no word"]);
    folder.succeeds("encode w.safetensors posts.jsonl --out words.csv");
    assert_has(&folder.text("words.csv"), &["\"word\",\"code_0\"", "\"orbit\","]);
}
