//! Which file each row comes from.

/// A skipped file has no row, and one with pages or patches has several.
#[derive(Clone, Debug)]
pub struct Origins {
    /// How many files the listing has.
    pub listed: usize,
    /// Each row's place in the listing.
    pub files: Vec<usize>,
}

impl Origins {
    /// For each row, the one of the listed files' `items` that belongs to it.
    pub fn select<T: Clone>(&self, items: &[T]) -> Vec<T> {
        self.files.iter().map(|&file| items[file].clone()).collect()
    }

    /// Whether some file has no row.
    pub fn has_gaps(&self) -> bool {
        self.files.chunk_by(usize::eq).count() < self.listed
    }
}
