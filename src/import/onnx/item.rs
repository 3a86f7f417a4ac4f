//! What a name in an ONNX graph stands for, and the rearrangements that suit both kinds.

use std::cell::RefCell;
use std::rc::Rc;

use super::constant::{Constant, Values};
use super::refused;
use crate::nn::op::Op;
use crate::nn::{Extent, Initial, Scope, TensorSpec, Value};
use crate::shape::count_of;
use crate::{Array, Result, Weights};

/// A constant of at most so many values is part of the graph, unless it is trained.
const INLINE_VALUES: usize = 64;

#[derive(Clone)]
pub(super) enum Item<'n> {
    Constant(Rc<Constant>),
    Live(Live<'n>),
}

/// A value of the model's graph.
#[derive(Clone, Copy)]
pub(super) struct Live<'n> {
    pub value: Value<'n>,
    /// The axis that holds the rows may hold other things too. This many entries of it belong to each row in turn.
    pub run: usize,
    /// What it was reshaped from.
    pub origin: Option<Value<'n>>,
    /// Whether it holds indices, on which arithmetic would round otherwise.
    pub is_whole: bool,
}

impl<'n> Live<'n> {
    pub fn new(value: Value<'n>) -> Self {
        Self { value, run: 1, origin: None, is_whole: false }
    }

    pub fn with(self, value: Value<'n>) -> Item<'n> {
        Item::Live(Self { value, origin: None, ..self })
    }
}

impl From<Constant> for Item<'_> {
    fn from(constant: Constant) -> Self {
        Self::Constant(constant.into())
    }
}

impl<'n> Item<'n> {
    pub fn live(&self) -> Option<Live<'n>> {
        if let Self::Live(live) = self { Some(*live) } else { None }
    }

    pub fn constant(&self) -> Option<&Constant> {
        if let Self::Constant(constant) = self { Some(constant) } else { None }
    }

    /// The constant, if results can be worked out from it now.
    pub fn foldable(&self) -> Option<&Constant> {
        self.constant().filter(|it| !it.is_weight())
    }

    pub fn extents(&self) -> Vec<Extent> {
        match self {
            Self::Constant(constant) => constant.dims.iter().map(|&dim| dim.into()).collect(),
            Self::Live(live) => live.value.extents(),
        }
    }
}

/// One trace of a file.
pub(super) struct Context<'a, 'n> {
    pub scope: Scope<'n>,
    pub input: Value<'n>,
    /// The batch size, if the file was exported for one alone.
    pub batch: Option<usize>,
    pub opset: i64,
    pub weights: &'a RefCell<Weights>,
}

