//! Refusing work that the host's memory cannot hold, before anything is allocated.

use crate::{Error, Result};

/// Less than this is not worth asking about.
const SMALL_BYTES: u64 = 16 << 20;
/// Left over for the driver, its threads and small allocations.
const SPARE_BYTES: u64 = 256 << 20;
/// wasm's memory never shrinks, so it is not probed. It ends at 4 GiB, and weights are copied on their way.
const WASM_BYTES: u64 = 1 << 30;

/// An error that gives the need, if `bytes` more cannot be had for `what`.
pub(crate) fn check(what: &str, bytes: u64) -> Result<()> {
    if bytes < SMALL_BYTES {
        return Ok(());
    }
    // The reservation is never touched, so it costs nothing. It finds a cap on the address space.
    let can_reserve = || {
        usize::try_from(bytes.saturating_add(SPARE_BYTES)).is_ok_and(|bytes| {
            let mut reserved = Vec::<u8>::new();
            let result = reserved.try_reserve_exact(bytes);
            std::hint::black_box(reserved);
            result.is_ok()
        })
    };
    let fits = match cfg!(target_family = "wasm") {
        true => bytes <= WASM_BYTES,
        false => can_reserve() && installed().is_none_or(|installed| bytes <= installed),
    };
    if fits {
        return Ok(());
    }
    let gibibytes = bytes as f64 / f64::from(1 << 30);
    Err(Error::Limit(format!(
        "{what} needs about {gibibytes:.2} GiB of memory, which is more than this process can get; use fewer units or \
         channels, or a machine with more memory"
    )))
}

/// Room for `rows` results of `width` values. Fresh memory is slow to touch, so that is left to the threads that fill it.
pub(crate) fn zeroed_rows(rows: usize, width: usize) -> Result<Vec<f32>> {
    let refusal = |()| Error::Limit(format!("{rows} rows of {width} values do not fit in memory"));
    bytemuck::try_zeroed_vec(rows.saturating_mul(width)).map_err(refusal)
}

/// The memory and swap of the machine, or of the container. A reservation knows neither.
#[cfg(feature = "report")]
fn installed() -> Option<u64> {
    static BYTES: std::sync::LazyLock<Option<u64>> = std::sync::LazyLock::new(|| {
        let mut system = sysinfo::System::new().ok()?;
        system.refresh_memory();
        let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        (memory > 0).then(|| memory + system.total_swap())
    });
    *BYTES
}

#[cfg(not(feature = "report"))]
fn installed() -> Option<u64> {
    None
}
