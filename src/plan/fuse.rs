//! Decides which nodes share a kernel, and the order of the kernels.
//!
//! A group is at most one *anchor* (a product, a pool, a reduction) followed by element-wise nodes of the same size,
//! and after a 3x3 convolution's own kernels perhaps by a pool.
//! First each element-wise node sinks into its users' cluster, if they all share one. Then each cluster joins the
//! group that makes its latest input. So a value is stored only if another group reads it.

use std::collections::{HashMap, HashSet};

use super::Target;
use super::epilogue::keeps_vectors;
use super::routes::{Route, routes};
use super::stencil::is_halving;
use crate::graph::{Assignment, Contents, NodeId, Op, Reduction, Region, Role};

/// More copies of one value than this could take a kernel past its bindings.
const MAX_COPIES: usize = 4;

/// The nodes that one kernel computes.
#[derive(Clone, Debug, Default)]
pub(super) struct Group {
    pub anchor: Option<NodeId>,
    /// Element-wise nodes, inputs before users.
    pub members: Vec<NodeId>,
    /// A max pool of one of those.
    pub pool: Option<NodeId>,
    /// Assignments that the kernel makes.
    pub assignments: Vec<Assignment>,
    /// The values in each of its nodes but the pool.
    pub len: usize,
}

impl Group {
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.anchor.into_iter().chain(self.members.iter().copied()).chain(self.pool)
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.nodes().any(|node| node == id)
    }
}

/// One node's use of another's values.
#[derive(Clone, Copy)]
struct Read {
    node: NodeId,
    /// Whether result `i` needs only value `i`.
    same_index: bool,
    /// Whether four neighbouring results need one whole vector.
    in_vectors: bool,
}

/// What takes up a binding.
#[derive(PartialEq, Eq, Hash)]
enum Home<'a> {
    Variable(&'a str),
    Scalars,
    Own(NodeId),
}

pub(super) struct Fusion<'a> {
    graph: &'a Contents,
    max_bindings: usize,
    live: Vec<bool>,
    users: Vec<Vec<Read>>,
    group_of: Vec<Option<usize>>,
    pub groups: Vec<Group>,
    pub routes: HashMap<NodeId, Route>,
    /// For a weight gradient, the bias gradient whose partial sums it takes on the way; and the reverse.
    pub depth_sums: HashMap<NodeId, NodeId>,
    summers: HashMap<NodeId, NodeId>,
    /// The live pooling indices of each pool.
    indices: HashMap<NodeId, NodeId>,
    /// The variables that each node is assigned to.
    assigned: Vec<Vec<NodeId>>,
    /// For each named buffer: its live variables, and those that a group has been given to write.
    readable: HashMap<&'a str, Vec<NodeId>>,
    written: HashMap<&'a str, Vec<(NodeId, usize)>>,
}

impl<'a> Fusion<'a> {
    pub fn new(graph: &'a Contents, target: &Target) -> Self {
        let count = graph.nodes.len();
        let (live, users, groups, depth_sums, summers, indices, readable, written) = Default::default();
        let mut assigned = vec![Vec::new(); count];
        graph.assignments.iter().for_each(|made| assigned[made.value].push(made.variable));
        let (max_bindings, group_of, routes) = (target.max_bindings, vec![None; count], routes(graph, target));
        let mut fusion = Self {
            graph,
            max_bindings,
            live,
            users,
            group_of,
            groups,
            routes,
            depth_sums,
            summers,
            indices,
            assigned,
            readable,
            written,
        };
        fusion.find_users();
        fusion.find_depth_sums();
        // Some sums now read nothing themselves.
        fusion.find_users();
        let mut clusters = fusion.sink_into_clusters();
        for id in fusion.order() {
            match &graph.nodes[id].op {
                Op::Variable(region) => fusion.readable.entry(&region.buffer).or_default().push(id),
                Op::Reshape => {}
                Op::PoolIndices => {
                    let pool = graph.nodes[id].inputs[0];
                    fusion.group_of[id] = fusion.group_of[pool];
                    fusion.indices.insert(pool, id);
                }
                op if op.is_inline() => {}
                op if op.is_elementwise() => fusion.place(std::mem::take(&mut clusters[id])),
                Op::MaxPool(_) if fusion.join_pool(id) => {}
                _ => fusion.append(Group { anchor: Some(id), len: graph.nodes[id].len(), ..Group::default() }),
            }
        }
        for &assignment in &graph.assignments {
            fusion.place_assignment(assignment);
        }
        fusion
    }

