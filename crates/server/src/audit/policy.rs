//! The policy file: which requests are recorded, and how much of each.

use coracle_object::{Text, Value, names, yaml};
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

const API_VERSION: &str = "audit.k8s.io/v1";

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, Serialize)]
pub(super) enum Level {
    None,
    Metadata,
    Request,
    RequestResponse,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(super) enum Stage {
    RequestReceived,
    ResponseStarted,
    ResponseComplete,
    Panic,
}

/// The first rule that matches a request decides.
pub struct AuditPolicy(Vec<Rule>);

/// A field that is not known is refused, since a rule without its misspelt condition would match far more.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a Policy")]
struct Heading {
    api_version: Text,
    kind: Text,
    #[serde(rename = "metadata")]
    _metadata: IgnoredAny,
    #[serde(rename = "rules")]
    _rules: Vec<IgnoredAny>,
    omit_stages: Vec<Stage>,
    omit_managed_fields: bool,
}

/// An empty list sets no condition.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a rule")]
pub(super) struct Rule {
    pub(super) level: Option<Level>,
    pub(super) omit_stages: Vec<Stage>,
    pub(super) omit_managed_fields: Option<bool>,
    users: Vec<Text>,
    user_groups: Vec<Text>,
    verbs: Vec<Text>,
    namespaces: Vec<Text>,
    resources: Vec<GroupResources>,
    #[serde(rename = "nonResourceURLs")]
    paths: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a group and its resources")]
struct GroupResources {
    group: Text,
    resources: Vec<Text>,
    resource_names: Vec<Text>,
}

impl AuditPolicy {
    /// Takes YAML or JSON. An error says where the fault is.
    pub fn parse(text: &str) -> Result<Self, String> {
        let documents: Result<Vec<_>, _> = yaml::documents(text).with_lines().collect();
        let mut documents = documents.map_err(|error| error.to_string())?;
        documents.retain(|document| !document.value.is_null());
        let [document] = &documents[..] else { return Err(format!("expected 1 document, found {}", documents.len())) };
        if let Some(repeat) = document.oddities.notes().first() {
            return Err(repeat.to_string());
        }
        let heading: Heading = read(&document.value)?;
        if (heading.api_version.as_str(), heading.kind.as_str()) != (API_VERSION, "Policy") {
            return Err(format!("expected apiVersion {API_VERSION} and kind Policy"));
        }
        let stated = document.value.get("rules").and_then(Value::as_list).filter(|rules| !rules.is_empty());
        let rules = stated.ok_or("it holds no rule")?.iter().enumerate().map(|(index, rule)| {
            let line = document.lines.get(&format!("rules[{index}]")).unwrap_or(&document.line);
            Rule::parse(rule, &heading).map_err(|why| format!("the rule at line {line}: {why}"))
        });
        rules.collect::<Result<_, _>>().map(Self)
    }

