//! A pod takes its overhead, node selector and tolerations from its RuntimeClass.

use async_trait::async_trait;
use coracle_api::core::v1::{Pod, PodDraft, PodSpecDraft, Toleration, shape};
use coracle_api::node::v1::{Scheduling, shape::RuntimeClass};
use coracle_object::{Map, Reason, Status};
use foldhash::{HashMap, HashSet};

use super::{Attempt, Plugin};
use crate::Stored;

const WRONG_OVERHEAD: &str = "pod rejected: its overhead must be the one that its RuntimeClass has";

pub(super) struct RuntimeClasses;

#[async_trait]
impl Plugin for RuntimeClasses {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.creates::<shape::Pod>()
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        let Some(pod) = object.map(PodDraft::over) else { return Ok(()) };
        let Some(class) = class_of(attempt, pod.view())? else { return Ok(()) };
        if let Some(overhead) = *class.view().overhead() {
            let stated = pod.view().spec().overhead();
            if !stated.is_empty() && stated != overhead.pod_fixed() {
                return Err(attempt.refuse(pod.view(), WRONG_OVERHEAD));
            }
            pod.spec().overhead().set(overhead.pod_fixed());
        }
        match *class.view().scheduling() {
            Some(scheduling) => constrain(pod.spec(), scheduling).map_err(|why| attempt.refuse(pod.view(), why)),
            None => Ok(()),
        }
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let Some(pod) = object.map(Pod::of) else { return Ok(()) };
        let is_right = match class_of(attempt, pod)?.as_ref().and_then(|class| *class.view().overhead()) {
            Some(overhead) => pod.spec().overhead() == overhead.pod_fixed(),
            // Upstream refuses even an empty one.
            None => !pod.spec().as_map().contains_key("overhead"),
        };
        if is_right { Ok(()) } else { Err(attempt.refuse(pod, WRONG_OVERHEAD)) }
    }
}

fn class_of(attempt: &Attempt<'_>, pod: Pod<'_>) -> Result<Option<Stored<RuntimeClass>>, Status> {
    let missing = |name| attempt.refuse(pod, format_args!("pod rejected: RuntimeClass {name:?} not found"));
    match *pod.spec().runtime_class_name() {
        None => Ok(None),
        // Upstream gives this no reason.
        Some("") => Err(Status::new(Reason::Unknown, "spec.runtimeClassName may not be empty")),
        Some(name) => attempt.registry.objects().get("", name).map(Some).ok_or_else(|| missing(name)),
    }
}

fn constrain(spec: &mut PodSpecDraft, scheduling: Scheduling<'_>) -> Result<(), String> {
    for (label, value) in scheduling.node_selector().iter() {
        if let Some(own) = spec.view().node_selector().text(label).filter(|own| value != *own) {
            return Err(format!(
                "conflict: its nodeSelector wants {label}={own}, and its RuntimeClass {label}={value}"
            ));
        }
    }
    spec.node_selector().extend(scheduling.node_selector().iter());
    let given = spec.clone();
    let all: Vec<_> = given.view().tolerations().iter().chain(scheduling.tolerations().iter()).collect();
    spec.tolerations().set(without_redundant(&all));
    Ok(())
}

/// A toleration's key, effect, operator and value: which taints it tolerates.
type Reach<'a> = [&'a str; 4];

/// Drops each toleration that repeats an earlier one, or that another makes needless.
fn without_redundant<'a>(tolerations: &[Toleration<'a>]) -> Vec<Toleration<'a>> {
    let reach = |one: Toleration<'a>| [*one.key(), *one.effect(), *one.operator(), *one.value()];
    let seconds = |one: Toleration<'a>| one.toleration_seconds().map_or(i128::MAX, i128::from);
    let mut longest: HashMap<Reach<'a>, i128> = HashMap::default();
    for one in tolerations {
        let known = longest.entry(reach(*one)).or_insert(i128::MIN);
        *known = seconds(*one).max(*known);
    }
    let mut seen = HashSet::default();
    let is_needed = |one: &Toleration<'a>| {
        let (own, seconds) = (reach(*one), seconds(*one));
        let outlasts = |wider: Reach<'a>| {
            longest.get(&wider).is_some_and(|longest| wider[1] != "NoExecute" || *longest >= seconds)
        };
        longest.get(&own) == Some(&seconds) && !wider_than(own).any(outlasts) && seen.insert(own)
    };
    tolerations.iter().copied().filter(is_needed).collect()
}

/// The other reaches that include `own`. To upstream, an operator that is left out includes `Equal`, but not the reverse.
fn wider_than(own: Reach<'_>) -> impl Iterator<Item = Reach<'_>> {
    let [key, effect, operator, value] = own;
    let with_effect = move |effect| {
        let equal =
            [[key, effect, "Equal", value], [key, effect, "", value]].into_iter().filter(move |_| operator == "Equal");
        equal.chain([[key, effect, "Exists", ""], ["", effect, "Exists", ""]])
    };
    [effect, ""].into_iter().flat_map(with_effect).filter(move |wider| *wider != own)
}
