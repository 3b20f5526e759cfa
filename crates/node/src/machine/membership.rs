use std::path::Path;

use anyhow::Result;
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::Options;
use crate::joining::{Pin, Server};
use crate::{layout, system};

/// What a machine keeps of having joined.
#[derive(Serialize, Deserialize)]
pub(crate) struct Membership {
    pub(crate) server: Server,
    pub(crate) pin: Pin,
    pub(crate) name: String,
    /// That of the whole cluster.
    pub(crate) pod_range: Ipv4Net,
    pub(crate) options: Options,
}

impl Membership {
    pub(super) fn exists() -> bool {
        Path::new(layout::MEMBERSHIP).exists()
    }

    pub(super) fn load() -> Result<Option<Self>> {
        Self::exists().then(|| system::read_json(layout::MEMBERSHIP.as_ref())).transpose()
    }

    pub(super) fn save(&self) -> Result<()> {
        system::write(layout::MEMBERSHIP, serde_json::to_vec_pretty(self)?)
    }
}
