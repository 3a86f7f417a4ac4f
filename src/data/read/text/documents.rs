//! Documents as a data set.

use std::sync::Arc;

use crate::data::{Dataset, Encoding, SparseRows};
use crate::{Result, Shape};

/// Bags of words with the texts that they were made from.
pub struct Texts {
    pub bags: Arc<SparseRows>,
    pub texts: Vec<String>,
}

impl Dataset for Texts {
    fn len(&self) -> usize {
        self.bags.len()
    }

    fn shape(&self) -> Shape {
        self.bags.shape()
    }

    fn encoding(&self) -> Encoding {
        self.bags.encoding()
    }

    fn is_fixed(&self) -> bool {
        true
    }

    fn read(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()> {
        self.bags.read(row, draw, out)
    }

    fn text(&self, row: usize) -> Option<&str> {
        self.texts.get(row).map(String::as_str)
    }
}