    /// There is no `user` if the credentials were bad.
    pub(super) fn rule_for(&self, user: Option<&User>, access: &Access<'_>) -> Option<&Rule> {
        self.0.iter().find(|rule| rule.matches(user, access))
    }
}

fn read<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_json::to_value(without_nulls(value)).and_then(serde_json::from_value).map_err(|error| error.to_string())
}

/// A key with nothing after it is as good as absent.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Map(map) => {
            let stated = map.iter().filter(|(_, value)| !value.is_null());
            Value::Map(stated.map(|(key, value)| (key.clone(), without_nulls(value))).collect())
        }
        Value::List(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

fn admits(listed: &[Text], test: impl Fn(&str) -> bool) -> bool {
    listed.is_empty() || listed.iter().any(|one| test(one))
}

impl Rule {
    fn parse(stated: &Value, heading: &Heading) -> Result<Self, String> {
        let mut rule: Self = read(stated)?;
        rule.level.ok_or("it needs a level")?;
        if !rule.paths.is_empty() && rule.is_for_resources() {
            return Err("nonResourceURLs cannot go with resources or namespaces".into());
        }
        let is_sound =
            |url: &str| url == "*" || url.starts_with('/') && !url.strip_suffix('*').unwrap_or(url).contains('*');
        if let Some(url) = rule.paths.iter().find(|url| !is_sound(url)) {
            return Err(format!("the URL {url:?} must begin with /, and may have * only at its end"));
        }
        for GroupResources { group, resources, resource_names } in &rule.resources {
            if !group.is_empty() {
                names::dns_subdomain(group).map_err(|flaw| format!("the group {group:?}: {flaw}"))?;
            }
            if resources.is_empty() && !resource_names.is_empty() {
                return Err("resourceNames need resources".into());
            }
        }
        rule.omit_stages.extend(&heading.omit_stages);
        rule.omit_managed_fields.get_or_insert(heading.omit_managed_fields);
        Ok(rule)
    }

    fn is_for_resources(&self) -> bool {
        !self.resources.is_empty() || !self.namespaces.is_empty()
    }

    fn matches(&self, user: Option<&User>, access: &Access<'_>) -> bool {
        admits(&self.users, |name| user.is_some_and(|user| user.name == name))
            && admits(&self.user_groups, |group| user.is_some_and(|user| user.is_in(group)))
            && admits(&self.verbs, |verb| verb == access.verb)
            && match &access.target {
                Target::Path(path) => {
                    let covers =
                        |url: &str| url.strip_suffix('*').map_or(url == *path, |start| path.starts_with(start));
                    !self.is_for_resources() && admits(&self.paths, covers)
                }
                Target::Resource(target) => {
                    self.paths.is_empty()
                        && admits(&self.namespaces, |namespace| namespace == target.namespace)
                        && (self.resources.is_empty() || self.resources.iter().any(|group| group.covers(target)))
                }
            }
    }
}

impl GroupResources {
    fn covers(&self, target: &Resource<'_>) -> bool {
        let is_target = |listed: &str| match listed.split_once('/').unwrap_or((listed, "")) {
            ("*", "") => true,
            ("*", subresource) => subresource == target.subresource,
            (resource, subresource) => resource == target.resource && ["*", target.subresource].contains(&subresource),
        };
        self.group == target.group
            && admits(&self.resources, is_target)
            && admits(&self.resource_names, |name| name == target.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::with_route;

    fn policy(rules: &str) -> Result<AuditPolicy, String> {
        AuditPolicy::parse(&format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n{rules}"))
    }

    #[test]
    fn a_rule_matches_when_all_of_its_conditions_do() {
        let lines = ["GET /api/v1/namespaces/a/pods/p", "PUT /api/v1/nodes/n/status", "GET /healthz/etcd"];
        for (conditions, want) in [
            ("users: null", [true, true, true]),
            ("users: [bob]", [false, false, false]),
            ("userGroups: [a, system:authenticated], verbs: [get]", [true, false, true]),
            ("namespaces: ['']", [false, true, false]),
            ("resources: [{group: ''}]", [true, true, false]),
            ("resources: [{group: apps}]", [false, false, false]),
            ("resources: [{resources: [pods, nodes]}]", [true, false, false]),
            ("resources: [{resources: [pods/*, nodes/*], resourceNames: [p]}]", [true, false, false]),
            ("resources: [{resources: ['*/status']}]", [false, true, false]),
            ("nonResourceURLs: [/healthz]", [false, false, false]),
            ("nonResourceURLs: [/health*]", [false, false, true]),
        ] {
            let (policy, user) =
                (policy(&format!("- {{level: None, {conditions}}}")).unwrap(), User::authenticated("ann", []));
            let matches = |line| with_route(line, |route, _| policy.rule_for(Some(&user), &route.access()).is_some());
            assert_eq!(lines.map(matches), want, "{conditions}");
        }
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (rules, want) in [
            ("", "it holds no rule"),
            ("- level: None\n- level: All", "the rule at line 5: unknown variant `All`"),
            ("- {level: None, user: [a]}", "the rule at line 4: unknown field `user`"),
            ("- {verbs: [get]}", "needs a level"),
            ("- {level: None, nonResourceURLs: [/a*/b]}", "only at its end"),
            ("- {level: None, nonResourceURLs: [/a], namespaces: [b]}", "cannot go with"),
            ("- {level: None, resources: [{group: apps/v1}]}", "the group \"apps/v1\""),
            ("- {level: None, resources: [{resourceNames: [a]}]}", "need resources"),
            ("- level: None\n  level: Request", "duplicate"),
            ("- level: None\nomitStages: [Start]", "unknown variant `Start`"),
            ("- level: None\n---\nkind: Policy", "found 2"),
        ] {
            let refusal = policy(rules).err().unwrap();
            assert!(refusal.contains(want), "{refusal}");
        }
    }
}
