//! Random tasks, by which few-shot and zero-shot recognition are measured.

use crate::data::Labels;
use crate::{Error, Random, Result};

/// Sets these draws apart from every other use of the seed.
const EPISODES: u64 = u64::from_be_bytes(*b"episodes");
/// The most queries of one class in an episode.
const FEW_SHOT_QUERIES: usize = 15;
const ZERO_SHOT_QUERIES: usize = 200;

/// How to draw tasks from labelled data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Episodes {
    /// The classes to tell apart in each.
    pub ways: usize,
    /// The examples of each. With 0, the examples are all rows of all the other classes.
    pub shots: usize,
    /// How many tasks.
    pub count: usize,
    /// Decides them.
    pub seed: u64,
}

/// One task, as rows of the data.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Episode {
    /// The rows to learn from.
    pub examples: Vec<usize>,
    /// The rows to classify.
    pub queries: Vec<usize>,
}

impl Episodes {
    /// Draws them. A class with too few rows to leave a query takes no part.
    pub fn draw(self, labels: &Labels) -> Result<impl Iterator<Item = Episode> + use<>> {
        let Self { ways, shots, count, seed } = self;
        let mut classes =
            Vec::from_iter(labels.rows_by_class().map(|(_, rows)| rows).filter(|rows| rows.len() > shots));
        let needed = if shots == 0 { ways.saturating_add(2) } else { ways };
        if ways < 2 || count == 0 {
            return Err(Error::Data("there must be at least one episode, of at least two classes".into()));
        }
        if classes.len() < needed {
            let found = classes.len();
            return Err(Error::Data(format!(
                "{ways} ways with {shots} shots need {needed} classes of more than {shots} rows, and there are {found}"
            )));
        }
        let mut random = Random::new(seed, EPISODES);
        Ok((0..count).map(move |_| {
            random.shuffle(&mut classes);
            let (asked, others) = classes.split_at_mut(ways);
            let (mut examples, most) =
                if shots == 0 { (others.concat(), ZERO_SHOT_QUERIES) } else { (vec![], FEW_SHOT_QUERIES) };
            // As many of each class, so that guessing the commonest does not beat chance.
            let (each, mut queries) = (asked.iter().map(|rows| rows.len() - shots).fold(most, usize::min), Vec::new());
            for rows in asked {
                random.shuffle(rows);
                examples.extend(&rows[..shots]);
                queries.extend(&rows[shots..][..each]);
            }
            Episode { examples, queries }
        }))
    }
}
