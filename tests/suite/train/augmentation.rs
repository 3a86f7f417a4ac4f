//! Flips, turns and swapped colours.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use autoenc::data::{Dataset, Examples};
use autoenc::model::Model;
use autoenc::recipe::Recipe;
use autoenc::train::Trainer;
use autoenc::{Array, Shape};

use crate::device::gpu;

/// A model that stays as it starts, with one step for each epoch of one example.
fn still(layers: &str, augment: &str, shape: Shape) -> Model {
    let text = format!("[model]\n{layers}\n[train]\nlearning_rate = 0\nepochs = 80\naugment = [{augment}]");
    Model::new(Recipe::from_toml(&text).unwrap(), shape).unwrap()
}

fn losses(model: &Model, input: Examples, target: Option<Examples>) -> BTreeSet<u32> {
    let target = target.map(|target| Arc::new(target) as Arc<dyn Dataset>);
    let (mut trainer, mut losses) = (Trainer::new(&gpu(), model, Arc::new(input), target).unwrap(), BTreeSet::new());
    let note = |report: autoenc::train::StepReport| {
        losses.insert(report.loss.round() as u32);
        ControlFlow::Continue(())
    };
    trainer.advance(80, note).unwrap();
    losses
}

#[test]
fn each_kind_gives_its_own_arrangements_and_no_others() {
    let cases: [(_, _, &[&str]); 6] = [
        ("", [1, 2, 2], &["0123"]),
        ("'flip', 'swap_colours'", [1, 2, 2], &["0123", "1032"]),
        ("'turn'", [1, 2, 2], &["0123", "1302", "3210", "2031"]),
        ("'turn', 'flip'", [1, 2, 2], &["0123", "1302", "3210", "2031", "1032", "3120", "2301", "0213"]),
        ("'turn'", [1, 2, 3], &["012345", "543210"]),
        ("'swap_colours'", [4, 1, 1], &["0123", "0213", "1023", "1203", "2013", "2103"]),
    ];
    for (augment, dims @ [channels, height, width], arrangements) in cases {
        let (shape, count) = (Shape::image(channels, height, width), channels * height * width);
        let last =
            format!("{{ type = 'dense', units = {count}, init = 'zeros' }}, {{ type = 'reshape', shape = {dims:?} }}");
        let model = still(&format!("encoder = [{{ type = 'dense', units = 1 }}]\ndecoder = [{last}]"), augment, shape);
        // The output is this bias, so the loss tells where each value went.
        let bias = [0.0, 3.0, 17.0, 80.0, 301.0, 777.0][..count].to_vec();
        let weights = [("decoder.0.bias".into(), Array::new([count], bias.clone()).unwrap())].into();
        let image = Examples::from_floats(shape, (0..count).map(|value| value as f32).collect()).unwrap();
        let loss =
            |order: &&str| order.bytes().zip(&bias).map(|(at, b)| (f32::from(at - b'0') - b).powi(2)).sum::<f32>();
        let wanted = BTreeSet::from_iter(arrangements.iter().map(|order| loss(order) as u32));
        assert_eq!(wanted.len(), arrangements.len());
        assert_eq!(losses(&model.updated_from(&weights).unwrap(), image, None), wanted, "{augment} on {shape}");
    }
}

#[test]
fn a_larger_target_changes_as_its_input_does() {
    let layers = "encoder = [{ type = 'conv', channels = 3, kernel = 1, init = 'zeros' }]
                  decoder = [{ type = 'add', from = 'input' }, { type = 'upsample', scale = 2 }]";
    let shape = Shape::image(3, 2, 2);
    let input = Examples::from_floats(shape, (0..12).map(|at| f32::from(at % 2 == 0 && at < 7)).collect()).unwrap();
    let levels = input.values(0).unwrap();
    let large = (0..48).map(|at| 255 * levels[at / 8 * 2 + at % 4 / 2] as u8);
    let target = Examples::from_bytes(Shape::image(3, 4, 4), large.collect()).unwrap();
    assert_eq!(losses(&still(layers, "'flip', 'turn', 'swap_colours'", shape), input, Some(target)), [0].into());
}

#[test]
fn vectors_are_refused() {
    let model = still("encoder = [{ type = 'dense', units = 1 }]", "'flip'", Shape::Features(4));
    let rows = Arc::new(Examples::from_floats(Shape::Features(4), vec![0.0; 4]).unwrap());
    assert!(Trainer::new(&gpu(), &model, rows, None).err().unwrap().to_string().contains("`augment` is for images"));
}
