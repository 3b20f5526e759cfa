//! The parts of the API that each have a v3 document.

use coracle_api::Shape;
use coracle_api::meta::v1::shape;
use heck::{ToLowerCamelCase, ToUpperCamelCase};

use super::definitions::Definition;
use super::descriptions::Descriptions;
use super::operation::{JSON, OBJECT_MEDIA, Operation, Path};
use super::paths;
use crate::discovery::{Group, GroupVersion};
use crate::entity_tag::EntityTag;

#[derive(Clone, Copy)]
pub(super) enum Page<'a> {
    Release,
    GroupList,
    Group(&'a Group<'a>),
    GroupVersion(&'a GroupVersion<'a>),
}

impl<'a> Page<'a> {
    pub(super) fn all(groups: &'a [Group<'a>]) -> Vec<Self> {
        let versions = groups.iter().flat_map(|group| &group.versions).map(Self::GroupVersion);
        let built_in = groups.iter().filter(|group| group.versions.iter().any(GroupVersion::is_built_in));
        [Self::Release, Self::GroupList].into_iter().chain(built_in.map(Self::Group)).chain(versions).collect()
    }

    /// Where the part itself is served.
    pub(super) fn path(self) -> String {
        match self {
            Self::Release => "/version".to_owned(),
            Self::GroupList => "/apis".to_owned(),
            Self::Group(group) => group.path(),
            Self::GroupVersion(version) => version.path(),
        }
    }

    pub(super) fn paths(self) -> Vec<Path> {
        let mut paths = vec![Path::new(format!("{}/", self.path()), Vec::new(), vec![self.own_operation()])];
        if let Self::GroupVersion(version) = self {
            paths.retain(|_| version.is_built_in());
            let names = Names::of(version.group, version.version);
            paths.extend(version.kinds.iter().flat_map(|served| paths::of(served, &version.path(), &names)));
        }
        paths
    }

    fn own_operation(self) -> Operation {
        let get = |Names { tag, infix }, suffix, description: &str, reply| Operation {
            consumes: OBJECT_MEDIA,
            ..Operation::get(tag, format!("get{infix}{suffix}"), description.to_owned(), Some(reply))
        };
        let tagged = |tag: &str| Names { tag: tag.to_owned(), infix: String::new() };
        let versions = "Lists the versions of this group.";
        match self {
            Self::Release => Operation {
                consumes: JSON,
                produces: JSON,
                ..get(tagged("version"), "CodeVersion", "Says which release this server is.", Definition::Release)
            },
            Self::GroupList => {
                get(tagged("apis"), "APIVersions", "Lists the API groups.", shape::APIGroupList::RECORD.into())
            }
            Self::Group(Group { name: "", .. }) => {
                get(Names::of("", ""), "APIVersions", versions, shape::APIVersions::RECORD.into())
            }
            Self::Group(group) => get(Names::of(group.name, ""), "APIGroup", versions, shape::APIGroup::RECORD.into()),
            Self::GroupVersion(GroupVersion { group, version, .. }) => {
                let reply = shape::APIResourceList::RECORD.into();
                get(Names::of(group, version), "APIResources", "Lists the resources of this version.", reply)
            }
        }
    }
}

/// How a group and version show in operations. Generated clients name their classes and methods after these.
pub(super) struct Names {
    /// `rbacAuthorization_v1`
    pub(super) tag: String,
    /// `RbacAuthorizationV1`
    pub(super) infix: String,
}

impl Names {
    pub(super) fn of(group: &str, version: &str) -> Self {
        let group = if group.is_empty() { "core" } else { group.trim_end_matches(".k8s.io") };
        let separator = if version.is_empty() { "" } else { "_" };
        Self {
            tag: format!("{}{separator}{version}", group.to_lower_camel_case()),
            infix: format!("{group}.{version}").to_upper_camel_case(),
        }
    }
}

/// A digest of all that a document of `pages` is made from. The release of coracle stands for the built-in schemas.
pub(super) fn tag(pages: &[Page<'_>]) -> EntityTag {
    let mut facts = vec![env!("CARGO_PKG_VERSION"), if Descriptions::ARE_BUILT_IN { "described" } else { "bare" }];
    let paths: Vec<_> = pages.iter().map(|page| page.path()).collect();
    facts.extend(paths.iter().map(String::as_str));
    for page in pages {
        let Page::GroupVersion(version) = page else { continue };
        for served in &version.kinds {
            facts.extend([
                served.plural(),
                &served.edition,
                &served.names.list_kind,
                if served.resource.namespaced { "Namespaced" } else { "Cluster" },
            ]);
            for endpoint in &served.endpoints {
                facts.extend([endpoint.subresource, endpoint.type_.meta().kind]);
                facts.extend(endpoint.verbs.iter().map(|verb| verb.name()));
            }
        }
    }
    EntityTag::of(facts.join(" ").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::discovery::groups;
    use crate::testing::catalog;

    #[test]
    fn names_are_those_of_generated_clients() {
        for (group, version, want) in [
            ("", "v1", ["core_v1", "CoreV1"]),
            ("rbac.authorization.k8s.io", "", ["rbacAuthorization", "RbacAuthorization"]),
            ("cert-manager.io", "v1beta2", ["certManagerIo_v1beta2", "CertManagerIoV1beta2"]),
        ] {
            let names = Names::of(group, version);
            assert_eq!([names.tag, names.infix], want);
        }
    }

    #[test]
    fn a_tag_follows_the_kinds_that_are_served() {
        let catalog = catalog();
        let mut core = groups(&catalog).remove(0).versions.remove(0);
        let before = tag(&[Page::GroupVersion(&core)]).to_string();
        assert_eq!(tag(&[Page::GroupVersion(&core)]).to_string(), before);
        core.kinds.pop();
        assert_ne!(tag(&[Page::GroupVersion(&core)]).to_string(), before);
    }
}
