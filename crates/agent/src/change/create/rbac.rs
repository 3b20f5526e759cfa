//! Roles and bindings from flags.

use coracle_object::Map;
use itertools::Itertools;
use serde_json::json;

use crate::change::access::Subjects;
use crate::error::Result;
use crate::link::Link;
use crate::loose::object;

#[derive(clap::Args)]
pub(super) struct Role {
    /// The new object's name
    pub(super) name: String,
    /// What it allows, such as get,list
    #[arg(long, value_delimiter = ',', required = true)]
    verb: Vec<String>,
    /// Such as pods, pods/log or deployments.apps
    #[arg(long, value_name = "TYPE", value_delimiter = ',', required_unless_present = "non_resource_url")]
    resource: Vec<String>,
    /// Allow it only for objects of this name
    #[arg(long, value_name = "NAME", requires = "resource")]
    resource_name: Vec<String>,
    /// For a ClusterRole, a path such as /metrics
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    non_resource_url: Vec<String>,
}

impl Role {
    pub(super) async fn content(&self, link: &Link<'_>) -> Result<Map> {
        let mut resources = Vec::new();
        for word in &self.resource {
            let (kind, subresource) = word.split_at(word.find('/').unwrap_or(word.len()));
            let (group, plural) = match kind.strip_prefix('*') {
                Some(group) => (group.trim_start_matches('.').to_owned(), "*".to_owned()),
                None => link.kind(kind).await.map(|kind| (kind.group, kind.plural))?,
            };
            resources.push((group, plural + subresource));
        }
        let rules = resources.into_iter().into_group_map().into_iter().sorted().map(|(group, resources)| {
            json!({ "apiGroups": [group], "resources": resources, "resourceNames": self.resource_name, "verbs": self.verb })
        });
        let paths = (!self.non_resource_url.is_empty())
            .then(|| json!({ "nonResourceURLs": self.non_resource_url, "verbs": self.verb }));
        Ok(object!({ "rules": rules.chain(paths).collect_vec() }))
    }
}

#[derive(clap::Args)]
pub(super) struct Binding {
    /// The new object's name
    pub(super) name: String,
    /// The Role to give
    #[arg(long, value_name = "NAME", required_unless_present = "clusterrole", conflicts_with = "clusterrole")]
    role: Option<String>,
    /// The ClusterRole to give
    #[arg(long, value_name = "NAME")]
    clusterrole: Option<String>,
    #[command(flatten)]
    subjects: Subjects,
}

impl Binding {
    pub(super) fn content(&self) -> Result<Map> {
        let (kind, name) = (
            if self.role.is_some() { "Role" } else { "ClusterRole" },
            self.role.as_ref().or(self.clusterrole.as_ref()),
        );
        Ok(
            object!({ "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name }, "subjects": self.subjects.listed()? }),
        )
    }
}
