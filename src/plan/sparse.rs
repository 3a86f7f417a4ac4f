//! The kernels of products with a sparse matrix.

use super::access::{Place, width_for};
use super::epilogue::Epilogue;
use super::kernel::Kernel;
use super::lower::{Lowering, last};
use crate::Result;
use crate::graph::{Element, Node, NodeId, Op};

/// How many sorted runs the first pass of the sort merges, and each later one.
const FIRST_WAYS: usize = 16;
const WAYS: usize = 4;
/// The entries whose loads a GPU's thread waits for together. A column that every row uses is one long chain.
const ENTRIES_IN_FLIGHT: usize = 8;
/// The most threads that share one dot product.
const MOST_SHARERS: usize = 32;

impl Lowering<'_> {
    /// A sparse matrix or its transpose times a dense one. `inputs` are the values, their positions and that one.
    pub fn sparse_product(&mut self, node: &Node, inputs: &[Place], epilogue: Epilogue) -> Result<()> {
        let (is_transposed, is_software) = (node.op == Op::SparseTransposedProduct, self.target.is_software);
        let (k, columns) = (last(&self.graph.nodes[node.inputs[0]].dims), last(&node.dims));
        let lists = match is_transposed {
            true => self.sorted_entries(self.graph.source(node.inputs[1]), node.dims[0])?,
            false => inputs[1].clone(),
        };
        let width = width_for(&[columns]);
        // A CPU loads an entry for each lane apart, so each does more with it.
        let vectors = [8, 4, 2].into_iter().find(|count| is_software && columns.is_multiple_of(count * width));
        let (mut kernel, vectors) = (Kernel::new("sparse_product", width, self.target), vectors.unwrap_or(1));
        kernel.option("transposed", is_transposed).option("vectors", vectors);
        kernel.option("in_flight", if is_software { 1 } else { ENTRIES_IN_FLIGHT });
        kernel.input("values", &inputs[0], 1).input("lists", &lists, 1).input("source", &inputs[2], width);
        kernel.divisor("columns", columns).divisor("k", k);
        kernel.param("entries", inputs[0].len).param("source_rows", inputs[2].len / columns);
        epilogue.declare(&mut kernel, "finish", Some(columns));
        let name = if is_transposed { "sparse_transposed" } else { "sparse_product" };
        self.push_sparse(kernel, name, [inputs[0].len, columns], node.len() / vectors, epilogue)
    }

    /// `inputs` are a matrix, the positions and the table.
    pub fn sampled_product(&mut self, node: &Node, inputs: &[Place], epilogue: Epilogue) -> Result<()> {
        let (k, depth) = (last(&node.dims), last(&self.graph.nodes[node.inputs[0]].dims));
        let (run, is_software) = (width_for(&[depth]), self.target.is_software);
        let width = if is_software { width_for(&[k]) } else { 1 };
        let sharers = if is_software { 1 } else { (depth / run / 4).next_power_of_two().min(MOST_SHARERS) };
        let mut kernel = Kernel::new("sampled_product", width, self.target);
        kernel.option("run", run).option("sharers", sharers);
        kernel.input("source", &inputs[0], run).input("positions", &inputs[1], 1).input("table", &inputs[2], run);
        kernel.divisor("k", k).param("depth", depth).param("table_rows", inputs[2].len / depth);
        kernel.param("results", node.len());
        epilogue.declare(&mut kernel, "finish", Some(k));
        self.push_sparse(kernel, "sampled_product", [node.len(), depth], node.len() * sharers, epilogue)
    }

    fn push_sparse(
        &mut self,
        kernel: Kernel,
        name: &str,
        [entries, columns]: [usize; 2],
        len: usize,
        epilogue: Epilogue,
    ) -> Result<()> {
        let mut dispatch = kernel.for_each_value(format!("{name} {entries}x{columns}{}", epilogue.describe()), len)?;
        // Each entry moves a row, and that is what takes the time.
        let terms = entries as u64 * columns as u64;
        (dispatch.flops, dispatch.bytes) = (2 * terms, dispatch.bytes + 4 * terms);
        self.dispatches.push(dispatch);
        Ok(())
    }

    /// The entries at `positions` sorted by their column, as `sort_entries.wgsl` leaves them, and then where each of
    /// the `columns` starts and the last ends. All products with the same positions share it.
    fn sorted_entries(&mut self, positions: NodeId, columns: usize) -> Result<Place> {
        if let Some(known) = self.sorted.get(&(positions, columns)) {
            return Ok(known.clone());
        }
        let (mut source, mut run) = (self.places[&positions].clone(), 1);
        let entries = source.len;
        while run == 1 || run < entries {
            let ways = if run == 1 { FIRST_WAYS } else { WAYS };
            let starts = if run * ways >= entries { columns + 1 } else { 0 };
            let sorted = self.temporary(2 * entries + starts, Element::Word, false)?;
            let mut kernel = Kernel::new("sort_entries", 1, self.target);
            kernel.option("is_first", run == 1).option("ways", ways);
            kernel.input("source", &source, 1).output("sorted", &sorted, 1);
            kernel.param("entries", entries).param("columns", columns).param("run", run);
            self.dispatches.push(kernel.for_each_value(format!("sort_entries {entries} from runs of {run}"), entries)?);
            (source, run) = (sorted, run * ways);
        }
        let mut kernel = Kernel::new("column_starts", 1, self.target);
        kernel.input("sorted", &source, 1).output("start", &source, 1).param("entries", entries);
        self.dispatches.push(kernel.for_each_value(format!("column_starts {columns}"), columns + 1)?);
        self.sorted.insert((positions, columns), source.clone());
        Ok(source)
    }
}
