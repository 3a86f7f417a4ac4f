//! Fully convolutional models on images of other sizes.

use autoenc::data::{Destination, Examples, Preprocessing, Scale, Transform};
use autoenc::gpu::Gpu;
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::recipe::{Layer, Recipe};
use autoenc::run::{Output, SavedModel};
use autoenc::{Array, Random, Shape};
use image::{GrayImage, Luma};

use super::folder::assert_close;
use crate::allocation::largest_allocation;
use crate::data::files::{Folder, all_values, assert_refused, open};
use crate::device::gpu;

fn noise(size: [usize; 2]) -> Array {
    let mut random = Random::new(0, 0);
    Array::from_fn([1, 1, size[0], size[1]], || random.uniform())
}

#[test]
fn sizes_that_the_strides_do_not_divide_are_padded_and_cropped() {
    let recipe = Recipe::new([Layer::avg_pool(2), Layer::conv(1, 1)]).with_decoder([Layer::upsample(4)]);
    let model = Model::new(recipe, Shape::image(1, 4, 4)).unwrap();
    let (network, gain) = (Autoencoder::new(&gpu(), &model).unwrap(), model.weights()["encoder.1.weight"].values()[0]);
    let image = Array::new([1, 1, 1, 3], vec![1.0, 3.0, 7.0]).unwrap();
    let output = network.reconstruct(&Examples::from_array(image).unwrap()).unwrap();
    assert_eq!(output.dims(), [1, 1, 2, 6]);
    // The mirror image puts a 3 after the 7.
    assert_close(output.values(), &[2.0, 2.0, 2.0, 2.0, 5.0, 5.0].map(|mean| mean * gain).repeat(2), 1e-5);
}

#[test]
fn an_image_too_large_for_the_device_goes_through_in_seamless_tiles() {
    let model = Model::new(Recipe::new([Layer::conv(1, 4).stride(2).padding(1)]), Shape::image(1, 8, 8)).unwrap();
    let examples = Examples::from_array(noise([5, 2001])).unwrap();
    let whole = Autoencoder::new(&gpu(), &model).unwrap().reconstruct(&examples).unwrap();
    let small = Autoencoder::new(&gpu().with_buffer_limit(8192), &model).unwrap();
    assert!(autoenc::data::Dataset::shape(&examples).values() > 8192, "it must not fit in one piece");
    let codes = Autoencoder::new(&gpu(), &model).unwrap().encode(&examples).unwrap();
    assert_close(small.encode(&examples).unwrap().values(), codes.values(), 1e-5);
    assert_close(small.reconstruct(&examples).unwrap().values(), whole.values(), 1e-5);
}

/// Saves a model of images that sees its neighbours and has a scale.
fn scaled_model(folder: &Folder) -> (Model, SavedModel<'static>) {
    let scales = vec![Scale { offset: 0.5, spread: 0.25 }];
    let input = Transform { pixels: true, patches: true, scales, ..Transform::default() };
    let model = Model::new(Recipe::new([Layer::conv(1, 4).stride(2).padding(1)]), Shape::image(1, 8, 8)).unwrap();
    let model = model.with_preprocessing(Preprocessing { input, ..Preprocessing::default() }).unwrap();
    model.save(folder.path("model.safetensors")).unwrap();
    (model, SavedModel::load(folder.path("model.safetensors"), &()).unwrap())
}

fn reconstruct(model: &SavedModel, gpu: &Gpu, folder: &Folder, [from, to]: [&str; 2]) -> autoenc::Result<()> {
    model.reconstruct(gpu, &folder.path(from), &Output { path: folder.path(to), force: false }).map(drop)
}

#[test]
fn a_large_image_is_never_held_as_floats_and_has_no_seam() {
    let (folder, gpu, side) = (Folder::new(), gpu().with_buffer_limit(1 << 13), 1501);
    let saved = scaled_model(&folder).1;
    // The pattern repeats every 10 pixels, so a small image gives the right result for every part of a large one.
    let pattern = |side| GrayImage::from_fn(side, side, |x, y| Luma([(x % 10 * 20 + y % 10 * 7) as u8]));
    folder.image("small.png", pattern(31));
    folder.image("large.png", pattern(side));
    reconstruct(&saved, &gpu, &folder, ["small.png", "small-out.png"]).unwrap();
    let (result, largest) = largest_allocation(|| reconstruct(&saved, &gpu, &folder, ["large.png", "large-out.png"]));
    result.unwrap();
    assert!(largest < 2 * (side * side) as usize, "{largest} bytes were asked for at once");

    let [small, large] =
        ["small-out.png", "large-out.png"].map(|name| image::open(folder.path(name)).unwrap().into_luma8());
    assert_eq!(large.dimensions(), (side, side));
    assert!(small[(10, 10)] != small[(15, 15)], "the output must show the pattern");
    let twin = |at: u32| match at {
        ..10 => at,
        _ if at + 10 < side => 10 + at % 10,
        _ => at + 31 - side,
    };
    for (x, y, pixel) in large.enumerate_pixels() {
        assert!(pixel[0].abs_diff(small[(twin(x), twin(y))][0]) <= 1, "at {x},{y}");
    }
}

#[test]
fn floats_keep_their_range_and_format_at_their_own_sizes() {
    let (folder, gpu) = (Folder::new(), gpu());
    let (model, saved) = scaled_model(&folder);
    let values = Vec::from_iter(noise([5, 7]).values().iter().map(|value| 100.0 * value - 50.0));
    let mut file = Destination::new(folder.path("in/a.exr")).images(&Transform::default()).unwrap();
    file.write("a", Shape::image(1, 5, 7), &values).and_then(|()| file.finish()).unwrap();
    folder.image("in/b.bmp", GrayImage::new(3, 3));
    reconstruct(&saved, &gpu, &folder, ["in", "out"]).unwrap();
    reconstruct(&saved, &gpu, &folder, ["in/a.exr", "a.pfm"]).unwrap();
    assert_eq!(folder.names("out"), ["a.exr", "b.png"]);

    let unscaled = Autoencoder::new(&gpu, &model.with_preprocessing(Preprocessing::default()).unwrap()).unwrap();
    let scaled =
        Examples::from_floats(Shape::image(1, 5, 7), values.iter().map(|value| (value - 0.5) / 0.25).collect());
    let output = unscaled.reconstruct(&scaled.unwrap()).unwrap();
    let wanted = Vec::from_iter(output.values().iter().map(|value| value * 0.25 + 0.5));
    assert!(wanted.iter().any(|&value| value > 1.0) && wanted.iter().any(|&value| value < 0.0));
    for name in ["out/a.exr", "a.pfm"] {
        assert_close(&all_values(&*open(folder.path(name), "").examples), &wanted, 1e-4);
    }
}

#[test]
fn broken_files_are_all_named_or_skipped_at_their_own_sizes() {
    let (folder, gpu) = (Folder::new(), gpu());
    let saved = scaled_model(&folder).1;
    let whole = std::fs::read(folder.image("in/a.bmp", GrayImage::new(9, 9))).unwrap();
    for name in ["in/b.bmp", "in/c.bmp"] {
        folder.file(name, &whole[..whole.len() - 20]);
    }
    assert_refused(reconstruct(&saved, &gpu, &folder, ["in", "out"]), &["b.bmp", "c.bmp", "data.skip_unreadable"]);
    let skipping = saved.with_overrides(&["data.skip_unreadable=true".into()]).unwrap();
    reconstruct(&skipping, &gpu, &folder, ["in", "out"]).unwrap();
    assert_eq!(folder.names("out"), ["a.png"]);
}