    pub fn live_nodes(&self) -> impl Iterator<Item = NodeId> + '_ {
        (0..self.live.len()).filter(|&id| self.live[id])
    }

    /// Whether a group other than `group` reads or assigns `id`.
    pub fn is_needed_outside(&self, id: NodeId, group: &Group) -> bool {
        self.is_needed_beyond(id, group, |user| group.contains(user))
    }

    fn is_needed_beyond(&self, id: NodeId, group: &Group, contains: impl Fn(NodeId) -> bool) -> bool {
        self.users[id].iter().any(|user| !contains(user.node))
            || self.assigned[id].len() > group.assignments.iter().filter(|made| made.value == id).count()
    }

    /// The node for the pooling indices of `pool`, if anything reads them.
    pub fn indices_of(&self, pool: NodeId) -> Option<NodeId> {
        self.indices.get(&pool).copied()
    }

    /// The nodes that `id` takes, looking through reshapes and through what its kernel reads on the fly.
    pub fn inputs(&self, id: NodeId) -> Vec<NodeId> {
        let stencil_of = |id| self.routes.get(&id).and_then(Route::stencil);
        match stencil_of(id) {
            Some(stencil) => stencil.inputs(),
            None if self.summers.get(&id).is_some_and(|&product| stencil_of(product).is_some()) => Vec::new(),
            None => self.graph.nodes[id].inputs.iter().map(|&input| self.graph.source(input)).collect(),
        }
    }

    /// Whether two neighbouring groups fit one dispatch, and neither touches what the other writes.
    pub fn can_share_a_dispatch(&self, first: &Group, second: &Group) -> bool {
        let touches = |group: &Group, writer: &Group| {
            let written = || writer.assignments.iter().map(|made| made.variable);
            let read = group.nodes().flat_map(|id| self.reads(id)).map(|read| read.node);
            let mut touched = read.chain(group.assignments.iter().map(|made| made.variable));
            touched.any(|id| writer.contains(id) || written().any(|variable| self.overlap(id, variable)))
        };
        let both = Group { members: first.members.iter().copied().chain(second.nodes()).collect(), ..first.clone() };
        !touches(first, second) && !touches(second, first) && self.fits(&both)
    }

    /// The stored or computed nodes that `id` reads, looking through broadcasts too.
    fn reads(&self, id: NodeId) -> impl Iterator<Item = Read> + use<'a> {
        let (graph, node) = (self.graph, &self.graph.nodes[id]);
        self.inputs(id).into_iter().filter_map(move |source| {
            if graph.nodes[source].op.is_inline() {
                let repeated = graph.source(*graph.nodes[source].inputs.first()?);
                let in_vectors = matches!(&graph.nodes[source].op, Op::Broadcast(runs) if keeps_vectors(runs));
                Some(Read { node: repeated, same_index: false, in_vectors })
            } else {
                Some(Read { node: source, same_index: node.op.is_elementwise(), in_vectors: true })
            }
        })
    }

    fn find_users(&mut self) {
        (self.live, self.users) = (vec![false; self.graph.nodes.len()], vec![Vec::new(); self.graph.nodes.len()]);
        for assignment in &self.graph.assignments {
            self.live[assignment.value] = true;
        }
        for (id, node) in self.graph.nodes.iter().enumerate().rev() {
            if !self.live[id] {
                continue;
            }
            for read in self.reads(id) {
                self.live[read.node] = true;
                if node.op != Op::PoolIndices {
                    self.users[read.node].push(Read { node: id, ..read });
                }
            }
        }
    }

    /// The members of each cluster, at the index of its last one.
    fn sink_into_clusters(&self) -> Vec<Vec<NodeId>> {
        let mut clusters = vec![Vec::new(); self.live.len()];
        let mut root_of: Vec<NodeId> = (0..self.live.len()).collect();
        for id in (0..self.live.len()).rev().filter(|&id| self.live[id] && self.graph.nodes[id].op.is_elementwise()) {
            let users = &self.users[id];
            if let Some(root) = users.first().map(|user| root_of[user.node])
                && users.iter().all(|user| user.same_index && root_of[user.node] == root)
                && self.assigned[id].is_empty()
                && self.fits(&Group { members: [&[id], &clusters[root][..]].concat(), ..Group::default() })
            {
                root_of[id] = root;
            }
            clusters[root_of[id]].insert(0, id);
        }
        clusters
    }

    fn find_depth_sums(&mut self) {
        let mut products = HashMap::<_, Vec<_>>::new();
        for (id, node) in self.live_nodes().map(|id| (id, &self.graph.nodes[id])) {
            if matches!(node.op, Op::MatMul([true, _]) | Op::ConvWeightGradient(_)) && node.dims.len() != 3 {
                products.entry(self.graph.source(node.inputs[0])).or_default().push(id);
            }
        }
        for sum in Vec::from_iter(self.live_nodes()) {
            if let Some(product) = self.product_that_can_sum(sum, &products) {
                self.depth_sums.insert(product, sum);
                self.summers.insert(sum, product);
            }
        }
    }

    /// The live nodes in the order made, except that a bias gradient waits for the weight gradient that sums it.
    fn order(&self) -> Vec<NodeId> {
        let mut order: Vec<_> = self.live_nodes().collect();
        let product_for = |id| self.summers.get(&id).map_or(id, |&product| product.max(id));
        order.sort_by_key(|&id| (product_for(id), product_for(id) != id));
        order
    }

    /// A product whose first factor is the very matrix whose rows `sum` adds up. `products` are by that factor.
    fn product_that_can_sum(&self, sum: NodeId, products: &HashMap<NodeId, Vec<NodeId>>) -> Option<NodeId> {
        let nodes = &self.graph.nodes;
        if nodes[sum].op != Op::Reduce(Reduction::Sum) || nodes[nodes[sum].inputs[0]].dims[0] != 1 {
            return None;
        }
        products.get(&self.graph.source(nodes[sum].inputs[0]))?.iter().copied().find(|&product| {
            nodes[product].dims[0] == nodes[sum].len()
                && self.users[sum].iter().all(|user| user.node > product)
                && !self.depth_sums.contains_key(&product)
        })
    }

    fn place(&mut self, members: Vec<NodeId>) {
        let Some(&root) = members.last() else { return };
        let len = self.graph.nodes[root].len();
        let reads: Vec<_> = members.iter().flat_map(|&id| self.reads(id)).collect();
        let latest_input = reads.iter().filter_map(|read| self.group_of[read.node]).max();
        // Unrelated element-wise work of one size, such as an optimiser's moments, can share a pass as well.
        let neighbour = self.groups.len().checked_sub(1).filter(|&last| self.groups[last].anchor.is_none() || len == 1);

        for index in latest_input.into_iter().chain(neighbour) {
            let mut joined = self.groups[index].clone();
            joined.members.extend(&members);
            if joined.len == len
                && reads.iter().all(|read| read.same_index || self.group_of[read.node] != Some(index))
                && self.fits(&joined)
            {
                members.iter().for_each(|&id| self.group_of[id] = Some(index));
                self.groups[index] = joined;
                return;
            }
        }
        self.append(Group { members, len, ..Group::default() });
    }

    /// Puts a pool into the kernel that makes its input, if that kernel's threads own whole windows.
    fn join_pool(&mut self, pool: NodeId) -> bool {
        let node = &self.graph.nodes[pool];
        let (Op::MaxPool(window), Some(index)) = (&node.op, self.group_of[self.graph.source(node.inputs[0])]) else {
            return false;
        };
        let group = &self.groups[index];
        let owns_windows = group.anchor.is_some_and(|anchor| {
            self.routes.get(&anchor).and_then(Route::stencil).is_some_and(|it| it.shape.role != Role::WeightGradient)
                && self.graph.nodes[anchor].dims == self.graph.nodes[node.inputs[0]].dims
        });
        let joined = Group { pool: Some(pool), ..group.clone() };
        let is_plain = is_halving(window) && window.small == window.large.map(|side| side / 2);
        let joins = owns_windows && is_plain && group.pool.is_none() && self.fits(&joined);
        if joins {
            (self.groups[index], self.group_of[pool]) = (joined, Some(index));
        }
        joins
    }

    fn append(&mut self, group: Group) {
        group.nodes().for_each(|id| self.group_of[id] = Some(self.groups.len()));
        self.groups.push(group);
    }

    /// Writes the variable where its value is made if that is safe, and otherwise after everything so far.
    fn place_assignment(&mut self, assignment: Assignment) {
        let has_room = |index: usize| {
            let group = &self.groups[index];
            group.pool != Some(assignment.value)
                && group.assignments.iter().filter(|made| made.value == assignment.value).count() < MAX_COPIES
        };
        let maker = self.group_of[assignment.value];
        let index = maker.filter(|&index| has_room(index) && self.can_write(assignment.variable, index));
        let index = index.unwrap_or_else(|| {
            self.groups.push(Group { len: self.graph.nodes[assignment.value].len(), ..Group::default() });
            self.groups.len() - 1
        });
        self.groups[index].assignments.push(assignment);
        self.written.entry(self.buffer(assignment.variable)).or_default().push((assignment.variable, index));
    }

    /// Whether every read of `variable`'s values, and every earlier write, is over when the group `index` writes them.
    fn can_write(&self, variable: NodeId, index: usize) -> bool {
        // Within one kernel, only a thread's own values are in order.
        let is_over = |id: NodeId, group: Option<usize>, same_index: bool| {
            group < Some(index) || (group == Some(index) && same_index && self.region(id) == self.region(variable))
        };
        let reads_are_over =
            |id: NodeId| self.users[id].iter().all(|user| is_over(id, self.group_of[user.node], user.same_index));
        let buffer = self.buffer(variable);
        let (readable, written) = (self.readable.get(buffer).into_iter(), self.written.get(buffer).into_iter());
        readable.flatten().copied().filter(|&id| self.overlap(id, variable)).all(reads_are_over)
            && written.flatten().all(|&(id, group)| !self.overlap(id, variable) || is_over(id, Some(group), true))
    }

    fn buffer(&self, variable: NodeId) -> &'a str {
        self.region(variable).map_or("", |region| &region.buffer)
    }

    /// Whether both are variables, and share a value.
    fn overlap(&self, first: NodeId, second: NodeId) -> bool {
        let end = |id: NodeId, region: &Region| region.offset.saturating_add(self.graph.nodes[id].len());
        self.region(first)
            .zip(self.region(second))
            .is_some_and(|(a, b)| a.buffer == b.buffer && a.offset < end(second, b) && b.offset < end(first, a))
    }

    fn region(&self, id: NodeId) -> Option<&'a Region> {
        if let Op::Variable(region) = &self.graph.nodes[id].op { Some(region) } else { None }
    }

    /// Whether the group stays within the bindings of one dispatch, however its assignments end up being made.
    fn fits(&self, group: &Group) -> bool {
        let home = |id: NodeId| match self.region(id) {
            Some(region) => Home::Variable(&region.buffer),
            None if self.graph.nodes[id].len() == 1 => Home::Scalars,
            None => Home::Own(id),
        };
        // A buffer read both in vectors and in single values is bound twice, and likewise for floats and words.
        let binding = |id: NodeId, in_vectors: bool| {
            let is_aligned = self.region(id).is_none_or(|region| region.offset.is_multiple_of(4));
            let node = &self.graph.nodes[id];
            (home(id), node.element, in_vectors && is_aligned && node.len().is_multiple_of(4))
        };
        let mut nodes = Vec::from_iter(group.nodes());
        nodes.sort_unstable();
        let contains = |id: NodeId| nodes.binary_search(&id).is_ok();
        let reads = group.members.iter().flat_map(|&id| self.reads(id)).filter(|read| !contains(read.node));
        let mut bindings: HashSet<_> = reads.map(|read| binding(read.node, read.in_vectors)).collect();
        let kept = group.nodes().filter(|&id| group.pool != Some(id) && self.is_needed_beyond(id, group, contains));
        bindings.extend(kept.map(|id| binding(id, true)));
        bindings.extend(group.nodes().flat_map(|id| &self.assigned[id]).map(|&variable| binding(variable, true)));

        let for_anchor = group.anchor.map_or(0, |anchor| {
            let has_second_result =
                matches!(self.graph.nodes[anchor].op, Op::MaxPool(_)) || self.depth_sums.contains_key(&anchor);
            self.inputs(anchor).len().max(1) + usize::from(has_second_result)
        });
        let for_pool = if group.pool.is_some() { 2 } else { 0 };
        bindings.len() + for_anchor + for_pool <= self.max_bindings
    }
}
