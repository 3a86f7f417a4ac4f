//! Image files as they are published.
