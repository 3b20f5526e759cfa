//! Seccomp and AppArmor profiles, as fields and as the annotations that came before those.

use coracle_api::At;
use coracle_api::core::v1::{AppArmorProfile, AppArmorProfileDraft, Container, PodDraft, PodSpec, SeccompProfile};
use coracle_object::names::{self, Flaw};
use coracle_object::text;

use super::Holder;
use crate::seen::Seen;
use crate::shared::file_path;
use crate::shared::metadata::Texts;
use crate::{Problems, Warnings};

pub(crate) const APPARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
const SECCOMP_PREFIX: &str = "container.seccomp.security.alpha.kubernetes.io/";
const POD_SECCOMP: &str = "seccomp.security.alpha.kubernetes.io/pod";

const MAX_APPARMOR_BYTES: usize = 4095;
const TYPES: [&str; 3] = ["Localhost", "RuntimeDefault", "Unconfined"];

/// A profile of either sort, however it was written.
#[derive(Clone, Copy, PartialEq)]
struct Profile<'a> {
    type_: &'a str,
    name: Option<&'a str>,
}

impl<'a> Profile<'a> {
    fn of_field(field: AppArmorProfile<'a>) -> Self {
        Self { type_: *field.type_(), name: *field.localhost_profile() }
    }

    fn of_apparmor_annotation(text: &'a str) -> Option<Self> {
        match text {
            "unconfined" => Some(Self { type_: "Unconfined", name: None }),
            "runtime/default" => Some(Self { type_: "RuntimeDefault", name: None }),
            _ => Some(Self { type_: "Localhost", name: Some(text.strip_prefix("localhost/")?) }),
        }
    }

    fn of_seccomp_annotation(text: &'a str) -> Option<Self> {
        Self::of_apparmor_annotation(if text == "docker/default" { "runtime/default" } else { text })
    }

    /// What an AppArmor annotation stands for, if a field could say the same.
    fn adopted_from(text: &'a str) -> Option<Self> {
        let is_valid = |name: &str| !name.is_empty() && name.len() <= MAX_APPARMOR_BYTES && unpadded(name).is_ok();
        Self::of_apparmor_annotation(text).filter(|profile| profile.name.is_none_or(is_valid))
    }
}

fn unpadded(name: &str) -> Result<(), Flaw> {
    names::ensure(name == name.trim(), "may not begin or end with white space")
}

pub(super) fn validate_seccomp(profile: At<'_, Option<SeccompProfile<'_>>>, problems: &mut Problems) {
    let Some(profile) = *profile else { return };
    problems.require(profile.type_()).one_of(&TYPES);
    if profile.type_() == "Localhost" {
        problems.require(profile.localhost_profile()).check(file_path::descending);
    } else if profile.localhost_profile().is_some() {
        problems.invalid(profile.localhost_profile(), "is only for the type Localhost");
    }
}

pub(super) fn validate_apparmor(profile: At<'_, Option<AppArmorProfile<'_>>>, problems: &mut Problems) {
    let Some(profile) = *profile else { return };
    problems.require(profile.type_()).one_of(&TYPES);
    let name = profile.localhost_profile();
    if profile.type_() == "Localhost" {
        problems.require(name.place().holding(name.unwrap_or_default())).check(unpadded).max_bytes(MAX_APPARMOR_BYTES);
    } else if name.is_some() && TYPES.contains(&profile.type_()) {
        problems.invalid(name, "is only for the type Localhost");
    }
}

pub(super) fn validate_profile_annotations(annotations: Texts<'_>, spec: PodSpec<'_>, problems: &mut Problems) {
    let mut containers: Option<Seen<_>> = None;
    for (key, text) in annotations.iter() {
        if let Some(container) = key.strip_prefix(APPARMOR_PREFIX) {
            if !containers
                .get_or_insert_with(|| spec.all_containers().map(|one| *one.name()).collect())
                .contains(container)
            {
                problems.invalid(text.place().holding(container), "container not found");
            }
            problems
                .optional(text)
                .must(|text| Profile::of_apparmor_annotation(text).is_some(), "not an AppArmor profile");
        } else if key == POD_SECCOMP || key.starts_with(SECCOMP_PREFIX) {
            let profile = Profile::of_seccomp_annotation(&text).ok_or("must be a valid seccomp profile".into());
            if let Err(flaw) = profile.and_then(|profile| profile.name.map_or(Ok(()), file_path::descending)) {
                problems.invalid(text.at(annotations.place().dotted_key(key)), flaw);
            }
        }
    }
}

