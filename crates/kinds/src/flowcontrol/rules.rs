//! The rules by which a FlowSchema matches requests.

use coracle_api::flowcontrol::v1::{
    NonResourcePolicyRule, PolicyRulesWithSubjects, PolicyRulesWithSubjectsDraft, ResourcePolicyRule, Subject,
};
use coracle_api::{At, Items};
use coracle_object::names::{self, Flaw};

use crate::Problems;

type Words<'a> = Items<'a, At<'a, &'a str>>;

const ANY: &str = "*";
const VERBS: [&str; 9] = ["create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"];

/// Matches every request by a member of one of `groups`.
pub(super) fn everything_by(groups: &[&str]) -> PolicyRulesWithSubjectsDraft {
    PolicyRulesWithSubjectsDraft::build(|rule| {
        for group in groups {
            let subject = rule.subjects().append();
            subject.kind().set("Group");
            subject.group().edit().name().set(*group);
        }
        let resources = rule.resource_rules().append();
        resources.verbs().set([ANY]);
        resources.api_groups().set([ANY]);
        resources.resources().set([ANY]);
        resources.namespaces().set([ANY]);
        resources.cluster_scope().set(true);
        let paths = rule.non_resource_rules().append();
        paths.verbs().set([ANY]);
        paths.non_resource_urls().set([ANY]);
    })
}

pub(super) fn validate_rule(rule: PolicyRulesWithSubjects<'_>, problems: &mut Problems) {
    problems.require(rule.subjects()).each(validate_subject);
    if rule.resource_rules().is_empty() && rule.non_resource_rules().is_empty() {
        problems.required(rule, "must have resourceRules or nonResourceRules");
    }
    problems.optional(rule.resource_rules()).each(validate_resource_rule);
    problems.optional(rule.non_resource_rules()).each(validate_path_rule);
}

fn validate_subject(subject: Subject<'_>, problems: &mut Problems) {
    let kind = subject.kind();
    let name = match *kind {
        "Group" => problems.require(subject.group()).get().map(|group| group.name()),
        "User" => problems.require(subject.user()).get().map(|user| user.name()),
        "ServiceAccount" => problems.require(subject.service_account()).get().map(|account| {
            problems.require(account.namespace()).check(names::dns_label);
            problems
                .optional(account.name())
                .check(|name| if name == ANY { Ok(()) } else { names::dns_subdomain(name) });
            account.name()
        }),
        _ => return problems.unsupported(kind, &["Group", "ServiceAccount", "User"]),
    };
    if let Some(name) = name {
        problems.require(name);
    }
    for (owner, is_set, place) in [
        ("Group", subject.group().is_some(), subject.group().place()),
        ("User", subject.user().is_some(), subject.user().place()),
        ("ServiceAccount", subject.service_account().is_some(), subject.service_account().place()),
    ] {
        if is_set && kind != owner {
            problems.forbidden(place, format_args!("is only for a subject of the kind {owner}"));
        }
    }
}

fn validate_resource_rule(rule: ResourcePolicyRule<'_>, problems: &mut Problems) {
    validate_verbs(rule.verbs(), problems);
    require_words(rule.api_groups(), problems);
    require_words(rule.resources(), problems);
    if !*rule.cluster_scope() || !rule.namespaces().is_empty() {
        for namespace in require_words(rule.namespaces(), problems).into_iter().flat_map(Words::iter) {
            problems.always(namespace).check(names::dns_label);
        }
    }
}

fn validate_path_rule(rule: NonResourcePolicyRule<'_>, problems: &mut Problems) {
    validate_verbs(rule.verbs(), problems);
    for path in require_words(rule.non_resource_urls(), problems).into_iter().flat_map(Words::iter) {
        problems.always(path).check(path_pattern);
    }
}

fn validate_verbs(verbs: Words<'_>, problems: &mut Problems) {
    if require_words(verbs, problems).is_some_and(|verbs| verbs.texts().any(|verb| !VERBS.contains(&verb))) {
        problems.unsupported(verbs, &VERBS);
    }
}

