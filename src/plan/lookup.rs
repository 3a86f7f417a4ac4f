//! The kernels that read or write along an axis at given positions.

use super::access::{Place, width_for};
use super::epilogue::Epilogue;
use super::kernel::Kernel;
use super::lower::{Lowering, last};
use crate::Result;
use crate::graph::{Node, Op};

/// The results of one workgroup of `scatter.wgsl` or `top_k.wgsl`, which keeps two words for each.
const TILE: usize = 1024;
/// A row that takes no more than this is not worth a workgroup and its barriers.
const MOST_COMPARISONS: usize = 1024;
/// `top_running.wgsl` has code for each rank. In a rising row, its two loops turn for each value and twice for each load.
const MOST_RUNNING_RANKS: usize = 128;
const MOST_RUNNING_TURNS: usize = 60_000;

impl Lowering<'_> {
    /// A resampling or a gather, along the middle of three axes.
    pub fn along_axis(
        &mut self,
        template: &'static str,
        node: &Node,
        inputs: &[Place],
        epilogue: Epilogue,
    ) -> Result<()> {
        let inner = last(&node.dims);
        let width = if node.op == Op::Resample { width_for(&[inner]) } else { 1 };
        let mut kernel = Kernel::new(template, width, self.target);
        kernel.input("source", &inputs[0], width).input("positions", &inputs[1], 1);
        kernel.divisor("inner", inner).divisor("length", node.dims[1]);
        kernel.param("source_length", self.graph.nodes[node.inputs[0]].dims[1]);
        self.each_value(kernel, template, &node.dims, Some(inner), epilogue)
    }

    pub fn scatter(&mut self, node: &Node, inputs: &[Place], epilogue: Epilogue) -> Result<()> {
        let mut kernel = Kernel::new("scatter", 1, self.target);
        kernel.input("source", &inputs[0], 1).input("positions", &inputs[1], 1).param("results", node.len());
        self.in_tiles(kernel, "scatter", node, node.len().div_ceil(TILE), epilogue)
    }

    pub fn top_k(&mut self, node: &Node, source: &Place, epilogue: Epilogue) -> Result<()> {
        let (k, len) = (last(&node.dims), last(&self.graph.nodes[node.inputs[0]].dims));
        let run = width_for(&[len]);
        if self.target.is_software && k <= MOST_RUNNING_RANKS && len + 2 * len / run <= MOST_RUNNING_TURNS {
            let mut kernel = Kernel::new("top_running", 1, self.target);
            kernel.option("k", k).option("run", run).input("source", source, run).divisor("source_columns", len);
            return self.each_value(
                kernel,
                &format!("top_running {len} to {k},"),
                &[node.len() / k],
                Some(k),
                epilogue,
            );
        }
        if k * k * len <= MOST_COMPARISONS {
            let mut kernel = Kernel::new("top_few", 1, self.target);
            kernel.input("source", source, 1).divisor("columns", k).divisor("source_columns", len);
            return self.each_value(kernel, "top_few", &node.dims, Some(k), epilogue);
        }
        let (rows, tiles) = (node.len() / k, k.div_ceil(TILE));
        let mut kernel = Kernel::new("top_k", 1, self.target);
        kernel.input("source", source, 1).param("rows", rows).param("tiles", tiles);
        kernel.param("sorted", k.min(TILE).next_power_of_two());
        self.in_tiles(kernel, "top_k", node, rows * tiles, epilogue)
    }

    fn in_tiles(
        &mut self,
        mut kernel: Kernel,
        name: &str,
        node: &Node,
        tiles: usize,
        epilogue: Epilogue,
    ) -> Result<()> {
        let (columns, source_columns) = (last(&node.dims), last(&self.graph.nodes[node.inputs[0]].dims));
        kernel.option("tile", TILE).divisor("columns", columns).divisor("source_columns", source_columns);
        epilogue.declare(&mut kernel, "finish", Some(columns));
        let label = format!("{name} {source_columns} to {}x{columns}{}", node.len() / columns, epilogue.describe());
        self.dispatches.push(kernel.dispatch(label, tiles, 1)?);
        Ok(())
    }
}
