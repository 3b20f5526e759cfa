//! What names the revisions of a workload.

use coracle_api::core::v1::PodTemplateSpec;
use coracle_object::{Value, json};
use ring::digest::{Context, SHA256};

/// Up to ten of the characters that upstream's hashes have.
///
/// A decoded template holds only what is set, in key order, so a field that a later API adds leaves this as it is.
pub(crate) fn hash(template: PodTemplateSpec<'_>, collisions: Option<i32>) -> String {
    const DIGITS: &[u8; 10] = b"456789bcdf";
    let mut hasher = Context::new(&SHA256);
    hasher.update(&json::to_vec(&Value::from(template)));
    if let Some(count) = collisions {
        hasher.update(&count.to_be_bytes());
    }
    let number = hasher.finish().as_ref().first_chunk().copied().map_or(0, u32::from_be_bytes);
    number.to_string().bytes().map(|digit| char::from(DIGITS[usize::from(digit - b'0')])).collect()
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PodTemplateSpecDraft;
    use coracle_api::core::v1::shape::PodTemplate;
    use coracle_control::testing::stored;

    use super::*;

    /// The value was worked out apart from this code. If it changes, every user's next set gets another name.
    #[test]
    fn the_hash_never_changes() {
        let template = PodTemplateSpecDraft::from_yaml("{spec: {containers: [{name: a, image: b}]}}").unwrap();
        assert_eq!([None, Some(1)].map(|collisions| hash(template.view(), collisions)), ["87445695b", "7ff8d9d767"]);
    }

    #[test]
    fn the_hash_sees_what_is_set_and_not_how_it_was_spelled() {
        let hash_of = |spec: &str| {
            let holder = stored::<PodTemplate>(&format!("template: {{spec: {{{spec}}}}}"));
            hash(holder.view().template(), None)
        };
        assert_eq!(hash_of(""), hash_of("hostNetwork: false, hostname: '', nodeSelector: {}"));
        assert_ne!(hash_of(""), hash_of("automountServiceAccountToken: false"));
    }
}
