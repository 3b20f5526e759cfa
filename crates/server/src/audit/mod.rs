//! The audit log. Each event is written before its request goes on, so there is no buffer to overflow or to lose.

mod event;
mod log;
mod policy;
mod trail;

use std::io;
use std::sync::Arc;

use coracle_metrics::{Count, Metric, Page};
use coracle_object::time::{self, Precision};
use coracle_policy::User;
pub use log::{AuditLog, Rotation};
use parking_lot::Mutex;
pub use policy::AuditPolicy;
pub(crate) use trail::Trail;

use self::event::Event;
use self::policy::Stage;
use crate::handle::Arrival;

const EVENTS: Metric = Metric("apiserver_audit_event_total", "Audit events that were made");
const ERRORS: Metric = Metric("apiserver_audit_error_total", "Audit events that could not be written");

pub struct Audit {
    policy: AuditPolicy,
    /// With whether its last write failed.
    log: Mutex<(AuditLog, bool)>,
    events: Count,
    errors: Count,
}

impl Audit {
    pub fn new(policy: AuditPolicy, log: AuditLog) -> Arc<Self> {
        Arc::new(Self { policy, log: Mutex::new((log, false)), events: Count::default(), errors: Count::default() })
    }

    /// `user` is who really sent it, unless its credentials were bad.
    pub(crate) fn begin(self: &Arc<Self>, arrival: &Arrival<'_>, user: Option<&User>) -> Option<Box<Trail>> {
        Trail::begin(self, self.policy.rule_for(user, &arrival.route.access())?, arrival, user)
    }

    fn write(&self, event: &mut Event, stage: Stage) {
        let now = coracle_clock::wall_time();
        (event.stage, event.stage_timestamp) = (stage, time::format(now, Precision::Microsecond));
        let line = serde_json::to_vec(event).map_err(io::Error::from);
        let (log, was_failing) = &mut *self.log.lock();
        let written = line.and_then(|mut line| {
            line.push(b'\n');
            log.append(&line, now)
        });
        if let (Err(error), false) = (&written, *was_failing) {
            tracing::error!("cannot write to the audit log, and requests go on without it: {error}");
        }
        *was_failing = written.is_err();
        self.events.add(1);
        self.errors.add(usize::from(written.is_err()));
    }

    pub(crate) fn report(&self, page: &mut Page) {
        page.counter(EVENTS, &[], self.events.get());
        page.counter(ERRORS, &[("plugin", "log")], self.errors.get());
    }
}
