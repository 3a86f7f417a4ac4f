//! Index files, and the commands that make and search them.

use autoenc::apply::{Distance, Entries, Index, nearest};
use autoenc::data::{DataKind, DataSource, Examples, Preprocessing, Transform};
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::recipe::{Layer, Recipe};
use autoenc::{Random, Shape};
use image::{GrayImage, Luma};
use serde_json::json;

use super::{examples, first_two, numbers, table, with_first_two};
use crate::data::files::assert_refused;
use crate::device::gpu;
use crate::run::folder::{Folder, assert_has};

fn corners() -> String {
    table([("=east", vec![3.0, 0.0]), ("north", vec![0.0, 4.0]), ("=east", vec![4.0, 0.0]), ("north", vec![0.0, 4.0])])
}

#[test]
fn an_index_is_searched_and_added_to() {
    let folder = with_first_two();
    folder.write("a.csv", corners());
    folder.write_rows("query.npy", &[0.0, 4.0, 9.0, 9.0, 9.0, 9.0]);
    folder.succeeds("index m.safetensors a.csv --out i --distance euclidean");
    let hits = &folder.json("search i query.npy --top 3")["results"][0];
    assert_eq!((numbers(hits, "row"), numbers(hits, "score")), (vec![1.0, 3.0, 0.0], vec![0.0, 0.0, 5.0]));
    assert_eq!(numbers(&folder.json("search i --like 3 --top 2")["results"][0], "row"), [1.0, 0.0]);
    folder.succeeds("search i query.npy --out hits.csv");
    assert_has(&folder.text("hits.csv"), &["\"query\",\"rank\",\"row\",\"score\",\"label\"\n", "0,3,0,5,\"'=east\""]);

    // Each row's twin is its best hit once it cannot find itself.
    let found = folder.json("search i a.csv --evaluate --top 2 --components 1");
    assert_has(&folder.succeeds("search i a.csv --evaluate --top 2 --components 1"), &["Precision at 2 of"]);
    assert_eq!([&found["methods"][0]["curve"], &found["methods"][1]["curve"]], [&json!([1.0, 0.5]); 2]);
    assert_eq!(found["methods"][2]["name"], "PCA-1");

    folder.fails("index m.safetensors query.npy --out i", 1, &["already exists", "--add"]);
    assert_eq!(folder.json("index m.safetensors query.npy --out i --add")["rows"], 5);
    folder.write("a.csv", corners() + "south,0,-1,0,0,0,0\n");
    let grown = folder.json("index m.safetensors a.csv --out i --add");
    assert_eq!([&grown["replaced"], &grown["rows"]], [4, 6]);
    folder.write("a.csv", table([("west", vec![-1.0]), ("west", vec![-2.0])]));
    folder.fails("index m.safetensors a.csv --out i --add", 1, &["a.csv", "lose or double"]);
    folder.write("a.csv", corners());
    assert_has(&folder.succeeds("search i a.csv --evaluate"), &["skipped", "a.csv has changed"]);
}

#[test]
fn an_index_refuses_the_wrong_model_and_the_wrong_data() {
    let folder = with_first_two();
    folder.succeeds("index m.safetensors data.npy --out i");
    let before = folder.read("i");
    Model::new(Recipe::new([Layer::dense(2)]), Shape::Features(6))
        .unwrap()
        .save(folder.path("other.safetensors"))
        .unwrap();
    folder.write("narrow.csv", "1,2\n3,5\n");
    folder.fails("index other.safetensors data.npy --out i --add", 1, &["another model"]);
    folder.fails("index m.safetensors data.npy --out i --add --distance hamming", 1, &["centred, not hamming"]);
    folder.fails("index m.safetensors narrow.csv --out i --add", 1, &["2 values", "[6]"]);
    folder.fails("index m.safetensors data.npy --out m.safetensors --force", 1, &["one of the inputs"]);
    folder.fails("search i narrow.csv", 1, &["2 values", "[6]"]);
    folder.fails("search i --text keel", 1, &["not trained on text"]);
    folder.fails("search i data.npy --evaluate", 1, &["needs labels"]);
    folder.fails("search i data.npy --out hits.csv --sheet sheet.png", 1, &["needs images"]);
    folder.fails("search m.safetensors data.npy", 1, &["an index is needed"]);
    assert!(folder.read("i") == before);
}

