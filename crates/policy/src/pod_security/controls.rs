//! Each thing that a level forbids, and since which release.

use std::fmt;

use coracle_api::core::v1::{Container, LifecycleHandler, PodSpec, PodTemplateSpec, SecurityContext, Volume};

use super::Level::{self, Baseline, Restricted};

/// A control that a pod fails. It prints as `privileged (container "a" may not be privileged)`.
#[derive(Debug)]
pub struct Violation {
    /// Upstream's short name for it.
    pub control: &'static str,
    rule: &'static str,
    offenders: Vec<String>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // This may go into a header, so it stays short.
        let (named, rest) = self.offenders.split_at(self.offenders.len().min(5));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        write!(f, "{} ({}{more} {})", self.control, named.join(", "), self.rule)
    }
}

struct Control {
    name: &'static str,
    level: Level,
    since: i64,
    /// The release from which the restricted level has a stricter control in its place.
    outdone_since: Option<i64>,
    /// From 1.25, pods for Windows are excused.
    is_for_linux: bool,
    rule: &'static str,
    offenders: fn(Subject<'_>) -> Vec<String>,
}

impl Control {
    const fn new(
        level: Level,
        name: &'static str,
        rule: &'static str,
        offenders: fn(Subject<'_>) -> Vec<String>,
    ) -> Self {
        Self { name, level, since: 0, outdone_since: None, is_for_linux: false, rule, offenders }
    }

    const fn since(self, release: i64) -> Self {
        Self { since: release, ..self }
    }

    const fn outdone_since(self, release: i64) -> Self {
        Self { outdone_since: Some(release), ..self }
    }

    const fn for_linux(self) -> Self {
        Self { is_for_linux: true, ..self }
    }

    fn applies(&self, level: Level, pod: Subject<'_>) -> bool {
        let is_outdone = level == Restricted && self.outdone_since.is_some_and(|release| pod.release >= release);
        let is_excused = self.is_for_linux && pod.release >= 25 && pod.spec().is_for_windows();
        self.level <= level && self.since <= pod.release && !is_outdone && !is_excused
    }
}

/// In the order that upstream reports them.
const CONTROLS: &[Control] = &[
    Control::new(Baseline, "forbidden AppArmor profile", "may only use RuntimeDefault or Localhost", app_armor),
    Control::new(
        Baseline,
        "non-default capabilities",
        "may add only capabilities that runtimes give by default",
        |pod| pod.containers(|container| !adds_only(context(container), &DEFAULT_CAPABILITIES)),
    )
    .outdone_since(22),
    Control::new(Baseline, "host namespaces", "may not be true", |pod| {
        let spec = pod.spec();
        let shared = [("hostNetwork", spec.host_network()), ("hostPID", spec.host_pid()), ("hostIPC", spec.host_ipc())];
        shared.into_iter().filter(|(_, is_shared)| **is_shared).map(|(field, _)| field.to_owned()).collect()
    }),
    Control::new(Baseline, "hostPath volumes", "may not be a hostPath", |pod| {
        pod.volumes(|volume| volume.host_path().is_some())
    })
    .outdone_since(0),
    Control::new(Baseline, "hostPort", "may not have a hostPort", |pod| {
        pod.containers(|container| container.ports().iter().any(|port| port.host_port() != 0))
    }),
    Control::new(Baseline, "probe or lifecycle host", "may not name a host to probe or call", |pod| {
        pod.containers(names_a_host)
    })
    .since(34),
    Control::new(Baseline, "privileged", "may not set securityContext.privileged", |pod| {
        pod.containers(|container| context(container).privileged() == Some(true))
    }),
    Control::new(Baseline, "procMount", "may only use the Default procMount", |pod| {
        pod.containers(|container| context(container).proc_mount().is_some_and(|mount| mount != "Default"))
    }),
    Control::new(Baseline, "seLinuxOptions", "may set no user or role, and only a type for containers", se_linux),
    Control::new(Baseline, "seccompProfile", "may only use RuntimeDefault or Localhost", seccomp).outdone_since(19),
    Control::new(Baseline, "forbidden sysctls", "may not be set", sysctls),
    Control::new(Baseline, "hostProcess", "may not set windowsOptions.hostProcess", |pod| {
        pod.contexts(|context| context.windows_options().or_blank().host_process() == Some(true))
    }),
    Control::new(
        Restricted,
        "allowPrivilegeEscalation != false",
        "must set allowPrivilegeEscalation to false",
        |pod| pod.containers(|container| context(container).allow_privilege_escalation() != Some(false)),
    )
    .since(8)
    .for_linux(),
    Control::new(Restricted, "unrestricted capabilities", "must drop ALL, and may add only NET_BIND_SERVICE", |pod| {
        let drops_all = |context: SecurityContext<'_>| context.capabilities().or_blank().drop().contains("ALL");
        pod.containers(|container| {
            !drops_all(context(container)) || !adds_only(context(container), &["NET_BIND_SERVICE"])
        })
    })
    .since(22)
    .for_linux(),
    Control::new(
        Restricted,
        "restricted volume types",
        "must be of a type that reaches neither node nor network",
        |pod| pod.volumes(|volume| !CONTAINED_VOLUMES.iter().any(|source| volume.as_map().contains_key(source))),
    ),
    Control::new(Restricted, "runAsNonRoot != true", "must have runAsNonRoot set to true", |pod| {
        pod.lacking(|context| *context.run_as_non_root())
    }),
    Control::new(Restricted, "runAsUser=0", "may not run as user 0", |pod| {
        pod.contexts(|context| context.run_as_user() == Some(0))
    })
    .since(23),
    Control::new(
        Restricted,
        "seccompProfile",
        "must have a seccompProfile of type RuntimeDefault or Localhost",
        |pod| pod.lacking(|context| context.seccomp_profile().map(|profile| confines(&profile.type_()))),
    )
    .since(19)
    .for_linux(),
];

const DEFAULT_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

const CONTAINED_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// Each with the release from which it counts as safe.
const SAFE_SYSCTLS: [(&str, i64); 12] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.tcp_wmem", 32),
];

const SAFE_SE_LINUX_TYPES: [(&str, i64); 5] =
    [("", 0), ("container_t", 0), ("container_init_t", 0), ("container_kvm_t", 0), ("container_engine_t", 31)];

pub(super) fn violations(pod: PodTemplateSpec<'_>, level: Level, release: i64) -> Vec<Violation> {
    let pod = Subject { pod, release };
    let judge = |control: &Control| Violation {
        control: control.name,
        rule: control.rule,
        offenders: (control.offenders)(pod),
    };
    let applying = CONTROLS.iter().filter(|control| control.applies(level, pod));
    applying.map(judge).filter(|violation| !violation.offenders.is_empty()).collect()
}

/// A pod under the rules of one release. Its methods name the parts that offend.
#[derive(Clone, Copy)]
struct Subject<'a> {
    pod: PodTemplateSpec<'a>,
    release: i64,
}

