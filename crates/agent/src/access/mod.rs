//! What the agent may do, where that comes from, and the guard that holds every request to it.

pub mod guard;
pub(crate) mod login;
mod plugin;
pub(crate) mod profile;
mod route;

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Grant {
    Write,
    Delete,
    BulkDelete,
    Exec,
    Copy,
    Forward,
    MintToken,
    RevealSecret,
    Escalate,
}

impl Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Access {
    pub grants: BTreeSet<Grant>,
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// As `pods` or `deployments.apps`. Empty for all.
    pub kinds: Vec<String>,
    /// The profile that it comes from.
    pub profile: Option<String>,
}

impl Access {
    pub(crate) fn require(&self, grant: Grant) -> Result<()> {
        if self.grants.contains(&grant) {
            return Ok(());
        }
        let code = if self.grants.is_empty() { Code::ReadOnly } else { Code::CapabilityUnavailable };
        Err(code.says(match &self.profile {
            Some(name) => format!("this needs the grant {grant}, which a person can give in the profile {name}"),
            None => format!("this needs the grant {grant}, which a person can give in {}", profile::ALLOW_VARIABLE),
        }))
    }

    pub(crate) fn mode(&self) -> String {
        if self.grants.is_empty() { "read-only".to_owned() } else { self.grants.iter().join(" ") }
    }
}
