//! The `events.k8s.io` group: the core group's Events under newer names, and held to stricter rules.

mod event;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::version_of::<event::Events>(event::Events)]
}
