//! The named terms of a cost, which a run logs at each step.

use super::Pass;
use crate::graph::Tensor;

impl<'g> Pass<'g> {
    /// Names a `term` of the cost, to be logged. Like the cost, its values are summed and divided by the batch's rows.
    ///
    /// It does not change what is minimised. Terms of one name add up. All but ASCII letters and digits become `_`.
    pub fn note(&mut self, name: &str, term: Tensor<'g>) {
        let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        match self.terms.iter_mut().find(|(known, _)| *known == name) {
            Some((_, sum)) => *sum = *sum + term.sum(),
            None => self.terms.push((name, term.sum())),
        }
    }

    /// Builds a part of the cost that counts `weight` times, and puts `prefix` before its terms' names.
    pub(crate) fn weighing<T>(&mut self, prefix: &str, weight: f32, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::take(&mut self.terms);
        let built = build(self);
        for (name, term) in std::mem::replace(&mut self.terms, outer) {
            self.note(&format!("{prefix}{name}"), if weight == 1.0 { term } else { term * weight });
        }
        built
    }
}
