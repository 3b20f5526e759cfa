//! What runs beside the server, and which of it was asked for.

use std::net::SocketAddr;
use std::sync::Arc;

use coracle_control::run;
use coracle_controllers::{self as controllers, RangesFor};
use coracle_mesh::Mesh;
use coracle_registry::Registry;
use coracle_scheduler::Scheduler;
use coracle_server::{Aggregator, Nodes};
use coracle_simulation as simulation;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture, join};

use crate::authority::Authority;
use crate::duties::Duty;
use crate::metrics_apis::Sources;
use crate::{Builder, Error};

struct Component {
    /// Upstream's name, and then its older ones.
    names: &'static [&'static str],
    run: fn(&Arc<Registry>, &Setting) -> BoxFuture<'static, ()>,
}

impl Component {
    fn duty(&self) -> Duty {
        if self.names.contains(&"scheduler") { Duty::Scheduler } else { Duty::Controllers }
    }
}

/// What a component may need beside the registry.
pub(crate) struct Setting {
    pub(crate) options: Builder,
    pub(crate) selection: Selection,
    /// `None` if the numbered nodes are to be left as they are.
    pub(crate) numbered_nodes: Option<usize>,
    /// Where this server is reached.
    pub(crate) address: SocketAddr,
    pub(crate) authority: Arc<Authority>,
    pub(crate) rules: Arc<simulation::Rules>,
    pub(crate) aggregator: Arc<Aggregator>,
    pub(crate) nodes: Nodes,
    /// Where pods and other machines reach the API, if they can.
    pub(crate) advertised: Option<SocketAddr>,
    pub(crate) mesh: Option<Arc<Mesh>>,
}

/// As upstream's does, `*` leaves these out.
const ONLY_BY_NAME: [&str; 2] = ["bootstrap-signer-controller", "token-cleaner-controller"];

const COMPONENTS: &[Component] = &[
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

pub(crate) struct Selection(Vec<&'static Component>);

impl Selection {
    /// A name that is given, with or without `-`, wins over `*`.
    pub(crate) fn parse(list: &str) -> Result<Self, Error> {
        let words: Vec<&str> = list.split(',').map(str::trim).filter(|word| !word.is_empty()).collect();
        let is_known = |name: &str| COMPONENTS.iter().any(|component| component.names.contains(&name));
        let is_word = |word: &&str| matches!(*word, "*" | "none") || is_known(word.strip_prefix('-').unwrap_or(word));
        if let Some(unknown) = words.iter().find(|word| !is_word(word)) {
            let known: Vec<&str> = COMPONENTS.iter().map(|component| component.names[0]).collect();
            return Err(Error::new(format_args!("there is no controller {unknown:?}; there are {}", known.join(", "))));
        }
        let is_wanted = |component: &&Component| {
            let named = words.iter().find(|word| component.names.contains(&word.strip_prefix('-').unwrap_or(word)));
            let is_implied = words.contains(&"*") && !ONLY_BY_NAME.contains(&component.names[0]);
            named.map_or(is_implied, |word| !word.starts_with('-'))
        };
        Ok(Self(COMPONENTS.iter().filter(is_wanted).collect()))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|component| component.names.contains(&name))
    }

    pub(crate) fn has_any_of(&self, duty: Duty) -> bool {
        duty == Duty::Own || self.0.iter().any(|component| component.duty() == duty)
    }

    /// Whether any of what upstream's controller manager does was chosen.
    pub(crate) fn has_controllers(&self) -> bool {
        self.0.iter().any(|component| component.names[0].ends_with("-controller"))
    }
}

/// Makes what a cluster is to have before it counts as ready.
pub(crate) async fn furnish(
    registry: &Registry,
    Setting { options, selection, numbered_nodes, .. }: &Setting,
) -> Result<(), Error> {
    let account = selection.has("serviceaccount").then(|| controllers::first_service_account(registry));
    let nodes = numbered_nodes.filter(|_| !options.is_rehearsal).map(async |nodes| {
        tokio::try_join!(simulation::provision(registry, nodes), simulation::provide_storage_class(registry, nodes))
    });
    // Together, so that they share a sync.
    let (_, made) = tokio::join!(OptionFuture::from(account), OptionFuture::from(nodes));
    made.transpose().map(drop).map_err(|why| Error::new(format_args!("cannot set up the simulated nodes: {why}")))
}

/// What every server runs, leader or not.
pub(crate) fn everywhere(Setting { options, aggregator, .. }: &Setting) -> Vec<BoxFuture<'static, ()>> {
    Vec::from_iter((!options.is_rehearsal).then(|| coracle_server::monitor(aggregator.clone()).boxed()))
}

pub(crate) fn of(duty: Duty, registry: &Arc<Registry>, setting: &Setting) -> Vec<BoxFuture<'static, ()>> {
    let Setting { options, selection, .. } = setting;
    let runs = |it: &&&Component| it.duty() == duty && (!options.is_rehearsal || it.names.contains(&"serviceaccount"));
    let mut tasks: Vec<_> = selection.0.iter().filter(runs).map(|it| (it.run)(registry, setting)).collect();
    if duty != Duty::Own {
        return tasks;
    }
    // Upstream's API server does these itself, so they cannot be switched off.
    tasks.extend([
        run(controllers::definitions(registry), registry),
        run(controllers::local_api_services(registry), registry),
        // etcd expires Events by itself.
        match registry.store().is_shared() {
            true => registry.clone().repair_allocations().boxed(),
            false => run(controllers::event_expiry(registry), registry),
        },
        run(controllers::dangling_flow_schemas(registry), registry),
    ]);
    if !options.is_rehearsal {
        tasks.extend(setting.advertised.map(|at| run(controllers::api_server_endpoints(registry, at), registry)));
        tasks.extend(simulate(registry, setting));
        tasks.extend(setting.mesh.iter().flat_map(|mesh| mesh.controllers(registry)));
    }
    tasks
}

/// Simulation stands in for kubelets, so it is not among the controllers that can be switched off.
fn simulate(registry: &Arc<Registry>, setting: &Setting) -> impl Iterator<Item = BoxFuture<'static, ()>> + use<> {
    let always = [
        run(simulation::Nodes::new(registry), registry),
        run(simulation::Leases::new(registry), registry),
        run(simulation::Pods::new(registry).with_rules(setting.rules.clone()), registry),
        run(simulation::Disks::new(registry), registry),
        run(simulation::LateStorageClass::new(registry), registry),
    ];
    // Simulated nodes need their pod ranges, whichever controllers were chosen.
    let ranges = || run(controllers::node_ranges(registry, RangesFor::SimulatedNodes), registry);
    always.into_iter().chain((!setting.selection.has("nodeipam")).then(ranges))
}
