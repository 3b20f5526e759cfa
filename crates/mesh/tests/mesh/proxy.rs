//! Keeps what it is sent, as ztunnel does.

use std::collections::BTreeMap;
use std::time::Duration;

use coracle_mesh::Type;
use coracle_mesh::testing::{Connection, Discovery, Versions, from_scratch};
use coracle_mesh::wire::discovery::{Resource, Response};
use coracle_mesh::wire::security::Authorization;
use coracle_mesh::wire::workload::{Address, Service, Workload};
use tokio::time::timeout;

use crate::Bed;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Proxy {
    pub(crate) stream: Discovery,
    pub(crate) held: [BTreeMap<String, Resource>; 2],
}

/// `Address +sent -removed`, with the last part of each name.
pub(crate) fn outline(response: &Response) -> String {
    let sent = response.resources.iter().map(|resource| ('+', &resource.name));
    let names = sent.chain(response.removed.iter().map(|name| ('-', name)));
    let names = names.map(|(sign, name)| format!(" {sign}{}", name.rsplit('/').next().unwrap()));
    let mut names: Vec<_> = names.map(|name| name.replace(".default.svc.cluster.local", ".svc")).collect();
    names.sort();
    format!("{:?}{}", Type::at(&response.type_url).unwrap(), names.concat())
}

impl Proxy {
    pub(crate) async fn new(connection: &Connection) -> Self {
        Self { stream: connection.discover().await.unwrap(), held: Default::default() }
    }

    /// Takes in one response, and gives its outline.
    pub(crate) async fn step(&mut self) -> String {
        let response = timeout(PATIENCE, self.stream.accept()).await.expect("nothing more was sent").unwrap();
        let held = &mut self.held[Type::at(&response.type_url).unwrap() as usize];
        held.extend(response.resources.iter().map(|resource| (resource.name.clone(), resource.clone())));
        response.removed.iter().for_each(|name| drop(held.remove(name)));
        outline(&response)
    }

    pub(crate) fn versions(&self) -> Versions {
        self.held.each_ref().map(|held| held.iter().map(|(name, it)| (name.clone(), it.version.clone())).collect())
    }

    /// Reads on until it holds just what an index made from scratch has.
    pub(crate) async fn catch_up(&mut self, bed: &Bed) {
        let wanted = from_scratch(bed.cluster.registry());
        while self.versions() != wanted && timeout(PATIENCE / 2, self.step()).await.is_ok() {}
        assert_eq!(self.versions(), wanted);
    }

    fn address(&self, end: &str) -> Address {
        let found = self.held[0].iter().find(|(name, _)| name.ends_with(end));
        found.unwrap_or_else(|| panic!("no {end} among {:?}", self.held[0].keys())).1.decoded()
    }

    pub(crate) fn workload(&self, end_of_uid: &str) -> Workload {
        self.address(end_of_uid).workload.unwrap()
    }

    pub(crate) fn service(&self, end_of_name: &str) -> Service {
        self.address(end_of_name).service.unwrap()
    }

    pub(crate) fn policy(&self, name: &str) -> Option<Authorization> {
        self.held[1].get(name).map(Resource::decoded)
    }
}
