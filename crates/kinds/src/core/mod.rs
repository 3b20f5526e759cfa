//! The core group, served under `/api/v1`.

mod config_map;

use crate::Kind;

pub(crate) fn kinds() -> Vec<Kind> {
    vec![
        Kind::of(config_map::ConfigMaps), //
    ]
}
