//! Security contexts, and which of the host's namespaces a pod shares.

use std::ops::RangeInclusive;

use coracle_api::core::v1::{Container, PodSpec};
use coracle_object::names::{self, Flaw};

use super::{os, profiles, uses_host_users};
use crate::Problems;
use crate::seen::Seen;

/// User and group IDs.
pub(crate) const IDS: RangeInclusive<i64> = 0..=i32::MAX as i64;

const IPC_KERNEL_SETTINGS: [&str; 10] =
    ["msg", "msgmax", "msgmnb", "msgmni", "sem", "shm", "shm_rmid_forced", "shmall", "shmmax", "shmmni"];

pub(super) fn validate_pod_security(spec: PodSpec<'_>, old: Option<PodSpec<'_>>, problems: &mut Problems) {
    let context = spec.security_context().or_blank();
    for id in [context.run_as_user(), context.run_as_group(), context.fs_group()] {
        problems.optional(id).within(IDS);
    }
    for id in context.supplemental_groups().iter() {
        problems.always(id).within(IDS);
    }
    problems.optional(context.fs_group_change_policy()).one_of(&["Always", "OnRootMismatch"]);
    problems.optional(context.supplemental_groups_policy()).one_of(&["Merge", "Strict"]);
    // `MountOption` is behind a gate, which upstream opens for any spec that already had a policy.
    let had_policy = old.is_some_and(|old| old.security_context().or_blank().se_linux_change_policy().is_some());
    let policies = if had_policy { &["MountOption", "Recursive"][..] } else { &["Recursive"] };
    problems.optional(context.se_linux_change_policy()).one_of(policies);
    profiles::validate_seccomp(context.seccomp_profile(), problems);
    profiles::validate_apparmor(context.app_armor_profile(), problems);
    os::validate_windows_options(context.windows_options(), problems);
    validate_sysctls(spec, problems);
    validate_namespaces(spec, problems);
}

pub(super) fn validate_container_security(container: Container<'_>, spec: PodSpec<'_>, problems: &mut Problems) {
    let Some(context) = *container.security_context() else { return };
    problems.optional(context.run_as_user()).within(IDS);
    problems.optional(context.run_as_group()).within(IDS);
    let is_safe = |mount| mount != "Unmasked" || !uses_host_users(spec);
    problems.optional(context.proc_mount()).one_of(&["Default", "Unmasked"]).must(is_safe, "needs `hostUsers: false`");
    if context.allow_privilege_escalation() == Some(false) {
        if context.privileged() == Some(true) {
            problems.invalid(context, "a privileged container cannot have `allowPrivilegeEscalation: false`");
        }
        if context.capabilities().or_blank().add().contains("CAP_SYS_ADMIN") {
            problems.invalid(context, "a container with CAP_SYS_ADMIN cannot have `allowPrivilegeEscalation: false`");
        }
    }
    profiles::validate_seccomp(context.seccomp_profile(), problems);
    profiles::validate_apparmor(context.app_armor_profile(), problems);
    os::validate_windows_options(context.windows_options(), problems);
}

fn validate_namespaces(spec: PodSpec<'_>, problems: &mut Problems) {
    // Several of upstream's paths here follow its internal types.
    if *spec.host_pid() && spec.share_process_namespace() == Some(true) {
        let place = spec.security_context().place().child("shareProcessNamespace");
        problems.invalid(place.holding(true), "may not be set together with hostPID");
    }
    if !uses_host_users(spec) {
        const DETAIL: &str = "when `hostUsers` is false";
        problems.forbid(spec.host_network(), DETAIL);
        problems.forbid(spec.host_pid().at(spec.place().child("HostPID")), DETAIL);
        problems.forbid(spec.host_ipc().at(spec.place().child("HostIPC")), DETAIL);
        spec.all_containers().for_each(|container| problems.forbid(container.volume_devices(), DETAIL));
    }
}

