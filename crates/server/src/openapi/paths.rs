//! The URLs of a kind, and the operations at each.

use coracle_api::Shape;
use coracle_api::core::v1::shape::Namespace;
use coracle_api::meta::v1::shape;
use coracle_object::schema::Record;
use coracle_registry::{Endpoint, Patch, Served, Verb};
use heck::ToUpperCamelCase;

use super::definitions::Definition;
use super::operation::{ANY_MEDIA, Body, MediaTypes, Operation, Path, READ_MEDIA};
use super::pages::Names;
use super::parameters::Parameter;

const ON_AN_OBJECT: [Verb; 4] = [Verb::Get, Verb::Update, Verb::Delete, Verb::Patch];
const CUSTOM_MEDIA: MediaTypes = &["application/json", "application/yaml"];
const TEXT_MEDIA: MediaTypes =
    &["text/plain", "application/json", "application/yaml", "application/vnd.kubernetes.protobuf"];

/// `prefix` is the path of the kind's group and version.
pub(super) fn of(served: &Served, prefix: &str, names: &Names) -> Vec<Path> {
    let site = |endpoint, scope| Site { served, endpoint, scope, prefix, names };
    let mut paths = Vec::new();
    for endpoint in &served.endpoints {
        let object = site(endpoint, Scope::Object);
        if endpoint.subresource.is_empty() {
            let collection = site(endpoint, Scope::Collection);
            paths.extend([collection.path(&[Verb::List, Verb::Create, Verb::DeleteCollection]), collection.watch()]);
            paths.extend([object.path(&ON_AN_OBJECT), object.watch()]);
            if served.resource.namespaced {
                let everywhere = site(endpoint, Scope::AllNamespaces);
                paths.extend([everywhere.path(&[Verb::List]), everywhere.watch()]);
            }
        } else if endpoint.is_connection() && object.text_options().is_none() {
            paths.extend(object.connections());
        } else {
            paths.push(object.path(&endpoint.verbs));
        }
    }
    paths.retain(|path| !path.operations.is_empty());
    paths
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Object,
    Collection,
    AllNamespaces,
}

/// An endpoint, and how many of its objects a URL names.
struct Site<'a> {
    served: &'a Served,
    endpoint: &'a Endpoint,
    scope: Scope,
    prefix: &'a str,
    names: &'a Names,
}

