//! Which writes a webhook, a policy or a binding is for.

use coracle_api::admissionregistration::v1::{MatchResources, NamedRuleWithOperations, ValidatingWebhook};
use coracle_api::{AnyObject, At, Items, meta};
use coracle_object::selector::LabelSelector;
use coracle_object::{Map, Status, Text};

use super::subject::Subject;
use crate::Served;

pub(super) struct Matching {
    /// `None` takes every write.
    rules: Option<Vec<Rule>>,
    exclusions: Vec<Rule>,
    takes_equivalents: bool,
    namespaces: LabelSelector,
    objects: LabelSelector,
}

struct Rule {
    operations: Vec<Text>,
    groups: Vec<Text>,
    versions: Vec<Text>,
    /// Each with its subresource.
    resources: Vec<(Text, Text)>,
    scope: Text,
    /// None at all stands for every name.
    names: Vec<Text>,
}

impl Matching {
    pub(super) fn of_webhook(webhook: ValidatingWebhook<'_>) -> Self {
        let rules = webhook.rules().iter().map(|rule| Rule::of(rule.cast())).collect();
        Self { rules: Some(rules), ..Self::of(webhook.cast()) }
    }

    pub(super) fn of(resources: MatchResources<'_>) -> Self {
        // Validation has parsed these already.
        let selector =
            |selector: At<'_, Option<meta::v1::LabelSelector<'_>>>| selector.or_blank().parse().unwrap_or_default();
        let rules = resources.resource_rules();
        Self {
            rules: (!rules.is_empty()).then(|| rules.iter().map(Rule::of).collect()),
            exclusions: resources.exclude_resource_rules().iter().map(Rule::of).collect(),
            takes_equivalents: resources.match_policy() == Some("Equivalent"),
            namespaces: selector(resources.namespace_selector()),
            objects: selector(resources.object_selector()),
        }
    }

    /// The version in which the write matches, if it does. It fails if the labels of a missing namespace would decide.
    pub(super) fn version<'s>(
        &self,
        subject: &'s Subject<'_>,
        object: Option<&Map>,
    ) -> Result<Option<&'s Served>, Status> {
        let version = match &self.rules {
            Some(rules) => self.version_under(rules, subject),
            None => Some(subject.attempt.request.served),
        };
        let is_match = version.is_some()
            && self.version_under(&self.exclusions, subject).is_none()
            && self.selects_object(subject, object)
            && self.selects_namespace(subject, object)?;
        Ok(version.filter(|_| is_match))
    }

    /// Any rule for the version that was written to wins over all for its equivalents.
    fn version_under<'s>(&self, rules: &[Rule], subject: &'s Subject<'_>) -> Option<&'s Served> {
        let written = subject.attempt.request.served;
        if rules.iter().any(|rule| rule.covers(subject, written)) {
            return Some(written);
        }
        let equivalents = if self.takes_equivalents { &subject.equivalents[..] } else { &[] };
        rules.iter().find_map(|rule| equivalents.iter().find(|other| rule.covers(subject, other))).map(|other| &**other)
    }

    fn selects_object(&self, subject: &Subject<'_>, object: Option<&Map>) -> bool {
        // The options of a connection have no metadata, and so do not even lack a label.
        let can_have_labels = !subject.attempt.request.endpoint.is_connection();
        let mut sides = object.into_iter().chain(subject.attempt.old);
        self.objects.is_empty() || can_have_labels && sides.any(|side| self.objects.matches_map(labels(side)))
    }

    fn selects_namespace(&self, subject: &Subject<'_>, object: Option<&Map>) -> Result<bool, Status> {
        if self.namespaces.is_empty() || subject.namespace().is_empty() && !subject.is_namespace() {
            return Ok(true);
        }
        match object.filter(|_| subject.is_namespace() && subject.attempt.request.subresource().is_empty()) {
            Some(namespace) => Ok(self.namespaces.matches_map(labels(namespace))),
            None => subject.stored_namespace().map(|namespace| self.namespaces.matches(|key| namespace.label(key))),
        }
    }
}

fn labels(object: &Map) -> &Map {
    AnyObject::of(object).metadata().labels().as_map()
}

impl Rule {
    fn of<'a>(rule: NamedRuleWithOperations<'a>) -> Self {
        let owned = |texts: Items<'a, At<'a, &'a str>>| texts.texts().map(Text::new).collect();
        let resources = rule.resources().texts().map(|path| path.split_once('/').unwrap_or((path, "")));
        Self {
            operations: owned(rule.operations()),
            groups: owned(rule.api_groups()),
            versions: owned(rule.api_versions()),
            resources: resources.map(|(resource, part)| (resource.into(), part.into())).collect(),
            scope: rule.scope().unwrap_or("*").into(),
            names: owned(rule.resource_names()),
        }
    }

    fn covers(&self, subject: &Subject<'_>, version: &Served) -> bool {
        let fits = |pattern: &Text, actual: &str| pattern == "*" || pattern == actual;
        let any_fits = |patterns: &[Text], actual: &str| patterns.iter().any(|pattern| fits(pattern, actual));
        let (attempt, subresource) = (subject.attempt, subject.attempt.request.subresource());
        self.resources.iter().any(|(resource, part)| fits(resource, version.plural()) && fits(part, subresource))
            && any_fits(&self.groups, version.group())
            && any_fits(&self.versions, version.version())
            && any_fits(&self.operations, attempt.operation.name())
            && fits(&self.scope, if attempt.request.namespace.is_empty() { "Cluster" } else { "Namespaced" })
            && (self.names.is_empty() || self.names.contains(&subject.name))
    }
}
