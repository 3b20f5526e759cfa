//! The ConfigMap that says since when the use of tokens in Secrets has been recorded. A controller manager takes a token
//! with no record for unused since that day, so the day never changes.

use coracle_api::core::v1::ConfigMapDraft;
use jiff::Timestamp;

pub(super) fn config_map(now: Timestamp) -> ConfigMapDraft {
    ConfigMapDraft::build(|map| {
        map.metadata().namespace().set("kube-system");
        map.metadata().name().set("kube-apiserver-legacy-service-account-token-tracking");
        map.data().extend([("since", now.strftime("%F").to_string())]);
    })
}
