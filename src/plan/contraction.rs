//! Matrix products and convolutions as addresses for `shaders/product.wgsl`. No patch matrix is ever written out.

use crate::{Pair, Window};

/// The extents of an axis's three digits, outermost first.
pub(super) type Digits = [usize; 3];

/// What an axis counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Counts {
    /// One digit, the last.
    #[default]
    Values,
    /// (image, y, x), which change with the batch and the image size.
    Pixels,
    /// Taps and channels, which belong to the layer.
    Taps,
}

/// One of a product's three axes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Axis {
    pub extents: Digits,
    pub counts: Counts,
}

impl Axis {
    fn values(count: usize) -> Self {
        Self { extents: [1, 1, count], counts: Counts::Values }
    }

    fn pixels(batch: usize, [height, width]: Pair) -> Self {
        Self { extents: [batch, height, width], counts: Counts::Pixels }
    }

    fn taps(extents: Digits) -> Self {
        Self { extents, counts: Counts::Taps }
    }

    pub fn count(&self) -> usize {
        self.extents.iter().product()
    }
}

/// How far one count of a digit moves in a tensor: by `ix` values, which is by `y` and `x` pixels of its image.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Step {
    pub ix: isize,
    pub y: isize,
    pub x: isize,
    /// Whether `ix` changes with the image size.
    pub follows_size: bool,
}

impl Step {
    fn values(ix: usize) -> Self {
        Self { ix: ix as isize, ..Self::default() }
    }
}

/// How an axis runs through a tensor.
#[derive(Clone, Copy, Debug)]
pub(super) enum Walk {
    /// This many values from each position to the next, so that no digit need be found.
    Linear(usize),
    /// A step for each digit.
    Digits([Step; 3]),
}

/// One of the two factors, with the axis of the result that runs along it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Factor {
    /// Which of the operation's inputs it reads.
    pub input: usize,
    pub axis: Axis,
    pub origin: Step,
    pub own: Walk,
    pub depth: Walk,
    /// The image's size, if steps can leave it.
    pub padded: Option<Pair>,
}

impl Factor {
    pub fn count(&self) -> usize {
        self.axis.count()
    }
}

/// `result[i, j]` is the sum over the depth of `factors[0][i, depth] * factors[1][j, depth]`.
/// The second factor's axis is the result's last.
#[derive(Clone, Copy, Debug)]
pub(super) struct Contraction {
    pub factors: [Factor; 2],
    pub depth: Axis,
    /// How the first factor's axis runs through the result, and from where.
    pub result: Walk,
    pub result_origin: Step,
    pub planes: Option<Planes>,
}

/// Several products of one size in one dispatch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Planes {
    pub count: usize,
    /// The distance from one to the next in the two factors and in the result.
    pub steps: [usize; 3],
}

/// A batch of images with the channels last.
#[derive(Clone, Copy, Debug)]
pub(super) struct Images {
    pub batch: usize,
    pub size: Pair,
    pub channels: usize,
}

impl Images {
    pub fn new(dims: &[usize]) -> Self {
        Self { batch: dims[0], size: [dims[1], dims[2]], channels: dims[3] }
    }

    pub fn pixel_count(self) -> usize {
        self.pixels().count()
    }

    fn pixels(self) -> Axis {
        Axis::pixels(self.batch, self.size)
    }

    fn next_image(self) -> Step {
        Step { follows_size: true, ..Step::values(self.size[0] * self.size[1] * self.channels) }
    }

    fn by(self, [y, x]: [isize; 2]) -> Step {
        Step { ix: (y * self.size[1] as isize + x) * self.channels as isize, y, x, follows_size: y != 0 }
    }

    /// The steps of (image, y, x), where y and x count in `stride` pixels.
    fn pixel_steps(self, stride: Pair) -> Walk {
        Walk::Digits([self.next_image(), self.by([stride[0] as isize, 0]), self.by([0, stride[1] as isize])])
    }

    /// The steps of (tap y, tap x, channel).
    fn tap_steps(self, dilation: [isize; 2]) -> [Step; 3] {
        [self.by([dilation[0], 0]), self.by([0, dilation[1]]), Step::values(1)]
    }
}

fn signed(pair: Pair) -> [isize; 2] {
    pair.map(|value| value as isize)
}

fn negated(pair: Pair) -> [isize; 2] {
    pair.map(|value| -(value as isize))
}

/// A plain matrix with these strides along its own axis and along the depth.
fn strided(input: usize, count: usize, [own, depth]: [usize; 2]) -> Factor {
    let (axis, origin) = (Axis::values(count), Step::default());
    Factor { input, axis, origin, own: Walk::Linear(own), depth: Walk::Linear(depth), padded: None }
}

/// A plain matrix, stored `[count, depth]`, or `[depth, count]` if `depth_first`.
fn matrix(input: usize, count: usize, depth: Axis, depth_first: bool) -> Factor {
    strided(input, count, if depth_first { [1, count] } else { [depth.count(), 1] })
}

/// The large image, as a row of (tap y, tap x, channel) for each window.
fn patches(input: usize, large: Images, window: &Window) -> Factor {
    let overhangs = |axis: usize| {
        let last = (window.small[axis] - 1) * window.stride[axis] + (window.kernel[axis] - 1) * window.dilation[axis];
        window.padding[axis] > 0 || last >= large.size[axis]
    };
    Factor {
        input,
        axis: Axis::pixels(large.batch, window.small),
        origin: large.by(negated(window.padding)),
        own: large.pixel_steps(window.stride),
        depth: Walk::Digits(large.tap_steps(signed(window.dilation))),
        padded: (overhangs(0) || overhangs(1)).then_some(large.size),
    }
}

