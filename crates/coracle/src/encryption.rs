//! The flags for encryption at rest.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use coracle_cluster::Builder;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// Encrypt Secrets, or other resources, in the data folder or etcd, as this EncryptionConfiguration says
    #[arg(long, value_name = "FILE")]
    encryption_provider_config: Option<PathBuf>,
    /// Upstream's flag, known only so that it can be refused with a reason
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    encryption_provider_config_automatic_reload: Option<bool>,
}

impl Flags {
    pub(crate) fn apply_to(&self, builder: Builder) -> Result<Builder> {
        ensure!(
            self.encryption_provider_config_automatic_reload != Some(true),
            "--encryption-provider-config-automatic-reload is not supported: restart coracle to change its keys"
        );
        Ok(self.encryption_provider_config.iter().fold(builder, Builder::encryption_provider_config))
    }
}
