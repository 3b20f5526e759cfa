use coracle_api::core::v1::{ConfigMap, shape};
use coracle_object::names::{self, data_key};

use crate::shared::metadata::validate_metadata;
use crate::table::Column;
use crate::{Problems, Resource, Strategy};

/// The most that a ConfigMap or a Secret may hold.
pub(super) const MAX_DATA_BYTES: usize = 1 << 20;

pub(super) const FROZEN: &str = "field is immutable when `immutable` is set";

pub(super) struct ConfigMaps;

impl Strategy for ConfigMaps {
    type Shape = shape::ConfigMap;

    const RESOURCE: Resource = Resource { short_names: &["cm"], ..Resource::namespaced("configmaps") };

    fn validate(&self, map: ConfigMap<'_>, problems: &mut Problems) {
        validate_metadata(map.metadata(), names::dns_subdomain, problems);
        let mut size = 0;
        for (key, text) in map.data().iter() {
            let is_unique = |key| !map.binary_data().contains_key(key);
            problems.always(text.place().holding(key)).check(data_key).must(is_unique, "is also a key of binaryData");
            size += text.len();
        }
        for (key, bytes) in map.binary_data().iter() {
            problems.always(bytes.place().holding(key)).check(data_key);
            size += bytes.len();
        }
        if size > MAX_DATA_BYTES {
            problems.too_long(map.place().key(""), MAX_DATA_BYTES);
        }
    }

    fn validate_update(&self, map: ConfigMap<'_>, old: ConfigMap<'_>, problems: &mut Problems) {
        if old.immutable() == Some(true) {
            let frozen = [
                (map.immutable().place(), map.immutable() == old.immutable()),
                (map.data().place(), map.data() == old.data()),
                (map.binary_data().place(), map.binary_data() == old.binary_data()),
            ];
            for (place, _) in frozen.into_iter().filter(|(_, is_kept)| !is_kept) {
                problems.forbidden(place, FROZEN);
            }
        }
        self.validate(map, problems);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let count = |map: ConfigMap<'_>| (map.data().len() + map.binary_data().len()) as i64;
        vec![
            Column::name(),
            Column::integer("Data", "How many keys it holds.", count).declared_as("string"),
            Column::age(),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn keys_are_file_names_and_values_are_limited() {
        Trial::of(ConfigMaps).judges(&[
            ("{data: {a.txt: '1'}, binaryData: {b: AQID}}", &[]),
            ("{data: {a/b: '1'}, binaryData: {..b: AQID}}", &["Invalid binaryData[..b]", "Invalid data[a/b]"]),
            ("{data: {a: '1'}, binaryData: {a: AQID}}", &["Invalid data[a]"]),
            (&format!("{{data: {{a: {}}}, binaryData: {{b: AQ==}}}}", "x".repeat(MAX_DATA_BYTES)), &["TooLong []"]),
        ]);
    }

    #[test]
    fn an_immutable_one_keeps_its_data() {
        let update = |new| Trial::of(ConfigMaps).update("{immutable: true, data: {a: '1'}}", new).problems;
        assert_eq!(update("{immutable: true, data: {a: '1'}, metadata: {labels: {a: b}}}"), [""; 0]);
        assert_eq!(update("{data: {a: '2'}}"), ["Forbidden data", "Forbidden immutable"]);
    }

    #[test]
    fn its_row_counts_both_sorts_of_key() {
        assert_eq!(Trial::of(ConfigMaps).row("{data: {a: '1'}, binaryData: {b: AQID}}"), "a | 2 | <unknown>");
    }
}
