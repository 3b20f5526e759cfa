//! What is filled in when a spec leaves it out.

use coracle_api::core::v1::*;
use coracle_object::Text;

use super::image::follows_latest;
use crate::shared::claim::default_claim_spec;
use crate::shared::resources::{round_requirements, round_resources};
use crate::shared::volume_sources::default_sources;

const FILE_MODE: i32 = 0o644;

pub(super) fn default_spec(spec: &mut PodSpecDraft) {
    spec.dns_policy().or("ClusterFirst");
    spec.restart_policy().or("Always");
    spec.scheduler_name().or("default-scheduler");
    spec.security_context().or(PodSecurityContextDraft::new());
    spec.termination_grace_period_seconds().or(30);
    mirror_service_account(spec);
    spec.volumes().iter_mut().for_each(default_volume);
    spec.for_each_container(default_container);
    round_resources(spec.overhead());
    if let Some(resources) = spec.resources().existing() {
        round_requirements(resources);
    }
}

/// `serviceAccount` is an older name for `serviceAccountName`, which wins.
fn mirror_service_account(spec: &mut PodSpecDraft) {
    let (name, alias) = (*spec.view().service_account_name(), *spec.view().service_account());
    if name != alias {
        let account = Text::new(if name.is_empty() { alias } else { name });
        spec.service_account_name().set(&account);
        spec.service_account().set(account);
    }
}

fn default_container(container: &mut ContainerDraft) {
    if !container.image_pull_policy().is_set() {
        let policy = if follows_latest(&container.view().image()) { "Always" } else { "IfNotPresent" };
        container.image_pull_policy().set(policy);
    }
    container.termination_message_path().or("/dev/termination-log");
    container.termination_message_policy().or("File");
    container.ports().iter_mut().for_each(|port| port.protocol().or("TCP"));
    for source in container.env().iter_mut().filter_map(|variable| variable.value_from().existing()) {
        source.field_ref().if_set(default_field_selector);
    }
    round_requirements(container.resources());
    container.liveness_probe().if_set(default_probe);
    container.readiness_probe().if_set(default_probe);
    container.startup_probe().if_set(default_probe);
    if let Some(lifecycle) = container.lifecycle().existing() {
        lifecycle.post_start().if_set(default_hook);
        lifecycle.pre_stop().if_set(default_hook);
    }
}

fn default_probe(probe: &mut ProbeDraft) {
    probe.timeout_seconds().or(1);
    probe.period_seconds().or(10);
    probe.success_threshold().or(1);
    probe.failure_threshold().or(3);
    probe.http_get().if_set(default_request);
    if let Some(grpc) = probe.grpc().existing() {
        grpc.service().or("");
    }
}

fn default_hook(hook: &mut LifecycleHandlerDraft) {
    hook.http_get().if_set(default_request);
}

fn default_request(request: &mut HTTPGetActionDraft) {
    request.path().or("/");
    request.scheme().or("HTTP");
}

fn default_field_selector(selector: &mut ObjectFieldSelectorDraft) {
    selector.api_version().or("v1");
}

fn default_downward_file(file: &mut DownwardAPIVolumeFileDraft) {
    file.field_ref().if_set(default_field_selector);
}

fn default_volume(volume: &mut VolumeDraft) {
    if volume.view().as_map().keys().all(|field| field == "name") {
        volume.empty_dir().edit();
    }
    default_sources(volume);
    if let Some(secret) = volume.secret().existing() {
        secret.default_mode().or(FILE_MODE);
    }
    if let Some(config_map) = volume.config_map().existing() {
        config_map.default_mode().or(FILE_MODE);
    }
    if let Some(downward) = volume.downward_api().existing() {
        downward.default_mode().or(FILE_MODE);
        downward.items().iter_mut().for_each(default_downward_file);
    }
    if let Some(projected) = volume.projected().existing() {
        projected.default_mode().or(FILE_MODE);
        projected.sources().iter_mut().for_each(default_projection);
    }
    if let Some(claim) = volume.ephemeral().existing().and_then(|source| source.volume_claim_template().existing()) {
        default_claim_spec(claim.spec());
    }
}

fn default_projection(projection: &mut VolumeProjectionDraft) {
    if let Some(downward) = projection.downward_api().existing() {
        downward.items().iter_mut().for_each(default_downward_file);
    }
    if let Some(token) = projection.service_account_token().existing() {
        token.expiration_seconds().or(3600);
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{create, with_spec};

    #[test]
    fn defaults_reach_every_level() {
        for (spec, path, want) in [
            ("", "securityContext", "{}"),
            ("terminationGracePeriodSeconds: 0", "terminationGracePeriodSeconds", "0"),
            ("serviceAccount: a", "serviceAccountName", r#""a""#),
            ("serviceAccount: a, serviceAccountName: b", "serviceAccount", r#""b""#),
            ("ephemeralContainers: [{image: a}]", "ephemeralContainers.0.imagePullPolicy", r#""Always""#),
            ("initContainers: [{ports: [{}]}]", "initContainers.0.ports.0.protocol", r#""TCP""#),
            ("containers: [{startupProbe: {grpc: {}}}]", "containers.0.startupProbe.grpc.service", r#""""#),
            (
                "containers: [{lifecycle: {preStop: {httpGet: {}}}}]",
                "containers.0.lifecycle.preStop.httpGet.path",
                r#""/""#,
            ),
            ("containers: [{resources: {limits: {cpu: 1u}}}]", "containers.0.resources.requests.cpu", r#""1m""#),
            ("volumes: [{name: v}]", "volumes.0.emptyDir", "{}"),
            ("volumes: [{secret: {}}]", "volumes.0.secret.defaultMode", "420"),
            (
                "volumes: [{projected: {sources: [{serviceAccountToken: {}}]}}]",
                "volumes.0.projected.sources.0.serviceAccountToken.expirationSeconds",
                "3600",
            ),
        ] {
            assert_eq!(create(&with_spec(spec)).at(&format!("spec.{path}")), want, "for {spec}");
        }
    }
}
