//! The controllers that upstream's controller manager runs.
//!
//! Each has two halves. Its [`Controller`](coracle_control::Controller) says which changes matter and gathers objects
//! from the store, and its `plan` is a function from those objects and a time to the writes that are due.

mod autoscaler;
mod bootstrap_tokens;
mod certificates;
mod claims;
mod cron_job;
mod daemon_set;
mod definitions;
mod deployment;
mod device_claims;
mod disruption;
mod endpoints;
mod event_expiry;
mod finished_pods;
mod fixtures;
mod flow_schemas;
mod garbage;
mod history;
mod job;
mod namespace;
mod node_lifecycle;
mod node_ranges;
mod node_ttl;
mod pace;
mod pods;
mod policy_status;
mod quota;
mod replica_set;
mod role_aggregation;
mod selections;
mod service_cidrs;
mod stateful_set;
mod stranded_pods;
mod taint_eviction;
mod template_hash;
#[cfg(test)]
mod testing;
mod token_secrets;
mod volumes;

pub use autoscaler::{MetricsApis, autoscalers};
pub use bootstrap_tokens::{bootstrap_signer, token_cleaner};
pub use certificates::{
    Authority, certificate_approval, certificate_cleaning, certificate_signing, serving_certificate_approval,
};
pub use cron_job::cron_jobs;
pub use daemon_set::daemon_sets;
pub use definitions::{definitions, local_api_services};
pub use deployment::deployments;
pub use device_claims::device_claims;
pub use disruption::{disruption_budgets, stale_disruption_marks};
pub use endpoints::{api_server_endpoints, endpoint_slice_mirroring, endpoint_slices, endpoints};
pub use event_expiry::event_expiry;
pub use finished_pods::finished_pods;
pub use fixtures::{default_service_accounts, first_service_account, root_certificates};
pub use flow_schemas::dangling_flow_schemas;
pub use garbage::garbage_collector;
pub use job::{job_expiry, job_orphans, jobs};
pub use namespace::namespace_deletion;
pub use node_lifecycle::node_lifecycle;
pub use node_ranges::{RangesFor, node_ranges};
pub use node_ttl::node_ttl;
pub use policy_status::policy_status;
pub use quota::resource_quotas;
pub use replica_set::{replica_sets, replication_controllers};
pub use role_aggregation::role_aggregation;
pub use service_cidrs::service_cidrs;
pub use stateful_set::stateful_sets;
pub use stranded_pods::stranded_pods;
pub use taint_eviction::taint_eviction;
pub use token_secrets::token_secrets;
pub use volumes::{
    attributes_class_protection, claim_protection, ephemeral_volumes, volume_attachment, volume_binder,
    volume_expansion, volume_protection,
};

/// The most objects that one plan makes or deletes for one owner, so that others get their turn.
const BURST: usize = 500;