impl Site<'_> {
    fn path(&self, verbs: &[Verb]) -> Path {
        self.located("", "", self.operations(verbs))
    }

    fn watch(&self) -> Path {
        self.located("/watch", "", self.operations(&[Verb::Watch]))
    }

    fn is_in_namespace(&self) -> bool {
        self.served.resource.namespaced && self.scope != Scope::AllNamespaces
    }

    fn located(&self, before: &str, after: &str, operations: Vec<Operation>) -> Path {
        let namespace = if self.is_in_namespace() { "/namespaces/{namespace}" } else { "" };
        let name = if self.scope == Scope::Object { "/{name}" } else { "" };
        let (prefix, plural, subresource) = (self.prefix, self.served.plural(), self.endpoint.subresource);
        let separator = if subresource.is_empty() { "" } else { "/" };
        let url = format!("{prefix}{before}{namespace}/{plural}{name}{separator}{subresource}{after}");
        let variables = ["name", "namespace", "path"].into_iter().filter(|name| url.contains(&format!("{{{name}}}")));
        let parameters = variables.map(Parameter::in_path).collect();
        Path::new(url, parameters, operations)
    }

    /// `NamespacedDeploymentScale`
    fn noun(&self) -> String {
        let scope = if self.is_in_namespace() { "Namespaced" } else { "" };
        format!("{scope}{}{}", self.served.type_.meta().kind, self.endpoint.subresource.to_upper_camel_case())
    }

    /// What an operation acts on, in words.
    fn subject(&self) -> String {
        let (kind, subresource) = (self.served.type_.meta().kind, self.endpoint.subresource);
        match self.scope {
            Scope::Object if subresource.is_empty() => format!("one {kind}"),
            Scope::Object => format!("the {subresource} of one {kind}"),
            Scope::Collection => format!("{kind} objects"),
            Scope::AllNamespaces => format!("{kind} objects in all namespaces"),
        }
    }

    fn operations(&self, verbs: &[Verb]) -> Vec<Operation> {
        let verbs = verbs.iter().filter(|verb| self.endpoint.verbs.contains(verb));
        if !self.served.is_custom() {
            return verbs.map(|verb| self.operation(*verb)).collect();
        }
        verbs.filter(|verb| **verb != Verb::Watch).map(|verb| self.custom_operation(*verb)).collect()
    }

    /// Upstream's documents give these no protobuf, and call even a Scale's by the kind that it is of.
    fn custom_operation(&self, verb: Verb) -> Operation {
        let mut usual = self.operation(verb);
        if verb == Verb::Get {
            usual
                .parameters
                .extend(self.outline(Verb::List).parameters.into_iter().filter(|one| one.name == "resourceVersion"));
        } else if verb == Verb::DeleteCollection {
            (usual.parameters, usual.body) = (self.outline(Verb::List).parameters, None);
        }
        Operation {
            action: usual.action.as_ref().map(|(action, _)| (*action, self.served.type_.clone())),
            consumes: if verb == Verb::Patch { Patch::media_types(self.served) } else { CUSTOM_MEDIA },
            produces: CUSTOM_MEDIA,
            ..usual
        }
    }

    /// An operation with its names and its query, that takes nothing and returns the endpoint's kind.
    fn outline(&self, verb: Verb) -> Operation {
        use shape::{CreateOptions, DeleteOptions, ListOptions, PatchOptions, UpdateOptions};
        let (method, action, word, does, options): (_, _, _, _, &[&'static Record]) = match verb {
            Verb::Get => ("get", "get", "read", "Reads", &[]),
            Verb::List => ("get", "list", "list", "Lists or watches", &[ListOptions::RECORD]),
            Verb::Watch if self.scope == Scope::Object => ("get", "watch", "watch", "Watches", &[ListOptions::RECORD]),
            Verb::Watch => ("get", "watchlist", "watch", "Watches", &[ListOptions::RECORD]),
            Verb::Create => ("post", "post", "create", "Creates", &[CreateOptions::RECORD]),
            Verb::Update => ("put", "put", "replace", "Replaces", &[UpdateOptions::RECORD]),
            Verb::Patch => ("patch", "patch", "patch", "Changes part of", &[PatchOptions::RECORD]),
            Verb::Delete => ("delete", "delete", "delete", "Deletes", &[DeleteOptions::RECORD]),
            Verb::DeleteCollection => {
                ("delete", "deletecollection", "delete", "Deletes", &[DeleteOptions::RECORD, ListOptions::RECORD])
            }
        };
        let collection = if verb == Verb::DeleteCollection { "Collection" } else { "" };
        let list = if action == "watchlist" { "List" } else { "" };
        let everywhere = if self.scope == Scope::AllNamespaces { "ForAllNamespaces" } else { "" };
        let id = format!("{word}{}{collection}{}{list}{everywhere}", self.names.infix, self.noun());
        let (description, reply) = (format!("{does} {}.", self.subject()), Some(Definition::of(&self.endpoint.type_)));
        let options = options.iter().flat_map(|record| Parameter::in_query(record));
        Operation {
            method,
            action: Some((action, self.endpoint.type_.clone())),
            parameters: options.chain([Parameter::PRETTY]).collect(),
            ..Operation::get(self.names.tag.clone(), id, description, reply)
        }
    }

    fn operation(&self, verb: Verb) -> Operation {
        let (mut outline, type_) = (self.outline(verb), &self.endpoint.type_);
        let required = |definition| Some(Body { definition, is_required: true });
        let delete_options = Some(Body { definition: shape::DeleteOptions::RECORD.into(), is_required: false });
        let (object, status) = (Definition::of(type_), Some(shape::Status::RECORD.into()));
        match verb {
            Verb::Get if let Some(options) = self.text_options() => {
                outline.parameters.extend(Parameter::in_query(options));
                Operation { produces: TEXT_MEDIA, reply: None, ..outline }
            }
            Verb::Get => outline,
            Verb::List => Operation { produces: READ_MEDIA, reply: Some(Definition::list_of(type_)), ..outline },
            Verb::Watch => Operation { produces: READ_MEDIA, reply: Some(shape::WatchEvent::RECORD.into()), ..outline },
            Verb::Create => Operation { body: required(object), codes: &[200, 201, 202], ..outline },
            Verb::Update => Operation { body: required(object), codes: &[200, 201], ..outline },
            Verb::Patch => {
                let body = required(Definition::PATCH);
                Operation { body, consumes: &Patch::MEDIA_TYPES, codes: &[200, 201], ..outline }
            }
            Verb::Delete => {
                // Upstream's documents say that deleting a Namespace gives a Status, though it gives the Namespace.
                let gives_object = self.served.resource.returns_deleted && !self.served.is::<Namespace>();
                let reply = if gives_object { Some(object) } else { status };
                Operation { body: delete_options, codes: &[200, 202], reply, ..outline }
            }
            Verb::DeleteCollection => {
                outline.parameters.retain(|parameter| !matches!(parameter.name, "watch" | "allowWatchBookmarks"));
                Operation { body: delete_options, reply: status, ..outline }
            }
        }
    }

    /// A connection that can only be read is text, and has options named after it: a log, with `PodLogOptions`.
    fn text_options(&self) -> Option<&'static Record> {
        if !self.endpoint.is_connection() || self.endpoint.verbs != [Verb::Get] {
            return None;
        }
        let name =
            format!("{}{}Options", self.served.type_.record().name, self.endpoint.subresource.to_upper_camel_case());
        coracle_api::RECORDS.iter().copied().find(|record| record.name == name)
    }

    /// One that takes a path is a proxy: it passes on any method, and the path may also follow its URL.
    fn connections(&self) -> Vec<Path> {
        let (methods, endings): (&[_], &[_]) = match self.endpoint.type_.record().field("path") {
            Some(_) => {
                (&["get", "put", "post", "delete", "options", "head", "patch"], &[("", ""), ("/{path}", "WithPath")])
            }
            None => (&["get", "post"], &[("", "")]),
        };
        let paths = endings.iter().map(|(after, suffix)| {
            self.located("", after, methods.iter().map(|method| self.connection(method, suffix)).collect())
        });
        paths.collect()
    }

    fn connection(&self, method: &'static str, suffix: &str) -> Operation {
        let id = format!("connect{}{}{}{suffix}", self.names.infix, method.to_upper_camel_case(), self.noun());
        Operation {
            method,
            action: Some(("connect", self.endpoint.type_.clone())),
            parameters: self.endpoint.type_.message().into_iter().flat_map(Parameter::in_query).collect(),
            produces: ANY_MEDIA,
            ..Operation::get(self.names.tag.clone(), id, format!("Connects to {}.", self.subject()), None)
        }
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::{apps, core};

    use super::*;
    use crate::testing::catalog;

    fn paths<S: Shape>() -> Vec<Path> {
        let catalog = catalog();
        let served = catalog.of::<S>();
        of(served, "", &Names::of(served.group(), served.version()))
    }

    fn listed(paths: &[Path]) -> Vec<String> {
        let lines = paths.iter().flat_map(|path| {
            path.operations.iter().map(|operation| format!("{} {} {}", operation.method, path.url, operation.id))
        });
        lines.collect()
    }

    fn names(parameters: &[Parameter]) -> Vec<&str> {
        parameters.iter().map(|parameter| parameter.name).collect()
    }

    #[test]
    fn a_namespaced_kind_has_upstreams_operations() {
        let want = [
            "get /namespaces/{namespace}/secrets listCoreV1NamespacedSecret",
            "post /namespaces/{namespace}/secrets createCoreV1NamespacedSecret",
            "delete /namespaces/{namespace}/secrets deleteCoreV1CollectionNamespacedSecret",
            "get /watch/namespaces/{namespace}/secrets watchCoreV1NamespacedSecretList",
            "get /namespaces/{namespace}/secrets/{name} readCoreV1NamespacedSecret",
            "put /namespaces/{namespace}/secrets/{name} replaceCoreV1NamespacedSecret",
            "delete /namespaces/{namespace}/secrets/{name} deleteCoreV1NamespacedSecret",
            "patch /namespaces/{namespace}/secrets/{name} patchCoreV1NamespacedSecret",
            "get /watch/namespaces/{namespace}/secrets/{name} watchCoreV1NamespacedSecret",
            "get /secrets listCoreV1SecretForAllNamespaces",
            "get /watch/secrets watchCoreV1SecretListForAllNamespaces",
        ];
        assert_eq!(listed(&paths::<core::v1::shape::Secret>()), want);
    }

    #[test]
    fn only_the_verbs_that_are_served_are_described() {
        let lines = listed(&paths::<core::v1::shape::Namespace>());
        let finalize: Vec<_> = lines.iter().filter(|line| line.contains("finalize")).collect();
        assert_eq!(finalize, ["put /namespaces/{name}/finalize replaceCoreV1NamespaceFinalize"]);
        assert!(!lines.iter().any(|line| line.contains("Collection")));
    }

    #[test]
    fn a_patch_states_its_kind_and_the_options_that_kubectl_looks_for() {
        let paths = paths::<apps::v1::shape::Deployment>();
        let scale = paths.iter().find(|path| path.url.ends_with("/scale")).unwrap();
        let patch = scale.operations.iter().find(|operation| operation.method == "patch").unwrap();
        assert_eq!(names(&scale.parameters), ["name", "namespace", "pretty"]);
        assert_eq!(names(&patch.parameters), ["dryRun", "fieldManager", "fieldValidation", "force"]);
        assert_eq!(
            patch.action,
            Some(("patch", coracle_kinds::Type::of::<coracle_api::autoscaling::v1::shape::Scale>()))
        );
    }

    #[test]
    fn a_connection_takes_its_options_in_the_query() {
        let paths = paths::<core::v1::shape::Pod>();
        let ending = |end: &str| paths.iter().find(|path| path.url.ends_with(end)).unwrap();
        assert_eq!(names(&ending("/portforward").parameters), ["name", "namespace", "ports"]);
        assert_eq!(ending("/exec").operations[1].id, "connectCoreV1PostNamespacedPodExec");
        assert_eq!(ending("/proxy/{path}").operations[5].id, "connectCoreV1HeadNamespacedPodProxyWithPath");
        assert!(names(&ending("/log").parameters).contains(&"tailLines"));
        assert_eq!(ending("/log").operations[0].produces, TEXT_MEDIA);
    }

    #[test]
    fn what_a_lone_operation_takes_belongs_to_its_path() {
        let paths = paths::<core::v1::shape::Pod>();
        let binding = paths.iter().find(|path| path.url.ends_with("/binding")).unwrap();
        let want = ["dryRun", "fieldManager", "fieldValidation", "name", "namespace", "pretty"];
        assert_eq!((names(&binding.parameters), binding.operations[0].parameters.len()), (want.to_vec(), 0));
    }
}
