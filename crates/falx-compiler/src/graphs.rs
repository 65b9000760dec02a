//! What passes ask of graphs of calls, blocks and variables.

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::{DiGraphMap, NodeTrait};

/// The groups of nodes in which each can reach all, itself included.
pub fn cycles<N: NodeTrait>(graph: &DiGraphMap<N, ()>) -> Vec<Vec<N>> {
    let mut groups = kosaraju_scc(graph);
    groups.retain(|group| group.len() > 1 || graph.contains_edge(group[0], group[0]));
    groups
}
