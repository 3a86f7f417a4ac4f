//! The `autoenc` command, run as a process.

#[cfg(unix)]
pub mod breaks;
mod classifiers;
mod end_to_end;
mod stacks;
