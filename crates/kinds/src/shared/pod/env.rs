//! Environment variables, and the fields of a pod that they and files can show.

use coracle_api::core::v1::{
    ConfigMapKeySelector, Container, EnvVar, EnvVarSource, ObjectFieldSelector, ResourceFieldSelector,
};
use coracle_object::ToText;
use coracle_object::names::{self, Flaw};
use coracle_policy::resources::is_huge_pages;

use crate::seen::Seen;
use crate::{Problems, Warnings};

const VARIABLE_FIELDS: [&str; 9] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];

pub(super) const FILE_FIELDS: [&str; 5] =
    ["metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"];

/// Upstream knows these, so it calls them unsupported where any other is invalid.
const WITHHELD_FIELDS: [&str; 3] = ["spec.restartPolicy", "spec.schedulerName", "status.phase"];

const RESOURCE_FIELDS: [&str; 6] = [
    "limits.cpu",
    "limits.ephemeral-storage",
    "limits.memory",
    "requests.cpu",
    "requests.ephemeral-storage",
    "requests.memory",
];

const BYTE_DIVISORS: [&str; 13] = ["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];

pub(super) fn validate_environment(container: Container<'_>, problems: &mut Problems) {
    for variable in container.env().iter() {
        problems.require(variable.name()).check(variable_name);
        if let Some(source) = *variable.value_from() {
            validate_source(source, variable, problems);
        }
    }
    for source in container.env_from().iter() {
        problems.optional(source.prefix()).check(variable_name);
        let named = [source.config_map_ref().map(|map| map.name()), source.secret_ref().map(|secret| secret.name())];
        for name in named.into_iter().flatten() {
            problems.require(name).check(|name| names::prefix(name, names::dns_subdomain));
        }
        if named.iter().flatten().count() != 1 {
            // Upstream leaves the index out of this path.
            problems
                .invalid(source.at(container.env_from().place()), "needs exactly one of configMapRef and secretRef");
        }
    }
}

fn variable_name(name: &str) -> Result<(), Flaw> {
    let is_plain = name.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'=');
    names::ensure(is_plain, "a valid environment variable name has only printable ASCII characters, and no '='")
}

fn validate_source(source: EnvVarSource<'_>, variable: EnvVar<'_>, problems: &mut Problems) {
    let checked = [
        source.field_ref().map(|field| validate_field_selector(field, &VARIABLE_FIELDS, problems)),
        source.resource_field_ref().map(|resource| {
            validate_resource_name(resource, problems);
            validate_divisor(resource, problems);
        }),
        source.config_map_key_ref().map(|key| validate_key_selector(key, problems)),
        source.secret_key_ref().map(|key| validate_key_selector(key.cast(), problems)),
    ];
    if checked.iter().flatten().count() != 1 {
        problems.invalid(source, "needs exactly one of fieldRef, resourceFieldRef, configMapKeyRef and secretKeyRef");
    } else if !variable.value().is_empty() {
        problems.invalid(source, "a variable has `value` or `valueFrom`, and not both");
    }
}

fn validate_key_selector(selector: ConfigMapKeySelector<'_>, problems: &mut Problems) {
    problems.always(selector.name()).check(names::dns_subdomain);
    problems.require(selector.key()).check(names::data_key);
}

pub(super) fn validate_field_selector(selector: ObjectFieldSelector<'_>, allowed: &[&str], problems: &mut Problems) {
    let Some(path) = problems.require(selector.field_path()).get() else { return };
    if selector.api_version() != "v1" {
        return problems.invalid(path, "a field is known only in the apiVersion v1");
    }
    let mut validate_key = |key: &str| _ = problems.always(selector.place().holding(key)).check(names::qualified_name);
    match path.strip_suffix("']").and_then(|path| path.split_once("['")) {
        Some(("metadata.labels", key)) => validate_key(key),
        Some(("metadata.annotations", key)) => validate_key(&key.to_lowercase()),
        _ => {
            let field = if path == "spec.host" { "spec.nodeName" } else { *path };
            if ![&VARIABLE_FIELDS[..], &FILE_FIELDS, &WITHHELD_FIELDS].iter().any(|known| known.contains(&field)) {
                problems.invalid(path, "not a field that a pod can be shown");
            } else if !allowed.contains(&field) {
                problems.unsupported(path, allowed);
            }
        }
    }
}

