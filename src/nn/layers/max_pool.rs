//! The maximum of each window, and the layer that puts values back where those were.

use serde::{Deserialize, Serialize};

use super::avg_pool::repeated;
use super::{Keys, none};
use crate::nn::op::{Node, Op};
use crate::nn::{Geometry, Mirrored, Module, Original, PerAxis, Role, Scope, Value};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MaxPool {
    size: PerAxis,
    stride: Option<PerAxis>,
    #[serde(default = "none")]
    padding: PerAxis,
    #[serde(default)]
    ceil: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Unpool {}

impl MaxPool {
    fn whole_windows(&self) -> Geometry {
        let (stride, padding) = (self.stride.unwrap_or(self.size).0, Some([self.padding.0; 2]));
        Geometry { stride, padding, ..Geometry::new(self.size) }
    }

    fn geometry(&self) -> Geometry {
        if self.ceil { self.whole_windows().rounding_up() } else { self.whole_windows() }
    }
}

impl Keys for MaxPool {
    fn settle(&mut self) -> Result<()> {
        let (size, padding) = (self.size.0, self.padding.0);
        self.stride.get_or_insert(self.size);
        self.whole_windows().check("size")?;
        if (0..2).any(|axis| padding[axis] > size[axis] / 2) {
            return Err(Error::Recipe(format!("`padding` {padding:?} must be at most half of `size` {size:?}")));
        }
        Ok(())
    }
}

impl Module for MaxPool {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        Ok(x.require_image()?.max_pool(self.geometry()))
    }

    fn role(&self) -> Role {
        Role::Resamples
    }

    fn mirror<'n>(&self, _: &Scope<'n>, y: Value<'n>, original: Original<'n>) -> Result<Mirrored<'n>> {
        let geometry = self.geometry().for_rank(y.rank());
        match original.indexed {
            true => Ok(("unpool", Role::Other, y.on_image(Op::Unpool(geometry), &[original.input]))),
            false => repeated(y, geometry, original.input),
        }
    }
}

impl Keys for Unpool {}

impl Module for Unpool {
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let (graph, mut open) = (scope.graph(), Vec::new());
        for stage in &graph.stages {
            match stage.kind.as_str() {
                "max_pool" => open.push(stage),
                "unpool" => drop(open.pop()),
                _ => {}
            }
        }
        let stage = open.pop().ok_or_else(|| Error::Recipe("no `max_pool` before it is left to undo".into()))?;
        let (id, small, given) = (&stage.id, stage.output, x.shape());
        let pool = graph.nodes[..=stage.nodes[1]].iter().rev().find_map(|Node(op, inputs)| match op {
            Op::MaxPool(geometry) if given == small => Some((*geometry, scope.value(inputs[0]))),
            _ => None,
        });
        let misfit = format!("it undoes {id}, so it needs that pool's output {small}, but gets {given}");
        drop(graph);
        pool.map(|(geometry, large)| x.on_image(Op::Unpool(geometry), &[large])).ok_or(Error::Recipe(misfit))
    }
}
