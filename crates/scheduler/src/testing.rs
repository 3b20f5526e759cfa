//! Small clusters for tables of decisions. In their YAML, `REQUIRED` and `PREFERRED` stand for the two long names.

use coracle_api::core::v1::shape::Pod;
use coracle_api::core::v1::{NodeDraft, PodDraft};
use coracle_control::testing::stored_at;
use coracle_registry::Stored;

use crate::cluster::{Cluster, Offer};
use crate::pod::Template;
use crate::ranking;
use crate::surroundings::Surroundings;

fn draft(yaml: &str) -> PodDraft {
    let yaml = yaml.replace("REQUIRED", "requiredDuringSchedulingIgnoredDuringExecution");
    let yaml = yaml.replace("PREFERRED", "preferredDuringSchedulingIgnoredDuringExecution");
    let mut pod = PodDraft::from_yaml(&yaml).unwrap();
    pod.spec().containers().or([coracle_api::core::v1::ContainerDraft::new()]);
    pod
}

pub(crate) fn template(yaml: &str) -> Template {
    Template::of(draft(yaml).view())
}

#[derive(Default)]
pub(crate) struct Trial {
    pub(crate) cluster: Cluster,
    pub(crate) surroundings: Surroundings<'static>,
    revision: u64,
}

impl Trial {
    /// Each node is `name: {...}`, and has 4 CPUs and 8Gi unless it says otherwise.
    pub(crate) fn on(nodes: &[&str]) -> Self {
        let (mut trial, usual) =
            (Self::default(), NodeDraft::from_yaml("status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}").unwrap());
        for (name, yaml) in nodes.iter().map(|node| node.split_once(": ").unwrap()) {
            let mut node = NodeDraft::from_yaml(yaml).unwrap();
            node.metadata().name().set(name);
            node.metadata().labels().insert("kubernetes.io/hostname", name);
            node.status().allocatable().or(usual.view().status().allocatable());
            trial.cluster.nodes.set(name, Some(Offer::of(node.view())));
        }
        trial
    }

    pub(crate) fn with(mut self, node: &str, pod: &str) -> Self {
        let (template, mut pod) = (template(pod), draft(pod));
        pod.spec().node_name().set(node);
        self.revision += 1;
        let pod: Stored<Pod> = stored_at(pod, self.revision);
        self.cluster.add_pod(node, &template.peer, pod.memo(|| template.footprint.clone()));
        self.cluster.nodes.register(&pod, true);
        self
    }

    pub(crate) fn with_kin(mut self, selector: &str) -> Self {
        self.surroundings.kin = selector.parse().unwrap();
        self
    }

    /// The nodes that `count` such pods go to, and then why any are left.
    pub(crate) fn place(&mut self, pod: &str, count: usize) -> String {
        let (nodes, impasse) = ranking::place(&template(pod), &self.surroundings, count, &mut self.cluster);
        Vec::from_iter(nodes.into_iter().chain(impasse.map(|impasse| impasse.verdict.message))).join(" ")
    }

    /// Tries each pod alone.
    #[track_caller]
    pub(crate) fn check(mut self, cases: &[(&str, &str)]) {
        for (pod, expected) in cases {
            let (answer, template) = (self.place(pod, 1), template(pod));
            assert_eq!(answer, *expected, "{pod}");
            if self.cluster.nodes.named(&answer).is_some() {
                self.cluster.remove_pod(&answer, &template.peer, &template.footprint);
            }
        }
    }
}
