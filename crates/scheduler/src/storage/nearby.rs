use coracle_object::Text;
use coracle_policy::placement::Site;
use foldhash::HashMap;

/// Things in order of preference, many of which only the nodes with some label can reach. With one or more for each
/// node, as local disks are, trying each for every node would cost their product.
pub(super) struct Nearby<T> {
    items: Vec<T>,
    unpinned: Vec<usize>,
    /// By the label's key, and then by its value.
    pinned: HashMap<Text, HashMap<Text, Vec<usize>>>,
}

impl<T> Nearby<T> {
    /// `pin` gives a label of which a node must have one of some values, if there is any.
    pub(super) fn new(items: Vec<T>, pin: impl Fn(&T) -> Option<(&str, &[Text])>) -> Self {
        let (mut unpinned, mut pinned) = (Vec::new(), HashMap::<_, HashMap<_, Vec<_>>>::default());
        for (at, item) in items.iter().enumerate() {
            match pin(item) {
                Some((key, values)) => {
                    let by_value = pinned.entry(key.into()).or_default();
                    values.iter().for_each(|value| by_value.entry(value.clone()).or_default().push(at));
                }
                None => unpinned.push(at),
            }
        }
        Self { items, unpinned, pinned }
    }

    /// The first that passes `test`, which must itself check that the node reaches it.
    pub(super) fn first(&self, site: &Site, test: impl Fn(&T) -> bool) -> Option<&T> {
        let lists = self.pinned.iter().filter_map(|(key, by_value)| by_value.get(site.label(key)?));
        let firsts = lists.chain([&self.unpinned]).filter_map(|list| list.iter().find(|at| test(&self.items[**at])));
        firsts.min().map(|at| &self.items[*at])
    }
}
