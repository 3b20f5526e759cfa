//! Which requests a fault picks, and what it does to them.

use std::time::Duration;

use coracle_object::Text;
use coracle_policy::User;
use coracle_policy::rbac::{Access, Target};
use coracle_registry::{Catalog, Served};
use serde::{Deserialize, Serialize};

const VERBS: [&str; 8] = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const LONGEST_TEXT: usize = 1024;

/// As `/coracle/v1/faults` has it. What is left out picks every request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Fault {
    pub verbs: Vec<String>,
    /// `PLURAL[.GROUP][/SUBRESOURCE]`, where the first and the last may be `*`.
    pub resource: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub user: Option<String>,
    pub probability: Option<f64>,
    pub seed: u64,
    pub times: Option<u64>,

    pub status: Option<u16>,
    pub delay_seconds: Option<f64>,
    pub lose_reply: bool,
    pub watch: Option<WatchFault>,
    pub lag_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WatchFault {
    Drop,
    Expire,
}

/// A request for a resource.
pub(super) struct Subject {
    pub(super) verb: Text,
    pub(super) group: Text,
    pub(super) resource: Text,
    subresource: Text,
    namespace: Text,
    pub(super) name: Text,
    user: Text,
}

impl Subject {
    pub(super) fn of(access: &Access<'_>, user: &User) -> Option<Self> {
        let Target::Resource(target) = access.target else { return None };
        let [verb, group, resource, subresource, namespace, name, user] =
            [access.verb, target.group, target.resource, target.subresource, target.namespace, target.name, &user.name]
                .map(Text::new);
        Some(Self { verb, group, resource, subresource, namespace, name, user })
    }
}

impl Fault {
    pub(super) fn is_for_open_watches(&self) -> bool {
        self.watch.is_some() || self.lag_seconds.is_some()
    }

    pub(super) fn matches(&self, subject: &Subject) -> bool {
        let is = |wanted: &Option<String>, text: &str| wanted.as_ref().is_none_or(|wanted| wanted == text);
        let is_resource = self.resource.as_deref().map(parts).is_none_or(|(plural, group, subresource)| {
            ["*", &subject.resource].contains(&plural)
                && group.is_none_or(|group| subject.group == group)
                && ["*", &subject.subresource].contains(&subresource)
        });
        (self.verbs.is_empty() || self.verbs.iter().any(|verb| *verb == subject.verb))
            && is_resource
            && is(&self.namespace, &subject.namespace)
            && is(&self.name, &subject.name)
            && is(&self.user, &subject.user)
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let is_for_requests = self.status.is_some() || self.delay_seconds.is_some() || self.lose_reply;
        let is_wait = |seconds: f64| seconds > 0.0 && seconds <= LONGEST_WAIT.as_secs_f64();
        let texts = [&self.resource, &self.namespace, &self.name, &self.user].into_iter().flatten();
        if let Some(verb) = self.verbs.iter().find(|verb| !VERBS.contains(&verb.as_str())) {
            return Err(format!("there is no verb {verb:?}; there are {}", VERBS.join(", ")));
        }
        let rules = [
            (
                is_for_requests || self.is_for_open_watches(),
                "a fault needs a status, a delay, a lost reply, or a way to drop, expire or lag watches",
            ),
            (
                usize::from(is_for_requests) + usize::from(self.watch.is_some()) + self.lag_seconds.iter().len() == 1,
                "a fault that drops, expires or lags watches can do nothing else",
            ),
            (
                is_for_requests || self.verbs.iter().all(|verb| verb == "watch"),
                "a fault that drops, expires or lags watches can have no verb but watch",
            ),
            (
                self.resource.as_ref().is_none_or(|resource| !resource.contains([',', ' '])),
                "a fault picks one resource: add a fault for each",
            ),
            (self.verbs.len() <= VERBS.len(), "a verb is named twice"),
            (self.status.is_none_or(|code| (400..600).contains(&code)), "a status must be from 400 to 599"),
            (self.probability.is_none_or(|it| it > 0.0 && it <= 1.0), "a probability must be above 0, and at most 1"),
            (self.seed == 0 || self.probability.is_some(), "a seed needs a probability"),
            (self.times != Some(0), "a fault must strike at least once"),
            (
                self.delay_seconds.into_iter().chain(self.lag_seconds).all(is_wait),
                "a delay or a lag must be above zero, and at most an hour",
            ),
            (
                texts.map(String::len).all(|length| (1..=LONGEST_TEXT).contains(&length)),
                "a resource, namespace, name or user must have from 1 to 1,024 bytes",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule.into()))
    }