#[test]
fn hits_among_images_have_names_and_a_contact_sheet() {
    let folder = Folder::new();
    // A model of patches takes each image whole here.
    let input = Transform { kind: DataKind::Images, pixels: true, patches: true, ..Transform::default() };
    let model = first_two(Shape::image(1, 2, 3)).with_preprocessing(Preprocessing { input, ..Default::default() });
    model.unwrap().save(folder.path("m.safetensors")).unwrap();
    std::fs::create_dir(folder.path("pictures")).unwrap();
    let draw =
        |level: u8| GrayImage::from_pixel(9, 6, Luma([level])).save(folder.path(&format!("pictures/{level}.png")));
    [10, 120, 200].into_iter().try_for_each(draw).unwrap();
    folder.succeeds("index m.safetensors pictures --out i --distance euclidean");
    let hits = &folder.json("search i pictures/200.png --top 2 --sheet sheet.png")["results"][0];
    assert_eq!([&hits[0]["name"], &hits[1]["name"]], ["200.png", "120.png"]);
    let sheet = image::open(folder.path("sheet.png")).unwrap().into_luma8();
    let area = |level: u8| sheet.pixels().filter(|pixel| pixel.0 == [level]).count() / (96 * 64);
    assert_eq!([200, 120, 10].map(area), [2, 1, 0]);
    folder.fails("search i --like 10.png --sheet pictures/10.png --force", 1, &["one of the inputs"]);

    draw(130).unwrap();
    assert_eq!(folder.json("index m.safetensors pictures --out i --add")["rows"], 4);
    std::fs::remove_file(folder.path("pictures/10.png")).unwrap();
    folder.fails("index m.safetensors pictures --out i --add", 1, &["lose or double"]);
    folder.fails("index m.safetensors pictures/120.png --out i --add", 1, &["lose or double"]);
}

#[test]
fn binary_codes_take_a_bit_a_value() {
    let rows = [[1.0, 10.0], [3.0, 10.0], [1.0, 20.0], [3.0, 20.0]].map(|[a, b]| [a, b, 0.0, 0.0, 0.0, 0.0]).concat();
    let mut index = Index::new(first_two(Shape::Features(6)), Distance::Hamming);
    index.add(&gpu(), &examples(6, rows.clone()), Entries::default()).unwrap();
    let bytes = index.to_bytes().unwrap();
    assert_eq!(safetensors::SafeTensors::deserialize(&bytes).unwrap().tensor("codes").unwrap().data(), [0, 1, 2, 3]);
    let hits = Index::from_bytes(&bytes).unwrap().search(&gpu(), &examples(6, rows[6..12].into()), 4).unwrap();
    assert_eq!(
        Vec::from_iter(hits[0].iter().map(|hit| (hit.row, hit.score))),
        [(1, 0.0), (0, 1.0), (3, 1.0), (2, 2.0)]
    );
}

#[test]
fn an_index_of_format_version_1_opens_and_damage_is_noticed() {
    let bytes = include_bytes!("../../fixtures/index-v1.safetensors");
    let index = Index::from_bytes(bytes).unwrap();
    let query =
        DataSource::texts(["keel"]).open_as(index.model().preprocessing(), Shape::Features(4), Shape::Features(4));
    let hits = index.search(&gpu(), query.unwrap().examples.as_ref(), 2).unwrap();
    let entry = index.entry(hits[0][0].row);
    assert_eq!([entry.name, entry.label, entry.snippet].map(Option::unwrap), ["b", "sailing", "Keel and mast"]);
    assert_eq!(
        (index.len(), index.distance(), index.model().usual_errors().unwrap().scores().len()),
        (2, Distance::Cosine, 2)
    );

    assert_refused(Index::from_bytes(&bytes[..bytes.len() - 1]), &["truncated"]);
    let mut random = Random::new(0, 0);
    for _ in 0..300 {
        let mut damaged = bytes.to_vec();
        damaged[random.below(bytes.len())] = b"019[\"\xff"[random.below(6)];
        if let Ok(index) = Index::from_bytes(&damaged) {
            assert_eq!(index.labels().classes.len(), 2);
        }
    }
}

#[test]
fn codes_stay_on_the_device_until_the_rows_change_and_are_streamed_if_they_do_not_fit() {
    let mut random = Random::new(1, 0);
    let mut noise = |rows: usize, spread: f32| examples(6, (0..6 * rows).map(|_| spread * random.normal()).collect());
    // The far queries need another scale than the codes have.
    let (parts, queries) = ([noise(4000, 1.0), noise(300, 2.0)], [noise(5, 1.0), noise(3, 1e4)]);
    let network = Autoencoder::new(&gpu(), &first_two(Shape::Features(6))).unwrap();
    let codes = |data: &Examples| network.encode(data).unwrap().into_values();
    for (distance, limit) in
        [(Distance::Centred, u64::MAX), (Distance::Euclidean, u64::MAX), (Distance::Centred, 30_000)]
    {
        let gpu = gpu().with_buffer_limit(2048).with_memory_limit(limit);
        let check = |index: &Index, parts: &[Examples]| {
            let items = examples(2, parts.iter().flat_map(codes).collect());
            for queries in &queries {
                let wanted = nearest(&gpu, &items, &examples(2, codes(queries)), distance, 3).unwrap();
                assert_eq!(index.search(&gpu, queries, 3).unwrap(), wanted);
            }
            assert_eq!(gpu.allocated_bytes() >= 8 * index.len() as u64, limit == u64::MAX || index.len() == 300);
        };
        let mut index = Index::new(first_two(Shape::Features(6)), distance);
        for count in 1..=2 {
            index.add(&gpu, &parts[count - 1], Entries::default()).unwrap();
            check(&index, &parts[..count]);
        }
        index.remove(0);
        assert_eq!(gpu.allocated_bytes(), 0);
        check(&index, &parts[1..]);
    }
}
