use foldhash::HashMap;

use super::NodeId;

/// The nodes divided into domains by the value of one label. Domains are numbered, so that counts fit in an array.
pub(crate) struct Topology {
    /// By node.
    domains: Vec<Option<u32>>,
    /// How many nodes each domain has.
    sizes: Vec<u32>,
}

impl Topology {
    /// Takes each node's value, in the order of their ids.
    pub(super) fn of<'a>(values: impl Iterator<Item = Option<&'a str>>) -> Self {
        let (mut numbers, mut sizes) = (HashMap::default(), Vec::new());
        let number = |value: Option<&'a str>| {
            let domain = *numbers.entry(value?).or_insert(sizes.len());
            sizes.resize(numbers.len(), 0);
            sizes[domain] += 1;
            Some(domain as u32)
        };
        Self { domains: values.map(number).collect(), sizes }
    }

    pub(crate) fn domain_count(&self) -> usize {
        self.sizes.len()
    }

    /// `None` for a node without the label.
    pub(crate) fn domain(&self, node: NodeId) -> Option<usize> {
        Some((*self.domains.get(node as usize)?)? as usize)
    }

    /// Whether the domain is a single node, as each is by hostname.
    pub(crate) fn is_solitary(&self, domain: usize) -> bool {
        self.sizes[domain] == 1
    }
}
