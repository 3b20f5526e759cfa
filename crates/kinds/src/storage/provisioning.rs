//! What both sorts of class have: the name of a driver, and parameters that only it understands.

use coracle_api::At;
use coracle_object::{Problem, ProblemKind, names};

use crate::Problems;
use crate::shared::metadata::{Texts, total_bytes};

const MAX_PARAMETERS: usize = 512;
const MAX_PARAMETER_BYTES: usize = 256 << 10;

pub(super) const FIXED: &str = "may not be updated, since volumes were made with it";

pub(super) fn validate_provisioner(name: At<'_, &str>, problems: &mut Problems) {
    problems.require(name).check(|name| names::qualified_name(&name.to_lowercase()));
}

pub(super) fn validate_parameters(parameters: Texts<'_>, problems: &mut Problems) {
    // Upstream reports too many as too long.
    if parameters.len() > MAX_PARAMETERS {
        let (field, detail) = (parameters.place().to_string(), format!("may have at most {MAX_PARAMETERS} entries"));
        return problems.push(Problem { kind: ProblemKind::TooLong, field, value: None, detail });
    }
    if parameters.contains_key("") {
        problems.invalid(parameters.place().holding(""), "a parameter must have a name");
    }
    if total_bytes(parameters) > MAX_PARAMETER_BYTES {
        problems.too_long(parameters, MAX_PARAMETER_BYTES);
    }
}
