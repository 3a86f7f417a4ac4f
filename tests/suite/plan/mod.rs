//! Plans and their shaders, checked without a device.

mod planning;
pub mod shaders;
