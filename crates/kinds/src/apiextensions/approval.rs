//! A kind in one of Kubernetes' own groups must say where it was approved.

use coracle_api::apiextensions::v1::CustomResourceDefinition;
use coracle_object::url::Url;

use crate::Problems;

const ANNOTATION: &str = "api-approved.kubernetes.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approval {
    Given,
    /// It says that it has none, which is allowed.
    Waived,
    Missing,
    Malformed,
}

impl Approval {
    /// `None` for a group that needs none.
    pub fn of(definition: CustomResourceDefinition<'_>) -> Option<Self> {
        let group = format!(".{}", definition.spec().group());
        let approval = match definition.metadata().annotations().text(ANNOTATION).unwrap_or_default() {
            "" => Self::Missing,
            text if text.starts_with("unapproved") => Self::Waived,
            text if Url::of_request(text).is_some_and(|url| !url.host.is_empty()) => Self::Given,
            _ => Self::Malformed,
        };
        (group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io")).then_some(approval)
    }
}

pub(super) fn validate(definition: CustomResourceDefinition<'_>, old: Option<Approval>, problems: &mut Problems) {
    let annotations = definition.metadata().annotations();
    let annotation = annotations.place().key(ANNOTATION).holding(annotations.text(ANNOTATION));
    let why = format_args!(
        "protected groups must have approval annotation {ANNOTATION:?}: a URL, or a text that begins with \"unapproved\""
    );
    match Approval::of(definition).filter(|approval| Some(*approval) != old) {
        Some(Approval::Missing) => problems.required(annotation, why),
        Some(Approval::Malformed) => problems.invalid(annotation, why),
        _ => {}
    }
}
