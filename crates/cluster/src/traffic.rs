//! The options for what every request passes through: priority and fairness, and the audit log.

use std::path::PathBuf;
use std::sync::Arc;

use coracle_server::{Audit, AuditLog, AuditPolicy, Concurrency, Rotation};

use crate::files::parse_text;
use crate::{Builder, Error};

const DEFAULT_MEBIBYTES: u32 = 100;

#[derive(Clone, Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) concurrency: Concurrency,
    /// The policy and the log.
    audit_files: Option<(PathBuf, PathBuf)>,
    log_mebibytes: u32,
    log_backups: usize,
    log_days: u32,
}

impl Builder {
    /// How many reads and writes are served at once. The defaults are 400 and 200. With priority and fairness, the two
    /// are added up and split between the priority levels; without, each is a limit of its own, and 0 is none.
    pub fn max_requests_inflight(mut self, reads: u32, writes: u32) -> Self {
        self.traffic.concurrency = Concurrency { reads, writes, ..self.traffic.concurrency };
        self
    }

    /// Whether FlowSchemas and priority levels decide which requests wait and which are refused. By default they do.
    pub fn priority_and_fairness(mut self, is_on: bool) -> Self {
        self.traffic.concurrency.has_priorities = is_on;
        self
    }

    /// Records requests as `policy`, a file with a Policy of `audit.k8s.io/v1`, says. A `log` of `-` is standard output.
    pub fn audit(mut self, policy: impl Into<PathBuf>, log: impl Into<PathBuf>) -> Self {
        self.traffic.audit_files = Some((policy.into(), log.into()));
        self
    }

    /// At what size the audit log is set aside, how many such files are kept, and for how long.
    /// 0 gives each its default: 100 MiB, all, and for ever.
    pub fn audit_log_rotation(mut self, mebibytes: u32, backups: usize, days: u32) -> Self {
        self.traffic = Traffic { log_mebibytes: mebibytes, log_backups: backups, log_days: days, ..self.traffic };
        self
    }
}

impl Traffic {
    /// Refuses what it can without writing anything.
    pub(crate) fn check(&self) -> Result<Option<AuditPolicy>, Error> {
        if let Concurrency { reads: 0, writes: 0, has_priorities: true } = self.concurrency {
            return Err(Error::new("priority and fairness needs a limit above 0 on reads or on writes in flight"));
        }
        self.audit_files.as_ref().map(|(file, _)| parse_text("audit policy", file, AuditPolicy::parse)).transpose()
    }

    pub(crate) fn open_audit(&self, policy: Option<AuditPolicy>) -> Result<Option<Arc<Audit>>, Error> {
        let Some((policy, (_, path))) = policy.zip(self.audit_files.as_ref()) else { return Ok(None) };
        let most_bytes = u64::from(if self.log_mebibytes == 0 { DEFAULT_MEBIBYTES } else { self.log_mebibytes }) << 20;
        let log =
            AuditLog::open(path, Rotation { most_bytes, most_backups: self.log_backups, most_days: self.log_days })
                .map_err(|cause| Error::new(format_args!("cannot open the audit log {}: {cause}", path.display())))?;
        Ok(Some(Audit::new(policy, log)))
    }
}
