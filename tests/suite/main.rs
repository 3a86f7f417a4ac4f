//! The integration tests, in one binary to save link time.

mod allocation;
mod bench;
mod classify_commands;
mod classify_training;
#[cfg(unix)]
mod cli_breaks;
mod cli_commands;
mod data_arrays;
mod data_damage;
mod data_files;
mod data_images;
mod data_tables;
mod data_writers;
mod device;
mod embed;
mod gradients;
mod kernels;
mod methods_effects;
mod methods_gradients;
mod methods_runs;
mod model_file;
mod onnx;
mod plan;
mod recipe_shapes;
mod recipe_text;
mod reference;
mod report_baselines;
mod report_pictures;
mod run_folder;
mod run_own_size;
mod run_training;
mod shaders;
mod training;
