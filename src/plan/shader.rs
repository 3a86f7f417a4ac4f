//! Kernel templates, and the WGSL that they give.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};

use crate::{Error, Result};

macro_rules! templates {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../../shaders/", $name)))),*] };
}

static TEMPLATES: LazyLock<Result<Environment<'static>, minijinja::Error>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    for (name, source) in templates![
        "column_starts.wgsl",
        "columns.wgsl",
        "copy.wgsl",
        "direct.wgsl",
        "direct/block.wgsl",
        "direct/cooperative.wgsl",
        "direct/packed.wgsl",
        "direct/staging.wgsl",
        "direct/taps.wgsl",
        "direct/tiled.wgsl",
        "direct/unstaged.wgsl",
        "fold.wgsl",
        "gather.wgsl",
        "grouped.wgsl",
        "join.wgsl",
        "map.wgsl",
        "max_pool.wgsl",
        "pack_weights.wgsl",
        "pick.wgsl",
        "probes/multiply_add.wgsl",
        "probes/plain_product.wgsl",
        "probes/subgroup_size.wgsl",
        "product.wgsl",
        "product/broadcast.wgsl",
        "product/cooperative.wgsl",
        "product/staging.wgsl",
        "product/tiled.wgsl",
        "reduce.wgsl",
        "repeat.wgsl",
        "resample.wgsl",
        "sampled_product.wgsl",
        "scatter.wgsl",
        "segments.wgsl",
        "shared/cells.wgsl",
        "shared/divide.wgsl",
        "shared/each_value.wgsl",
        "shared/functions.wgsl",
        "shared/half.wgsl",
        "shared/keys.wgsl",
        "shared/maximum.wgsl",
        "shared/ordered.wgsl",
        "shared/pairs.wgsl",
        "shared/pixel.wgsl",
        "shared/prelude.wgsl",
        "shared/rare_functions.wgsl",
        "shared/search.wgsl",
        "shared/sources.wgsl",
        "shared/tiles.wgsl",
        "shared/window.wgsl",
        "sort_entries.wgsl",
        "sparse_product.wgsl",
        "take.wgsl",
        "top_few.wgsl",
        "top_k.wgsl",
        "top_running.wgsl",
        "transpose.wgsl",
        "unpack.wgsl",
        "unpool.wgsl",
        "window_sum.wgsl",
        "winograd.wgsl",
    ] {
        environment.add_template(name, source)?;
    }
    Ok(environment)
});

/// One variant of a kernel. Dispatches with equal shaders share a pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    pub(super) kernel: &'static str,
    pub(super) options: serde_json::Map<String, serde_json::Value>,
    /// What the planner wrote: directives, parameters, bindings and `finish`.
    pub(super) declarations: String,
}

impl Shader {
    /// The name of its template in `shaders/`, without the extension.
    pub fn kernel(&self) -> &'static str {
        self.kernel
    }

    /// The complete source. Its entry point is `main`.
    pub fn wgsl(&self) -> Result<String> {
        let fault = |error: &minijinja::Error| Error::Device(format!("the {} kernel's template: {error}", self.kernel));
        let templates = TEMPLATES.as_ref().map_err(fault)?;
        let render = |name: &str| {
            templates.get_template(name).and_then(|found| found.render(Serde(&self.options))).map_err(|e| fault(&e))
        };
        let (prelude, body) = (render("shared/prelude.wgsl")?, render(&format!("{}.wgsl", self.kernel))?);
        Ok([self.declarations.as_str(), &prelude, &body].join("\n"))
    }
}