    /// Turns a kind, a singular or a short name into the plural, as kubectl does.
    pub(super) fn respell_resource(&mut self, catalog: &Catalog) {
        if let Some((spelled, served)) = self.resource.as_deref().zip(self.kind(catalog)) {
            self.resource = Some(spelled.replacen(parts(spelled).0, served.plural(), 1));
        }
    }

    /// The kind may be defined later, or be an aggregated server's, so this is no error.
    pub(crate) fn warning(&self, catalog: &Catalog) -> Option<String> {
        let resource = self.resource.as_ref().filter(|resource| parts(resource).0 != "*")?;
        let has_part =
            |served: &Served| matches!(parts(resource).2, "*") || served.endpoint(parts(resource).2).is_some();
        (!self.kind(catalog).is_some_and(has_part)).then(|| format!("the cluster has no resource {resource:?} now"))
    }

    fn kind<'a>(&self, catalog: &'a Catalog) -> Option<&'a Served> {
        let (name, group, _) = parts(self.resource.as_deref()?);
        let in_group = || catalog.all().filter(|served| group.is_none_or(|group| served.group() == group));
        let is_called = |served: &Served| {
            let names = &served.names;
            [&names.plural, &names.singular]
                .into_iter()
                .chain(&names.short_names)
                .any(|it| it.eq_ignore_ascii_case(name))
        };
        let exact = in_group().find(|served| served.plural() == name);
        exact.or_else(|| in_group().find(|served| is_called(served))).map(|served| &**served)
    }
}

/// A name, a group and a subresource.
fn parts(resource: &str) -> (&str, Option<&str>, &str) {
    let (qualified, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    qualified.split_once('.').map_or((qualified, None, subresource), |(name, group)| (name, Some(group), subresource))
}

#[cfg(test)]
mod tests {
    use coracle_policy::rbac::Resource;

    use super::*;

    fn fault(json: &str) -> Fault {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn every_stated_part_must_match() {
        let target = Resource {
            group: "apps",
            resource: "deployments",
            subresource: "scale",
            namespace: "a",
            name: "b",
            ..Resource::default()
        };
        let access = Access { verb: "patch", target: Target::Resource(target) };
        let subject = Subject::of(&access, &User::authenticated("ann", [])).unwrap();
        for (json, matches) in [
            ("{}", true),
            (r#"{"verbs": ["get", "patch"], "namespace": "a", "name": "b", "user": "ann"}"#, true),
            (r#"{"resource": "deployments.apps/scale"}"#, true),
            (r#"{"resource": "deployments/*"}"#, true),
            (r#"{"resource": "deployments"}"#, false),
            (r#"{"resource": "deployments.other/scale"}"#, false),
            (r#"{"verbs": ["update"]}"#, false),
            (r#"{"namespace": "b"}"#, false),
            (r#"{"name": "a"}"#, false),
            (r#"{"user": "bob"}"#, false),
        ] {
            assert_eq!(fault(json).matches(&subject), matches, "{json}");
        }
    }

    #[test]
    fn a_fault_that_could_not_work_is_refused() {
        for (json, hint) in [
            ("{}", "needs a status"),
            (r#"{"status": 200}"#, "400 to 599"),
            (r#"{"status": 500, "verbs": ["post"]}"#, "no verb \"post\""),
            (r#"{"status": 500, "watch": "drop"}"#, "nothing else"),
            (r#"{"lagSeconds": 1, "verbs": ["get"]}"#, "no verb but watch"),
            (r#"{"delaySeconds": -1}"#, "above zero"),
            (r#"{"loseReply": true, "probability": 2}"#, "at most 1"),
            (r#"{"loseReply": true, "seed": 2}"#, "needs a probability"),
            (r#"{"loseReply": true, "times": 0}"#, "at least once"),
            (r#"{"loseReply": true, "name": ""}"#, "from 1 to"),
        ] {
            assert!(fault(json).check().unwrap_err().contains(hint), "{json}");
        }
    }
}
