//! What a pod's next status is worked out from, and what that turns up besides.

use std::net::IpAddr;

use coracle_api::core::v1::Container;
use ipnet::IpNet;
use jiff::Timestamp;

use super::config::Lack;
use super::resize::Room;
use crate::script::Cues;

/// All that bears on a pod's status and is not in the pod.
pub(super) struct Scene<'a> {
    /// A whole second.
    pub(super) now: Timestamp,
    pub(super) host: IpAddr,
    /// Its node's, one of each IP family.
    pub(super) ranges: &'a [IpNet],
    /// No container starts without one.
    pub(super) address: Option<IpAddr>,
    pub(super) cues: &'a Cues,
    pub(super) room: Room,
    pub(super) lack_in_environment: &'a dyn Fn(Container<'_>) -> Option<Lack>,
}

/// The reason and message of a warning Event.
pub(super) type Trouble = (&'static str, String);

#[derive(Default)]
pub(super) struct Findings {
    /// When the status will change by itself.
    pub(super) next_change: Option<Timestamp>,
    pub(super) troubles: Vec<Trouble>,
    pub(super) lacks: Vec<Lack>,
}

impl Findings {
    /// Whether `time` has come. If not, the pod is looked at again then.
    pub(super) fn has_come(&mut self, time: Timestamp, now: Timestamp) -> bool {
        if now < time && time < self.next_change.unwrap_or(Timestamp::MAX) {
            self.next_change = Some(time);
        }
        time <= now
    }
}
