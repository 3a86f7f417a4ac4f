//! Top-k against a plain sort of all distances.

use autoenc::Random;
use autoenc::apply::{Distance, Hit, nearest, precision_curve};
use autoenc::data::Labels;
use autoenc::gpu::Gpu;

use super::examples;
use crate::data::files::assert_refused;
use crate::device::{Host, gpu};

const ALL: [Distance; 4] = [Distance::Centred, Distance::Cosine, Distance::Euclidean, Distance::Hamming];

fn brute_force(items: &[f32], query: &[f32], distance: Distance, count: usize) -> Vec<Hit> {
    let (width, rows) = (query.len(), items.len() / query.len());
    let mean = |at| items[at..].iter().step_by(width).map(|&value| f64::from(value)).sum::<f64>() / rows as f64;
    let is_centred = matches!(distance, Distance::Centred | Distance::Hamming);
    let centre = Vec::from_iter((0..width).map(|at| if is_centred { f64::from(mean(at) as f32) } else { 0.0 }));
    let score = |item: &[f32]| {
        let sum = |term: fn(f64, f64) -> f64| {
            (0..width).map(|at| term(f64::from(item[at]) - centre[at], f64::from(query[at]) - centre[at])).sum::<f64>()
        };
        match distance {
            Distance::Euclidean => sum(|a, b| (a - b) * (a - b)).sqrt(),
            Distance::Hamming => sum(|a, b| f64::from((a > 0.0) != (b > 0.0))),
            _ => 0.0 + sum(|a, b| a * b) / (sum(|a, _| a * a) * sum(|_, b| b * b)).sqrt().max(1e-300),
        }
    };
    let mut hits = Vec::from_iter(items.chunks(width).enumerate().map(|(row, item)| Hit { row, score: score(item) }));
    let sign = if matches!(distance, Distance::Centred | Distance::Cosine) { -1.0 } else { 1.0 };
    hits.sort_by(|a, b| (sign * a.score).total_cmp(&(sign * b.score)));
    hits.truncate(count);
    hits
}

#[track_caller]
fn check(gpu: &Gpu, width: usize, [items, queries]: [&[f32]; 2], distance: Distance, count: usize) {
    let found =
        nearest(gpu, &examples(width, items.into()), &examples(width, queries.into()), distance, count).unwrap();
    assert_eq!(found.len(), queries.len() / width);
    for (hits, query) in found.iter().zip(queries.chunks(width)) {
        let wanted = brute_force(items, query, distance, count);
        let rows = |hits: &[Hit]| Vec::from_iter(hits.iter().map(|hit| hit.row));
        assert_eq!(rows(hits), rows(&wanted), "{distance}");
        assert!(hits.iter().zip(&wanted).all(|(a, b)| (a.score - b.score).abs() <= 1e-9 * b.score.abs().max(1.0)));
    }
}

fn normal(count: usize, seed: u64) -> Vec<f32> {
    let mut random = Random::new(seed, 0);
    (0..count).map(|_| random.normal()).collect()
}

#[test]
fn top_k_is_that_of_brute_force_in_every_chunking() {
    // Each row comes back many times, across blocks and chunks, so most places are ties. One row is all zeros.
    let (mut kinds, mut random) = (normal(8 * 60, 1), Random::new(2, 0));
    kinds[..8].fill(0.0);
    let items = Vec::from_iter((0..1003).flat_map(|_| kinds[8 * random.below(60)..][..8].to_vec()));
    let queries = [&normal(8 * 37, 3)[..], &kinds[..24]].concat();
    let gpus = [gpu(), gpu().with_buffer_limit(256), gpu().with_memory_limit(20_000)];
    for (gpu, distance) in gpus.iter().flat_map(|gpu| ALL.map(|each| (gpu, each))) {
        for count in [1, 40, 2000] {
            check(gpu, 8, [&items, &queries], distance, count);
        }
    }
}

#[test]
fn rounding_on_the_device_loses_no_neighbour() {
    // Two far clusters leave the differences within each below what a sum of products in f32 can tell.
    let far = |values: Vec<f32>| Vec::from_iter(values.iter().zip(0..).map(|(x, at)| x + [3e4, -3e4][at / 8 % 2]));
    let scaled = |factor: f32, seed| Vec::from_iter(normal(8 * 320, seed).iter().map(|value| value * factor));
    let cases = [
        [far(normal(8 * 320, 4)), far(normal(8 * 8, 5))],
        [1, 2].map(|s| scaled(1e36, s)),
        [1, 2].map(|s| scaled(1e-36, s)),
        [scaled(1e-3, 1), scaled(1e3, 2)],
    ];
    for ([items, queries], distance) in cases.iter().flat_map(|case| ALL.map(|distance| (case, distance))) {
        check(&gpu(), 8, [items, &queries[..64]], distance, 5);
    }
}

#[test]
fn a_million_codes_are_searched_under_default_limits() {
    let mut random = Random::new(6, 0);
    let items = Vec::from_iter((0..32_000_000).map(|_| random.uniform()));
    check(&Host::new().gpu(), 32, [&items, &items[32 * 999_999..]], Distance::Euclidean, 10);
}

#[test]
fn searches_that_cannot_be_made_are_refused() {
    let search = |items, width, count| {
        nearest(&gpu(), &examples(2, vec![1.0; items]), &examples(width, vec![1.0; width]), Distance::Cosine, count)
    };
    assert_refused(search(4, 3, 1), &["3 values", "codes of 2"]);
    assert_refused(search(0, 2, 1), &["nothing to search"]);
    assert_refused(search(4, 2, 0), &["at least one"]);
}

#[test]
fn precision_matches_classes_by_name_and_counts_missing_hits_as_wrong() {
    let (items, queries) = (Labels::from_names(&["a", "b", ""], &[]), Labels::from_names(&["b", "", "b"], &[]));
    let hits =
        [vec![1, 0], vec![2, 2], vec![]].map(|rows| Vec::from_iter(rows.iter().map(|&row| Hit { row, score: 0.0 })));
    assert_eq!(precision_curve(&hits, &queries, &items, 2).unwrap(), [0.5, 0.25]);
}
