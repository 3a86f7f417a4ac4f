//! A time by which work should end.

use std::time::{Duration, Instant};

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<Instant>);

impl Deadline {
    pub const NONE: Self = Self(None);

    pub fn after(time: Duration) -> Self {
        Self(Instant::now().checked_add(time))
    }

    pub fn left(self) -> Duration {
        self.0.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
    }

    /// The end of the first of so many equal `parts` of the time that is left.
    pub fn first_of(self, parts: usize) -> Self {
        Self::after(self.left() / parts.clamp(1, u32::MAX as usize) as u32)
    }

    /// [`Error::Interrupted`] once it has passed.
    pub fn check(self) -> Result<()> {
        if self.left().is_zero() { Err(Error::Interrupted) } else { Ok(()) }
    }
}
