//! Upstream's ImageLocality.

use coracle_object::Text;

use super::{FULL_MARKS, Plugin};
use crate::cluster::{Cluster, Node};
use crate::pod::Template;

/// Having less than this of a pod's images earns nothing.
const LEAST_BYTES: f64 = (23 << 20) as f64;
/// Having this much for each of its containers earns full marks.
const MOST_BYTES: f64 = (1000 << 20) as f64;

pub(super) struct Locality<'a> {
    /// Each counts by the share of nodes that have it, lest every pod pile onto the first node to pull it.
    images: Vec<(&'a Text, f64)>,
    most_bytes: f64,
}

impl<'a> Locality<'a> {
    pub(super) fn new(template: &'a Template, cluster: &Cluster) -> Option<Self> {
        let share = |image: &Text| cluster.nodes.having_image(image) as f64 / cluster.nodes.count() as f64;
        let images: Vec<_> =
            template.images.iter().map(|it| (it, share(it))).filter(|(_, share)| *share > 0.0).collect();
        (!images.is_empty()).then_some(Self { images, most_bytes: MOST_BYTES * template.images.len() as f64 })
    }
}

impl Plugin<'_> for Locality<'_> {
    fn score(&self, node: Node<'_>) -> i64 {
        let sizes =
            self.images.iter().filter_map(|(image, share)| Some(*node.offer.images.get(*image)? as f64 * share));
        let bytes = sizes.sum::<f64>().clamp(LEAST_BYTES, self.most_bytes);
        (FULL_MARKS as f64 * (bytes - LEAST_BYTES) / (self.most_bytes - LEAST_BYTES)) as i64
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Trial;

    #[test]
    fn a_node_that_has_a_large_image_is_preferred() {
        let images =
            "[{names: ['host:5000/large:latest'], sizeBytes: 900000000}, {names: ['small:1'], sizeBytes: 9000000}]";
        let pod = |image| format!("spec: {{containers: [{{image: '{image}'}}]}}");
        Trial::on(&["a: {}", &format!("b: {{status: {{images: {images}}}}}")]).check(&[
            (&pod("host:5000/large"), "b"),
            (&pod("host:5000/large:2"), "a"),
            (&pod("small:1"), "a"),
        ]);
    }
}
