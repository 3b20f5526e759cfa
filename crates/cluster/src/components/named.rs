//! The components that `--controllers` chooses among, by upstream's names.

use std::net::SocketAddr;
use std::sync::Arc;

use coracle_control::run;
use coracle_controllers::{self as controllers, RangesFor};
use coracle_registry::Registry;
use coracle_scheduler::Scheduler;
use coracle_simulation as simulation;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join};

use super::Setting;
use crate::duties::Duty;
use crate::metrics_apis::Sources;

pub(super) struct Component {
    /// Upstream's name, and then its older ones.
    pub(super) names: &'static [&'static str],
    pub(super) run: fn(&Arc<Registry>, &Setting) -> BoxFuture<'static, ()>,
}

impl Component {
    pub(super) fn duty(&self) -> Duty {
        if self.names.contains(&"scheduler") { Duty::Scheduler } else { Duty::Controllers }
    }
}

/// As upstream's does, `*` leaves these out.
pub(super) const ONLY_BY_NAME: [&str; 2] = ["bootstrap-signer-controller", "token-cleaner-controller"];

pub(super) const COMPONENTS: &[Component] = &[
    Component {
        names: &["serviceaccount-controller", "serviceaccount"],
        run: |registry, _| run(controllers::default_service_accounts(registry), registry),
    },
    Component {
        names: &["root-ca-certificate-publisher-controller", "root-ca-cert-publisher"],
        run: |registry, setting| {
            run(controllers::root_certificates(registry, &setting.authority.certificate_pem), registry)
        },
    },
    Component {
        names: &["replicaset-controller", "replicaset"],
        run: |registry, _| run(controllers::replica_sets(registry), registry),
    },
    Component {
        names: &["replicationcontroller-controller", "replicationcontroller"],
        run: |registry, _| run(controllers::replication_controllers(registry), registry),
    },
    Component {
        names: &["deployment-controller", "deployment"],
        run: |registry, _| run(controllers::deployments(registry), registry),
    },
    Component {
        names: &["statefulset-controller", "statefulset"],
        run: |registry, _| run(controllers::stateful_sets(registry), registry),
    },
    Component {
        names: &["daemonset-controller", "daemonset"],
        run: |registry, _| run(controllers::daemon_sets(registry), registry),
    },
    Component {
        names: &["job-controller", "job"],
        run: |registry, _| {
            let (jobs, orphans) = (controllers::jobs(registry), controllers::job_orphans(registry));
            both(run(jobs, registry), run(orphans, registry))
        },
    },
    Component {
        names: &["cronjob-controller", "cronjob"],
        run: |registry, _| run(controllers::cron_jobs(registry), registry),
    },
    Component {
        names: &["ttl-after-finished-controller", "ttl-after-finished"],
        run: |registry, _| run(controllers::job_expiry(registry), registry),
    },
    Component {
        names: &["garbage-collector-controller", "garbagecollector"],
        run: |registry, _| run(controllers::garbage_collector(registry), registry),
    },
    Component {
        names: &["namespace-controller", "namespace"],
        run: |registry, _| run(controllers::namespace_deletion(registry), registry),
    },
    Component {
        names: &["persistentvolumeclaim-protection-controller", "pvc-protection"],
        run: |registry, _| run(controllers::claim_protection(registry), registry),
    },
    Component {
        names: &["persistentvolume-protection-controller", "pv-protection"],
        run: |registry, _| run(controllers::volume_protection(registry), registry),
    },
    Component {
        names: &["volumeattributesclass-protection-controller"],
        run: |registry, _| run(controllers::attributes_class_protection(registry), registry),
    },
    Component {
        names: &["persistentvolume-binder-controller", "persistentvolume-binder"],
        run: |registry, _| run(controllers::volume_binder(registry), registry),
    },
    Component {
        names: &["persistentvolume-expander-controller", "persistentvolume-expander"],
        run: |registry, _| run(controllers::volume_expansion(registry), registry),
    },
    Component {
        names: &["persistentvolume-attach-detach-controller", "attachdetach"],
        run: |registry, _| run(controllers::volume_attachment(registry), registry),
    },
    Component {
        names: &["ephemeral-volume-controller", "ephemeral-volume"],
        run: |registry, _| run(controllers::ephemeral_volumes(registry), registry),
    },
    Component {
        names: &["resourceclaim-controller", "resource-claim-controller"],
        run: |registry, _| run(controllers::device_claims(registry), registry),
    },
    Component {
        names: &["node-lifecycle-controller", "nodelifecycle"],
        run: |registry, setting| {
            run(controllers::node_lifecycle(registry, setting.options.node_monitor_grace_period), registry)
        },
    },
    Component {
        names: &["taint-eviction-controller"],
        run: |registry, _| run(controllers::taint_eviction(registry), registry),
    },
    Component {
        names: &["pod-garbage-collector-controller", "podgc"],
        run: |registry, setting| {
            let finished = controllers::finished_pods(registry, setting.options.terminated_pod_gc_threshold);
            both(run(controllers::stranded_pods(registry), registry), run(finished, registry))
        },
    },
    Component {
        names: &["validatingadmissionpolicy-status-controller"],
        run: |registry, _| run(controllers::policy_status(registry), registry),
    },
    Component {
        names: &["endpoints-controller", "endpoint"],
        run: |registry, _| run(controllers::endpoints(registry), registry),
    },
    Component {
        names: &["endpointslice-controller", "endpointslice"],
        run: |registry, _| run(controllers::endpoint_slices(registry), registry),
    },
    Component {
        names: &["endpointslice-mirroring-controller", "endpointslicemirroring"],
        run: |registry, _| run(controllers::endpoint_slice_mirroring(registry), registry),
    },
    Component {
        names: &["resourcequota-controller", "resourcequota"],
        run: |registry, _| run(controllers::resource_quotas(registry), registry),
    },
    Component {
        names: &["disruption-controller", "disruption"],
        run: |registry, _| {
            let marks = controllers::stale_disruption_marks(registry);
            both(run(controllers::disruption_budgets(registry), registry), run(marks, registry))
        },
    },
    Component {
        names: &["clusterrole-aggregation-controller", "clusterrole-aggregation"],
        run: |registry, _| run(controllers::role_aggregation(registry), registry),
    },
    Component {
        names: &["certificatesigningrequest-approving-controller", "csrapproving"],
        run: |registry, setting| {
            let own_addresses = setting.advertised.iter().chain([&setting.address]).map(SocketAddr::ip).collect();
            let serving = controllers::serving_certificate_approval(registry, own_addresses);
            both(run(controllers::certificate_approval(registry), registry), run(serving, registry))
        },
    },
    Component {
        names: &["certificatesigningrequest-signing-controller", "csrsigning"],
        run: |registry, setting| {
            run(controllers::certificate_signing(registry, setting.authority.for_requests()), registry)
        },
    },
    Component {
        names: &["certificatesigningrequest-cleaner-controller", "csrcleaner"],
        run: |registry, _| run(controllers::certificate_cleaning(registry), registry),
    },
    Component {
        names: &["serviceaccount-token-controller", "serviceaccount-token"],
        run: |registry, setting| {
            run(controllers::token_secrets(registry, &setting.authority.certificate_pem), registry)
        },
    },
    Component {
        names: &["bootstrap-signer-controller", "bootstrapsigner"],
        run: |registry, _| run(controllers::bootstrap_signer(registry), registry),
    },
    Component {
        names: &["token-cleaner-controller", "tokencleaner"],
        run: |registry, _| run(controllers::token_cleaner(registry), registry),
    },
    Component {
        names: &["node-ipam-controller", "nodeipam"],
        run: |registry, setting| {
            let takers =
                if setting.options.allocates_node_cidrs { RangesFor::AllNodes } else { RangesFor::SimulatedNodes };
            run(controllers::node_ranges(registry, takers), registry)
        },
    },
    Component {
        names: &["service-cidr-controller"],
        run: |registry, _| run(controllers::service_cidrs(registry), registry),
    },
    Component { names: &["ttl-controller", "ttl"], run: |registry, _| run(controllers::node_ttl(registry), registry) },
    Component {
        names: &["horizontal-pod-autoscaler-controller", "horizontalpodautoscaling"],
        run: |registry, setting| {
            run(
                controllers::autoscalers(
                    registry,
                    Arc::new(Sources(setting.aggregator.clone(), setting.nodes.clone())),
                ),
                registry,
            )
        },
    },
    Component {
        names: &["service-lb-controller", "service"],
        run: |registry, _| run(simulation::LoadBalancers::new(registry), registry),
    },
    Component { names: &["scheduler"], run: |registry, _| run(Scheduler::new(registry), registry) },
];

fn both(one: BoxFuture<'static, ()>, other: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
    join(one, other).map(drop).boxed()
}