/// A list is `*` alone, or else words for the caller to judge.
fn require_words<'a>(words: Words<'a>, problems: &mut Problems) -> Option<Words<'a>> {
    let has_wildcard = problems.require(words).get()?.contains(ANY);
    if has_wildcard && words.len() > 1 {
        problems.invalid(words, "'*' must stand alone");
    }
    (!has_wildcard).then_some(words)
}

/// `/healthz`, `/healthz/*`
fn path_pattern(path: &str) -> Result<(), Flaw> {
    names::ensure(path.starts_with('/'), "must begin with a slash")?;
    names::ensure(!path.contains(' ') && !path.contains("//"), "may not have a space, or two slashes together")?;
    names::ensure(!path.strip_suffix("/*").unwrap_or(path).contains('*'), "'*' may only be the whole last part")
}

#[cfg(test)]
mod tests {
    use crate::flowcontrol::flow_schema::FlowSchemas;
    use crate::testing::{Trial, merged};

    /// `_` in a problem stands for the first item of `list`.
    #[track_caller]
    fn judges(list: &str, base: &str, cases: &[(&str, &[&str])]) {
        for (fields, problems) in cases {
            let valid =
                "subjects: [{kind: User, user: {name: a}}], nonResourceRules: [{verbs: [get], nonResourceURLs: [/]}]";
            let rule = merged(valid, &format!("{list}: [{}]", merged(base, fields)));
            let schema = format!("spec: {{priorityLevelConfiguration: {{name: a}}, rules: [{rule}]}}");
            let want: Vec<_> =
                problems.iter().map(|one| one.replace('_', &format!("spec.rules[0].{list}[0]"))).collect();
            assert_eq!(Trial::of(FlowSchemas).create(&schema).problems, want, "for {fields}");
        }
    }

    #[test]
    fn a_rule_has_subjects_and_something_for_them_to_do() {
        let empty = "spec: {priorityLevelConfiguration: {name: a}, rules: [{}]}";
        Trial::of(FlowSchemas).judges(&[(empty, &["Required spec.rules[0]", "Required spec.rules[0].subjects"])]);
    }

    #[test]
    fn a_subject_has_the_field_of_its_kind_alone() {
        judges(
            "subjects",
            "kind: ServiceAccount",
            &[
                ("serviceAccount: {name: '*', namespace: a}", &[]),
                (
                    "serviceAccount: {name: A, namespace: '*'}",
                    &["Invalid _.serviceAccount.name", "Invalid _.serviceAccount.namespace"],
                ),
                ("serviceAccount: {}", &["Required _.serviceAccount.name", "Required _.serviceAccount.namespace"]),
                ("user: {}, group: {}", &["Forbidden _.group", "Forbidden _.user", "Required _.serviceAccount"]),
                ("kind: Group, group: {}", &["Required _.group.name"]),
                ("kind: Robot, user: {}", &["NotSupported _.kind"]),
            ],
        );
    }

    #[test]
    fn a_wildcard_stands_alone() {
        judges(
            "resourceRules",
            "verbs: [get], apiGroups: [''], resources: [pods], namespaces: [a]",
            &[
                ("verbs: ['*'], namespaces: [], clusterScope: true", &[]),
                ("verbs: ['*', eat], resources: [a, '*']", &["Invalid _.resources", "Invalid _.verbs"]),
                ("verbs: [get, eat], namespaces: [a, B]", &["Invalid _.namespaces[1]", "NotSupported _.verbs"]),
                ("apiGroups: [], namespaces: []", &["Required _.apiGroups", "Required _.namespaces"]),
            ],
        );
        judges(
            "nonResourceRules",
            "verbs: [get]",
            &[
                ("nonResourceURLs: [/, /*, /a/*]", &[]),
                ("nonResourceURLs: ['*', a]", &["Invalid _.nonResourceURLs"]),
                ("nonResourceURLs: [a, /a*]", &["Invalid _.nonResourceURLs[0]", "Invalid _.nonResourceURLs[1]"]),
                ("nonResourceURLs: [/a//b, /*/*]", &["Invalid _.nonResourceURLs[0]", "Invalid _.nonResourceURLs[1]"]),
            ],
        );
    }
}
