//! How pods refer to one another.

use coracle_api::core::v1::{Pod, PodAffinity, PodAffinityTerm};
use coracle_api::meta::v1::{self, ObjectMeta};
use coracle_object::Text;
use coracle_object::selector::LabelSelector;
use coracle_store::Header;

/// All that another pod's rules can tell a pod by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Peer {
    pub(crate) namespace: Text,
    /// In key order.
    labels: Vec<(Text, Text)>,
    pub(crate) is_being_deleted: bool,
    /// Whether it only has room kept for it, and may yet go elsewhere.
    pub(crate) is_nominee: bool,
}

impl Peer {
    pub(crate) fn of(metadata: ObjectMeta<'_>) -> Self {
        let labels = metadata.labels().iter().map(|(key, value)| (key, *value));
        Self::new(&metadata.namespace(), labels, metadata.is_being_deleted())
    }

    pub(crate) fn of_header(pod: &Header) -> Self {
        Self::new(pod.namespace(), pod.labels(), pod.is_being_deleted())
    }

    fn new<'a>(namespace: &str, labels: impl Iterator<Item = (&'a str, &'a str)>, is_being_deleted: bool) -> Self {
        let labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
        Self { namespace: namespace.into(), labels, is_being_deleted, is_nominee: false }
    }

    pub(crate) fn as_nominee(&self) -> Self {
        Self { is_nominee: true, ..self.clone() }
    }

    /// No selector matches no pod.
    pub(crate) fn matches(&self, selector: Option<&LabelSelector>) -> bool {
        let position = |key: &str| self.labels.binary_search_by(|(own, _)| own.as_str().cmp(key)).ok();
        selector.is_some_and(|selector| selector.matches(|key| Some(self.labels[position(key)?].1.as_str())))
    }
}

/// One term of a pod's affinity or anti-affinity to others. The API server has merged its label keys into its selector.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    pub(crate) force: Force,
    pub(crate) topology_key: Text,
    pub(crate) selector: Option<LabelSelector>,
    pub(crate) namespaces: Vec<Text>,
    pub(crate) namespace_selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Force {
    Requires,
    Forbids,
    /// The weight is negative for anti-affinity.
    Prefers(i64),
}

impl Term {
    pub(super) fn all_of(pod: Pod<'_>) -> Box<[Self]> {
        let (affinity, namespace, mut terms) =
            (pod.spec().affinity().or_blank(), *pod.metadata().namespace(), Vec::new());
        let mut read = |rules: PodAffinity<'_>, required, sign: i64| {
            for term in rules.required_during_scheduling_ignored_during_execution().iter() {
                terms.push(Self::of(term, required, namespace));
            }
            for preference in rules.preferred_during_scheduling_ignored_during_execution().iter() {
                let force = Force::Prefers(sign * i64::from(*preference.weight()));
                terms.push(Self::of(preference.pod_affinity_term(), force, namespace));
            }
        };
        read(affinity.pod_affinity().or_blank(), Force::Requires, 1);
        read(affinity.pod_anti_affinity().or_blank().cast(), Force::Forbids, -1);
        terms.into()
    }

    fn of(term: PodAffinityTerm<'_>, force: Force, own_namespace: &str) -> Self {
        let is_local = term.namespaces().is_empty() && term.namespace_selector().is_none();
        Self {
            force,
            topology_key: term.topology_key().get().into(),
            selector: selector(*term.label_selector()),
            namespaces: term.namespaces().texts().chain(is_local.then_some(own_namespace)).map(Text::new).collect(),
            namespace_selector: selector(*term.namespace_selector()),
        }
    }
}

pub(super) fn selector(selector: Option<v1::LabelSelector<'_>>) -> Option<LabelSelector> {
    selector?.parse().ok()
}
