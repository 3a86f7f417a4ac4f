//! Choosing the rows that training holds out.

use std::collections::HashSet;

use super::Labels;
use crate::Random;

/// Sets the split's random numbers apart from every other use of the seed.
const SPLIT: u64 = u64::from_be_bytes(*b"split\0\0\0");

/// The rows to train on and the `share` that is held out, each in order.
///
/// Rows of one of the `groups` stay together, and each class of `labels` keeps a row to train on.
pub(crate) fn hold_out(
    rows: usize,
    groups: Option<&[usize]>,
    labels: Option<&Labels>,
    share: f64,
    seed: u64,
) -> (Vec<usize>, Vec<usize>) {
    let count = groups.map_or(rows, |groups| groups.iter().max().map_or(0, |last| last + 1));
    let held =
        if share == 0.0 || count < 2 { 0 } else { ((count as f64 * share).round() as usize).clamp(1, count - 1) };
    let mut is_held: Vec<bool> = (0..count).map(|group| group < held).collect();
    Random::new(seed, SPLIT).shuffle(&mut is_held);
    let group = |row: usize| groups.map_or(row, |groups| groups[row]);
    let classes = labels.iter().flat_map(|labels| (0..rows).zip(&labels.classes)).filter(|(_, class)| **class >= 0);
    let mut kept: HashSet<_> = classes.clone().filter(|&(row, _)| !is_held[group(row)]).map(|it| it.1).collect();
    classes.filter(|(_, class)| kept.insert(class)).for_each(|(row, _)| is_held[group(row)] = false);
    (0..rows).partition(|&row| !is_held[group(row)])
}

/// The `groups` of these `rows`, numbered again without gaps.
#[cfg(feature = "files")]
pub(crate) fn groups_of(groups: &[usize], rows: &[usize]) -> Vec<usize> {
    let runs = rows.chunk_by(|&a, &b| groups[a] == groups[b]).enumerate();
    runs.flat_map(|(group, run)| vec![group; run.len()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_lies_wholly_on_one_side() {
        let groups: Vec<usize> = (0..60).map(|row| row / 3).collect();
        let (training, held_out) = hold_out(60, Some(&groups), None, 0.25, 7);
        assert_eq!((training.len(), held_out.len()), (45, 15));
        assert!(held_out.iter().all(|&held| training.iter().all(|&row| groups[row] != groups[held])));
    }

    #[test]
    fn a_classifier_keeps_the_only_row_of_a_class() {
        let labels = Labels::from_numbers((0..30).map(|row| row.min(10)));
        let (training, held_out) = hold_out(30, None, Some(&labels), 0.5, 7);
        assert_eq!(training[..10], Vec::from_iter(0..10));
        assert!(training.len() > 10 && !held_out.is_empty());
    }
}
