//! Turns what the pipeline says into remarks about fields.

use std::collections::HashSet;
use std::sync::Arc;

use coracle_api::admissionregistration::v1::ValidatingAdmissionPolicyBindingDraft;
use coracle_object::Status;
use coracle_store::Object;

use crate::manifests::Remark;

pub(super) struct Answer {
    pub(super) outcome: Result<Option<Arc<Object>>, Status>,
    pub(super) warnings: Vec<String>,
}

/// Bindings that deny, by how their warnings begin. A cluster tells of one denial but of every warning, so they are
/// stored as ones that warn.
#[derive(Default)]
pub(super) struct Deniers(HashSet<String>);

impl Deniers {
    pub(super) fn soften(&mut self, binding: &mut ValidatingAdmissionPolicyBindingDraft) {
        let (name, spec) = (binding.view().metadata().name(), binding.view().spec());
        if spec.validation_actions().contains("Deny") {
            let policy = spec.policy_name();
            self.0.insert(format!("Validation failed for ValidatingAdmissionPolicy '{policy}' with binding '{name}'"));
            binding.spec().validation_actions().clear();
            binding.spec().validation_actions().push("Warn");
        }
    }
}

impl Answer {
    pub(super) fn remarks(&self, deniers: &Deniers) -> Vec<Remark> {
        let warnings = self.warnings.iter().map(|warning| match warning.split_once(": ") {
            Some((start, _)) if deniers.0.contains(start) => Remark::error("", warning),
            Some((field, message)) if !field.contains(' ') && field.contains('.') => Remark::warning(field, message),
            _ => Remark::warning("", warning),
        });
        self.outcome.as_ref().err().into_iter().flat_map(errors).chain(warnings).collect()
    }
}

fn errors(refusal: &Status) -> Vec<Remark> {
    match refusal.details.as_ref().map_or(&[][..], |details| &details.causes) {
        // The start only names the object.
        [] => vec![Remark::error(
            "",
            refusal.message.split_once(" is forbidden: ").map_or(&*refusal.message, |(_, why)| why),
        )],
        causes => {
            causes.iter().map(|cause| Remark::error(cause.field.trim_start_matches("<nil>"), &cause.message)).collect()
        }
    }
}
