//! Tracing layers into a graph.

use std::cell::{Ref, RefCell, RefMut};
use std::fmt;

use super::op::{Id, Node, Op};
use super::{Activation, Architecture, Initial, Port, Role, Stage, TensorSpec, Value, limits};
use crate::{Array, Error, Result, Shape};

/// A layer: a formula from one value to another, with the parameters that it needs.
pub trait Module: fmt::Debug + Send + Sync {
    /// Its result for `x`, whose first axis counts the examples. It runs while the model is built, and never again.
    fn forward<'n>(&self, scope: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>>;

    /// What sort of layer it is.
    fn role(&self) -> Role {
        Role::Other
    }

    /// Its counterpart in a mirrored decoder, which takes `y` back to the shape of the `original`'s input.
    fn mirror<'n>(&self, scope: &Scope<'n>, y: Value<'n>, original: Original<'n>) -> Result<Mirrored<'n>> {
        let _ = (scope, y, original);
        Err(Error::Recipe("it has no mirror image; write `decoder` out as a list of layers".into()))
    }
}

/// What a mirror image knows of the layer that it undoes.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Original<'n> {
    /// What that layer took. Its extents may be used, but its values would pass round the code.
    pub input: Value<'n>,
    /// Its weight, if the decoder is tied to it.
    pub weight: Option<Value<'n>>,
    /// Whether the mirror image gets a bias.
    pub bias: bool,
    /// Whether a max pool is undone by its indices.
    pub indexed: bool,
}

/// A mirror image's `type`, its role and its result.
pub type Mirrored<'n> = (&'static str, Role, Value<'n>);

/// A graph under construction. As in a [`Graph`](crate::graph::Graph), the first fault is kept until it is asked for.
pub(super) struct Tracer {
    graph: RefCell<Architecture>,
    fault: RefCell<Option<Error>>,
    /// The results that later layers may read.
    named: RefCell<Vec<(String, Id)>>,
}

/// Where a layer declares its tensors, whose names begin with the layer's own.
#[derive(Clone)]
pub struct Scope<'n> {
    tracer: &'n Tracer,
    prefix: String,
}

impl Tracer {
    /// Builds a graph for one shape of input. `build` gets that input, and must mark the ports.
    pub fn run(input: Shape, build: &dyn for<'n> Fn(&Scope<'n>, Value<'n>) -> Result<()>) -> Result<Architecture> {
        let (graph, named) = (Architecture::empty(input).into(), vec![("input".into(), 0)].into());
        let tracer = Self { graph, named, fault: RefCell::default() };
        let scope = Scope { tracer: &tracer, prefix: String::new() };
        let input = tracer.add(Op::Input, &[]);
        scope.mark(Port::Input, input);
        scope.check().and_then(|()| build(&scope, input)).and_then(|()| scope.check())?;
        Ok(tracer.graph.into_inner())
    }

    pub fn graph(&self) -> Ref<'_, Architecture> {
        self.graph.borrow()
    }

    /// After a fault it gives the first input back, so that the formula can go on.
    pub fn add<'n>(&'n self, op: Op, inputs: &[Value<'n>]) -> Value<'n> {
        let added = self.graph.borrow_mut().push(Node(op, inputs.iter().map(|input| input.id).collect()));
        let id = added.unwrap_or_else(|fault| {
            self.fault.borrow_mut().get_or_insert(fault);
            inputs.first().map_or(0, |first| first.id)
        });
        Value { tracer: self, id }
    }
}

