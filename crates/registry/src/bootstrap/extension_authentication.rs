//! The ConfigMap that tells an aggregated API server whom to believe.

use coracle_api::core::v1::{ConfigMap, ConfigMapDraft};
use coracle_object::Map;

use super::Repair;

pub(super) const NAME: &str = "extension-apiserver-authentication";
/// The common name in the certificate with which this server passes requests on.
pub const FRONT_PROXY_NAME: &str = "front-proxy-client";

/// Certificates in PEM.
#[derive(Clone, Debug)]
pub struct Authorities {
    pub clients: String,
    pub front_proxy: String,
}

pub(super) fn config_map(authorities: &Authorities) -> ConfigMapDraft {
    let lists = [
        ("requestheader-allowed-names", FRONT_PROXY_NAME),
        ("requestheader-extra-headers-prefix", "X-Remote-Extra-"),
        ("requestheader-group-headers", "X-Remote-Group"),
        ("requestheader-uid-headers", "X-Remote-Uid"),
        ("requestheader-username-headers", "X-Remote-User"),
    ];
    ConfigMapDraft::build(|map| {
        map.metadata().namespace().set("kube-system");
        map.metadata().name().set(NAME);
        map.data().extend(lists.map(|(key, only)| (key, format!("[\"{only}\"]"))));
        map.data().extend([
            ("client-ca-file", &*authorities.clients),
            ("requestheader-client-ca-file", &*authorities.front_proxy),
        ]);
    })
}

pub(super) fn repair(old: &Map, wanted: &Map) -> Option<Repair> {
    let mut mended = ConfigMap::of(old).to_draft();
    mended.data().extend(ConfigMap::of(wanted).data().iter());
    (mended.view() != ConfigMap::of(old)).then(|| Repair::Update(mended.into_map()))
}
