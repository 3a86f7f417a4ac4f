//! Small files under the names that the manual gives to the reader's data.

use std::fs;
use std::io::Write;
use std::path::Path;

use autoenc::data::{Dataset, Destination, Transform};
use autoenc::model::Model;
use autoenc::recipe::{Activation, Layer, Recipe};
use autoenc::{Random, Shape, sample};
use flate2::write::GzEncoder;
use image::{Rgb, RgbImage};

const ROWS: usize = 100;
const TOPICS: [&str; 8] = [
    "rudder keel mast tide",
    "oven flour butter dough",
    "orbit comet rocket lander",
    "violin chord tempo choir",
    "goal referee league pitch",
    "compiler kernel buffer thread",
    "verdict jury appeal witness",
    "tulip compost hedge seedling",
];

pub fn write(folder: &Path) {
    let file = |name: &str, bytes: &[u8]| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if name.ends_with(".gz") {
            GzEncoder::new(fs::File::create(path).unwrap(), Default::default()).write_all(bytes).unwrap();
        } else {
            fs::write(path, bytes).unwrap();
        }
    };
    let mut random = Random::new(0, 0);
    arrays(folder, &file);
    images(folder, &mut random);
    texts(&file, &mut random);
    for name in ["sales.csv", "today.csv", "measurements.csv"] {
        let line = |row: usize| {
            let (units, price) = (1 + random.below(9), 10 + random.below(40));
            format!(
                "{row},{units},{price},{},{}\n",
                units * price,
                if row.is_multiple_of(9) { "returned" } else { "kept" }
            )
        };
        file(name, format!("id,units,price,total,label\n{}", String::from_iter((0..ROWS).map(line))).as_bytes());
    }
    let reading = |row: usize| format!("{row},{},{}\n", (row as f32 / 7.6).sin(), random.uniform());
    file("power.csv", format!("time,demand,temperature\n{}", String::from_iter((0..400).map(reading))).as_bytes());
    let recipe = Recipe::new([Layer::dense(128).activation(Activation::Relu), Layer::dense(32)]);
    file("recipe.toml", recipe.to_toml().as_bytes());
    Model::new(recipe, Shape::Features(784)).unwrap().save(folder.join("model.safetensors")).unwrap();
}

fn arrays(folder: &Path, file: &dyn Fn(&str, &[u8])) {
    let (images, _) = sample::training().unwrap();
    let values = Vec::from_iter((0..ROWS).flat_map(|row| images.values(row).unwrap()));
    let idx = |dims: &[u32], values: &[u8]| {
        [&[0, 0, 8, dims.len() as u8], &Vec::from_iter(dims.iter().flat_map(|dim| dim.to_be_bytes()))[..], values]
            .concat()
    };
    let labels = |classes: u8| idx(&[ROWS as u32], &Vec::from_iter((0..classes).cycle().take(ROWS)));
    let bytes = Vec::from_iter(values.iter().map(|value| (value * 255.0) as u8));
    for name in ["embeddings", "images", "test", "new", "other"] {
        let destination = Destination::new(folder.join(format!("{name}.npy"))).overwrite(true);
        let mut writer = destination.examples(ROWS, images.shape(), &Transform::default()).unwrap();
        writer.write(&values).and_then(|()| writer.finish()).unwrap();
    }
    ["labels.npy", "test-labels.npy", "other-labels.npy"].into_iter().for_each(|name| file(name, &labels(10)));
    for (names, side, classes) in [
        (["mnist/train", "mnist/t10k"], 28, 10),
        (["omniglot/base", "omniglot/novel"], 28, 25),
        (["usps/train", "usps/test"], 16, 10),
    ] {
        for name in names {
            let pixels = &bytes[..ROWS * (side * side) as usize];
            file(&format!("{name}-images-idx3-ubyte.gz"), &idx(&[ROWS as u32, side, side], pixels));
            file(&format!("{name}-labels-idx1-ubyte.gz"), &labels(classes));
        }
    }
}

fn images(folder: &Path, random: &mut Random) {
    let folders = [
        ("photos", 4, 10),
        ("noisy", 4, 10),
        ("known", 4, 1),
        ("small", 4, 10),
        ("holiday", 1, 3),
        ("cifar/train", 4, 10),
        ("cifar/test", 4, 2),
    ];
    for (name, classes, each) in folders {
        for (class, number) in (0..classes).flat_map(|class| (0..each).map(move |number| (class, number))) {
            let path = folder.join(format!("{name}/kind{class}/{number}.png"));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            let pixel = |x: u32, y: u32| Rgb([60 * class, (x * y / 4) as u8, random.below(256) as u8]);
            let side = if name == "small" { 16 } else { 32 };
            RgbImage::from_fn(side, side, pixel).save(path).unwrap();
        }
    }
    for (name, class) in [("gravel/train", 0), ("gravel/test/good", 1), ("gravel/test/scratched", 2)] {
        fs::create_dir_all(folder.join(name)).unwrap();
        for file in (0..5).map(|number| format!("{number}.png")) {
            fs::copy(folder.join(format!("photos/kind{class}/{file}")), folder.join(name).join(file)).unwrap();
        }
    }
    fs::write(folder.join("classes.csv"), "class,red,round\nkind0,0,1\nkind1,1,0\nkind2,2,1\nkind3,3,0\nkind4,4,1\n")
        .unwrap();
}

fn texts(file: &dyn Fn(&str, &[u8]), random: &mut Random) {
    let mut posts = String::new();
    for (number, topic) in TOPICS.iter().cycle().take(ROWS).enumerate() {
        let words = Vec::from_iter(topic.split(' '));
        let text = Vec::from_iter((0..5).map(|_| words[random.below(4)])).join(" and ");
        file(&format!("notes/{number}.txt"), text.as_bytes());
        posts += &format!("{}\n", serde_json::json!({ "label": words[0], "text": text }));
    }
    file("letter.txt", b"The mast broke,\nand the tide turned.\n");
    ["news/train.jsonl.gz", "news/test.jsonl.gz"].into_iter().for_each(|name| file(name, posts.as_bytes()));
    let groups = TOPICS.map(|topic| format!("{},{topic}\n", topic.split(' ').next().unwrap()));
    file("groups.csv", format!("class,description\n{}", groups.concat()).as_bytes());
}
