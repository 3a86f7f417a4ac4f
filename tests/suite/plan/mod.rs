//! Plans and their shaders, checked without a device.

mod planning;
mod shaders;
