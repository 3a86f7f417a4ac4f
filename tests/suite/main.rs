//! The integration tests, in one binary to save link time. Their folders follow those of `src`.

mod allocation;
mod apply;
mod bench;
mod codes;
mod command;
mod data;
mod device;
mod embed;
mod gradients;
mod import;
mod kernels;
mod layering;
mod model;
mod nn;
mod output;
mod plan;
mod recipe;
mod reference;
mod report;
mod run;
mod stack;
mod train;