impl<'n> Scope<'n> {
    /// A learned tensor.
    pub fn parameter(&self, name: &str, dims: impl Into<Vec<usize>>, initial: Initial) -> Value<'n> {
        self.declare(TensorSpec { initial, ..TensorSpec::zeros(self.full_name(name), dims.into()) })
    }

    /// A tensor that training keeps up to date by a rule of its own, not by the optimiser.
    pub(crate) fn statistic(&self, name: &str, dims: impl Into<Vec<usize>>, initial: Initial) -> Value<'n> {
        self.declare(TensorSpec { trainable: false, initial, ..TensorSpec::zeros(self.full_name(name), dims.into()) })
    }

    /// A table that is stored with the graph, and never changes.
    pub fn constant(&self, array: Array) -> Value<'n> {
        self.tracer.add(Op::Constant { dims: array.dims().into(), values: array.into_values() }, &[])
    }

    /// The scope of a part of the layer.
    pub fn child(&self, name: &str) -> Self {
        self.prefixed(&format!("{name}."))
    }

    /// The output of the earlier layer with this `name`, or the model's `"input"`.
    pub fn earlier(&self, name: &str) -> Result<Value<'n>> {
        let named = self.tracer.named.borrow();
        let found = named.iter().find(|(known, _)| known == name).map(|&(_, id)| self.value(id));
        let known = || Vec::from_iter(named.iter().map(|(known, _)| known.as_str()));
        found.ok_or_else(|| Error::Recipe(crate::error::unknown("earlier layer", name, &known())))
    }

    pub(crate) fn prefixed(&self, prefix: &str) -> Self {
        Self { tracer: self.tracer, prefix: self.full_name(prefix) }
    }

    pub(crate) fn full_name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// The tensor of `spec`. Declaring the same one again shares it.
    pub(crate) fn declare(&self, spec: TensorSpec) -> Value<'n> {
        let value = self.tracer.add(Op::Parameter { name: spec.name.clone(), dims: spec.dims.clone() }, &[]);
        let tensors = &mut self.graph_mut().tensors;
        if tensors.iter().all(|known| known.name != spec.name) {
            tensors.push(spec);
        }
        value
    }

    pub(crate) fn value(&self, id: Id) -> Value<'n> {
        Value { tracer: self.tracer, id }
    }

    /// The graph so far.
    pub(crate) fn graph(&self) -> Ref<'n, Architecture> {
        self.tracer.graph()
    }

    pub(crate) fn graph_mut(&self) -> RefMut<'n, Architecture> {
        self.tracer.graph.borrow_mut()
    }

    pub(crate) fn mark(&self, port: Port, value: Value<'n>) {
        self.graph_mut().ports.insert(port, value.id);
    }

    /// Takes over all of a `stored` graph but its head, and but its decoder unless that is `wanted`.
    pub(crate) fn replay(&self, stored: &Architecture, wanted: bool) -> Result<()> {
        if wanted {
            stored.require_decoder()?;
        }
        let mut graph = self.graph_mut();
        let is_kept = |port: Port| port != Port::Scores && (wanted || port < Port::Output);
        (graph.ports, graph.codebook_size) = (stored.ports.clone(), stored.codebook_size);
        graph.ports.retain(|&port, _| is_kept(port));
        let last = graph.ports.values().copied().max().unwrap_or(0);
        stored.nodes[1..=last].iter().try_for_each(|node| graph.push(node.clone()).map(drop))?;
        let stages = if wanted { &stored.stages } else { stored.encoder() };
        graph.stages =
            stages.iter().filter(|stage| stage.nodes[2] <= last).map(|stage| graph.described(stage.clone())).collect();
        let used = graph.used_tensors();
        graph.tensors = stored.tensors.iter().filter(|tensor| used.contains_key(&tensor.name)).cloned().collect();
        Ok(())
    }

    /// Gives the model a loss of its own: the `terms` for its output and a target.
    pub(crate) fn loss(&self, terms: impl FnOnce(Value<'n>, Value<'n>) -> Value<'n>) -> Result<()> {
        let output = self.value(self.graph().port(Port::Output)?);
        let target = output.apply(Op::Target, &[]);
        let terms = terms(output, target);
        self.mark(Port::Target, target);
        self.mark(Port::Loss, if (2..=4).contains(&terms.rank()) { terms } else { terms.flatten(1) });
        self.check().map_err(|error| error.map(|fault| format!("the loss: {fault}")))
    }

    /// Lets later layers read `value`.
    pub(crate) fn name(&self, name: &str, value: Value<'n>) -> Result<()> {
        if self.earlier(name).is_ok() {
            return Err(Error::Recipe(format!("the name \"{name}\" is taken")));
        }
        self.tracer.named.borrow_mut().push((name.into(), value.id));
        Ok(())
    }

    /// The first fault since the last call.
    pub(crate) fn check(&self) -> Result<()> {
        self.tracer.fault.take().map_or(Ok(()), Err)
    }

    /// Takes `x` through a `module` of the type `kind`, as the stage `name`.
    pub(crate) fn layer(
        &self,
        name: &str,
        kind: &str,
        module: &dyn Module,
        x: Value<'n>,
        activation: Activation,
    ) -> Result<Value<'n>> {
        self.stage(name, x, activation, |scope| Ok((kind, module.role(), module.forward(scope, x)?)))
    }

    /// Records what `build` makes of `x` as the stage `name`.
    pub(crate) fn stage<'k>(
        &self,
        name: &str,
        x: Value<'n>,
        activation: Activation,
        build: impl FnOnce(&Self) -> Result<(&'k str, Role, Value<'n>)>,
    ) -> Result<Value<'n>> {
        let (start, built) = (self.start(), build(&self.child(name)));
        self.end_stage(start, name, x, self.check().and(built)?, activation)
    }

    /// How many nodes and tensors there are so far.
    pub(crate) fn start(&self) -> (Id, usize) {
        (self.graph().nodes.len(), self.graph().tensors.len())
    }

    /// Records all that was added since a [`start`](Self::start) as the stage `name`.
    pub(crate) fn end_stage(
        &self,
        (first_node, first_tensor): (Id, usize),
        name: &str,
        x: Value<'n>,
        (kind, role, mut result): (&str, Role, Value<'n>),
        activation: Activation,
    ) -> Result<Value<'n>> {
        if result.id < first_node {
            // A stage ends in a node of its own, so that it can be told from the one before it.
            result = result.reshape(result.extents());
        }
        let output = result.activate(activation);
        self.check()?;
        let mut graph = self.graph_mut();
        let tensors = graph.tensors[first_tensor..].iter().map(|tensor| tensor.name.clone()).collect();
        let (id, nodes, shape) = (self.full_name(name), [x.id, result.id, output.id], graph.input);
        let stage = Stage {
            id,
            kind: kind.into(),
            role,
            activation,
            tensors,
            nodes,
            input: shape,
            output: shape,
            product: None,
        };
        let stage = graph.described(stage);
        limits::check_example("its output", stage.output)?;
        graph.stages.push(stage);
        Ok(output)
    }
}
