//! Fully convolutional models on images of other sizes.

use autoenc::data::Examples;
use autoenc::model::Model;
use autoenc::network::Autoencoder;
use autoenc::recipe::{Layer, Recipe};
use autoenc::{Array, Random, Shape};

use crate::device::gpu;
use crate::run_folder::assert_close;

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
    assert_close(output.values(), &[2.0, 2.0, 2.0, 2.0, 7.0, 7.0].map(|mean| mean * gain).repeat(2), 1e-5);
}

#[test]
fn an_image_too_large_for_the_device_goes_through_in_seamless_tiles() {
    let model = Model::new(Recipe::new([Layer::conv(1, 4).stride(2).padding(1)]), Shape::image(1, 8, 8)).unwrap();
    let examples = Examples::from_array(noise([5, 2001])).unwrap();
    let whole = Autoencoder::new(&gpu(), &model).unwrap().reconstruct(&examples).unwrap();
    let small = Autoencoder::new(&gpu().with_buffer_limit(8192), &model).unwrap();
    assert!(matches!(small.encode(&examples), Err(autoenc::Error::Limit(_))), "it must not fit in one piece");
    assert_close(small.reconstruct(&examples).unwrap().values(), whole.values(), 1e-5);
}
