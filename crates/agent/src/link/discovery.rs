//! The kinds that a cluster serves, kept on disk for ten minutes.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use coracle_object::{Map, Value};
use http::{Request, header};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Link, encoded};
use crate::disk;
use crate::error::{Code, Result, usage};
use crate::loose::Loose;

const LIFETIME: Duration = Duration::from_secs(600);
const ALL_AT_ONCE: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Kind {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) kind: String,
    pub(crate) plural: String,
    pub(crate) is_namespaced: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) short_names: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) categories: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) verbs: Vec<String>,
}

impl Kind {
    pub(crate) fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').to_owned()
    }

    /// `deployments.apps`.
    pub(crate) fn full_name(&self) -> String {
        format!("{}.{}", self.plural, self.group).trim_end_matches('.').to_owned()
    }

    pub(crate) fn is_built_in(&self) -> bool {
        self.record().is_some()
    }

    pub(crate) fn record(&self) -> Option<&'static coracle_object::schema::Record> {
        let package = match self.group.split_once('.') {
            None if self.group.is_empty() => "core",
            None => &self.group,
            Some((first, _)) => self.group.ends_with(".k8s.io").then_some(first)?,
        };
        let ending = format!(".{package}.{}.{}", self.version, self.kind);
        coracle_api::RECORDS.iter().copied().find(|record| record.name.ends_with(&ending))
    }

    pub(crate) fn root(&self) -> String {
        format!("/{}/{}", if self.group.is_empty() { "api" } else { "apis" }, self.api_version())
    }

    /// Either may be empty.
    pub(crate) fn url(&self, namespace: &str, name: &str) -> String {
        let is_scoped = self.is_namespaced && !namespace.is_empty();
        let scope = if is_scoped { format!("/namespaces/{}", encoded(namespace)) } else { String::new() };
        let slash = if name.is_empty() { "" } else { "/" };
        format!("{}{scope}/{}{slash}{}", self.root(), self.plural, encoded(name))
    }

    /// The items of a list do not say what they are, and the redactor must know.
    pub(crate) fn stamped(&self, mut object: Map) -> Map {
        object.insert("apiVersion", self.api_version());
        object.insert("kind", self.kind.as_str());
        object
    }

    pub(crate) fn can(&self, verb: &str) -> bool {
        self.verbs.iter().any(|served| served == verb)
    }

    /// `pods`, `pod`, `Pod`, `po`, `deployments.apps` or `deploy.v1.apps`.
    fn is_called(&self, word: &str) -> bool {
        let (name, qualifier) = word.split_once('.').unwrap_or((word, ""));
        let group = qualifier.strip_prefix(&self.version).map_or(qualifier, |rest| rest.trim_start_matches('.'));
        [&self.plural, &self.kind].into_iter().chain(&self.short_names).any(|known| known.eq_ignore_ascii_case(name))
            && (qualifier.is_empty() || [qualifier, group].contains(&self.group.as_str()))
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    /// Each version of each kind, with the preferred ones first.
    kinds: Option<Rc<[Kind]>>,
    is_fresh: bool,
}

