//! `pods/eviction`: a delete that heeds the pod's disruption budget.

mod budget;

use async_trait::async_trait;
use coracle_api::core::v1::{Pod, PodConditionDraft, PodDraft};
use coracle_api::meta::v1::DeleteOptionsDraft;
use coracle_api::policy::v1::shape::PodDisruptionBudget;
use coracle_api::policy::v1::{Eviction, PodDisruptionBudgetDraft};
use coracle_object::{Map, Problem, Qualified, Reason, Status};
use coracle_policy::User;
use coracle_store::Object;

use super::Operation;
use crate::write::{check_preconditions, validate_delete_options};
use crate::{Registry, Reply, Request, Stored};

pub(super) struct Evict;

/// Why a pod may go.
enum Leave {
    /// That holds however the pod changes.
    Granted,
    /// That holds only for the pod as it was read: it may yet become ready.
    WhileUnchanged,
    /// The budget changed before it could be spent.
    Undecided,
}

#[async_trait]
impl Operation for Evict {
    fn older_versions(&self) -> &'static [&'static str] {
        &["policy/v1beta1"]
    }

    async fn perform(&self, registry: &Registry, request: &Request<'_>, body: Map) -> Result<Reply, Status> {
        let eviction = Eviction::of(&body);
        validate(eviction, request)?;
        let options = eviction.delete_options().or_blank().to_draft();
        let is_dry_run = request.is_dry_run || !options.view().dry_run().is_empty();
        let to_pod = Request::new(request.served, request.namespace, request.name, request.user, request.manager);
        let request = &Request { is_dry_run, ..to_pod };

        // Each round that loses a race starts over from what the winner left.
        loop {
            let stored = registry.stored(request)?;
            let revision = match seek_leave(registry, request, &stored, &options).await? {
                Leave::Undecided => continue,
                Leave::Granted if options.view().preconditions().or_blank().resource_version().is_none() => None,
                Leave::Granted | Leave::WhileUnchanged => Some(stored.revision().to_string()),
            };
            match mark_and_delete(registry, request, stored.uid(), revision, options.clone()).await {
                Err(status) if status.reason == Reason::Conflict => {}
                deleted => return deleted.map(|()| Reply::success(Some(201), None)),
            }
        }
    }
}

fn validate(eviction: Eviction<'_>, request: &Request<'_>) -> Result<(), Status> {
    if eviction.metadata().name() != request.name {
        return Err(Status::bad_request("the name in the URL does not match the name in the Eviction"));
    }
    let options = eviction.delete_options().or_blank();
    if options.ignore_store_read_error_with_cluster_breaking_potential() == Some(true) {
        let field = "deleteOptions.ignoreStoreReadErrorWithClusterBreakingPotential";
        let problem = Problem::invalid(field, true, "may not be set for an eviction");
        return Err(Status::invalid(Qualified { name: "Eviction", group: "policy" }, request.name, &[problem]));
    }
    if request.is_dry_run && !options.dry_run().is_empty() && !options.dry_run().texts().eq(["All"]) {
        // Upstream gives this no reason.
        return Err(Status::new(Reason::Unknown, "dryRun in the URL and in deleteOptions do not match"));
    }
    Ok(())
}

/// Spends the pod's budget if it must, but not on a delete that is bound to be refused.
async fn seek_leave(
    registry: &Registry,
    request: &Request<'_>,
    stored: &Object,
    options: &DeleteOptionsDraft,
) -> Result<Leave, Status> {
    let pod = PodDraft::from_map(request.served.decode(stored)?);
    let budget = budget_of(registry, pod.view())?;
    let charged = budget.as_ref().filter(|budget| !budget::excuses(budget.view(), pod.view()));
    let spent = charged.map(|budget| budget::spend(budget.view(), request.name, registry.clock.now())).transpose()?;

    let wanted = options.view().preconditions().or_blank();
    check_preconditions(request, stored, *wanted.uid(), *wanted.resource_version())?;
    validate_delete_options(options.view())?;
    match charged.zip(spent) {
        Some((budget, spent)) if !request.is_dry_run => save(registry, budget, spent).await,
        None if budget.is_some() || pod.view().status().phase() == "Pending" => Ok(Leave::WhileUnchanged),
        _ => Ok(Leave::Granted),
    }
}

/// The server writes it, since whoever may evict a pod need not be allowed to write to budgets.
async fn save(registry: &Registry, budget: &Object, spent: PodDisruptionBudgetDraft) -> Result<Leave, Status> {
    let (user, served) =
        (User::authenticated("system:apiserver", [User::MASTERS]), registry.built_in.of::<PodDisruptionBudget>());
    let request =
        Request::new(served, budget.namespace(), budget.name(), &user, "kube-apiserver").to_subresource("status")?;
    match registry.update(&request, spent.into_map()).await {
        Ok(_) => Ok(Leave::Granted),
        Err(status) if registry.stored(&request).is_ok_and(|now| now.revision() == budget.revision()) => Err(status),
        Err(_) => Ok(Leave::Undecided),
    }
}

fn budget_of(registry: &Registry, pod: Pod<'_>) -> Result<Option<Stored<PodDisruptionBudget>>, Status> {
    if budget::is_exempt(pod) {
        return Ok(None);
    }
    let mut budgets = registry.objects::<PodDisruptionBudget>().in_namespace(&pod.metadata().namespace());
    budgets.retain(|budget| budget::covers(budget.view(), pod));
    if let [one, other, ..] = &budgets[..] {
        let (one, other) = (one.name(), other.name());
        let why =
            format!("a pod with more than one PodDisruptionBudget cannot be evicted: {one} and {other} both cover it");
        return Err(Status::new(Reason::Unknown, why));
    }
    Ok(budgets.pop())
}

/// A conflict means that the pod is no longer the one that was judged.
async fn mark_and_delete(
    registry: &Registry,
    request: &Request<'_>,
    uid: &str,
    revision: Option<String>,
    mut options: DeleteOptionsDraft,
) -> Result<(), Status> {
    let mut disrupted = PodConditionDraft::new();
    disrupted.type_().set("DisruptionTarget");
    disrupted.status().set("True");
    disrupted.reason().set("EvictionByEvictionAPI");
    disrupted.message().set("Eviction API: evicting");
    let mark = |stored: &Object, pod: &mut Map| {
        check_preconditions(request, stored, Some(uid), revision.as_deref())?;
        PodDraft::over(pod).status().conditions().report(disrupted.clone(), registry.clock.now());
        Ok(())
    };
    let marked = registry.rewrite(request, mark).await?;

    let preconditions = options.preconditions().edit();
    preconditions.uid().set(uid);
    preconditions.resource_version().set(revision.map(|_| marked.revision().to_string()));
    registry.delete_admitted(request, &options).await
}
