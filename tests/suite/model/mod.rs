//! Model files and exports.

pub mod file;
mod onnx;
mod wgsl;
