//! All checks of an adapter: each aspect of the kernels, with each inner loop and precision that it has.

use std::fmt;

use super::barriers::check_tiles;
use super::deadline::Deadline;
use super::gather::check_gathers;
use super::guards::check_guards_at;
use super::kernels::check_cases;
use super::stencils::check_stencils;
use crate::Result;
use crate::gpu::Gpu;
use crate::recipe::Precision;

#[derive(Clone, Copy)]
enum Aspect {
    Guards,
    Tiles,
    Cases,
    Stencils,
}

#[derive(Clone, Copy)]
pub(super) struct Check {
    aspect: Aspect,
    inner_loop: &'static str,
    precision: Precision,
}

impl Check {
    /// Those that apply to `gpu`. The inner loops that it uses unasked come first.
    pub fn all(gpu: &Gpu) -> Result<Vec<Self>> {
        let (mut variants, mut targets) = (Vec::new(), Vec::new());
        for &precision in Precision::ALL {
            let usual = gpu.with_precision(precision).target().inner_loop.name();
            let names = gpu.inner_loops().into_iter().map(|inner_loop| inner_loop.name());
            for inner_loop in names.filter(|&name| name != "cooperative" || precision == Precision::F16) {
                let variant = Self { aspect: Aspect::Guards, inner_loop, precision };
                let target = variant.view(gpu)?.target().clone();
                // Without f16, an adapter runs the f32 kernels.
                if !targets.contains(&target) {
                    targets.push(target);
                    variants.push((inner_loop != usual, variant));
                }
            }
        }
        variants.sort_by_key(|&(is_unusual, _)| is_unusual);
        let aspects = [Aspect::Guards, Aspect::Tiles, Aspect::Cases, Aspect::Stencils];
        Ok(variants.into_iter().flat_map(|(_, variant)| aspects.map(|aspect| Self { aspect, ..variant })).collect())
    }

    /// Returns the number of kernel runs, or an error that names the first wrong one.
    pub fn run(self, gpu: &Gpu, deadline: Deadline) -> Result<usize> {
        let gpu = self.view(gpu)?;
        match self.aspect {
            Aspect::Guards => check_guards_at(&gpu, self.precision),
            Aspect::Tiles => check_tiles(&gpu, deadline),
            Aspect::Cases => Ok(check_cases(&gpu, deadline)? + check_gathers(&gpu)?),
            Aspect::Stencils => check_stencils(&gpu, deadline),
        }
    }

    fn view(self, gpu: &Gpu) -> Result<Gpu> {
        gpu.with_tilings(Default::default()).with_precision(self.precision).with_inner_loop(self.inner_loop)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let aspect = match self.aspect {
            Aspect::Guards => "overflow guards",
            Aspect::Tiles => "every tile and its barriers",
            Aspect::Cases => "every kernel at awkward sizes",
            Aspect::Stencils => "every method for 3x3 layers",
        };
        write!(f, "{}, {}: {aspect}", self.inner_loop, self.precision)
    }
}

/// Checks the overflow guards, every tile, and every kernel at awkward sizes, with each inner loop and precision that
/// the adapter has. Returns the number of runs, or an error that names the first wrong one.
pub fn check_kernels(gpu: &Gpu) -> Result<usize> {
    Check::all(gpu)?.into_iter().map(|check| check.run(gpu, Deadline::NONE)).sum()
}