impl Link<'_> {
    pub(crate) async fn kind(&self, word: &str) -> Result<Kind> {
        let unknown = || usage(format_args!("the cluster serves no type {word:?}")).fixed_by("api-resources");
        self.find_kind(|kind| kind.is_called(word)).await?.ok_or_else(unknown)
    }

    pub(crate) async fn kind_of(&self, api_version: &str, name: &str) -> Result<Option<Kind>> {
        self.find_kind(|kind| kind.kind == name && kind.api_version() == api_version).await
    }

    async fn find_kind(&self, is_wanted: impl Fn(&Kind) -> bool) -> Result<Option<Kind>> {
        match self.catalog(false).await?.iter().find(|kind| is_wanted(kind)) {
            Some(kind) => Ok(Some(kind.clone())),
            None => Ok(self.catalog(true).await?.iter().find(|kind| is_wanted(kind)).cloned()),
        }
    }

    /// Each kind once, in its preferred version.
    pub(crate) async fn kinds(&self, must_be_fresh: bool) -> Result<Vec<Kind>> {
        Ok(self.catalog(must_be_fresh).await?.iter().unique_by(|kind| (&kind.group, &kind.plural)).cloned().collect())
    }

    pub(crate) async fn catalog(&self, must_be_fresh: bool) -> Result<Rc<[Kind]>> {
        if let Catalog { kinds: Some(kinds), is_fresh } = &*self.catalog.borrow()
            && (*is_fresh || !must_be_fresh)
        {
            return Ok(kinds.clone());
        }
        let folder = disk::cache().ok().filter(|_| !self.login.is_passing);
        let file = folder.map(|folder| folder.join(&self.login.cluster_digest()[..16]));
        let kept = file.as_deref().filter(|_| !must_be_fresh).and_then(recall);
        let is_fresh = kept.is_none();
        let kinds: Rc<[Kind]> = match kept {
            Some(kinds) => kinds.into(),
            None => {
                let kinds = [self.discover("/api").await?, self.discover("/apis").await?].concat();
                // A cache that cannot be written only costs time.
                let _ = file.map(|file| disk::write(&file, &serde_json::to_vec(&kinds).unwrap_or_default()));
                kinds.into()
            }
        };
        kinds.iter().filter(|it| !it.is_namespaced).for_each(|it| self.guard.note_cluster_wide(&it.group, &it.plural));
        self.catalog.replace(Catalog { kinds: Some(kinds.clone()), is_fresh });
        Ok(kinds)
    }

    async fn discover(&self, root: &str) -> Result<Vec<Kind>> {
        let reply = self.exchange(Request::get(root).header(header::ACCEPT, ALL_AT_ONCE), Vec::new()).await?.unredacted;
        let mut kinds = Vec::new();
        for group in reply.items("items") {
            for version in group.items("versions") {
                let resources = version.items("resources").iter();
                kinds.extend(resources.map(|it| described(group.name(), version.text("version"), it)));
            }
        }
        // Before 1.30, a server tells of one version at a time.
        let core = reply.texts("versions").map(|version| ("", version));
        let others = reply.items("groups").iter().flat_map(|group| {
            group.items("versions").iter().map(|version| (group.text("name"), version.text("version")))
        });
        for (group, version) in core.chain(others) {
            let url = Kind { group: group.into(), version: version.into(), ..Kind::default() }.root();
            match self.unredacted(&url).await {
                Ok(listed) => {
                    let whole = listed.items("resources").iter().filter(|it| !it.text("name").contains('/'));
                    kinds.extend(whole.map(|it| described(group, version, it)));
                }
                Err(error) if error.code == Code::UpstreamTimeout || error.status.is_none() => return Err(error),
                // One broken aggregated API must not hide the rest.
                Err(_) => {}
            }
        }
        Ok(kinds)
    }
}

/// Reads either form of discovery.
fn described(group: &str, version: &str, resource: &Value) -> Kind {
    let either = |paths: [&str; 2]| paths.map(|path| resource.text(path)).concat();
    let list = |path| resource.texts(path).map(String::from).collect();
    Kind {
        group: group.into(),
        version: version.into(),
        kind: either(["responseKind.kind", "kind"]),
        plural: either(["resource", "name"]),
        is_namespaced: resource.text("scope") == "Namespaced" || resource.is_set("namespaced"),
        short_names: list("shortNames"),
        categories: list("categories"),
        verbs: list("verbs"),
    }
}

fn recall(file: &Path) -> Option<Vec<Kind>> {
    std::fs::metadata(file).ok()?.modified().ok()?.elapsed().ok().filter(|age| *age < LIFETIME)?;
    serde_json::from_slice(&std::fs::read(file).ok()?).ok()
}
