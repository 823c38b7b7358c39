//! Steps that depend on each other.

use std::collections::HashMap;
use std::error::Error;
use std::fmt::{self, Debug};
use std::hash::Hash;

use super::edges::Edges;

/// A set of steps and the dependencies between them, with no cycle.
///
/// Each step is named by a key of type `K`. Run the steps with
/// [`ThreadPool::run_graph`](crate::ThreadPool::run_graph) or
/// [`try_run_graph`](crate::ThreadPool::try_run_graph), as often as you like.
///
/// # Examples
///
/// ```
/// // "app" depends on "lib", which depends on nothing.
/// let graph = millpond::Graph::new([("app", vec!["lib"]), ("lib", vec![])])?;
/// assert_eq!(graph.keys(), ["app", "lib"]);
/// # Ok::<(), millpond::GraphError>(())
/// ```
#[derive(Clone)]
pub struct Graph<K> {
    pub(super) keys: Vec<K>,
    pub(super) needs: Edges,
    pub(super) needed_by: Edges,
}

impl<K: Eq + Hash + Debug> Graph<K> {
    /// Creates a graph from pairs of a key and the keys that it depends on.
    ///
    /// The pairs may come in any order. Time and memory are linear in the number of keys and
    /// dependencies.
    ///
    /// # Errors
    ///
    /// Returns an error if a key is given twice, depends on a key that is not given, or is part of
    /// a cycle.
    ///
    /// # Examples
    ///
    /// ```
    /// use millpond::Graph;
    ///
    /// let error = Graph::new([("egg", ["hen"]), ("hen", ["egg"])]).unwrap_err();
    /// assert_eq!(error.to_string(), r#"the graph has a cycle: "egg" -> "hen" -> "egg""#);
    /// ```
    pub fn new<N>(nodes: impl IntoIterator<Item = (K, N)>) -> Result<Self, GraphError>
    where
        N: IntoIterator<Item = K>,
    {
        let (keys, named_needs): (Vec<K>, Vec<N>) = nodes.into_iter().unzip();
        let mut indexes = HashMap::with_capacity(keys.len());
        for (index, key) in keys.iter().enumerate() {
            if indexes.insert(key, index).is_some() {
                return Err(GraphError(format!("duplicate key {key:?} in the graph")));
            }
        }

        let mut needs = Edges::new();
        for (key, named) in keys.iter().zip(named_needs) {
            for need in named {
                let unknown = || GraphError(format!("{key:?} needs the unknown key {need:?}"));
                needs.push(*indexes.get(&need).ok_or_else(unknown)?);
            }
            needs.end_node();
        }

        let needed_by = needs.reversed();
        if let Some(cycle) = needs.find_cycle(&needed_by) {
            let path = Vec::from_iter(cycle.iter().map(|&node| format!("{:?}", keys[node])));
            return Err(GraphError(format!(
                "the graph has a cycle: {}",
                path.join(" -> ")
            )));
        }
        Ok(Self {
            keys,
            needs,
            needed_by,
        })
    }
}

impl<K> Graph<K> {
    /// Returns the keys in the order in which they were given. A run's results have the same order.
    pub fn keys(&self) -> &[K] {
        &self.keys
    }
}

impl<K: Debug> Debug for Graph<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let needs = |node| Vec::from_iter(self.needs.of(node).iter().map(|&need| &self.keys[need]));
        f.debug_map()
            .entries(self.keys.iter().zip((0..self.keys.len()).map(needs)))
            .finish()
    }
}

/// The reason why [`Graph::new`] failed.
///
/// The message names the keys at fault. In a cycle, each key is followed by the one that it depends
/// on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GraphError(String);

impl fmt::Display for GraphError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for GraphError {}
