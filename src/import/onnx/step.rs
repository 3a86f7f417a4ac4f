//! One node's inputs and attributes.

use std::cell::RefCell;

use super::constant::{Constant, Values};
use super::item::{Context, Item, Live};
use super::refused;
use crate::model::onnx::proto::{Attribute, Node};
use crate::nn::{Extent, Value};
use crate::{Error, Result};

/// From a node to its results.
pub(super) type Operator = for<'n> fn(&Step<'_, 'n>) -> Result<Vec<Item<'n>>>;

pub(super) struct Step<'a, 'n> {
    pub context: &'a Context<'a, 'n>,
    pub node: &'a Node,
    pub number: usize,
    pub inputs: Vec<Option<Item<'n>>>,
    /// The attributes that were asked for.
    read: RefCell<Vec<&'static str>>,
}

impl<'a, 'n> Step<'a, 'n> {
    pub fn new(
        context: &'a Context<'a, 'n>,
        node: &'a Node,
        number: usize,
        inputs: Vec<Option<Item<'n>>>,
    ) -> Result<Self> {
        let step = Self { context, node, number, inputs, read: RefCell::default() };
        let runs = Vec::from_iter(step.with_rows().map(|live| live.run));
        step.require(runs.iter().all(|&run| run == runs[0]), "mixing the examples of a batch").map(|()| step)
    }

    pub fn operator(&self) -> &'a str {
        &self.node.op_type
    }

    /// Refuses `what` unless something `holds`.
    pub fn require(&self, holds: bool, what: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(unsupported(what)) }
    }

    /// Refuses an attribute that the operator took no notice of, since it would change the result.
    pub fn check_attributes(&self) -> Result<()> {
        let unread =
            self.node.attribute.iter().find(|attribute| !self.read.borrow().contains(&attribute.name.as_str()));
        unread.map_or(Ok(()), |attribute| Err(unsupported(&format!("the attribute {:?}", attribute.name))))
    }

    /// Declares attributes that change nothing here.
    pub fn ignore(&self, names: &[&'static str]) {
        self.read.borrow_mut().extend(names);
    }

    pub fn attribute(&self, name: &'static str) -> Option<&'a Attribute> {
        self.ignore(&[name]);
        self.node.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub fn int(&self, name: &'static str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.int.unwrap_or(0))
    }

    pub fn float(&self, name: &'static str, default: f32) -> f32 {
        self.attribute(name).map_or(default, |attribute| attribute.float.unwrap_or(0.0))
    }

    pub fn text(&self, name: &'static str, default: &'a str) -> &'a str {
        self.attribute(name)
            .map_or(default, |it| it.text.as_deref().and_then(|text| str::from_utf8(text).ok()).unwrap_or(""))
    }

    pub fn optional(&self, index: usize) -> Option<&Item<'n>> {
        self.inputs.get(index)?.as_ref()
    }

    pub fn item(&self, index: usize) -> Result<&Item<'n>> {
        self.optional(index).ok_or_else(|| refused(format!("it lacks its input {index}")))
    }

    pub fn rank(&self) -> Result<usize> {
        self.item(0).map(|item| item.extents().len())
    }

    pub fn value(&self, index: usize) -> Result<Value<'n>> {
        self.context.lift(self.item(index)?, false).map(|live| live.value)
    }

    /// An input that training changes, if the file stores it.
    pub fn weight(&self, index: usize) -> Result<Option<Value<'n>>> {
        self.optional(index).map(|item| self.context.lift(item, true).map(|live| live.value)).transpose()
    }

    /// An input that must be known beforehand, if it is given.
    pub fn constant(&self, index: usize) -> Result<Option<&Constant>> {
        match self.optional(index) {
            Some(Item::Live(_)) => Err(unsupported(&format!("an input {index} that is computed from the data"))),
            Some(Item::Constant(constant)) => Ok(Some(&**constant)),
            None => Ok(None),
        }
    }

    pub fn floats(&self, index: usize) -> Result<Vec<f32>> {
        self.constant(index)?.map_or(Ok(Vec::new()), |constant| self.context.floats(constant))
    }

    /// A list that older operator sets give as the attribute `name`, and newer ones as an input.
    pub fn list(&self, name: &'static str, index: usize) -> Result<Option<Vec<Extent>>> {
        match (self.attribute(name), self.constant(index)?.map(|constant| &constant.values)) {
            (Some(attribute), _) => Ok(Some(attribute.ints.iter().copied().map(Extent::Fixed).collect())),
            (_, Some(Values::Whole(values))) => Ok(Some(values.clone())),
            (_, Some(Values::Floats(_))) => Err(refused(format!("`{name}` must be whole numbers"))),
            (None, None) => Ok(None),
        }
    }

    /// An axis of a tensor of this `rank`, which may be counted from the end.
    pub fn axis(&self, axis: i64, rank: usize) -> Result<usize> {
        let own = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis });
        own.ok().filter(|&own| own < rank).ok_or_else(|| refused(format!("there is no axis {axis}")))
    }

    /// A [`list`](Self::list) of those.
    pub fn axes(&self, name: &'static str, index: usize, rank: usize) -> Result<Option<Vec<usize>>> {
        self.list(name, index)?
            .map(|axes| axes.iter().map(|axis| self.axis(self.context.number(axis), rank)).collect())
            .transpose()
    }

    pub fn first_with_rows(&self) -> Option<Live<'n>> {
        self.with_rows().next()
    }

    /// `value` as the node's one result. Its rows lie as those of the inputs do.
    pub fn gives(&self, value: Value<'n>) -> Result<Vec<Item<'n>>> {
        Ok(vec![self.first_with_rows().unwrap_or(Live::new(value)).with(value)])
    }

    fn with_rows(&self) -> impl Iterator<Item = Live<'n>> {
        self.inputs.iter().flatten().filter_map(Item::live).filter(|live| self.context.rows_axis(live.value).is_some())
    }
}

pub(super) fn unsupported(what: &str) -> Error {
    refused(format!("{what} is not supported"))
}
