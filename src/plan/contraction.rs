//! Matrix products and convolutions as addresses for `shaders/product.wgsl`. No patch matrix is ever written out.

use crate::{Pair, Window};

/// The extents of an axis's three digits, outermost first.
pub(super) type Digits = [usize; 3];

/// How far one count of a digit moves in a factor: by `ix` values, which is by `y` and `x` pixels of its image.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Step {
    pub ix: isize,
    pub y: isize,
    pub x: isize,
}

impl Step {
    fn values(ix: usize) -> Self {
        Self { ix: ix as isize, y: 0, x: 0 }
    }
}

/// One of the two factors, with the axis of the result that runs along it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Factor {
    /// Which of the operation's inputs it reads.
    pub input: usize,
    pub extents: Digits,
    pub origin: Step,
    pub own: [Step; 3],
    pub depth: [Step; 3],
    /// The image's size, if steps can leave it.
    pub padded: Option<Pair>,
}

impl Factor {
    pub fn count(&self) -> usize {
        self.extents.iter().product()
    }
}

/// `result[i, j]` is the sum over the depth of `factors[0][i, depth] * factors[1][j, depth]`.
/// The second factor's axis is the result's last.
#[derive(Clone, Copy, Debug)]
pub(super) struct Contraction {
    pub factors: [Factor; 2],
    pub depth: Digits,
    /// The step in the result for each digit of the first factor's axis, then the origin.
    pub result: [isize; 4],
}

/// A batch of images with the channels last.
#[derive(Clone, Copy)]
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
        self.pixels().iter().product()
    }

    fn pixels(self) -> Digits {
        [self.batch, self.size[0], self.size[1]]
    }

    fn next_image(self) -> Step {
        Step::values(self.size[0] * self.size[1] * self.channels)
    }

    fn by(self, [y, x]: [isize; 2]) -> Step {
        Step { ix: (y * self.size[1] as isize + x) * self.channels as isize, y, x }
    }

    /// The steps of (image, y, x), where y and x count in `stride` pixels.
    fn pixel_steps(self, stride: Pair) -> [Step; 3] {
        [self.next_image(), self.by([stride[0] as isize, 0]), self.by([0, stride[1] as isize])]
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

/// The steps of digits that count through memory `stride` values at a time.
fn in_order([_, middle, inner]: Digits, stride: usize) -> [Step; 3] {
    [middle * inner, inner, 1].map(|count| Step::values(count * stride))
}

fn result_steps([outer, middle, inner]: [Step; 3], origin: Step) -> [isize; 4] {
    [outer.ix, middle.ix, inner.ix, origin.ix]
}

/// A plain matrix, stored `[count, depth]`, or `[depth, count]` if `depth_first`.
fn matrix(input: usize, count: usize, depth: Digits, depth_first: bool) -> Factor {
    let (own_stride, depth_stride) = if depth_first { (1, count) } else { (depth.iter().product(), 1) };
    let extents = [1, 1, count];
    Factor {
        input,
        extents,
        own: in_order(extents, own_stride),
        depth: in_order(depth, depth_stride),
        ..Factor::default()
    }
}

/// The large image, as a row of (tap y, tap x, channel) for each window.
fn patches(input: usize, large: Images, window: &Window) -> Factor {
    let overhangs = |axis: usize| {
        let last = (window.small[axis] - 1) * window.stride[axis] + (window.kernel[axis] - 1) * window.dilation[axis];
        window.padding[axis] > 0 || last >= large.size[axis]
    };
    Factor {
        input,
        extents: [large.batch, window.small[0], window.small[1]],
        origin: large.by(negated(window.padding)),
        own: large.pixel_steps(window.stride),
        depth: large.tap_steps(signed(window.dilation)),
        padded: (overhangs(0) || overhangs(1)).then_some(large.size),
    }
}

impl Contraction {
    /// With a row-major result.
    fn new(factors: [Factor; 2], depth: Digits) -> Self {
        let result = result_steps(in_order(factors[0].extents, factors[1].count()), Step::default());
        Self { factors, depth, result }
    }

    pub fn depth_count(&self) -> usize {
        self.depth.iter().product()
    }

    /// `[rows, depth]` times `[depth, columns]`, either of which may be stored transposed.
    pub fn matmul(rows: usize, columns: usize, depth: usize, transposed: [bool; 2]) -> Self {
        let depth = [1, 1, depth];
        Self::new([matrix(0, rows, depth, transposed[0]), matrix(1, columns, depth, !transposed[1])], depth)
    }

    pub fn conv(large: Images, small: Images, window: &Window) -> Self {
        let depth = [window.kernel[0], window.kernel[1], large.channels];
        Self::new([patches(0, large, window), matrix(1, small.channels, depth, false)], depth)
    }

    pub fn conv_weight_gradient(large: Images, small: Images, window: &Window) -> Self {
        let rows = patches(1, large, window);
        let extents = [window.kernel[0], window.kernel[1], large.channels];
        let columns = Factor { extents, own: rows.depth, depth: rows.own, ..rows };
        Self::new([matrix(0, small.channels, small.pixels(), true), columns], small.pixels())
    }

    /// The same gradient at stride 1, with the taps moving over the small image. That reads the large image once,
    /// and gives the product more rows where the small image has few channels.
    pub fn conv_weight_gradient_by_large_pixel(large: Images, small: Images, window: &Window) -> Self {
        let [tap_y, tap_x, channel] = small.tap_steps(negated(window.dilation));
        let rows = Factor {
            extents: [small.channels, window.kernel[0], window.kernel[1]],
            origin: small.by(signed(window.padding)),
            own: [channel, tap_y, tap_x],
            depth: small.pixel_steps([1, 1]),
            padded: Some(small.size),
            ..Factor::default()
        };
        Self::new([rows, matrix(1, large.channels, large.pixels(), true)], large.pixels())
    }

    /// What each pixel of a convolution's input gives to each tap of each output channel: `[pixels, taps, channels]`.
    pub fn conv_contributions(large: Images, small: Images, window: &Window) -> Self {
        let depth = [1, 1, large.channels];
        let weights = Factor {
            extents: [1, window.taps(), small.channels],
            own: [0, large.channels, window.taps() * large.channels].map(Step::values),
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
                extents: [large.batch, y.outputs, x.outputs],
                origin: small.by([y.first_input, x.first_input]),
                own: small.pixel_steps([1, 1]),
                depth: small.tap_steps([y.input_step, x.input_step]),
                padded: Some(small.size),
                input: 0,
            };
            let weights = Factor {
                origin: Step::values(y.first_tap * tap_values[0] + x.first_tap * tap_values[1]),
                depth: [y.tap_step * tap_values[0], x.tap_step * tap_values[1], window.taps() * large.channels]
                    .map(Step::values),
                ..matrix(1, large.channels, [1; 3], true)
            };
            let result = result_steps(large.pixel_steps(window.stride), large.by(signed([y.at, x.at])));
            Self { factors: [pixels, weights], depth: [y.taps, x.taps, small.channels], result }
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
