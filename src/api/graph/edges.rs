//! A graph's edges in one direction, between nodes that are known by index.

/// Every node's targets, end to end in one array.
#[derive(Clone)]
pub(super) struct Edges {
    targets: Vec<usize>,
    /// Where each node's targets start, and where the last node's end.
    bounds: Vec<usize>,
}

impl Edges {
    pub(super) fn new() -> Self {
        Self {
            targets: Vec::new(),
            bounds: vec![0],
        }
    }

    /// Adds an edge from the node that is being described.
    pub(super) fn push(&mut self, target: usize) {
        self.targets.push(target);
    }

    pub(super) fn end_node(&mut self) {
        self.bounds.push(self.targets.len());
    }

    pub(super) fn of(&self, node: usize) -> &[usize] {
        &self.targets[self.bounds[node]..self.bounds[node + 1]]
    }

    /// How many edges leave each node.
    pub(super) fn degrees(&self) -> impl Iterator<Item = usize> {
        self.bounds.windows(2).map(|pair| pair[1] - pair[0])
    }

    /// The nodes that no edge leaves.
    pub(super) fn leaves(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes()).filter(|&node| self.of(node).is_empty())
    }

    fn nodes(&self) -> usize {
        self.bounds.len() - 1
    }

    /// A counting sort by target.
    pub(super) fn reversed(&self) -> Self {
        let mut bounds = vec![0; self.bounds.len()];
        for &target in &self.targets {
            bounds[target + 1] += 1;
        }
        for node in 0..self.nodes() {
            bounds[node + 1] += bounds[node];
        }
        let (mut next, mut targets) = (bounds.clone(), vec![0; self.targets.len()]);
        for node in 0..self.nodes() {
            for &target in self.of(node) {
                targets[next[target]] = node;
                next[target] += 1;
            }
        }
        Self { targets, bounds }
    }

    /// A path that ends where it starts, if there is one.
    pub(super) fn find_cycle(&self, reversed: &Self) -> Option<Vec<usize>> {
        // Peel off leaves. Each node that is left has an edge to another that is left.
        let mut degrees = Vec::from_iter(self.degrees());
        let mut leaves = Vec::from_iter(self.leaves());
        while let Some(leaf) = leaves.pop() {
            for &source in reversed.of(leaf) {
                degrees[source] -= 1;
                if degrees[source] == 0 {
                    leaves.push(source);
                }
            }
        }

        let is_left = |node: &usize| degrees[*node] > 0;
        let mut node = (0..self.nodes()).find(is_left)?;
        let (mut path, mut step_at) = (Vec::new(), vec![None; self.nodes()]);
        loop {
            path.push(node);
            if let Some(first) = step_at[node].replace(path.len() - 1) {
                return Some(path.split_off(first));
            }
            node = self
                .of(node)
                .iter()
                .copied()
                .find(is_left)
                .expect("a node that is left");
        }
    }
}