impl<'a> Subject<'a> {
    fn spec(self) -> PodSpec<'a> {
        self.pod.spec()
    }

    /// The settings that a pod can make for all its containers.
    fn shared_context(self) -> SecurityContext<'a> {
        self.spec().security_context().or_blank().cast()
    }

    fn is_safe(self, name: &str, table: &[(&str, i64)]) -> bool {
        table.iter().any(|(safe, since)| *safe == name && *since <= self.release)
    }

    fn containers(self, offends: impl Fn(Container<'a>) -> bool) -> Vec<String> {
        let offenders = self.spec().all_containers().filter(|container| offends(*container));
        offenders.map(|container| format!("container {:?}", container.name())).collect()
    }

    fn contexts(self, offends: impl Fn(SecurityContext<'a>) -> bool) -> Vec<String> {
        let pod = offends(self.shared_context()).then(|| "pod".to_owned());
        pod.into_iter().chain(self.containers(|container| offends(context(container)))).collect()
    }

    /// For a setting that must be made well, by each container or for it by the pod, and nowhere badly.
    fn lacking(self, is_good: impl Fn(SecurityContext<'a>) -> Option<bool>) -> Vec<String> {
        match is_good(self.shared_context()) {
            Some(_) => self.contexts(|context| is_good(context) == Some(false)),
            None => self.containers(|container| is_good(context(container)) != Some(true)),
        }
    }

    fn volumes(self, offends: impl Fn(Volume<'a>) -> bool) -> Vec<String> {
        let offenders = self.spec().volumes().iter().filter(|volume| offends(*volume));
        offenders.map(|volume| format!("volume {:?}", volume.name())).collect()
    }

    fn annotations(self, offends: impl Fn(&str, &str) -> bool) -> Vec<String> {
        let offenders = self.pod.metadata().annotations().iter().filter(|(key, value)| offends(key, value));
        offenders.map(|(key, _)| format!("annotation {key:?}")).collect()
    }
}

fn context(container: Container<'_>) -> SecurityContext<'_> {
    container.security_context().or_blank()
}

fn adds_only(context: SecurityContext<'_>, allowed: &[&str]) -> bool {
    context.capabilities().or_blank().add().texts().all(|capability| allowed.contains(&capability))
}

fn confines(profile_type: &str) -> bool {
    matches!(profile_type, "RuntimeDefault" | "Localhost")
}

fn confines_by_annotation(profile: &str) -> bool {
    profile == "runtime/default" || profile.starts_with("localhost/")
}

fn app_armor(pod: Subject<'_>) -> Vec<String> {
    let by_field =
        pod.contexts(|context| context.app_armor_profile().is_some_and(|profile| !confines(&profile.type_())));
    let by_annotation = pod.annotations(|key, profile| {
        key.starts_with("container.apparmor.security.beta.kubernetes.io/")
            && !profile.is_empty()
            && !confines_by_annotation(profile)
    });
    [by_field, by_annotation].concat()
}

/// Before 1.19, a profile was chosen by an annotation.
fn seccomp(pod: Subject<'_>) -> Vec<String> {
    if pod.release >= 19 {
        return pod.contexts(|context| context.seccomp_profile().is_some_and(|profile| !confines(&profile.type_())));
    }
    let is_loose = |profile: &str| profile != "docker/default" && !confines_by_annotation(profile);
    let for_pod =
        pod.annotations(|key, profile| key == "seccomp.security.alpha.kubernetes.io/pod" && is_loose(profile));
    let for_containers = pod.containers(|container| {
        let key = format!("container.seccomp.security.alpha.kubernetes.io/{}", container.name());
        pod.pod.metadata().annotations().text(&key).is_some_and(is_loose)
    });
    [for_pod, for_containers].concat()
}

fn se_linux(pod: Subject<'_>) -> Vec<String> {
    pod.contexts(|context| {
        let options = context.se_linux_options().or_blank();
        !options.user().is_empty() || !options.role().is_empty() || !pod.is_safe(&options.type_(), &SAFE_SE_LINUX_TYPES)
    })
}

fn sysctls(pod: Subject<'_>) -> Vec<String> {
    let names = pod.spec().security_context().or_blank().sysctls().iter().map(|sysctl| *sysctl.name());
    names.filter(|name| !pod.is_safe(name, &SAFE_SYSCTLS)).map(|name| format!("sysctl {name:?}")).collect()
}

fn names_a_host(container: Container<'_>) -> bool {
    let lifecycle = container.lifecycle().or_blank();
    let probes = [container.liveness_probe(), container.readiness_probe(), container.startup_probe()];
    let hooks = [lifecycle.post_start(), lifecycle.pre_stop()].map(|hook| hook.or_blank());
    probes.map(|probe| probe.or_blank().cast()).into_iter().chain(hooks).any(|handler: LifecycleHandler<'_>| {
        !handler.http_get().or_blank().host().is_empty() || !handler.tcp_socket().or_blank().host().is_empty()
    })
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PodTemplateSpecDraft;

    use super::*;

    fn failed(level: Level, release: i64, pod: &str) -> String {
        let pod = PodTemplateSpecDraft::from_yaml(pod).unwrap();
        Vec::from_iter(violations(pod.view(), level, release).iter().map(|violation| violation.control)).join(", ")
    }

    fn container(fields: &str) -> String {
        format!("spec: {{ephemeralContainers: [{{name: c, {fields}}}]}}")
    }

    fn secured(fields: &str) -> String {
        container(&format!("securityContext: {{{fields}}}"))
    }

    #[test]
    fn the_baseline_forbids_what_reaches_the_node() {
        let app_armor = "metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/c: unconfined}}";
        for (pod, want) in [
            (secured("capabilities: {add: [CHOWN]}, procMount: Default, privileged: false").as_str(), ""),
            (app_armor, "forbidden AppArmor profile"),
            (&secured("appArmorProfile: {type: Unconfined}"), "forbidden AppArmor profile"),
            (&secured("capabilities: {add: [NET_RAW]}"), "non-default capabilities"),
            ("spec: {hostPID: true, volumes: [{hostPath: {}}]}", "host namespaces, hostPath volumes"),
            (&container("ports: [{hostPort: 1}]"), "hostPort"),
            (&container("lifecycle: {preStop: {httpGet: {host: h}}}"), "probe or lifecycle host"),
            (&secured("privileged: true, procMount: Unmasked"), "privileged, procMount"),
            ("spec: {securityContext: {seLinuxOptions: {role: r}}}", "seLinuxOptions"),
            ("spec: {securityContext: {seccompProfile: {type: Unconfined}}}", "seccompProfile"),
            (&secured("windowsOptions: {hostProcess: true}"), "hostProcess"),
        ] {
            assert_eq!(failed(Baseline, i64::MAX, pod), want, "for {pod}");
            assert_eq!(failed(Level::Privileged, i64::MAX, pod), "");
        }
    }

    #[test]
    fn a_pinned_release_keeps_its_rules() {
        let seccomp = "metadata: {annotations: {seccomp.security.alpha.kubernetes.io/pod: unconfined}}";
        for (pod, refusing, allowing) in [
            ("spec: {securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}}", 31, 32),
            (&secured("seLinuxOptions: {type: container_engine_t}"), 30, 31),
            (&container("startupProbe: {tcpSocket: {host: h}}"), 34, 33),
            (seccomp, 18, 19),
        ] {
            assert_eq!(
                [refusing, allowing].map(|release| failed(Baseline, release, pod).is_empty()),
                [false, true],
                "{pod}"
            );
        }
    }

    #[test]
    fn the_restricted_level_wants_each_protection_asked_for() {
        let linux_only =
            "allowPrivilegeEscalation != false, unrestricted capabilities, runAsNonRoot != true, seccompProfile";
        assert_eq!(failed(Restricted, 34, &secured("capabilities: {add: [NET_RAW]}")), linux_only);
        assert_eq!(failed(Restricted, 7, &container("")), "runAsNonRoot != true");
        let windows = "spec: {os: {name: windows}, containers: [{}]}";
        assert_eq!([24, 25].map(|release| failed(Restricted, release, windows)), [linux_only, "runAsNonRoot != true"]);

        let pod = |own, rest| {
            let shared = "securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}";
            let own =
                format!("securityContext: {{allowPrivilegeEscalation: false, capabilities: {{drop: [ALL]}}, {own}}}");
            failed(Restricted, 34, &format!("spec: {{{shared}, containers: [{{{own}}}], {rest}}}"))
        };
        assert_eq!(pod("", "volumes: [{emptyDir: {}}]"), "");
        assert_eq!(pod("", "volumes: [{hostPath: {}}]"), "restricted volume types");
        assert_eq!(pod("runAsNonRoot: false, runAsUser: 0", ""), "runAsNonRoot != true, runAsUser=0");
    }
}
