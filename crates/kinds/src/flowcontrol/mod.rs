//! The group `flowcontrol.apiserver.k8s.io`. Its objects are kept and checked, but no request is queued by them.

mod flow_schema;
mod priority_level;
mod rules;
mod status;

use crate::Kind;

/// Each of these names one object of each kind that a cluster cannot do without, and whose spec is fixed.
const EXEMPT: &str = "exempt";
const CATCH_ALL: &str = "catch-all";

const FIXED: &str = "the spec of this mandatory object cannot be changed";

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(flow_schema::FlowSchemas), Kind::of(priority_level::PriorityLevelConfigurations)]
}
