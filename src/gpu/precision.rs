//! Chooses the inner loop and the stored type for a precision, from what the device offers and gets right.

use std::sync::OnceLock;

use super::{AdapterSummary, Gpu, Memory, self_test};
use crate::named::named;
use crate::plan::{InnerLoop, Plan, TensorCores};
use crate::{Error, Result};

named! {
    /// The numbers that a device computes with.
    Precision {
        /// Single precision throughout.
        F32 = "f32",
        /// Mixed precision with single-precision master weights.
        F16 = "f16",
    }
}

/// What only running a kernel can tell. Each is found when it is first needed.
#[derive(Default)]
pub(super) struct Findings {
    subgroup_size: OnceLock<Option<usize>>,
    tensor_cores_work: OnceLock<bool>,
}

fn is_cooperative(inner_loop: &InnerLoop) -> bool {
    matches!(inner_loop, InnerLoop::Cooperative(_))
}

impl Gpu {
    /// The inner loops that the device can run.
    pub fn inner_loops(&self) -> Vec<InnerLoop> {
        let with_real_subgroups = |inner_loop| match inner_loop {
            InnerLoop::Cooperative(cores) => {
                let real = *self.shared.findings.subgroup_size.get_or_init(|| self.subgroup_size().ok());
                let subgroup_size =
                    real.filter(|size| (4..=cores.subgroup_size).contains(size) && size.is_power_of_two());
                InnerLoop::Cooperative(TensorCores {
                    subgroup_size: subgroup_size.unwrap_or(cores.subgroup_size),
                    ..cores
                })
            }
            other => other,
        };
        self.shared.abilities.inner_loops().into_iter().map(with_real_subgroups).collect()
    }

    /// Metal reports subgroups of up to 64 and runs 32, and so does AMD in wave32.
    fn subgroup_size(&self) -> Result<usize> {
        let info = &self.shared.abilities.info;
        if info.subgroup_min_size == info.subgroup_max_size {
            return Ok(info.subgroup_max_size as usize);
        }
        let mut memory = Memory::new(self);
        memory.load(Plan::subgroup_size(self.target())?)?.run()?;
        Ok(memory.read::<f32>("result")?[0] as usize)
    }

    /// The same device with the inner loop of this [name](InnerLoop::name) forced.
    pub fn with_inner_loop(&self, name: &str) -> Result<Self> {
        match self.inner_loops().into_iter().find(|inner_loop| inner_loop.name() == name) {
            Some(inner_loop) => Ok(Self { is_forced: true, ..self.retarget(|target| target.inner_loop = inner_loop) }),
            None => {
                let AdapterSummary { name: adapter, inner_loops, .. } = self.summary();
                Err(Error::Device(format!("{adapter} has no `{name}` kernels; it has: {}", inner_loops.join(", "))))
            }
        }
    }

    /// The same device for work at `precision`.
    ///
    /// Under f16, activations are stored as f16 if the device has that type, and products take a GPU's tensor cores if
    /// it has any that pass a self-test, unless another inner loop was forced.
    /// [`Target::rounds_to_half`](crate::plan::Target::rounds_to_half)
    /// tells whether the device has stayed with f32.
    pub fn with_precision(&self, precision: Precision) -> Self {
        let single = self.retarget(|target| {
            target.stores_half = false;
            if is_cooperative(&target.inner_loop) {
                target.inner_loop = self.shared.abilities.target().inner_loop;
            }
        });
        if precision == Precision::F32 || !self.shared.abilities.features.contains(wgpu::Features::SHADER_F16) {
            return single;
        }
        let half = single.retarget(|target| target.stores_half = true);
        // A software driver only emulates tensor cores, and slowly.
        let is_wanted = is_cooperative(&self.target.inner_loop) || !(self.target.is_software || self.is_forced);
        let cores = is_wanted.then(|| self.inner_loops().into_iter().find(is_cooperative)).flatten();
        let with_cores = cores.map(|cores| half.retarget(|target| target.inner_loop = cores));
        with_cores
            .filter(|gpu| *self.shared.findings.tensor_cores_work.get_or_init(|| self_test::passes(gpu)))
            .unwrap_or(half)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f16_kernels_pass_their_self_test_whichever_subgroup_size_they_expect() {
        let gpu = Gpu::new().unwrap().with_software_rules(false).with_precision(Precision::F16);
        assert_eq!(gpu.target().stores_half, gpu.device().features().contains(wgpu::Features::SHADER_F16));
        assert!(!gpu.target().stores_half || self_test::passes(&gpu));
        let offered = gpu.inner_loops().into_iter().find(is_cooperative);
        let Some(InnerLoop::Cooperative(cores)) = offered else { return };
        assert_eq!(Some(gpu.target().inner_loop), offered);
        let widest = TensorCores::WIDEST_SUBGROUP;
        for [subgroup_size, widest_subgroup] in [[4, cores.widest_subgroup], [cores.subgroup_size, widest], [widest; 2]]
        {
            let inner_loop = InnerLoop::Cooperative(TensorCores { subgroup_size, widest_subgroup, ..cores });
            assert!(self_test::passes(&gpu.retarget(|target| target.inner_loop = inner_loop)), "{subgroup_size}");
        }
    }
}
