//! Probes and lifecycle hooks, which share most of their actions.

use coracle_api::core::v1::{Container, HTTPGetAction, LifecycleHandler, PodSpec, Probe};

use crate::Problems;
use crate::choice::Choice;
use crate::shared::network::{port_number, port_number_or_name};

pub(super) fn validate_probes_and_hooks(container: Container<'_>, spec: PodSpec<'_>, problems: &mut Problems) {
    for probe in [*container.liveness_probe(), *container.startup_probe()].into_iter().flatten() {
        validate_probe(probe, problems);
        problems.always(probe.success_threshold()).must(|count| count == 1, "must be 1");
    }
    if let Some(probe) = *container.readiness_probe() {
        validate_probe(probe, problems);
        if probe.termination_grace_period_seconds().is_some() {
            problems.invalid(probe.termination_grace_period_seconds(), "is not for a readiness probe");
        }
    }
    let Some(lifecycle) = *container.lifecycle() else { return };
    let grace_period = spec.termination_grace_period_seconds().unwrap_or_default();
    for hook in [*lifecycle.post_start(), *lifecycle.pre_stop()].into_iter().flatten() {
        let choice = shared_actions(hook, problems).or(hook.sleep(), |sleep, problems| {
            // Upstream leaves `seconds` out of this path.
            problems.always(sleep.seconds().at(sleep.place())).must(
                |seconds| (0..=grace_period).contains(&seconds),
                format_args!("must be between 0 and terminationGracePeriodSeconds ({grace_period})"),
            );
        });
        choice.require(hook);
    }
}

fn validate_probe(probe: Probe<'_>, problems: &mut Problems) {
    shared_actions(probe.cast(), problems)
        .or(probe.grpc(), |call, problems| _ = problems.always(call.port()).check(port_number))
        .require(probe);
    let times = [probe.initial_delay_seconds(), probe.timeout_seconds(), probe.period_seconds()];
    for number in times.into_iter().chain([probe.success_threshold(), probe.failure_threshold()]) {
        problems.always(number).non_negative();
    }
    problems.optional(probe.termination_grace_period_seconds()).positive();
}

fn shared_actions<'p>(handler: LifecycleHandler<'_>, problems: &'p mut Problems) -> Choice<'p> {
    Choice::of("handler type", problems)
        .or(handler.exec(), |exec, problems| _ = problems.require(exec.command()))
        .or(handler.http_get(), validate_request)
        .or(handler.tcp_socket(), |socket, problems| _ = problems.always(socket.port()).check(port_number_or_name))
}

fn validate_request(request: HTTPGetAction<'_>, problems: &mut Problems) {
    problems.always(request.port()).check(port_number_or_name);
    problems.always(request.scheme()).one_of(&["HTTP", "HTTPS"]);
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    for header in request.http_headers().iter() {
        // Upstream reports a header at the list.
        let name = header.name().at(request.http_headers().place());
        problems.always(name).must(is_name, "a valid HTTP header has only letters, digits and '-'");
    }
}

#[cfg(test)]
mod tests {
    use crate::shared::pod::testing::{judges, with_container};

    #[test]
    fn a_probe_has_one_action() {
        let pod = |probe: &str| with_container(&format!("livenessProbe: {{{probe}}}"));
        judges(
            "spec.containers[0].livenessProbe",
            pod,
            &[
                ("httpGet: {port: web, httpHeaders: [{name: X-1}]}", &[]),
                ("", &["Required _"]),
                ("exec: {}, grpc: {}", &["Required _.exec.command", "Forbidden _.grpc"]),
                (
                    "httpGet: {scheme: a, httpHeaders: [{}]}",
                    &["Invalid _.httpGet.port", "NotSupported _.httpGet.scheme", "Invalid _.httpGet.httpHeaders"],
                ),
                ("grpc: {}, successThreshold: 2", &["Invalid _.grpc.port", "Invalid _.successThreshold"]),
                (
                    "tcpSocket: {port: 1}, periodSeconds: -1, terminationGracePeriodSeconds: 0",
                    &["Invalid _.periodSeconds", "Invalid _.terminationGracePeriodSeconds"],
                ),
            ],
        );
    }

    #[test]
    fn hooks_and_readiness_fit_the_grace_period() {
        judges(
            "spec.containers[0]",
            with_container,
            &[
                ("lifecycle: {postStart: {sleep: {seconds: 0}}, preStop: {sleep: {seconds: 30}}}", &[]),
                (
                    "lifecycle: {postStart: {}, preStop: {sleep: {seconds: 31}}}",
                    &["Required _.lifecycle.postStart", "Invalid _.lifecycle.preStop.sleep"],
                ),
                (
                    "readinessProbe: {grpc: {port: 1}, successThreshold: 2, terminationGracePeriodSeconds: 1}",
                    &["Invalid _.readinessProbe.terminationGracePeriodSeconds"],
                ),
            ],
        );
    }
}
