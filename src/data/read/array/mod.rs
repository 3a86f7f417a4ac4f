//! IDX, `.npy` and `.npz` files.

mod axes;
mod element;
mod header;
mod load;
mod rows;
pub(super) mod series;
mod survey;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axes::Axes;
pub use element::{Element, Kind};
pub(super) use header::Header;
use load::{Chosen, Loaded, array_names, choose, load};
pub use rows::{Rows, write_floats};
use survey::survey;

use super::bytes::Format;
use super::levels::{self, Numbers};
use super::{DataSource, Part, Request, fault, limits, quoted, scaling, table};
use crate::data::fitting::describe;
use crate::data::{Dataset, Labels, Layout, Scaling, Transform};
use crate::{Array, Pair, Result, Shape};

/// The arrays of an archive that are taken for its examples, and for its codes.
const USUAL_NAMES: [&str; 7] = ["x_train", "train_images", "x", "images", "data", "features", "codes"];

/// The height and width of an array's examples, if they are images of `channels`.
pub(super) fn image_size(request: Request, channels: usize, known: Option<Layout>) -> Result<Option<Pair>> {
    let header = Chosen::new(request, &USUAL_NAMES)?.header()?;
    let may_be = |layout| request.settings.layout.is_none_or(|asked| asked == layout);
    Ok(match header.dims[1..] {
        [height, width] if channels == 1 => Some([height, width]),
        [a, b, c] => match (a == channels && may_be(Layout::Nchw), c == channels && may_be(Layout::Nhwc)) {
            (true, true) if known == Some(Layout::Nhwc) => Some([a, b]),
            (true, _) => Some([b, c]),
            (false, is_last) => is_last.then_some([a, b]),
        },
        _ => None,
    })
}

pub(super) fn read(request: Request) -> Result<Part> {
    let (path, chosen) = (request.path, Chosen::new(request, &USUAL_NAMES)?);
    let (Loaded { header, store }, name) = (chosen.load()?, chosen.name.as_deref());
    let (element, len) = (header.element, header.dims[0]);
    let axes = Axes::new(request, &header.dims)?;
    // A flat row is in order even in a Fortran file.
    let places = rows::places(&axes.dims, &axes.order(), header.fortran && header.dims.len() > 2);
    let mut rows = Rows { store, element, len, shape: axes.shape, divisor: 1.0, places };
    let numbers = match (element.white(), element.kind) {
        (Some(_), _) if request.stored.is_none() && holds_bits(&rows)? => Numbers::Untyped,
        (Some(white), _) => Numbers::Pixels(white),
        (_, Kind::Float | Kind::Bool) => Numbers::Floats,
        _ => Numbers::Untyped,
    };
    // Pixels are always finite, so they are looked at only if need be.
    let survey = || survey(path, &rows, request.progress, request.stored.is_some_and(|it| it.takes_non_finite));
    let checked = element.white().is_none().then(survey).transpose()?;
    let divisor = levels::divisor(request, numbers, || checked.map_or_else(survey, Ok))?;
    rows.divisor = divisor;

    let pixels = divisor != 1.0;
    let mut notes: Vec<String> = name.iter().map(|name| format!("The array {} is used.", quoted(name))).collect();
    if axes.layout == Some(Layout::Nhwc) {
        notes.push("The array is read as [N, H, W, C], with its channels last.".into());
    }
    notes.extend(pixels.then(|| format!("Values are pixels, divided by {divisor} to lie in [0, 1].")));
    let scaling = request.settings.scaling.filter(|scaling| matches!(scaling, Scaling::None | Scaling::Pixels));
    let transform = Transform { scaling, pixels, layout: axes.layout, image: axes.image, ..Transform::default() };
    let mut part = Part::new(Arc::new(rows), transform, notes);
    // Labels that nobody asked for are a convenience, so unusable ones do not stop the data from being read.
    let beside = request.in_memory.is_none().then(|| labels_beside(path, name, &chosen.names)).flatten();
    if let Some((labels, source)) = beside.filter(|(found, _)| found.classes.len() == len) {
        part.notes.push(format!("{LABELS_FOUND} {}.", quoted(&source)));
        part.labels = Some(labels);
    }
    let mut part = scaling::rescale(request, part)?;
    part.notes.extend((!pixels && part.transform.scales.is_empty()).then(|| describe(Scaling::None, "")));
    Ok(part)
}