/// `cpu`, for `limits.cpu`.
fn resource_of(selector: ResourceFieldSelector<'_>) -> Option<&str> {
    let field = *selector.resource();
    let resource = field.strip_prefix("limits.").or_else(|| field.strip_prefix("requests."))?;
    (RESOURCE_FIELDS.contains(&field) || is_huge_pages(resource)).then_some(resource)
}

pub(super) fn validate_resource_name(selector: ResourceFieldSelector<'_>, problems: &mut Problems) {
    if problems.require(selector.resource()).get().is_some() && resource_of(selector).is_none() {
        problems.unsupported(selector.resource(), &RESOURCE_FIELDS);
    }
}

pub(super) fn validate_divisor(selector: ResourceFieldSelector<'_>, problems: &mut Problems) {
    let Some(resource) = resource_of(selector).filter(|_| !selector.divisor().is_zero()) else { return };
    let divisors = if resource == "cpu" { &["1m", "1"][..] } else { &BYTE_DIVISORS };
    if !divisors.contains(&selector.divisor().to_smolstr().as_str()) {
        problems.invalid(selector.divisor(), format_args!("{resource} is divided by one of {}", divisors.join(", ")));
    }
}

pub(super) fn warn_hidden_variables(container: Container<'_>, warnings: &mut Warnings) {
    let mut defined = Seen::new();
    for variable in container.env().iter().filter(|variable| !defined.insert(*variable.name())) {
        // `PATH=$(PATH):/opt` builds on the earlier one on purpose.
        let reference = format!("$({})", variable.name());
        if !variable.value().contains(&reference) || *variable.value() == reference {
            warnings.about(variable, format_args!("hides previous definition of {:?}", variable.name()));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges, judges_containers, warned_paths, with_container};

    #[test]
    fn names_are_printable() {
        judges_containers(&[
            ("env: [{name: '1 a'}], envFrom: [{prefix: '1', secretRef: {name: a-}}]", &[]),
            ("env: [{}, {name: a=}]", &["Required _.env[0].name", "Invalid _.env[1].name"]),
            (
                "env: [{name: a, value: b, valueFrom: {secretKeyRef: {name: a, key: b}}}]",
                &["Invalid _.env[0].valueFrom"],
            ),
            (
                "envFrom: [{configMapRef: {name: A}, secretRef: {}}]",
                &[
                    "Invalid _.envFrom",
                    "Invalid _.envFrom[0].configMapRef.name",
                    "Required _.envFrom[0].secretRef.name",
                ],
            ),
        ]);
    }

    #[test]
    fn a_value_comes_from_one_known_source() {
        let pod = |source: &str| with_container(&format!("env: [{{name: a, valueFrom: {{{source}}}}}]"));
        judges(
            "spec.containers[0].env[0].valueFrom",
            pod,
            &[
                ("fieldRef: {fieldPath: spec.host}", &[]),
                ("fieldRef: {fieldPath: \"metadata.annotations['A.b/c']\"}", &[]),
                ("resourceFieldRef: {resource: limits.hugepages-2Mi, divisor: 1024Ki}", &[]),
                ("", &["Invalid _"]),
                ("fieldRef: {fieldPath: \"metadata.labels['A.b/c']\"}", &["Invalid _.fieldRef"]),
                ("fieldRef: {fieldPath: metadata.labels}", &["NotSupported _.fieldRef.fieldPath"]),
                ("fieldRef: {fieldPath: spec.priority}", &["Invalid _.fieldRef.fieldPath"]),
                ("fieldRef: {fieldPath: metadata.name, apiVersion: v2}", &["Invalid _.fieldRef.fieldPath"]),
                ("resourceFieldRef: {resource: cpu}", &["NotSupported _.resourceFieldRef.resource"]),
                ("resourceFieldRef: {resource: limits.cpu, divisor: 1k}", &["Invalid _.resourceFieldRef.divisor"]),
                ("configMapKeyRef: {key: a/b}", &["Invalid _.configMapKeyRef.name", "Invalid _.configMapKeyRef.key"]),
            ],
        );
    }

    #[test]
    fn a_variable_may_build_on_its_namesake() {
        let cases: &[(&str, &[&str])] = &[
            ("value: '$(A):b'", &[]),
            ("value: '$(A)'", &["spec.containers[0].env[1]"]),
            ("value: b", &["spec.containers[0].env[1]"]),
        ];
        for (fields, paths) in cases {
            assert_eq!(
                warned_paths(&with_container(&format!("env: [{{name: A}}, {{name: A, {fields}}}]"))),
                *paths,
                "for {fields}"
            );
        }
    }
}
