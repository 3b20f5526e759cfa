//! The Secrets and ConfigMaps that a pod cannot start without.

use coracle_api::Items;
use coracle_api::core::v1::{ConfigMap, Container, KeyToPath, PodSpec, Secret, Volume, shape};
use coracle_control::Name;
use coracle_object::Text;
use coracle_registry::{Objects, ROOT_CERTIFICATES, Registry, Summary};
use coracle_store::CollectionId;
use foldhash::HashSet;

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Secret,
    ConfigMap,
}

/// An object that a pod names, and the keys that it must have.
struct Need<'a> {
    sort: Sort,
    name: &'a str,
    keys: Vec<&'a str>,
}

/// A need that is not met.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Lack {
    pub(super) object: (CollectionId, Name),
    pub(super) message: String,
}

pub(super) struct Config {
    secrets: Objects<shape::Secret>,
    maps: Objects<shape::ConfigMap>,
}

struct SecretKeys(HashSet<Text>);

impl Summary for SecretKeys {
    type Shape = shape::Secret;

    fn of(secret: Secret<'_>) -> Self {
        Self(secret.data().keys().map(Text::new).collect())
    }
}

struct MapKeys {
    text: HashSet<Text>,
    /// These can be mounted, but cannot be variables.
    binary: HashSet<Text>,
}

impl Summary for MapKeys {
    type Shape = shape::ConfigMap;

    fn of(map: ConfigMap<'_>) -> Self {
        Self {
            text: map.data().keys().map(Text::new).collect(),
            binary: map.binary_data().keys().map(Text::new).collect(),
        }
    }
}

impl Config {
    pub(super) fn new(registry: &Registry) -> Self {
        Self { secrets: registry.objects(), maps: registry.objects() }
    }

    pub(super) fn collections(&self) -> [CollectionId; 2] {
        [self.secrets.collection(), self.maps.collection()]
    }

    /// As a kubelet does, this passes over a volume that no container uses.
    pub(super) fn lack_in_volumes(&self, namespace: &str, spec: PodSpec<'_>) -> Option<Lack> {
        let mut mounted: Option<HashSet<&str>> = None;
        spec.volumes().iter().find_map(|volume| {
            let lack = needs_of_volume(volume).find_map(|need| self.lack(namespace, &need, true))?;
            let mounts = spec.all_containers().flat_map(|container| container.volume_mounts().iter());
            let mounted = mounted.get_or_insert_with(|| mounts.map(|mount| *mount.name()).collect());
            let message = format!("MountVolume.SetUp failed for volume {:?} : {}", *volume.name(), lack.message);
            mounted.contains(*volume.name()).then_some(Lack { message, ..lack })
        })
    }

    pub(super) fn lack_in_environment(&self, namespace: &str, container: Container<'_>) -> Option<Lack> {
        needs_of_environment(container).find_map(|need| self.lack(namespace, &need, false))
    }

    fn lack(&self, namespace: &str, Need { sort, name, keys }: &Need<'_>, is_mounted: bool) -> Option<Lack> {
        let (kind, collection, missing_key) = match sort {
            Sort::Secret => {
                let secret = self.secrets.get(namespace, name);
                let missing = secret.map(|it| keys.iter().find(|key| !it.summary::<SecretKeys>().0.contains(**key)));
                ("Secret", self.secrets.collection(), missing)
            }
            Sort::ConfigMap => {
                let has = |all: &MapKeys, key: &str| all.text.contains(key) || is_mounted && all.binary.contains(key);
                let missing = self.maps.get(namespace, name).map(|it| keys.iter().find(|key| !has(it.summary(), key)));
                ("ConfigMap", self.maps.collection(), missing)
            }
        };
        let message = match missing_key {
            None => format!("{} {name:?} not found", kind.to_lowercase()),
            Some(key) => format!("couldn't find key {} in {kind} {namespace}/{name}", key?),
        };
        Some(Lack { object: (collection, Name::new(namespace, name)), message })
    }
}

fn need<'a>(
    sort: Sort,
    name: &'a str,
    optional: Option<bool>,
    keys: impl Iterator<Item = &'a str>,
) -> Option<Need<'a>> {
    // Every pod mounts the root CA. To wait for it would cost a write, and stop all pods if its controller were off.
    let is_exempt = optional == Some(true) || sort == Sort::ConfigMap && name == ROOT_CERTIFICATES;
    (!is_exempt).then(|| Need { sort, name, keys: keys.collect() })
}

fn needs_of_volume(volume: Volume<'_>) -> impl Iterator<Item = Need<'_>> {
    fn keys<'a>(items: Items<'a, KeyToPath<'a>>) -> impl Iterator<Item = &'a str> {
        items.iter().map(|item| *item.key())
    }
    let plain = [
        volume.secret().and_then(|it| need(Sort::Secret, *it.secret_name(), *it.optional(), keys(it.items()))),
        volume.config_map().and_then(|it| need(Sort::ConfigMap, *it.name(), *it.optional(), keys(it.items()))),
    ];
    let projected = volume.projected().or_blank().sources().iter().flat_map(|source| {
        [
            source.secret().and_then(|it| need(Sort::Secret, *it.name(), *it.optional(), keys(it.items()))),
            source.config_map().and_then(|it| need(Sort::ConfigMap, *it.name(), *it.optional(), keys(it.items()))),
        ]
    });
    plain.into_iter().chain(projected).flatten()
}

fn needs_of_environment(container: Container<'_>) -> impl Iterator<Item = Need<'_>> {
    use std::iter::{empty, once};
    let whole = container.env_from().iter().flat_map(|source| {
        [
            source.secret_ref().and_then(|it| need(Sort::Secret, *it.name(), *it.optional(), empty())),
            source.config_map_ref().and_then(|it| need(Sort::ConfigMap, *it.name(), *it.optional(), empty())),
        ]
    });
    let single = container.env().iter().filter_map(|variable| *variable.value_from()).flat_map(|source| {
        [
            source.secret_key_ref().and_then(|it| need(Sort::Secret, *it.name(), *it.optional(), once(*it.key()))),
            source
                .config_map_key_ref()
                .and_then(|it| need(Sort::ConfigMap, *it.name(), *it.optional(), once(*it.key()))),
        ]
    });
    whole.chain(single).flatten()
}
