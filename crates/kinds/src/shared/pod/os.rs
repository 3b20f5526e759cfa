//! What depends on the operating system that a pod is for.

use coracle_api::At;
use coracle_api::core::v1::{Container, PodSpec, WindowsSecurityContextOptions};
use coracle_object::names::{self, Flaw, ensure};

use crate::Problems;

const MAX_CREDENTIAL_SPEC_BYTES: usize = 64 << 10;

const LINUX_POD_FIELDS: [&str; 11] = [
    "appArmorProfile",
    "fsGroup",
    "fsGroupChangePolicy",
    "runAsGroup",
    "runAsUser",
    "seLinuxChangePolicy",
    "seLinuxOptions",
    "seccompProfile",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "sysctls",
];

const LINUX_CONTAINER_FIELDS: [&str; 10] = [
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "capabilities",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsUser",
    "seLinuxOptions",
    "seccompProfile",
];

pub(super) fn validate_os(spec: PodSpec<'_>, problems: &mut Problems) {
    validate_host_processes(spec, problems);
    let Some(os) = *spec.os() else { return };
    match *os.name() {
        "" => problems.required(os.name(), ""),
        "linux" => forbid_windows_fields(spec, problems),
        "windows" => forbid_linux_fields(spec, problems),
        // Upstream leaves `name` out of this path.
        _ => problems.unsupported(os.name().at(os.place()), &["linux", "windows"]),
    }
}

fn forbid_windows_fields(spec: PodSpec<'_>, problems: &mut Problems) {
    let of_containers =
        spec.all_containers().map(|container| container.security_context().or_blank().windows_options());
    for options in of_containers.chain([spec.security_context().or_blank().windows_options()]) {
        problems.forbid(options, "is not for a Linux pod");
    }
}

fn forbid_linux_fields(spec: PodSpec<'_>, problems: &mut Problems) {
    const DETAIL: &str = "is not for a Windows pod";
    problems.forbid(spec.host_users(), DETAIL);
    problems.forbid(spec.host_pid(), DETAIL);
    problems.forbid(spec.host_ipc(), DETAIL);
    problems.forbid(spec.share_process_namespace(), DETAIL);
    let context = spec.security_context().or_blank();
    // An empty list of sysctls is let through, though one of groups is not.
    let is_set =
        |field: &&str| context.as_map().contains_key(field) && (*field != "sysctls" || !context.sysctls().is_empty());
    for field in LINUX_POD_FIELDS.into_iter().filter(is_set) {
        problems.forbidden(context.place().child(field), DETAIL);
    }
    for context in spec.all_containers().filter_map(|container| *container.security_context()) {
        for field in LINUX_CONTAINER_FIELDS.into_iter().filter(|field| context.as_map().contains_key(field)) {
            problems.forbidden(context.place().child(field), DETAIL);
        }
    }
}

/// Either every container is a process on a Windows host, or none is.
fn validate_host_processes(spec: PodSpec<'_>, problems: &mut Problems) {
    fn own_choice(container: Container<'_>) -> At<'_, Option<bool>> {
        container.security_context().or_blank().windows_options().or_blank().host_process()
    }
    let of_pod = *spec.security_context().or_blank().windows_options().or_blank().host_process();
    let (mut any, mut all) = (false, true);
    for own in spec.all_containers().map(own_choice) {
        problems.optional(own).must(|own| of_pod.is_none_or(|of_pod| own == of_pod), "must be the same as the pod's");
        let is_host_process = own.or(of_pod) == Some(true);
        (any, all) = (any || is_host_process, all && is_host_process);
    }
    if any && !all {
        problems.invalid(spec.place(), "if one container is a hostProcess, then all must be");
    }
    if any && !*spec.host_network() {
        problems.invalid(spec.host_network(), "must be true in a pod of hostProcess containers");
    }
}

pub(super) fn validate_windows_options(
    options: At<'_, Option<WindowsSecurityContextOptions<'_>>>,
    problems: &mut Problems,
) {
    let Some(options) = *options else { return };
    problems.optional(options.gmsa_credential_spec_name()).check(names::dns_subdomain);
    let fits = |spec: &str| (1..=MAX_CREDENTIAL_SPEC_BYTES).contains(&spec.len());
    problems.optional(options.gmsa_credential_spec()).must(fits, "must not be empty, or larger than 64 KiB");
    problems.optional(options.run_as_user_name()).check(account_name);
}

/// `user` or `DOMAIN\user`.
fn account_name(name: &str) -> Result<(), Flaw> {
    ensure(!name.contains(|c: char| c.is_ascii_control()), "may not contain control characters")?;
    let user = match name.split_once('\\') {
        Some((domain, user)) => account_domain(domain).map(|()| user)?,
        None => name,
    };
    ensure(user.len() <= 104, "the user may have at most 104 characters")?;
    ensure(user.contains(|c| c != '.' && c != ' '), "the user must be more than periods and spaces")?;
    ensure(!user.contains(|c| r#""/\:;|=,+*?<>@[]"#.contains(c)), r#"the user may contain none of "/\:;|=,+*?<>@[]"#)
}

fn account_domain(domain: &str) -> Result<(), Flaw> {
    let is_netbios = (1..=15).contains(&domain.chars().count())
        && !domain.starts_with('.')
        && !domain.contains(|c| r#"/:*?"<>|"#.contains(c));
    let is_label = |label: &str| label.len() <= 63 && names::is_word(label, u8::is_ascii_alphanumeric, b"-");
    ensure(
        is_netbios || domain.len() < 256 && domain.split('.').all(is_label),
        "the domain must be a NetBIOS or DNS name",
    )
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges, judges_specs, with_spec};

    #[test]
    fn a_pod_has_only_the_fields_of_its_system() {
        judges_specs(&[
            ("os: {name: windows}, securityContext: {sysctls: [], runAsNonRoot: true}", &[]),
            ("os: {}", &["Required _.os.name"]),
            ("os: {name: a}", &["NotSupported _.os"]),
            (
                "os: {name: linux}, securityContext: {windowsOptions: {}}",
                &["Forbidden _.securityContext.windowsOptions"],
            ),
            (
                "os: {name: windows}, hostUsers: true, securityContext: {fsGroup: 0}",
                &["Forbidden _.hostUsers", "Forbidden _.securityContext.fsGroup"],
            ),
            (
                "os: {name: windows}, containers: [{name: a, image: b, securityContext: {privileged: false}}]",
                &["Forbidden _.containers[0].securityContext.privileged"],
            ),
            (
                "initContainers: [{name: b, image: b, securityContext: {windowsOptions: {hostProcess: true}}}]",
                &["Invalid _", "Invalid _.hostNetwork"],
            ),
        ]);
    }

    #[test]
    fn an_account_is_a_user_in_a_domain() {
        let pod = |name: &str| with_spec(&format!("securityContext: {{windowsOptions: {{runAsUserName: '{name}'}}}}"));
        judges(
            "spec.securityContext.windowsOptions.runAsUserName",
            pod,
            &[
                ("a b", &[]),
                ("NT AUTHORITY\\a", &[]),
                ("a.long-domain-name.example\\b", &[]),
                ("", &["Invalid _"]),
                ("a\\b\\c", &["Invalid _"]),
                (".\\a", &["Invalid _"]),
                ("a\\. .", &["Invalid _"]),
                ("a@b", &["Invalid _"]),
            ],
        );
    }
}
