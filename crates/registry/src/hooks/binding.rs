//! `pods/binding`: how a scheduler puts a pod on a node.

use async_trait::async_trait;
use coracle_api::core::v1::{Binding, PodConditionDraft, PodDraft, shape};
use coracle_object::{Map, Problem, Qualified, Reason, Status};
use jiff::Timestamp;

use super::Operation;
use crate::write::check_preconditions;
use crate::{Registry, Reply, Request};

pub(super) struct Bind;

#[async_trait]
impl Operation for Bind {
    async fn perform(&self, registry: &Registry, request: &Request<'_>, body: Map) -> Result<Reply, Status> {
        validate(Binding::of(&body), request.name)?;
        let now = registry.clock.now();
        let bind = |stored: &coracle_store::Object, pod: &mut Map| {
            let binding = Binding::of(&body);
            let stated = |text: &'_ str| !text.is_empty();
            let (uid, version) = (*binding.metadata().uid(), *binding.metadata().resource_version());
            check_preconditions(request, stored, stated(uid).then_some(uid), stated(version).then_some(version))?;
            let refuse = |why| Status::conflict(Qualified { name: "pods/binding", group: "" }, request.name, why);
            assign(PodDraft::over(pod), binding, now).map_err(refuse)
        };
        registry.rewrite(request, bind).await?;
        Ok(Reply::success(Some(201), None))
    }
}

/// `bindings`, where only the body names the pod.
pub(super) struct BindByBody;

#[async_trait]
impl Operation for BindByBody {
    async fn perform(&self, registry: &Registry, request: &Request<'_>, body: Map) -> Result<Reply, Status> {
        let (pods, name) = (registry.built_in.of::<shape::Pod>(), Binding::of(&body).metadata().name().to_string());
        let to_pod = Request::new(pods, request.namespace, &name, request.user, request.manager);
        Bind.perform(registry, &Request { is_dry_run: request.is_dry_run, ..to_pod }, body).await
    }
}

fn validate(binding: Binding<'_>, name: &str) -> Result<(), Status> {
    let target = binding.target();
    let problem = if binding.metadata().name() != name {
        return Err(Status::bad_request("the name in the URL does not match the name in the Binding"));
    } else if !matches!(*target.kind(), "" | "Node") {
        Problem::unsupported("target.kind", target.kind(), &["Node", "<empty>"])
    } else if target.name().is_empty() {
        Problem::required("target.name", "")
    } else {
        return Ok(());
    };
    // Upstream gives these no reason.
    Err(Status::new(Reason::Unknown, problem))
}

fn assign(pod: &mut PodDraft, binding: Binding<'_>, now: Timestamp) -> Result<(), String> {
    let (name, spec) = (pod.view().metadata().name(), pod.view().spec());
    if pod.view().metadata().is_being_deleted() {
        return Err(format!("pod {name} is being deleted, so it takes no node"));
    } else if !spec.node_name().is_empty() {
        return Err(format!("pod {name} is already assigned to node {:?}", spec.node_name()));
    } else if !spec.scheduling_gates().is_empty() {
        return Err(format!("pod {name} has non-empty .spec.schedulingGates"));
    }
    pod.spec().node_name().set(binding.target().name());
    pod.metadata().annotations().extend(binding.metadata().annotations().iter());

    let mut scheduled = PodConditionDraft::new();
    scheduled.type_().set("PodScheduled");
    scheduled.status().set("True");
    scheduled.last_transition_time().set(now);
    let known = pod.status().conditions().iter_mut().find(|condition| condition.view().type_() == "PodScheduled");
    match known {
        Some(known) if known.view().status() == "True" => {}
        Some(known) => *known = scheduled,
        None => pod.status().conditions().push(scheduled),
    }
    Ok(())
}