impl<'n> Context<'_, 'n> {
    pub fn rows_axis(&self, value: Value<'n>) -> Option<usize> {
        self.scope.graph().shapes.rows_axis(value.id)
    }

    /// A formula's value in the file's own batch.
    pub fn number(&self, extent: &Extent) -> i64 {
        self.scope.graph().shapes.evaluate(extent, self.batch.unwrap_or(2))
    }

    pub fn follows_rows(&self, extent: &Extent) -> bool {
        let shapes = &self.scope.graph().shapes;
        shapes.evaluate(extent, 2) != shapes.evaluate(extent, 3)
    }

    /// The value of a formula that is the same in any batch.
    pub fn fixed(&self, extent: &Extent) -> Result<i64> {
        if self.follows_rows(extent) {
            Err(refused("it computes with the batch size".into()))
        } else {
            Ok(self.number(extent))
        }
    }

    pub fn floats(&self, constant: &Constant) -> Result<Vec<f32>> {
        match &constant.values {
            Values::Floats(values) => Ok(values.clone()),
            Values::Whole(values) => values.iter().map(|value| Ok(self.fixed(value)? as f32)).collect(),
        }
    }

    /// `item` in the graph. Stored floats are trained if they are `learned`, or if PyTorch gave them a name of their own.
    pub fn lift(&self, item: &Item<'n>, learned: bool) -> Result<Live<'n>> {
        let constant = match item {
            Item::Live(live) => return Ok(*live),
            Item::Constant(constant) => constant,
        };
        let is_named = constant.name.as_ref().is_some_and(|name| !name.starts_with("val_"));
        let is_whole = matches!(constant.values, Values::Whole(_));
        let trainable = !is_whole && constant.name.is_some() && (learned || (is_named && constant.is_weight()));
        let value = match &constant.name {
            None if constant.count() <= INLINE_VALUES => self.scope.constant(self.array(constant)?),
            Some(_) if !trainable && constant.count() <= INLINE_VALUES => self.scope.constant(self.array(constant)?),
            // Model files and checkpoints give some names a meaning.
            Some(name) if !["head.", "run/", "task.", "__", "onnx."].iter().any(|it| name.starts_with(it)) => {
                self.store(name, constant, trainable)?
            }
            Some(name) => self.store(&format!("onnx.{name}"), constant, trainable)?,
            None => self.store(&format!("onnx.constant_{}", self.scope.start().0), constant, false)?,
        };
        Ok(Live { is_whole, ..Live::new(value) })
    }

    /// Makes `constant` the model's tensor `name`.
    pub fn store(&self, name: &str, constant: &Constant, trainable: bool) -> Result<Value<'n>> {
        if !self.weights.borrow().contains_key(name) {
            self.weights.borrow_mut().insert(name.into(), self.array(constant)?);
        }
        let dims = if constant.dims.is_empty() { vec![1] } else { constant.dims.clone() };
        // For a run from random weights.
        let initial = match dims.len() {
            1 => Initial::Constant(f32::from(u8::from(name.ends_with("weight") || name.ends_with("_var")))),
            _ => Initial::for_fan_in(dims[1..].iter().product::<usize>().max(1) as f32),
        };
        Ok(self.scope.declare(TensorSpec { trainable, initial, ..TensorSpec::zeros(name, dims) }))
    }

    /// An infinity, as in a mask, becomes the largest finite number.
    fn array(&self, constant: &Constant) -> Result<Array> {
        let values = self.floats(constant)?.into_iter().map(|value| value.clamp(f32::MIN, f32::MAX)).collect();
        Array::new(if constant.dims.is_empty() { vec![1] } else { constant.dims.clone() }, values)
    }

    fn sizes(&self, extents: &[Extent]) -> Vec<usize> {
        extents.iter().map(|extent| usize::try_from(self.number(extent)).unwrap_or(usize::MAX)).collect()
    }

    /// The same values under `extents`, one of which may be -1. Where they fix the batch size, that is made free.
    pub fn reshape(&self, item: &Item<'n>, mut extents: Vec<Extent>) -> Result<Item<'n>> {
        let (open, is_fixed) =
            (extents.iter().position(|it| it.fixed() == Some(-1)), !extents.iter().any(|it| self.follows_rows(it)));
        let fill = |extents: &mut [Extent], axis: usize| {
            extents[axis] = Extent::Fixed(1);
            extents[axis] = Extent::product(&item.extents()) / Extent::product(extents);
        };
        open.into_iter().for_each(|axis| fill(&mut extents, axis));
        if let Some(constant) = item.foldable() {
            return Ok(Constant::new(self.sizes(&extents), constant.values.clone())?.into());
        }
        let live = self.lift(item, false)?;
        let Some(rows_axis) = self.rows_axis(live.value) else {
            return Ok(live.with(live.value.reshape(if extents.is_empty() {
                vec![Extent::Fixed(1)]
            } else {
                extents
            })));
        };
        // How far apart two rows lie, which no reshape changes.
        let stride = |dims: &[usize], axis: usize| count_of(&dims[axis + 1..]);
        let (distance, dims) = (live.run * stride(&live.value.dims(1), rows_axis), self.sizes(&extents));
        let mixes = || refused("it mixes the examples of a batch, which must stay apart".into());
        if let Some(batch) = self.batch.filter(|_| is_fixed) {
            let holds = |&axis: &usize| {
                distance.is_multiple_of(stride(&dims, axis))
                    && stride(&dims, axis).saturating_mul(dims[axis]).is_multiple_of(distance.saturating_mul(batch))
            };
            // A batch of one fits several axes: best one of its own, and never the features if there is another.
            let rank = |&axis: &usize| {
                (
                    dims[axis] != batch,
                    axis + 1 == dims.len(),
                    if dims[axis] == batch { axis } else { dims.len() - axis },
                )
            };
            let axis = (0..dims.len()).filter(holds).min_by_key(rank).ok_or_else(mixes)?;
            if open != Some(axis) {
                extents[axis] = self.input.extent(0) * (extents[axis].clone() / batch);
                open.into_iter().for_each(|open| fill(&mut extents, open));
            }
        }
        let is_undone = |origin: &Value<'n>| {
            [2, 3].into_iter().all(|rows| {
                origin
                    .dims(rows)
                    .into_iter()
                    .map(|dim| dim as i64)
                    .eq(extents.iter().map(|it| self.scope.graph().shapes.evaluate(it, rows)))
            })
        };
        let value = live.origin.filter(is_undone).unwrap_or_else(|| live.value.reshape(extents));
        self.scope.check()?;
        let after = stride(&value.dims(1), self.rows_axis(value).ok_or_else(mixes)?);
        let run = distance.is_multiple_of(after).then(|| distance / after).ok_or_else(mixes)?;
        Ok(Item::Live(Live { value, run, origin: Some(live.value), ..live }))
    }

    pub fn permute(&self, item: &Item<'n>, order: Vec<usize>) -> Result<Item<'n>> {
        let Some(constant) = item.foldable().filter(|it| order.len() == it.dims.len()) else {
            return self.lift(item, item.live().is_none()).map(|live| live.with(live.value.permute(order)));
        };
        let source = |index: &[usize]| {
            (0..order.len())
                .map(|axis| order.iter().position(|&it| it == axis).map_or(usize::MAX, |at| index[at]))
                .collect()
        };
        Ok(constant.rearranged(order.iter().map(|&axis| constant.dims[axis]).collect(), source)?.into())
    }

    /// `count` entries along an axis, from `first` and `step` apart.
    pub fn slice(&self, item: &Item<'n>, axis: usize, [first, count]: [Extent; 2], step: i32) -> Result<Item<'n>> {
        let Some(constant) = item.foldable() else {
            return self
                .lift(item, false)
                .map(|live| live.with(live.value.apply(Op::Slice { axis, first, count, step }, &[])));
        };
        let (first, count) = (self.fixed(&first)?, self.fixed(&count)?.clamp(0, constant.dims[axis] as i64));
        self.take(item, axis, (0..count).map(|at| (first + at * i64::from(step)) as usize).collect())
    }

    pub fn take(&self, item: &Item<'n>, axis: usize, indices: Vec<usize>) -> Result<Item<'n>> {
        let Some(constant) = item.foldable() else {
            return self.lift(item, false).map(|live| match indices[..] {
                [only] => live.with(live.value.slice(axis, only, 1)),
                _ => live.with(live.value.apply(Op::Take { axis, indices }, &[])),
            });
        };
        let mut dims = constant.dims.clone();
        dims[axis] = indices.len();
        Ok(constant
            .rearranged(dims, |index| [&index[..axis], &[indices[index[axis]]], &index[axis + 1..]].concat())?
            .into())
    }

    /// Repeated to the shape that it has together with `extents`.
    pub fn expand(&self, item: &Item<'n>, extents: Vec<Extent>) -> Result<Item<'n>> {
        let is_small = |it: &&Constant| {
            matches!(it.values, Values::Whole(_)) || extents.iter().all(|extent| extent.fixed().is_some())
        };
        if let Some(constant) = item.foldable().filter(is_small).and_then(|it| it.broadcast(&self.sizes(&extents)).ok())
        {
            return Ok(constant.into());
        }
        let live = self.lift(item, false)?;
        let (own, rank) = (live.value.extents(), live.value.rank().max(extents.len()));
        let padded = |extents: Vec<Extent>| [vec![Extent::Fixed(1); rank - extents.len()], extents].concat();
        let is_one = |extent: &Extent| self.number(extent) == 1 && !self.follows_rows(extent);
        let wider =
            padded(own).into_iter().zip(padded(extents)).map(|(own, other)| if is_one(&own) { other } else { own });
        Ok(live.with(live.value.expand(wider)))
    }
}
