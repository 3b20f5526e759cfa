//! What runs beside the server, and which of it was asked for.

mod named;

use std::net::SocketAddr;
use std::sync::Arc;

use coracle_control::run;
use coracle_controllers::{self as controllers, RangesFor};
use coracle_mesh::Mesh;
use coracle_registry::Registry;
use coracle_server::{Aggregator, Nodes};
use coracle_simulation as simulation;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use named::{COMPONENTS, Component, ONLY_BY_NAME};

use crate::authority::Authority;
use crate::duties::Duty;
use crate::{Builder, Error};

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
