//! What roles allow. There are no rules that deny: whatever no rule allows is refused.

use std::collections::HashMap;

use coracle_api::rbac::v1::{PolicyRule, PolicyRuleDraft, Subject};
use coracle_api::{At, Items};
use coracle_object::selector::{FieldTerm, Requirement};

use crate::User;

/// Something that a user wants to do.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub verb: &'a str,
    pub target: Target<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    Resource(Resource<'a>),
    /// A URL that is no resource, such as `/healthz`.
    Path(&'a str),
}

/// Parts that do not apply are empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resource<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    /// The selectors of a request to a collection. Roles take no notice of them, nor of the version.
    pub fields: &'a [FieldTerm],
    pub labels: &'a [Requirement],
}

impl Access<'_> {
    pub fn namespace(&self) -> &str {
        if let Target::Resource(resource) = self.target { resource.namespace } else { "" }
    }
}

/// Whether a subject of a binding in `namespace` stands for `user`.
pub fn names_user(subject: Subject<'_>, namespace: &str, user: &User) -> bool {
    match *subject.kind() {
        "User" => user.name == *subject.name(),
        "Group" => user.is_in(&subject.name()),
        "ServiceAccount" => {
            let namespace = if subject.namespace().is_empty() { namespace } else { *subject.namespace() };
            !namespace.is_empty() && user.as_service_account() == Some((namespace, *subject.name()))
        }
        _ => false,
    }
}

/// The rule that allows anything at all.
pub fn everything() -> PolicyRuleDraft {
    PolicyRuleDraft::build(|rule| {
        rule.verbs().set(["*"]);
        rule.api_groups().set(["*"]);
        rule.resources().set(["*"]);
        rule.non_resource_urls().set(["*"]);
    })
}

pub fn allows(rule: PolicyRule<'_>, access: &Access<'_>) -> bool {
    lists(rule.verbs(), access.verb)
        && match access.target {
            Target::Path(path) => allows_path(rule, path),
            Target::Resource(Resource { group, resource, subresource, name, .. }) => {
                lists(rule.api_groups(), group)
                    && allows_resource(rule, resource, subresource)
                    && allows_name(rule, Some(name))
            }
        }
}

fn lists<'a>(listed: Items<'a, At<'a, &'a str>>, wanted: &str) -> bool {
    listed.texts().any(|one| one == "*" || one == wanted)
}

fn allows_resource(rule: PolicyRule<'_>, resource: &str, subresource: &str) -> bool {
    rule.resources().texts().any(|listed| match listed.split_once('/') {
        Some((parent, child)) => {
            !subresource.is_empty() && child == subresource && (parent == "*" || parent == resource)
        }
        None => listed == "*" || listed == resource && subresource.is_empty(),
    })
}

/// `None` asks for every name.
fn allows_name(rule: PolicyRule<'_>, name: Option<&str>) -> bool {
    rule.resource_names().is_empty() || name.is_some_and(|name| rule.resource_names().contains(name))
}

fn allows_path(rule: PolicyRule<'_>, path: &str) -> bool {
    let covers =
        |listed: &str| listed == path || listed.ends_with('*') && path.starts_with(listed.trim_end_matches('*'));
    rule.non_resource_urls().texts().any(covers)
}

/// Describes something that `wanted` grants and none of `held` does, if there is any such thing.
pub fn first_not_held(held: &[PolicyRule<'_>], wanted: PolicyRule<'_>) -> Option<String> {
    let verbs = classes(held, wanted.verbs().texts(), |rule, verb| lists(rule.verbs(), verb));
    let paths = classes(held, wanted.non_resource_urls().texts(), allows_path);
    if let Some([verb, path]) = first_gap(held.len(), [&verbs, &paths]) {
        return Some(format!("{verb:?} on the path {path:?}"));
    }

    let groups = classes(held, wanted.api_groups().texts(), |rule, group| lists(rule.api_groups(), group));
    let resources = classes(held, wanted.resources().texts(), |rule, resource| {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        allows_resource(rule, resource, subresource)
    });
    let names = match wanted.resource_names() {
        names if names.is_empty() => classes(held, ["*"], |rule, _| allows_name(rule, None)),
        names => classes(held, names.texts(), |rule, name| allows_name(rule, Some(name))),
    };
    let [verb, group, resource, name] = first_gap(held.len(), [&verbs, &groups, &resources, &names])?;
    Some(format!("{verb:?} on {resource:?} named {name:?} in the API group {group:?}"))
}

/// One value for each distinct set of held rules that allow it. A rule grants the product of its lists, and this keeps
/// the work from growing with that product.
type Classes<'a> = Vec<(Vec<bool>, &'a str)>;

