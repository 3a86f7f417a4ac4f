//! Another order for the nodes of a graph in pieces.

use crate::graph::{Assignment, Contents, Node};

/// The same graph with each node made only when it is needed, so that one piece goes through all its operations before
/// the next begins. Attention then never holds all its scores.
pub(crate) fn depth_first(old: &Contents) -> Contents {
    let mut new = Contents { tables: old.tables.clone(), ..Contents::default() };
    let mut places = vec![None; old.nodes.len()];
    let mut wanted = Vec::from_iter(old.assignments.iter().rev().flat_map(|made| [made.value, made.variable]));
    while let Some(&id) = wanted.last() {
        let node = &old.nodes[id];
        if let Some(&missing) = node.inputs.iter().find(|&&input| places[input].is_none()) {
            wanted.push(missing);
            continue;
        }
        if places[id].is_none() {
            new.nodes
                .push(Node { inputs: node.inputs.iter().flat_map(|&input| places[input]).collect(), ..node.clone() });
            places[id] = Some(new.nodes.len() - 1);
        }
        wanted.pop();
    }
    let moved = |made: &Assignment| Some(Assignment { variable: places[made.variable]?, value: places[made.value]? });
    new.assignments = old.assignments.iter().filter_map(moved).collect();
    new.unpooled = old.unpooled.iter().filter_map(|&pool| places[pool]).collect();
    new
}