/// Where both an annotation and a field name a profile, they name the same one.
pub(crate) fn validate_profiles_agree(
    annotations: Texts<'_>,
    spec: PodSpec<'_>,
    holder: Holder<'_>,
    problems: &mut Problems,
) {
    if !has_profile_annotations(annotations) {
        return;
    }
    let pod_context = spec.security_context().or_blank();
    if let (Some(field), Some(text)) = (*pod_context.seccomp_profile(), annotations.text(POD_SECCOMP)) {
        refuse_mismatch(field.cast(), Profile::of_seccomp_annotation(text), problems);
    }
    // A name that is too long is refused as that, and not compared once for each container.
    let is_short =
        |profile: &AppArmorProfile<'_>| profile.localhost_profile().unwrap_or_default().len() <= MAX_APPARMOR_BYTES;
    let pod_apparmor = pod_context.app_armor_profile().filter(is_short);
    for container in spec.all_containers() {
        let context = container.security_context().or_blank();
        if let (Some(field), Some(text)) =
            (*context.seccomp_profile(), annotation(annotations, SECCOMP_PREFIX, container))
        {
            refuse_mismatch(field.cast(), Profile::of_seccomp_annotation(text), problems);
        }
        let Some(text) = annotation(annotations, APPARMOR_PREFIX, container).filter(|_| !spec.is_for_windows()) else {
            continue;
        };
        let will_be_adopted = matches!(holder, Holder::Pod(_)) && Profile::adopted_from(text).is_some();
        let inherited = pod_apparmor.filter(|_| !will_be_adopted);
        if let Some(field) = context.app_armor_profile().or(inherited) {
            refuse_mismatch(
                field.at(context.app_armor_profile().place()),
                Profile::of_apparmor_annotation(text),
                problems,
            );
        }
    }
}

fn refuse_mismatch(field: AppArmorProfile<'_>, annotated: Option<Profile<'_>>, problems: &mut Problems) {
    const DETAIL: &str = "differs from the annotation for the same profile";
    match annotated {
        _ if !TYPES.contains(&field.type_()) => {}
        Some(annotated) if field.type_() == annotated.type_ => {
            if annotated.name.is_some() && field.localhost_profile() != annotated.name {
                problems.forbidden(field.localhost_profile(), DETAIL);
            }
        }
        _ => problems.forbidden(field.type_(), DETAIL),
    }
}

fn has_profile_annotations(annotations: Texts<'_>) -> bool {
    annotations
        .keys()
        .any(|key| key == POD_SECCOMP || key.starts_with(SECCOMP_PREFIX) || key.starts_with(APPARMOR_PREFIX))
}

fn annotation<'a>(annotations: Texts<'a>, prefix: &str, container: Container<'_>) -> Option<&'a str> {
    annotations.text(&text!("{prefix}{}", container.name()))
}

/// A container's AppArmor annotation, unless its own field or the pod's makes that needless.
fn apparmor_in_effect<'a>(
    annotations: Texts<'a>,
    inherited: Option<Profile<'_>>,
    container: Container<'_>,
) -> Option<&'a str> {
    let has_field = container.security_context().or_blank().app_armor_profile().is_some();
    let is_needed = |text: &&str| !has_field && (inherited.is_none() || inherited != Profile::adopted_from(text));
    annotation(annotations, APPARMOR_PREFIX, container).filter(is_needed)
}

