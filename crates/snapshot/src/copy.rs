//! Turns another cluster's objects into a cluster that stands still until someone changes it, and calls no one.

use coracle_api::admissionregistration::v1::shape::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use coracle_api::apiextensions::v1::{CustomResourceDefinitionDraft, shape::CustomResourceDefinition};
use coracle_api::apiregistration::v1::{self as apiregistration, shape::APIService};
use coracle_api::autoscaling::v2::{HorizontalPodAutoscalerDraft, shape::HorizontalPodAutoscaler};
use coracle_api::core::v1::shape::{ConfigMap, Namespace, Node, Pod, Secret};
use coracle_api::{AnyObject, AnyObjectDraft, Draft};
use coracle_object::{Map, Status, Text};
use coracle_registry::{Served, Staged};
use coracle_simulation::adopt;
use foldhash::HashSet;

#[derive(Default)]
pub(crate) struct Adaptation {
    notes: Vec<String>,
    autoscalers: usize,
    has_secrets: bool,
    has_config_maps: bool,
}

impl Adaptation {
    /// Adapts an object, or says that it is to be left out.
    pub(crate) fn keeps(&mut self, served: &Served, object: &mut Map) -> bool {
        let name = Text::new(*AnyObject::of(object).metadata().name());
        if is_callout(served, object) {
            self.notes.push(format!("set aside the {} {name}", served.type_.meta().kind));
            return false;
        }
        self.has_secrets |= served.is::<Secret>();
        self.has_config_maps |= served.is::<ConfigMap>();
        if served.is::<Node>() {
            adopt::node(Draft::over(object));
        } else if served.is::<Pod>() {
            adopt::pod(Draft::over(object));
        } else if served.is::<HorizontalPodAutoscaler>() {
            self.autoscalers += 1;
            hold(Draft::over(object));
        } else if served.is::<CustomResourceDefinition>() && drop_conversion_webhook(Draft::over(object)) {
            self.notes.push(format!("set aside the conversion webhook of {name}"));
        }
        // An older release lacks some of today's defaults.
        if !served.is_custom() {
            served.rules.default(object);
        }
        // Those that name no Service describe the other cluster's own API.
        !served.is::<APIService>()
    }

    /// Does what depends on all the objects, and says what was changed.
    pub(crate) fn finish(mut self, staged: &mut Staged) -> Result<Vec<String>, Status> {
        if self.autoscalers > 0 {
            let count = self.autoscalers;
            self.notes.push(format!("disabled scaling in {count} HorizontalPodAutoscalers, since no pod has a load"));
        }
        if !(self.has_secrets && self.has_config_maps) {
            let relax = |namespace: &mut Map| adopt::namespace_without_config(Draft::over(namespace));
            staged.amend(|kind, _| kind.is::<Namespace>(), relax)?;
        }
        // The garbage collector would delete whatever has an owner that could not be read.
        let uids: HashSet<Text> = staged.headers().map(|header| header.uid().into()).collect();
        staged.amend(
            |_, header| header.owners().any(|owner| !uids.contains(owner.uid)),
            |object| AnyObjectDraft::over(object).metadata().owner_references().retain(|it| uids.contains(*it.uid())),
        )?;
        Ok(self.notes)
    }
}

fn is_callout(served: &Served, object: &Map) -> bool {
    served.is::<MutatingWebhookConfiguration>()
        || served.is::<ValidatingWebhookConfiguration>()
        || served.is::<APIService>() && apiregistration::APIService::of(object).spec().service().is_some()
}

fn hold(autoscaler: &mut HorizontalPodAutoscalerDraft) {
    let behavior = autoscaler.spec().behavior().edit();
    behavior.scale_up().edit().select_policy().set("Disabled");
    behavior.scale_down().edit().select_policy().set("Disabled");
}

fn drop_conversion_webhook(definition: &mut CustomResourceDefinitionDraft) -> bool {
    let has_one = definition.view().spec().conversion().or_blank().strategy() == "Webhook";
    if has_one {
        definition.spec().conversion().clear();
    }
    has_one
}
