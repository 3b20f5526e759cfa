//! The group `apiregistration.k8s.io`.

mod api_service;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![Kind::of(api_service::ApiServices)]
}
