//! Upstream's flags that need no doing here: they only tune it, or they ask for what coracle does anyway.

use clap::{Arg, ArgAction};

const TUNING_ETCD: &str = "advertise-client-urls auto-compaction-mode auto-compaction-retention election-timeout \
    heartbeat-interval initial-advertise-peer-urls initial-cluster listen-peer-urls log-level log-outputs logger name \
    quota-backend-bytes snapshot-count unsafe-no-fsync";

const TUNING_API_SERVER: &str = "advertise-address contention-profiling default-watch-cache-size \
    delete-collection-workers endpoint-reconciler-type etcd-count-metric-poll-period \
    etcd-db-metric-poll-interval etcd-healthcheck-timeout etcd-readycheck-timeout goaway-chance \
    http2-max-streams-per-connection lease-reuse-duration-seconds livez-grace-period log-flush-frequency logging-format \
    max-connection-bytes-per-sec min-request-timeout permit-address-sharing profiling shutdown-delay-duration \
    shutdown-send-retry-after shutdown-watch-termination-grace-period storage-initialization-timeout storage-media-type \
    v vmodule watch-cache watch-cache-sizes";

/// Each with its spellings of the one value that holds here.
const FIXED: [(&str, &[&str]); 10] = [
    ("allow-privileged", &["true"]),
    ("default-not-ready-toleration-seconds", &["300"]),
    ("default-unreachable-toleration-seconds", &["300"]),
    ("enable-garbage-collector", &["true"]),
    ("event-ttl", &["1h", "1h0m0s", "60m"]),
    ("request-timeout", &["1m", "1m0s", "60s"]),
    ("service-account-lookup", &["true"]),
    ("service-node-port-range", &["30000-32767"]),
    ("storage-backend", &["etcd3"]),
    ("tls-min-version", &["VersionTLS12"]),
];

const GATES: &str = include_str!("gates.txt");

pub(super) fn of_etcd() -> impl Iterator<Item = Arg> {
    TUNING_ETCD.split(' ').map(flag)
}

pub(super) fn of_api_server() -> impl Iterator<Item = Arg> {
    let fixed = FIXED.map(|(name, values)| flag(name).value_parser(values.to_vec()));
    let switches = [
        flag("feature-gates").value_delimiter(',').value_parser(gate),
        flag("runtime-config").value_delimiter(',').value_parser(api_version),
    ];
    TUNING_API_SERVER.split(' ').map(flag).chain(fixed).chain(switches)
}

fn flag(name: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::Append).num_args(0..=1).default_missing_value("true").hide(true)
}

fn gate(entry: &str) -> Result<(), String> {
    let Some((name, is_on)) = switch(entry.strip_prefix("kube:").unwrap_or(entry))? else { return Ok(()) };
    let defaults = GATES.lines().chain(["AllAlpha=false"]).filter_map(|line| line.split_once('='));
    match defaults.into_iter().find(|(known, _)| *known == name) {
        Some((_, default)) if (default == "true") == is_on => Ok(()),
        Some((_, default)) => Err(format!("the gate {name} can only be {default}, as it is by default")),
        None => Err(format!("there is no gate {name} that coracle can set")),
    }
}

fn api_version(entry: &str) -> Result<(), String> {
    let Some((name, is_wanted)) = switch(entry)? else { return Ok(()) };
    let kinds = coracle_kinds::built_in();
    let mut served = kinds.iter().flat_map(|kind| {
        let api_version = kind.type_.meta().api_version;
        [api_version.to_owned(), format!("{api_version}/{}", kind.plural())]
    });
    let is_served = name == "api/ga" || served.any(|served| served == name.strip_prefix("api/").unwrap_or(name));
    match (name, is_wanted) {
        ("api/all", _) | ("api/alpha" | "api/beta", true) => Err("just the GA versions are served".into()),
        _ if is_wanted == is_served => Ok(()),
        _ => Err(format!("{name} is {} served", if is_served { "always" } else { "not" })),
    }
}

/// `NAME` or `NAME=BOOL`, with Go's spellings. An empty entry says nothing.
fn switch(entry: &str) -> Result<Option<(&str, bool)>, String> {
    let (name, value) = entry.split_once('=').unwrap_or((entry, "true"));
    let is_on = match value.trim() {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => true,
        "0" | "f" | "F" | "false" | "False" | "FALSE" => false,
        _ => return Err("expected true or false".into()),
    };
    Ok(Some((name.trim(), is_on)).filter(|(name, _)| !name.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_so_anyway_may_be_asked_for() {
        let gates = ["WatchList=true", "kube:ClusterTrustBundle=False", "", "ClusterTrustBundle=true", "Odd=true"];
        assert_eq!(gates.map(|entry| gate(entry).is_ok()), [true, true, true, false, false]);
        let versions =
            ["api/v1", "apps/v1=true", "resource.k8s.io/v1beta1=false", "api/all=true", "apps/v1/deployments=0"];
        assert_eq!(versions.map(|entry| api_version(entry).is_ok()), [true, true, true, false, false]);
    }

    #[test]
    fn the_docs_list_every_flag_that_is_passed_over() {
        let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/envtest.md")).unwrap();
        for flag in of_etcd().chain(of_api_server()) {
            assert!(docs.contains(&format!("`--{}", flag.get_id())), "{flag}");
        }
    }
}
