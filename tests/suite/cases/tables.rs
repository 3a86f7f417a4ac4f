//! Tables and text as they are published.
