//! The integration tests, in one binary to save link time.

mod allocation;
mod model_file;
mod onnx;
mod recipe_shapes;
mod recipe_text;
mod report_baselines;
mod report_pictures;
