//! A pod gets its priority from its class, and only one class is the default.

use async_trait::async_trait;
use coracle_api::core::v1::{Pod, PodDraft, PodSpecDraft, shape};
use coracle_api::scheduling::v1::{PriorityClass, shape::PriorityClass as Class};
use coracle_object::{Map, Status};

use super::{Attempt, Plugin};
use crate::{Registry, Stored};

pub(super) struct Priority;

#[async_trait]
impl Plugin for Priority {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.writes::<shape::Pod>() || attempt.writes::<Class>()
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        let Some(pod) = object.filter(|_| attempt.writes::<shape::Pod>()).map(PodDraft::over) else { return Ok(()) };
        let Some(old) = attempt.old.map(Pod::of) else {
            return resolve(attempt.registry, pod.spec()).map_err(|why| attempt.refuse(pod.view(), why));
        };
        // So that the manifest which made the pod can be sent again.
        pod.spec().priority().or(old.spec().priority());
        pod.spec().preemption_policy().or(old.spec().preemption_policy());
        Ok(())
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let Some(class) = object.filter(|_| attempt.writes::<Class>()).map(PriorityClass::of) else { return Ok(()) };
        match class.global_default().then(|| default_class(attempt.registry)).flatten() {
            Some(other) if attempt.old.is_none() || class.metadata().name() != other.name() => {
                Err(attempt.refuse(class, format_args!("PriorityClass {} is already marked as default", other.name())))
            }
            _ => Ok(()),
        }
    }
}

/// A race can leave several, and then the lowest counts.
fn default_class(registry: &Registry) -> Option<Stored<Class>> {
    let defaults = registry.objects::<Class>().all().into_iter().filter(|class| *class.view().global_default());
    defaults.min_by_key(|class| *class.view().value())
}

fn resolve(registry: &Registry, spec: &mut PodSpecDraft) -> Result<(), String> {
    let missing = |name| format!("no PriorityClass with name {name} was found");
    let stored = match *spec.view().priority_class_name() {
        "" => default_class(registry),
        name => Some(registry.objects().get("", name).ok_or_else(|| missing(name))?),
    };
    let class = stored.as_ref().map_or_else(PriorityClass::blank, Stored::view);
    let (priority, policy) = (*class.value(), class.preemption_policy().unwrap_or("PreemptLowerPriority"));
    if let Some(stated) = spec.view().priority().filter(|stated| *stated != priority) {
        return Err(format!("spec.priority is {stated}, but its PriorityClass gives {priority}; leave it out"));
    }
    if let Some(stated) = spec.view().preemption_policy().filter(|stated| *stated != policy) {
        return Err(format!("spec.preemptionPolicy is {stated}, but its PriorityClass gives {policy}; leave it out"));
    }
    spec.priority_class_name().set(class.metadata().name());
    spec.priority().set(priority);
    spec.preemption_policy().set(policy);
    Ok(())
}
