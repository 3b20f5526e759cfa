//! Whether a FlowSchema is for a request.

use coracle_api::flowcontrol::v1::{FlowSchema, NonResourcePolicyRule, ResourcePolicyRule, Subject};
use coracle_api::{At, Items};
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};

pub(super) fn matches(schema: FlowSchema<'_>, user: &User, access: &Access<'_>) -> bool {
    schema.spec().rules().iter().any(|rule| {
        rule.subjects().iter().any(|subject| names(subject, user))
            && match &access.target {
                Target::Resource(resource) => rule.resource_rules().iter().any(|it| covers(it, access.verb, resource)),
                Target::Path(path) => rule.non_resource_rules().iter().any(|it| covers_path(it, access.verb, path)),
            }
    })
}

fn names(subject: Subject<'_>, user: &User) -> bool {
    match *subject.kind() {
        "User" => ["*", &user.name].contains(&subject.user().or_blank().name()),
        "Group" => subject.group().get().is_some_and(|group| group.name() == "*" || user.is_in(&group.name())),
        _ => user.as_service_account().is_some_and(|(namespace, name)| {
            let account = subject.service_account().or_blank();
            account.namespace() == namespace && ["*", name].contains(&account.name())
        }),
    }
}

fn lists<'a>(listed: Items<'a, At<'a, &'a str>>, wanted: &str) -> bool {
    listed.texts().any(|one| one == "*" || one == wanted)
}

fn covers(rule: ResourcePolicyRule<'_>, verb: &str, target: &Resource<'_>) -> bool {
    let is_target =
        |listed: &str| listed.split_once('/').unwrap_or((listed, "")) == (target.resource, target.subresource);
    lists(rule.verbs(), verb)
        && lists(rule.api_groups(), target.group)
        && rule.resources().texts().any(|listed| listed == "*" || is_target(listed))
        && if target.namespace.is_empty() { *rule.cluster_scope() } else { lists(rule.namespaces(), target.namespace) }
}

/// A URL stands for all that is below it too, with or without a star.
fn covers_path(rule: NonResourcePolicyRule<'_>, verb: &str, path: &str) -> bool {
    let is_below = |listed: &str| {
        let folder = listed.trim_end_matches('*').trim_end_matches('/');
        path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
    };
    lists(rule.verbs(), verb) && rule.non_resource_urls().texts().any(|url| url == "*" || url == path || is_below(url))
}