fn validate_sysctls(spec: PodSpec<'_>, problems: &mut Problems) {
    let mut seen = Seen::new();
    for name in spec.security_context().or_blank().sysctls().iter().map(|sysctl| sysctl.name()) {
        problems.require(name).check(sysctl_name);
        if !seen.insert(*name) && sysctl_name(&name).is_ok() {
            problems.duplicate(name);
        }
        // The first separator, a dot or a slash, is the one that the whole name uses.
        let separator = name.chars().find(|c| matches!(c, '.' | '/')).unwrap_or('.');
        let mut parts = name.splitn(3, separator);
        let (is_shared, flag) = match (parts.next(), parts.next(), parts.next()) {
            (Some("net"), Some(_), _) => (*spec.host_network(), "hostNetwork"),
            (Some("fs"), Some("mqueue"), Some(_)) => (*spec.host_ipc(), "hostIPC"),
            (Some("kernel"), Some(setting), None) if IPC_KERNEL_SETTINGS.contains(&setting) => {
                (*spec.host_ipc(), "hostIPC")
            }
            _ => continue,
        };
        if is_shared {
            problems.invalid(name, format_args!("may not be specified when '{flag}' is true"));
        }
    }
}

fn sysctl_name(name: &str) -> Result<(), Flaw> {
    names::at_most(name, 253)?;
    let is_part = |part| names::is_word(part, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-_");
    names::ensure(name.split(['.', '/']).all(is_part), "must be words of a-z, 0-9, '-' and '_', joined by '.' or '/'")
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges, judges_specs, with_container, with_spec};

    #[test]
    fn a_container_cannot_both_have_and_lack_privilege() {
        let pod = |context: &str| with_container(&format!("securityContext: {{{context}}}"));
        judges(
            "spec.containers[0].securityContext",
            pod,
            &[
                ("privileged: true, runAsUser: 0", &[]),
                ("privileged: true, allowPrivilegeEscalation: false", &["Invalid _"]),
                ("capabilities: {add: [CAP_SYS_ADMIN]}, allowPrivilegeEscalation: false", &["Invalid _"]),
                ("runAsGroup: 2147483648, procMount: Unmasked", &["Invalid _.runAsGroup", "Invalid _.procMount"]),
            ],
        );
    }

    #[test]
    fn the_hosts_namespaces_cannot_be_both_shared_and_changed() {
        judges_specs(&[
            ("hostNetwork: true, securityContext: {sysctls: [{name: kernel.sem}, {name: net}]}", &[]),
            (
                "hostNetwork: true, securityContext: {sysctls: [{name: net/ipv4/a.b}]}",
                &["Invalid _.securityContext.sysctls[0].name"],
            ),
            (
                "hostIPC: true, securityContext: {sysctls: [{name: kernel/sem}]}",
                &["Invalid _.securityContext.sysctls[0].name"],
            ),
            (
                "securityContext: {sysctls: [{name: a}, {name: a}, {name: A}]}",
                &["Duplicate _.securityContext.sysctls[1].name", "Invalid _.securityContext.sysctls[2].name"],
            ),
            ("hostPID: true, shareProcessNamespace: true", &["Invalid _.securityContext.shareProcessNamespace"]),
            ("hostUsers: false, hostNetwork: true, hostPID: true", &["Forbidden _.hostNetwork", "Forbidden _.HostPID"]),
        ]);
    }

    #[test]
    fn ids_and_policies_are_known_ones() {
        let pod = |context: &str| with_spec(&format!("securityContext: {{{context}}}"));
        judges(
            "spec.securityContext",
            pod,
            &[
                ("fsGroup: -1, supplementalGroups: [0, -1]", &["Invalid _.fsGroup", "Invalid _.supplementalGroups[1]"]),
                (
                    "fsGroupChangePolicy: a, seLinuxChangePolicy: MountOption",
                    &["NotSupported _.fsGroupChangePolicy", "NotSupported _.seLinuxChangePolicy"],
                ),
            ],
        );
    }
}
