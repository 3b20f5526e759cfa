//! The flags for priority and fairness and for the audit log, by upstream's names.

use std::path::PathBuf;

use clap::ArgAction;
use coracle_cluster::Builder;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Enough for the most connections that the server ever takes.
const WANTED_FILES: u64 = 1 << 17;

#[derive(clap::Args)]
#[command(next_help_heading = "Fairness and audit")]
pub(crate) struct Traffic {
    /// Queue and refuse requests as FlowSchemas and priority levels say
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    enable_priority_and_fairness: bool,
    /// How many reads to serve at once; priority levels share the sum of this and the next
    #[arg(long, value_name = "N", default_value_t = 400)]
    max_requests_inflight: u32,
    /// How many writes to serve at once
    #[arg(long, value_name = "N", default_value_t = 200)]
    max_mutating_requests_inflight: u32,
    /// Record requests as the audit.k8s.io/v1 Policy in this file says
    #[arg(long, value_name = "FILE", requires = "audit_log_path")]
    audit_policy_file: Option<PathBuf>,
    /// Write the audit log here, or with `-` to standard output
    #[arg(long, value_name = "FILE", requires = "audit_policy_file")]
    audit_log_path: Option<PathBuf>,
    /// Set the audit log aside when it reaches this size [default: 100]
    #[arg(long, value_name = "MIB", requires = "audit_log_path")]
    audit_log_maxsize: Option<u32>,
    /// How many old audit logs to keep [default: all]
    #[arg(long, value_name = "N", requires = "audit_log_path")]
    audit_log_maxbackup: Option<usize>,
    /// How long to keep old audit logs [default: for ever]
    #[arg(long, value_name = "DAYS", requires = "audit_log_path")]
    audit_log_maxage: Option<u32>,
}

impl Traffic {
    pub(crate) fn apply_to(&self, builder: Builder) -> Builder {
        let builder = builder
            .priority_and_fairness(self.enable_priority_and_fairness)
            .max_requests_inflight(self.max_requests_inflight, self.max_mutating_requests_inflight);
        let Some((policy, log)) = self.audit_policy_file.as_ref().zip(self.audit_log_path.as_ref()) else {
            return builder;
        };
        let [size, age] = [self.audit_log_maxsize, self.audit_log_maxage].map(Option::unwrap_or_default);
        builder.audit(policy, log).audit_log_rotation(size, self.audit_log_maxbackup.unwrap_or_default(), age)
    }
}

/// A shell's soft limit is often 1,024 files. If it cannot be raised, the server takes fewer connections.
pub(crate) fn allow_more_connections() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(WANTED_FILES, |most| most.min(WANTED_FILES));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|files| files.max(wanted)), maximum });
}
