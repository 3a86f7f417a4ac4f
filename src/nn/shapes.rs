//! The extents of every node, for any number of rows.

use super::layout::Placed;
use super::op::{Id, Node, Op};
use super::{Extent, limits, lower};
use crate::graph::Graph;
use crate::shape::count_of;
use crate::{Error, Result, Shape, Window};

/// Each node is tried on batches of these sizes, which shows where its rows are.
const TRIED_ROWS: [usize; 2] = [2, 3];

/// The shapes of a graph's nodes for one shape of input.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Shapes {
    /// For each node: its extents for one row, and the axis that grows with the rows, unless it is a constant.
    nodes: Vec<(Vec<usize>, Option<usize>)>,
}

impl Shapes {
    pub fn dims(&self, id: Id, rows: usize) -> Vec<usize> {
        let (mut dims, rows_axis) = self.nodes.get(id).cloned().unwrap_or_default();
        rows_axis.into_iter().for_each(|axis| dims[axis] = dims[axis].saturating_mul(rows));
        dims
    }

    pub fn rows_axis(&self, id: Id) -> Option<usize> {
        self.nodes.get(id)?.1
    }

    /// The shape of one example. Where that is no sequence or image, it counts as flat.
    pub fn shape(&self, id: Id) -> Shape {
        let dims = self.dims(id, 1);
        let own = Shape::try_from(Vec::from_iter(dims.iter().copied().skip(1))).ok().filter(|_| dims[0] == 1);
        own.unwrap_or_else(|| Shape::Features(count_of(&dims)))
    }

    /// The value of a formula; negative if it names an axis that is not there.
    pub fn evaluate(&self, extent: &Extent, rows: usize) -> i64 {
        // An axis that stays in the formula leaves it without a value.
        let axis = |id, axis: usize| self.dims(id, rows).get(axis).map_or(Extent::Axis(id, axis), |&len| len.into());
        extent.substitute(&axis).fixed().unwrap_or(-1)
    }

    /// The windows of a convolution, a pool or an adjoint of those.
    pub fn window(&self, Node(op, inputs): &Node) -> Option<Window> {
        let inputs = Vec::from_iter(inputs.iter().map(|&input| self.dims(input, 1)));
        lower::window(op, &inputs, &|extent| self.evaluate(extent, 1)).ok()
    }

    /// Adds the next `node`, unless it is malformed, does not fit its inputs or mixes the rows of a batch.
    pub fn push(&mut self, node @ Node(op, inputs): &Node, input: Shape) -> Result<()> {
        if self.nodes.len() >= limits::OPERATIONS {
            return Err(Error::Limit(format!(
                "the model has more than the limit of {} operations",
                limits::OPERATIONS
            )));
        }
        if inputs.len() != op.arity() || inputs.iter().any(|&id| id >= self.nodes.len()) {
            return Err(Error::Graph("an operation lacks its inputs".into()));
        }
        let [few, more] = TRIED_ROWS.map(|rows| match op {
            Op::Input => Ok([vec![rows], input.dims()].concat()),
            Op::Parameter { dims, .. } => Ok(dims.clone()),
            _ => self.infer(node, rows),
        });
        let (mut dims, more) = (few?, more?);
        if !(1..=limits::RANK).contains(&dims.len()) || dims.contains(&0) {
            return Err(Error::Graph(format!("a value must have 1 to {} axes and no empty one", limits::RANK)));
        }
        // 32 bits have none to spare: a value of a 4K frame fills a fifth of them, though it is only ever held in tiles.
        let spare: usize = if usize::BITS > 32 { 8 } else { 1 };
        if more.iter().try_fold(spare, |count, &dim| count.checked_mul(dim)).is_none() {
            return Err(Error::Limit(format!("a value of {:?} is beyond the limit of any device", &more[1..])));
        }
        let mut growing = (0..dims.len()).filter(|&axis| more.get(axis) != Some(&dims[axis]));
        let (rows_axis, further) = (growing.next(), growing.next());
        let is_whole =
            |axis: usize| dims[axis] as u64 * TRIED_ROWS[1] as u64 == more[axis] as u64 * TRIED_ROWS[0] as u64;
        let had_rows = Vec::from_iter(inputs.iter().filter_map(|&id| self.rows_axis(id)));
        let slides = op.geometry().is_some() || matches!(op, Op::Repeat { .. } | Op::Resize { .. });
        if further.is_some()
            || rows_axis.map_or(!had_rows.is_empty(), |axis| !is_whole(axis))
            || op.axis().is_some_and(|axis| {
                self.rows_axis(inputs[0]) == Some(axis) || (matches!(op, Op::Concat { .. }) && had_rows.contains(&axis))
            })
            || (slides
                && (rows_axis.is_some_and(|axis| axis > 0) || (!matches!(op, Op::Unpool(_)) && had_rows.len() > 1)))
        {
            return Err(Error::Graph("it mixes the examples of a batch, which must stay apart".into()));
        }
        rows_axis.into_iter().for_each(|axis| dims[axis] /= TRIED_ROWS[0]);
        self.nodes.push((dims, rows_axis));
        Ok(())
    }

    /// Runs the node's own formula on stand-ins, so that shapes have no rules of their own.
    fn infer(&self, Node(op, inputs): &Node, rows: usize) -> Result<Vec<usize>> {
        let graph = Graph::new();
        let stand_ins = inputs.iter().map(|id| graph.variable(id.to_string().as_str(), self.dims(*id, rows)));
        let evaluate = |extent: &Extent| if extent.terms() > limits::TERMS { -1 } else { self.evaluate(extent, rows) };
        let result = lower(&graph, op, &Vec::from_iter(stand_ins.map(Placed::plain)), &evaluate, true);
        result.and_then(|result| graph.check().map(|()| result.dims())).map_err(|error| match error {
            Error::Graph(_) => {
                let name = format!("{op:?}").split([' ', '(']).next().unwrap_or_default().to_owned();
                let shapes = Vec::from_iter(inputs.iter().map(|&id| self.describe(id)));
                Error::Graph(format!("{name} does not fit {}", shapes.join(" and ")))
            }
            other => other,
        })
    }

    fn describe(&self, id: Id) -> String {
        let dims = self.dims(id, 1);
        format!("{:?}", &dims[usize::from(self.rows_axis(id) == Some(0) && dims[0] == 1)..])
    }
}