fn classes<'a>(
    held: &[PolicyRule<'_>],
    values: impl IntoIterator<Item = &'a str>,
    allows: impl Fn(PolicyRule<'_>, &str) -> bool,
) -> Classes<'a> {
    let mut classes = HashMap::new();
    for value in values {
        classes.entry(held.iter().map(|rule| allows(*rule, value)).collect::<Vec<_>>()).or_insert(value);
    }
    let mut classes: Classes<'a> = classes.into_iter().collect();
    classes.sort();
    classes
}

/// A choice of one value from each list that no single rule allows all of.
fn first_gap<'a, const N: usize>(rules: usize, lists: [&Classes<'a>; N]) -> Option<[&'a str; N]> {
    fn search<'a>(candidates: &[bool], lists: &[&Classes<'a>], chosen: &mut [&'a str]) -> bool {
        let (Some((list, lists)), Some((choice, chosen))) = (lists.split_first(), chosen.split_first_mut()) else {
            return !candidates.contains(&true);
        };
        list.iter().any(|(allowing, value)| {
            *choice = value;
            search(&candidates.iter().zip(allowing).map(|(a, b)| a & b).collect::<Vec<_>>(), lists, chosen)
        })
    }
    let mut chosen = [""; N];
    search(&vec![true; rules], &lists, &mut chosen).then_some(chosen)
}

#[cfg(test)]
mod tests {
    use coracle_api::rbac::v1::SubjectDraft;

    use super::*;

    fn rule(text: &str) -> PolicyRuleDraft {
        PolicyRuleDraft::from_yaml(text).unwrap()
    }

    #[test]
    fn a_rule_allows_only_what_it_lists() {
        let rule = rule(
            "{verbs: [get], apiGroups: [''], resources: [pods, '*/scale'], resourceNames: [a], nonResourceURLs: [/x/*]}",
        );
        let on = |verb, resource, subresource, name| {
            let target = Target::Resource(Resource { resource, subresource, name, ..Resource::default() });
            allows(rule.view(), &Access { verb, target })
        };
        assert!(on("get", "pods", "", "a") && on("get", "things", "scale", "a"));
        assert!(!on("list", "pods", "", "a") && !on("get", "pods", "log", "a") && !on("get", "pods", "", ""));
        let at = |path| allows(rule.view(), &Access { verb: "get", target: Target::Path(path) });
        assert!(at("/x/y") && !at("/x"));
    }

    #[test]
    fn a_service_account_subject_defaults_to_the_bindings_namespace() {
        let (subject, user) =
            (SubjectDraft::from_yaml("{kind: ServiceAccount, name: s}").unwrap(), User::service_account("a", "s"));
        assert_eq!(["a", "b", ""].map(|namespace| names_user(subject.view(), namespace, &user)), [true, false, false]);
    }

    #[test]
    fn every_combination_that_a_rule_grants_must_be_held() {
        let held = [
            rule("{verbs: [get], apiGroups: [''], resources: ['*']}"),
            rule("{verbs: [delete], apiGroups: [''], resources: [pods], resourceNames: [a]}"),
        ];
        let gap = |wanted| first_not_held(&held.each_ref().map(PolicyRuleDraft::view), rule(wanted).view());
        assert_eq!(gap("{verbs: [get, delete], apiGroups: [''], resources: [pods], resourceNames: [a]}"), None);
        assert_eq!(
            gap("{verbs: [get, delete], apiGroups: [''], resources: [pods]}").unwrap(),
            r#""delete" on "pods" named "*" in the API group """#
        );
        assert!(gap("{verbs: ['*'], apiGroups: [''], resources: [pods]}").is_some());
        assert!(gap("{verbs: [get], nonResourceURLs: [/x]}").is_some());
    }
}
