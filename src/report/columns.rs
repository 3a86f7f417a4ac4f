//! A table's cells beside what a model gives for them, column by column.

use plotters::coord::ranged1d::Ranged;

use super::Picture;
use super::axis::Axis;
use super::chart::{GREY, axes, colour, dashes, dots, frame};
use super::picture::{TEXT_SIZE, px, shortened, write};
use crate::data::{Transform, likeliest};
use crate::{Array, Error, Result};

const PANELS: usize = 12;
const ACROSS: usize = 4;
const PANEL: [u32; 2] = [330, 280];
const CATEGORIES_LISTED: usize = 10;

/// Plots each of the first number columns against its `outputs`, in the table's own units, and lists how often each
/// category is right. Both arrays hold rows in the model's units. The `marked` cells, by row and column, stand out.
pub(crate) fn column_panels(
    [title, output_name]: [&str; 2],
    transform: &Transform,
    [wanted, outputs]: [&Array; 2],
    marked: &[(usize, usize)],
) -> Result<Picture> {
    let schema = transform.table.as_ref().ok_or_else(|| Error::Report("the model is not of a table".into()))?;
    let (numbers, categories): (Vec<_>, Vec<_>) =
        schema.spans().enumerate().partition(|(_, (it, _))| it.categories.is_empty());
    let rows = || wanted.rows().zip(outputs.rows());
    let shares = Vec::from_iter(categories.iter().take(CATEGORIES_LISTED).map(|(_, (column, span))| {
        let known =
            rows().filter_map(|(own, given)| Some(likeliest(&own[span.clone()])? == likeliest(&given[span.clone()])?));
        let (right, count) = known.fold((0, 0), |(right, count), is_right| (right + usize::from(is_right), count + 1));
        format!("{}: {}% right", shortened(&column.name, PANEL[0] - 140), 100 * right / usize::max(count, 1))
    }));
    let shown = numbers.len().min(PANELS - usize::from(!shares.is_empty()));
    let count = shown + usize::from(!shares.is_empty());
    let (across, down) = (count.clamp(2, ACROSS), count.div_ceil(ACROSS));
    let title = if shown < numbers.len() {
        format!("{title}: {shown} of {} number columns", numbers.len())
    } else {
        title.into()
    };
    let legend = Vec::from_iter(marked.first().map(|_| ("at fault".into(), colour(3))));
    Picture::draw(PANEL[0] * across as u32 + 120, PANEL[1] * down as u32 + 60, |area| {
        let panels = frame(area, &title, &legend)?.split_evenly((down, across));
        for (panel, (at, (column, span))) in panels.iter().zip(&numbers[..shown]) {
            let scale = transform.scale(span.start);
            let own = |values: &[f32]| scale.undo(values[span.start].into());
            let shade = |row| if marked.contains(&(row, *at)) { colour(3) } else { colour(0) };
            let mut points = Vec::from_iter(rows().enumerate().map(|(row, (a, b))| ((own(a), own(b)), shade(row))));
            points.sort_by_key(|&(_, shade)| shade == colour(3));
            let axis = Axis::linear(points.iter().flat_map(|&((x, y), _)| [x, y]));
            let has_long_labels = axis.tick_labels().iter().any(|label| label.len() > 5);
            let axis = axis.with_ticks(if has_long_labels { 3 } else { 5 });
            let ends = axis.range();
            let mut chart = axes(panel, (&shortened(&column.name, PANEL[0] - 80), axis.clone()), (output_name, axis))?;
            dashes(&mut chart, [(ends.start, ends.start), (ends.end, ends.end)], GREY)?;
            dots(&mut chart, &points)?;
        }
        (0..)
            .zip(&shares)
            .try_for_each(|(line, text)| write(&panels[shown], text, TEXT_SIZE, (px(40), px(20 + 24 * line))))
    })
}
