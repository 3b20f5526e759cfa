//! What a pod's containers are said to use: what is annotated, or else what they request.

use std::sync::Arc;

use coracle_api::core::v1::{Pod, ResourceRequirements, shape};
use coracle_object::quantity::Notation::{Binary, Decimal};
use coracle_object::{Quantity, Text};
use coracle_registry::{Registry, Stored, Summary, Usage};
use foldhash::HashSet;

use crate::script::{Conduct, Cues, Rules, Script};

/// CPU, and then memory.
type Requests = [Option<Quantity>; 2];

/// Autoscalers ask again and again, so this spares them the decoding.
struct Appetite {
    script: Option<Arc<Script>>,
    images: Vec<Text>,
    of_pod: Requests,
    running: Vec<(Text, Requests)>,
}

impl Summary for Appetite {
    type Shape = shape::Pod;

    fn of(pod: Pod<'_>) -> Self {
        let requests = |of: ResourceRequirements<'_>| ["cpu", "memory"].map(|name| Some(*of.requests().get(name)?));
        let running = pod.status().all_containers().filter(|status| status.state().running().is_some());
        let debuggers: HashSet<_> = pod.spec().ephemeral_containers().iter().map(|one| *one.name()).collect();
        let running = running.filter(|status| !debuggers.contains(*status.name()));
        Self {
            script: Script::of_pod(pod.metadata(), pod.spec()),
            images: pod.spec().all_containers().map(|container| Text::new(*container.image())).collect(),
            of_pod: requests(pod.spec().resources().or_blank()),
            running: running.map(|it| (Text::new(*it.name()), requests(it.resources().or_blank()))).collect(),
        }
    }
}

pub(super) fn of(registry: &Registry, rules: &Rules, pod: &Stored<shape::Pod>) -> Vec<Usage> {
    let appetite = pod.summary::<Appetite>();
    let images = appetite.images.iter().map(Text::as_str);
    appetite.usage(&Cues::gather(pod, appetite.script.clone(), images, &registry.objects(), rules))
}

impl Appetite {
    fn usage(&self, cues: &Cues) -> Vec<Usage> {
        let cpu = self.shares(cues, 0, |cues| cues.cpu, Quantity::millis);
        let memory = self.shares(cues, 1, |cues| cues.memory, Quantity::units);
        let usage = |((container, _), (cpu, memory)): (&(Text, Requests), _)| Usage {
            container: container.clone(),
            cpu: Quantity::from_millis(cpu, Decimal),
            memory: Quantity::from_units(memory, Binary),
        };
        self.running.iter().zip(cpu.into_iter().zip(memory)).map(usage).collect()
    }

    /// An amount for the whole pod is shared evenly by the containers that have none of their own.
    fn shares(
        &self,
        cues: &Cues,
        resource: usize,
        setting: fn(&Conduct) -> Option<Quantity>,
        measure: fn(Quantity) -> i64,
    ) -> Vec<i64> {
        let annotated = cues.of_pod(setting);
        let own = |(name, requests): &(Text, Requests)| {
            cues.only_of(name, setting).or(requests[resource].filter(|_| annotated.is_none())).map(measure)
        };
        let own = Vec::from_iter(self.running.iter().map(own));
        let whole = annotated.or(self.of_pod[resource]).map_or(0, measure);
        let mut rest = own.iter().flatten().fold(whole, |rest, own| rest.saturating_sub(*own)).max(0);
        let mut sharers = own.iter().filter(|own| own.is_none()).count() as i64;
        let mut share = || {
            let share = rest / sharers;
            (rest, sharers) = (rest - share, sharers - 1);
            share
        };
        own.into_iter().map(|own| own.unwrap_or_else(&mut share)).collect()
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PodDraft;

    use super::*;

    #[test]
    fn a_pod_uses_what_is_annotated_or_else_what_it_requests() {
        for (annotations, resources, expected) in [
            ("", "", "100m 1Mi, 0 0"),
            ("coracle.sim/cpu: 501m", "", "250m 1Mi, 251m 0"),
            ("coracle.sim/cpu: '1', coracle.sim/cpu.b: 300m, coracle.sim/memory.b: 1Gi", "", "700m 1Mi, 300m 1Gi"),
            ("", "requests: {cpu: 1}", "100m 1Mi, 900m 0"),
        ] {
            let pod = PodDraft::from_yaml(&format!(
                "metadata: {{annotations: {{{annotations}}}}}\n\
                 spec: {{resources: {{{resources}}}, containers: [{{name: a}}, {{name: b}}, {{name: c}}]}}\n\
                 status: {{containerStatuses: [\
                   {{name: a, state: {{running: {{}}}}, resources: {{requests: {{cpu: 100m, memory: 1Mi}}}}}}, \
                   {{name: b, state: {{running: {{}}}}}}, {{name: c, state: {{waiting: {{}}}}}}]}}"
            ));
            let pod = pod.unwrap();
            let usage = Appetite::of(pod.view()).usage(&Cues::of(pod.view()));
            assert_eq!(Vec::from_iter(usage.iter().map(|it| format!("{} {}", it.cpu, it.memory))).join(", "), expected);
        }
    }
}