impl Contraction {
    /// With a row-major result.
    fn new(factors: [Factor; 2], depth: Axis) -> Self {
        Self { factors, depth, result: Walk::Linear(factors[1].count()), result_origin: Step::default(), planes: None }
    }

    /// `[rows, depth]` times `[depth, columns]`, either of which may be stored transposed.
    pub fn matmul(rows: usize, columns: usize, depth: usize, transposed: [bool; 2]) -> Self {
        let depth = Axis::values(depth);
        Self::new([matrix(0, rows, depth, transposed[0]), matrix(1, columns, depth, !transposed[1])], depth)
    }

    pub fn conv(large: Images, small: Images, window: &Window) -> Self {
        let depth = Axis::taps([window.kernel[0], window.kernel[1], large.channels]);
        Self::new([patches(0, large, window), matrix(1, small.channels, depth, false)], depth)
    }

    pub fn conv_weight_gradient(large: Images, small: Images, window: &Window) -> Self {
        let rows = patches(1, large, window);
        let axis = Axis::taps([window.kernel[0], window.kernel[1], large.channels]);
        let columns = Factor { axis, own: rows.depth, depth: rows.own, ..rows };
        Self::new([matrix(0, small.channels, small.pixels(), true), columns], small.pixels())
    }

    /// The same gradient at stride 1, with the taps moving over the small image. That reads the large image once,
    /// and gives the product more rows where the small image has few channels.
    pub fn conv_weight_gradient_by_large_pixel(large: Images, small: Images, window: &Window) -> Self {
        let [tap_y, tap_x, channel] = small.tap_steps(negated(window.dilation));
        let rows = Factor {
            input: 0,
            axis: Axis::taps([small.channels, window.kernel[0], window.kernel[1]]),
            origin: small.by(signed(window.padding)),
            own: Walk::Digits([channel, tap_y, tap_x]),
            depth: small.pixel_steps([1, 1]),
            padded: Some(small.size),
        };
        Self::new([rows, matrix(1, large.channels, large.pixels(), true)], large.pixels())
    }

    /// What each pixel of a convolution's input gives to each tap of each output channel: `[pixels, taps, channels]`.
    pub fn conv_contributions(large: Images, small: Images, window: &Window) -> Self {
        let depth = Axis::values(large.channels);
        let weights = Factor {
            axis: Axis::taps([1, window.taps(), small.channels]),
            own: Walk::Digits([0, large.channels, window.taps() * large.channels].map(Step::values)),
            ..matrix(1, 1, depth, false)
        };
        Self::new([matrix(0, large.pixel_count(), depth, false), weights], depth)
    }

    /// Transposed convolution is convolution with the flipped kernel over the padded input, with zeros put between
    /// its pixels. The output pixels of one phase (their place modulo the stride) meet real pixels at the same taps,
    /// so each phase is a smaller convolution that multiplies no inserted zero.
    pub fn deconv_phases(large: Images, small: Images, window: &Window) -> Vec<Self> {
        let phases =
            |axis: usize| (0..window.stride[axis].min(large.size[axis])).map(move |at| Phase::new(window, axis, at));
        let tap_values = [window.kernel[1] * large.channels, large.channels];
        let phase_pair = |y: Phase, x: Phase| {
            let pixels = Factor {
                input: 0,
                axis: Axis::pixels(large.batch, [y.outputs, x.outputs]),
                origin: small.by([y.first_input, x.first_input]),
                own: small.pixel_steps([1, 1]),
                depth: Walk::Digits(small.tap_steps([y.input_step, x.input_step])),
                padded: Some(small.size),
            };
            let tap_steps = [y.tap_step * tap_values[0], x.tap_step * tap_values[1], window.taps() * large.channels];
            let weights = Factor {
                origin: Step::values(y.first_tap * tap_values[0] + x.first_tap * tap_values[1]),
                depth: Walk::Digits(tap_steps.map(Step::values)),
                ..strided(1, large.channels, [1, 0])
            };
            Self {
                result: large.pixel_steps(window.stride),
                result_origin: large.by(signed([y.at, x.at])),
                ..Self::new([pixels, weights], Axis::taps([y.taps, x.taps, small.channels]))
            }
        };
        phases(0).flat_map(|y| phases(1).map(move |x| phase_pair(y, x))).collect()
    }
}

/// Along one axis of a transposed convolution: the outputs `at`, `at + stride` and so on, and the taps that feed them.
#[derive(Clone, Copy)]
struct Phase {
    at: usize,
    outputs: usize,
    taps: usize,
    first_tap: usize,
    tap_step: usize,
    first_input: isize,
    /// Negative: later taps meet earlier pixels, which is the flip.
    input_step: isize,
}

impl Phase {
    fn new(window: &Window, axis: usize, at: usize) -> Self {
        let stride = window.stride[axis] as isize;
        let reach = |tap: usize| (at + window.padding[axis]) as isize - (tap * window.dilation[axis]) as isize;
        let taps: Vec<_> = (0..window.kernel[axis]).filter(|&tap| reach(tap) % stride == 0).collect();
        let first_tap = taps.first().copied().unwrap_or(0);
        let tap_step = taps.get(1).map_or(0, |second| second - first_tap);
        Self {
            at,
            outputs: (window.large[axis] - at).div_ceil(window.stride[axis]),
            taps: taps.len(),
            first_tap,
            tap_step,
            first_input: reach(first_tap) / stride,
            input_step: -((tap_step * window.dilation[axis]) as isize) / stride,
        }
    }
}
