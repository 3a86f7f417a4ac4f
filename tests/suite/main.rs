//! The integration tests, in one binary to save link time.

mod report_baselines;
mod report_pictures;
