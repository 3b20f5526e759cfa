use std::mem;

use super::Step;

/// A set of paths, as a tree. Each level is sorted by step, and every branch ends in a member.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FieldSet(Vec<Node>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub(crate) step: Step,
    /// Whether the path that ends here is in the set. That says nothing of the paths below it.
    pub(crate) is_member: bool,
    pub(crate) below: FieldSet,
}

impl Node {
    fn is_needed(&self) -> bool {
        self.is_member || !self.below.is_empty()
    }
}

impl FieldSet {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn nodes(&self) -> &[Node] {
        &self.0
    }

    pub(crate) fn get(&self, step: &Step) -> Option<&Node> {
        self.0.get(self.0.binary_search_by(|node| node.step.cmp(step)).ok()?)
    }

    /// Adds a step that sorts after all that are here, unless it leads to no member.
    #[inline]
    pub(crate) fn push(&mut self, step: impl FnOnce() -> Step, is_member: bool, below: Self) {
        if is_member || !below.is_empty() {
            self.0.push(Node { step: step(), is_member, below });
        }
    }

    /// Lets `edit` change each node but for its step, and tells whether it said so of any.
    pub(crate) fn edit(&mut self, mut edit: impl FnMut(&mut Node) -> bool) -> bool {
        let mut changed = false;
        self.0.retain_mut(|node| {
            changed |= edit(node);
            node.is_needed()
        });
        changed
    }

    /// Takes out the members of `other`, though not what is below them. Tells whether there were any.
    pub(crate) fn subtract(&mut self, other: &Self) -> bool {
        !other.is_empty()
            && self.edit(|node| {
                let Some(taken) = other.get(&node.step) else { return false };
                (taken.is_member && mem::take(&mut node.is_member)) | node.below.subtract(&taken.below)
            })
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        let mut common = Self::default();
        for (ours, theirs) in self.0.iter().filter_map(|node| Some((node, other.get(&node.step)?))) {
            common.push(
                || ours.step.clone(),
                ours.is_member && theirs.is_member,
                ours.below.intersection(&theirs.below),
            );
        }
        common
    }

    pub(crate) fn union(sets: impl IntoIterator<Item = Self>) -> Self {
        Self::gather(sets.into_iter().flat_map(|set| set.0).collect())
    }

    /// The set of nodes that come in any order and may repeat a step.
    pub(super) fn gather(mut nodes: Vec<Node>) -> Self {
        if nodes.is_sorted_by(|a, b| a.step < b.step) {
            return Self(nodes);
        }
        nodes.sort_by(|a, b| a.step.cmp(&b.step));
        for run in nodes.chunk_by_mut(|a, b| a.step == b.step).filter(|run| run.len() > 1) {
            let is_member = run.iter_mut().map(|node| mem::take(&mut node.is_member)).max() == Some(true);
            let below = Self::union(run.iter_mut().map(|node| mem::take(&mut node.below)));
            (run[0].is_member, run[0].below) = (is_member, below);
        }
        nodes.retain(Node::is_needed);
        Self(nodes)
    }

    /// Visits each path, those that end at a level before those that go on.
    pub(crate) fn for_each_path(&self, visit: &mut impl FnMut(&[&Step])) {
        self.visit_under(&mut Vec::new(), visit);
    }

    fn visit_under<'a>(&'a self, path: &mut Vec<&'a Step>, visit: &mut impl FnMut(&[&Step])) {
        for node in self.0.iter().filter(|node| node.is_member) {
            path.push(&node.step);
            visit(path);
            path.pop();
        }
        for node in &self.0 {
            path.push(&node.step);
            node.below.visit_under(path, visit);
            path.pop();
        }
    }
}