/// Whether its values are zeros and ones, which are marks and not the two darkest levels.
fn holds_bits(rows: &Rows) -> Result<bool> {
    let mut most = 0f64;
    for row in 0..rows.len {
        rows.element.decode(&rows.stored(row)?, |value| most = most.max(value));
        if most > 1.0 {
            break;
        }
    }
    Ok(most == 1.0)
}

/// How the note on labels that were found beside an array begins.
pub(super) const LABELS_FOUND: &str = "Labels come from";

/// The labels that go with an array by the naming of MNIST's files or of Keras's archives.
fn labels_beside(path: &Path, name: Option<&str>, names: &[String]) -> Option<(Labels, String)> {
    let Some(name) = name else {
        let sibling = labels_file_beside(path)?;
        return Some((read_labels(&sibling).ok()?, sibling.file_name()?.to_str()?.into()));
    };
    let guesses = [name.replacen(['x', 'X'], "y", 1), name.replace("images", "labels"), "labels".into(), "y".into()];
    let found = guesses.into_iter().find(|guess| guess != name && names.contains(guess))?;
    Some((labels(path, Some(&found)).ok()?, found))
}

/// Where MNIST's naming puts the labels of an array.
pub(super) fn labels_file_beside(path: &Path) -> Option<PathBuf> {
    let file = path.file_name()?.to_str()?;
    let sibling = file.replace("images", "labels").replace("idx3", "idx1");
    (sibling != file).then(|| path.with_file_name(sibling))
}

/// Reads an IDX, `.npy` or `.npz` file of whole numbers, one a row. -1 marks a row with no label.
pub fn read_labels(path: impl AsRef<Path>) -> Result<Labels> {
    let path = path.as_ref();
    labels(path, choose(path, &array_names(path)?, None, &["y_train", "train_labels", "y", "labels"])?)
}

fn labels(path: &Path, name: Option<&str>) -> Result<Labels> {
    let Loaded { header, store } = load(path, name)?;
    if header.row_bytes() != header.element.bytes {
        let mend = "labels are one whole number a row; for one-hot rows, save `labels.argmax(1)`";
        return Err(fault(path, format_args!("the array is {:?}, but {mend}", header.dims)));
    }
    limits::check(path, "labels", header.dims[0] as u64, limits::LOADED_VALUES)?;
    let mut bytes = vec![0; header.value_bytes() as usize];
    store.read(0, &mut bytes)?;
    let (mut numbers, mut refused) = (Vec::new(), None);
    header.element.decode(&bytes, |value| {
        if value.fract() != 0.0 || !(-1.0..limits::CLASSES as f64).contains(&value) {
            refused.get_or_insert((numbers.len(), value));
        }
        numbers.push(value as i32);
    });
    match refused {
        None => Ok(Labels::from_numbers(numbers)),
        Some((row, value)) => Err(fault(
            path,
            format_args!("row {row} holds {value}, but a label is a whole number from -1 to {}", limits::CLASSES - 1),
        )),
    }
}

/// Reads codes of `width` values each, unscaled, from an array or a table, as `[rows, width]`.
pub fn read_codes(path: impl AsRef<Path>, width: usize) -> Result<Array> {
    DataSource::new(path.as_ref()).codes(width)
}

pub(super) fn codes(request: Request, width: usize) -> Result<Array> {
    let path = request.path;
    let codes: Arc<dyn Dataset> = if request.format()? == Format::Table {
        table::read_codes(request)?
    } else {
        let Loaded { header, store } = Chosen::new(request, &["codes"])?.load()?;
        let (len, dims) = match &header.dims[..] {
            [values] if *values == width => (1, &header.dims[..]),
            dims => (dims[0], &dims[1..]),
        };
        let places = rows::places(dims, &Vec::from_iter(0..dims.len()), header.fortran);
        let shape = Shape::Features(dims.iter().product());
        let rows = Rows { store, element: header.element, len, shape, divisor: 1.0, places };
        survey(path, &rows, &|_, _| {}, false)?;
        Arc::new(rows)
    };
    let found = codes.shape().values();
    if found != width {
        return Err(fault(path, format_args!("its codes have {found} values, but the model's have {width}")));
    }
    limits::check(path, "code values", limits::product(&[codes.len(), width]), limits::LOADED_VALUES)?;
    let mut values = vec![0f32; codes.len() * width];
    for (row, code) in values.chunks_exact_mut(width).enumerate() {
        codes.read(row, 0, bytemuck::cast_slice_mut(code))?;
        if code.iter().any(|value| value.is_nan()) {
            return Err(fault(path, format_args!("row {row} has an empty cell")));
        }
    }
    Array::new([codes.len(), width], values)
}
