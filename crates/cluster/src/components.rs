//! What runs beside the server, and which of it was asked for.

use std::sync::Arc;

use coracle_control::run;
use coracle_controllers as controllers;
use coracle_registry::Registry;
use coracle_scheduler::Scheduler;
use coracle_simulation as simulation;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture, join};
use tokio::task::JoinSet;

use crate::authority::Authority;
use crate::{Builder, Error};

struct Component {
    /// Upstream's name, and then its older ones.
    names: &'static [&'static str],
    run: fn(&Arc<Registry>, &Setting<'_>) -> BoxFuture<'static, ()>,
}

/// What a component may need beside the registry.
pub(crate) struct Setting<'a> {
    pub(crate) options: &'a Builder,
    pub(crate) authority: &'a Authority,
}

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
            join(run(jobs, registry), run(orphans, registry)).map(drop).boxed()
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
        run: |registry, _| run(controllers::stranded_pods(registry), registry),
    },
    Component {
        names: &["validatingadmissionpolicy-status-controller"],
        run: |registry, _| run(controllers::policy_status(registry), registry),
    },
    Component { names: &["scheduler"], run: |registry, _| run(Scheduler::new(registry), registry) },
];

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
            named.map_or(words.contains(&"*"), |word| !word.starts_with('-'))
        };
        Ok(Self(COMPONENTS.iter().filter(is_wanted).collect()))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|component| component.names.contains(&name))
    }

    /// Whether any of what upstream's controller manager does was chosen.
    pub(crate) fn has_controllers(&self) -> bool {
        self.0.iter().any(|component| component.names[0].ends_with("-controller"))
    }
}

pub(crate) async fn start(
    registry: &Arc<Registry>,
    selection: &Selection,
    setting: &Setting<'_>,
) -> Result<JoinSet<()>, Error> {
    let options = setting.options;
    let runs = |component: &&&Component| !options.is_rehearsal || component.names.contains(&"serviceaccount");
    let account = selection.has("serviceaccount").then(|| controllers::first_service_account(registry));
    let nodes = (!options.is_rehearsal).then(|| simulate(registry, options.nodes));
    // Together, so that they share a sync.
    let (_, simulated) = tokio::join!(OptionFuture::from(account), OptionFuture::from(nodes));
    let simulated = simulated.transpose()?.unwrap_or_default();
    let selected = selection.0.iter().filter(runs).map(|component| (component.run)(registry, setting));
    // Upstream's API server does these itself, so they cannot be switched off.
    let always = [
        run(controllers::definitions(registry), registry),
        run(controllers::local_api_services(registry), registry),
        run(controllers::event_expiry(registry), registry),
        run(controllers::dangling_flow_schemas(registry), registry),
    ];
    Ok(selected.chain(simulated).chain(always).collect())
}

/// Simulation stands in for kubelets, so it is not among the controllers that can be switched off.
async fn simulate(registry: &Arc<Registry>, nodes: usize) -> Result<Vec<BoxFuture<'static, ()>>, Error> {
    simulation::provision(registry, nodes)
        .await
        .map_err(|status| Error::new(format_args!("cannot set up the simulated nodes: {status}")))?;
    Ok(vec![
        run(simulation::Nodes::new(registry), registry),
        run(simulation::Leases::new(registry), registry),
        run(simulation::Pods::new(registry), registry),
    ])
}