fn inherited_apparmor(spec: PodSpec<'_>) -> Option<Profile<'_>> {
    spec.security_context().or_blank().app_armor_profile().map(Profile::of_field)
}

/// Turns AppArmor annotations into fields, which is all that a kubelet reads.
pub(crate) fn adopt_apparmor_annotations(pod: &mut PodDraft) {
    if !has_profile_annotations(pod.view().metadata().annotations()) || pod.view().spec().is_for_windows() {
        return;
    }
    let before = pod.clone();
    let (annotations, inherited) = (before.view().metadata().annotations(), inherited_apparmor(before.view().spec()));
    pod.spec().for_each_container(|container| {
        if let Some(profile) =
            apparmor_in_effect(annotations, inherited, container.view()).and_then(Profile::adopted_from)
        {
            container.security_context().edit().app_armor_profile().set(AppArmorProfileDraft::build(|field| {
                field.type_().set(profile.type_);
                field.localhost_profile().set(profile.name);
            }));
        }
    });
}

pub(super) fn warn_profile_annotations(
    annotations: Texts<'_>,
    spec: PodSpec<'_>,
    holder: Holder<'_>,
    warnings: &mut Warnings,
) {
    const SECCOMP: &str = "does nothing from v1.27 on: set the field seccompProfile";
    const APPARMOR: &str = "deprecated since v1.30: set the field appArmorProfile";
    if !has_profile_annotations(annotations) {
        return;
    }
    let mut warn = |key: &str, detail| warnings.about(annotations.place().key(key), detail);
    if annotations.contains_key(POD_SECCOMP) && spec.security_context().or_blank().seccomp_profile().is_none() {
        warn(POD_SECCOMP, SECCOMP);
    }
    let overlooks_apparmor = matches!(holder, Holder::Pod(_)) && spec.is_for_windows();
    for container in spec.all_containers() {
        let has_seccomp = container.security_context().or_blank().seccomp_profile().is_some();
        if !has_seccomp && annotation(annotations, SECCOMP_PREFIX, container).is_some() {
            warn(&format!("{SECCOMP_PREFIX}{}", container.name()), SECCOMP);
        }
        if !overlooks_apparmor && apparmor_in_effect(annotations, inherited_apparmor(spec), container).is_some() {
            warn(&format!("{APPARMOR_PREFIX}{}", container.name()), APPARMOR);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{APPARMOR_PREFIX, POD_SECCOMP};
    use crate::shared::pod::testing::{annotated, create, judges, warned_paths, with_spec};

    #[test]
    fn only_a_local_profile_has_a_name() {
        let pod = |context: &str| with_spec(&format!("securityContext: {{{context}}}"));
        judges(
            "spec.securityContext",
            pod,
            &[
                ("seccompProfile: {type: Localhost, localhostProfile: ''}, appArmorProfile: {type: Unconfined}", &[]),
                (
                    "seccompProfile: {}, appArmorProfile: {type: a}",
                    &["Required _.seccompProfile.type", "NotSupported _.appArmorProfile.type"],
                ),
                (
                    "seccompProfile: {type: Unconfined, localhostProfile: a}",
                    &["Invalid _.seccompProfile.localhostProfile"],
                ),
                (
                    "appArmorProfile: {type: Localhost, localhostProfile: ''}",
                    &["Required _.appArmorProfile.localhostProfile"],
                ),
                (
                    "appArmorProfile: {type: Localhost, localhostProfile: ' '}",
                    &["Invalid _.appArmorProfile.localhostProfile"],
                ),
            ],
        );
    }

    #[test]
    fn an_annotation_must_agree_with_its_field() {
        let spec = "securityContext: {seccompProfile: {type: Localhost, localhostProfile: a}}";
        judges(
            "spec.securityContext.seccompProfile",
            |text| annotated(&format!("{POD_SECCOMP}: {text}"), spec),
            &[
                ("localhost/a", &[]),
                ("localhost/b", &["Forbidden _.localhostProfile"]),
                ("docker/default", &["Forbidden _.type"]),
                ("a", &["Forbidden _.type", "Invalid metadata.annotations.seccomp.security.alpha.kubernetes.io/pod"]),
            ],
        );
    }

    #[test]
    fn an_apparmor_annotation_becomes_a_field_unless_the_pod_says_the_same() {
        let pod = |text| {
            annotated(&format!("{APPARMOR_PREFIX}a: {text}"), "securityContext: {appArmorProfile: {type: Unconfined}}")
        };
        let field = |text| create(&pod(text)).at("spec.containers.0.securityContext.appArmorProfile");
        assert_eq!(field("localhost/b"), r#"{"localhostProfile":"b","type":"Localhost"}"#);
        assert_eq!(warned_paths(&pod("localhost/b")), [format!("metadata.annotations[{APPARMOR_PREFIX}a]")]);
        assert_eq!((field("unconfined").as_str(), warned_paths(&pod("unconfined")).len()), ("null", 0));

        let stray = create(&annotated(&format!("{APPARMOR_PREFIX}b: unconfined"), ""));
        assert_eq!(stray.problems, [format!("Invalid metadata.annotations[{APPARMOR_PREFIX}b]")]);
    }
}
