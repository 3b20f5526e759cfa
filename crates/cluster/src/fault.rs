use std::sync::Arc;
use std::time::Duration;

use coracle_server::{Armed, WatchFault};

/// A failure to inflict on a cluster's clients. Start from what is to happen, and then narrow down to whom.
///
/// ```
/// # use coracle_cluster::Fault;
/// let fault = Fault::status(503).verb("create").resource("secrets").times(2);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault(pub(crate) coracle_server::Fault);

impl Fault {
    fn that(edit: impl FnOnce(&mut coracle_server::Fault)) -> Self {
        Self(Default::default()).with(edit)
    }

    fn with(mut self, edit: impl FnOnce(&mut coracle_server::Fault)) -> Self {
        edit(&mut self.0);
        self
    }

    /// Refuses requests with this HTTP status, from 400 to 599.
    pub fn status(code: u16) -> Self {
        Self::that(|fault| fault.status = Some(code))
    }

    /// Makes requests wait, by the machine's time, before they are served.
    pub fn delay(time: Duration) -> Self {
        Self::that(|fault| fault.delay_seconds = Some(time.as_secs_f64()))
    }

    /// Carries requests out, and then breaks off in place of the reply.
    pub fn lose_reply() -> Self {
        Self::that(|fault| fault.lose_reply = true)
    }

    /// Breaks off watches: those that are open, and those that open later.
    pub fn drop_watch() -> Self {
        Self::that(|fault| fault.watch = Some(WatchFault::Drop))
    }

    /// Ends watches with 410 Expired, so that their clients list again.
    pub fn expire_watch() -> Self {
        Self::that(|fault| fault.watch = Some(WatchFault::Expire))
    }

    /// Holds back watches' events for this long, or until the fault is cleared.
    pub fn lag_watch(time: Duration) -> Self {
        Self::that(|fault| fault.lag_seconds = Some(time.as_secs_f64()))
    }

    /// Only this verb, as roles spell it. Calls add up.
    pub fn verb(self, verb: impl Into<String>) -> Self {
        self.with(|fault| fault.verbs.push(verb.into()))
    }

    /// Only this resource: `secrets`, `deployments.apps`, `pods/status`, `pods/*` or `*/status`.
    pub fn resource(self, resource: impl Into<String>) -> Self {
        self.with(|fault| fault.resource = Some(resource.into()))
    }

    /// Only in this namespace.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        self.with(|fault| fault.namespace = Some(namespace.into()))
    }

    /// Only for the object of this name.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.with(|fault| fault.name = Some(name.into()))
    }

    /// Only from this user.
    pub fn user(self, user: impl Into<String>) -> Self {
        self.with(|fault| fault.user = Some(user.into()))
    }

    /// Only this share of them, above 0 and up to 1. The same seed strikes the same ones.
    pub fn probability(self, share: f64, seed: u64) -> Self {
        self.with(|fault| (fault.probability, fault.seed) = (Some(share), seed))
    }

    /// Only the first so many.
    pub fn times(self, count: u64) -> Self {
        self.with(|fault| fault.times = Some(count))
    }
}

/// A fault that has been added. Dropping this does not clear it.
#[derive(Clone, Debug)]
pub struct AddedFault(pub(crate) Arc<Armed>);

impl AddedFault {
    /// How many requests or watches it has struck.
    pub fn hits(&self) -> u64 {
        self.0.hits()
    }
}
