//! What users ask of simulated pods: in annotations on a pod or its Namespace, and in a rules file.

mod conduct;
mod review;
mod rules;

use std::sync::Arc;

pub(crate) use conduct::{Conduct, FOREVER, Seconds};
use coracle_api::core::v1::{Namespace, PodSpec, shape};
use coracle_api::meta::v1::ObjectMeta;
use coracle_object::{Text, names};
use coracle_registry::{Objects, Summary};
use coracle_store::Header;
use foldhash::{HashMap, HashSet};
pub(crate) use review::review;
pub use rules::Rules;

const PREFIX: &str = "coracle.sim/";

/// The most flaws that are told of for one object.
const MOST_FLAWS: usize = 10;

/// All that one source says.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Script {
    general: Conduct,
    by_container: HashMap<Text, Conduct>,
    /// A sentence for each annotation that is ignored.
    flaws: Vec<String>,
}

/// The annotations under the prefix, without it.
fn settings(metadata: ObjectMeta<'_>) -> impl Iterator<Item = (&str, &str)> {
    metadata.annotations().iter().filter_map(|(key, value)| Some((key.strip_prefix(PREFIX)?, *value)))
}

impl Script {
    /// `None` if there is no annotation to read.
    pub(crate) fn of_pod(metadata: ObjectMeta<'_>, spec: PodSpec<'_>) -> Option<Arc<Self>> {
        settings(metadata).next()?;
        let containers: HashSet<_> = spec.all_containers().map(|container| *container.name()).collect();
        Self::annotated(metadata, "", |name| containers.contains(name))
    }

    fn of_namespace(metadata: ObjectMeta<'_>) -> Option<Arc<Self>> {
        Self::annotated(metadata, " of the namespace", |_| true)
    }

    fn annotated(metadata: ObjectMeta<'_>, owner: &str, has_container: impl Fn(&str) -> bool) -> Option<Arc<Self>> {
        settings(metadata).next()?;
        let mut script = Self::default();
        for (key, value) in settings(metadata) {
            if let Err(why) = script.set(key, value, &has_container)
                && script.flaws.len() < MOST_FLAWS
            {
                script.flaws.push(format!("the annotation {PREFIX}{key}{owner} is ignored: it {why}"));
            }
        }
        Some(Arc::new(script))
    }

    /// `key` is `SETTING` or `SETTING.CONTAINER`.
    fn set(&mut self, key: &str, value: &str, has_container: impl Fn(&str) -> bool) -> Result<(), String> {
        match key.split_once('.') {
            None => self.general.set(key, value),
            Some((setting, name)) if names::dns_label(name).is_ok() && has_container(name) => {
                self.by_container.entry(name.into()).or_default().set(setting, value)
            }
            Some((_, name)) => Err(format!("is for the container {name:?}, and there is none of that name")),
        }
    }
}

#[derive(PartialEq)]
pub(crate) struct NamespaceScript(pub(crate) Option<Arc<Script>>);

impl Summary for NamespaceScript {
    type Shape = shape::Namespace;

    fn of(namespace: Namespace<'_>) -> Self {
        Self(Script::of_namespace(namespace.metadata()))
    }
}

/// The scripts that bear on one pod. Of those that have a setting, the first wins.
#[derive(Default)]
pub(crate) struct Cues(Vec<Arc<Script>>);

impl Cues {
    pub(crate) fn gather<'a>(
        pod: &Header,
        own: Option<Arc<Script>>,
        images: impl Iterator<Item = &'a str> + Clone,
        namespaces: &Objects<shape::Namespace>,
        rules: &Rules,
    ) -> Self {
        let namespace = namespaces.get("", pod.namespace());
        let inherited = namespace.and_then(|namespace| namespace.summary::<NamespaceScript>().0.clone());
        Self(own.into_iter().chain(inherited).chain(rules.picking(pod, images).cloned()).collect())
    }

    #[cfg(test)]
    pub(crate) fn of(pod: coracle_api::core::v1::Pod<'_>) -> Self {
        Self(Script::of_pod(pod.metadata(), pod.spec()).into_iter().collect())
    }

    /// What is said of the pod as a whole.
    pub(crate) fn of_pod<T>(&self, setting: fn(&Conduct) -> Option<T>) -> Option<T> {
        self.0.iter().find_map(|script| setting(&script.general))
    }

    /// What is said of this container by name.
    pub(crate) fn only_of<T>(&self, container: &str, setting: fn(&Conduct) -> Option<T>) -> Option<T> {
        self.0.iter().find_map(|script| setting(script.by_container.get(container)?))
    }

    /// Either of those.
    pub(crate) fn of_container<T>(&self, container: &str, setting: fn(&Conduct) -> Option<T>) -> Option<T> {
        let says = |script: &Arc<Script>| {
            script.by_container.get(container).and_then(setting).or_else(|| setting(&script.general))
        };
        self.0.iter().find_map(says)
    }

    pub(crate) fn flaws(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|script| &script.flaws)
    }
}
