//! Writes as plans: drafted and tried in a dry run, kept on disk, and carried out at most once.

pub(crate) mod confirm;
mod consequences;
pub(crate) mod diff;
pub(crate) mod draft;
pub(crate) mod journal;
pub(crate) mod manage;
pub(crate) mod rehearse;
pub(crate) mod risks;
mod send;
mod settle;
pub(crate) mod step;
pub(crate) mod store;
pub(crate) mod undo;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
pub(crate) use step::{Action, PatchType, Step, Target};

use crate::access::Grant;
use crate::answer::Doc;
use crate::change::nodes::Tenants;
use crate::error::{Code, Result};
use crate::link::Link;
use crate::loose::Loose;

pub(crate) const MAX_STEPS: usize = 500;

/// What a write verb wants done.
#[derive(Default)]
pub(crate) struct Proposal {
    pub(crate) steps: Vec<Step>,
    /// Beyond those that its steps need.
    pub(crate) grants: Vec<Grant>,
    pub(crate) tenants: Vec<Tenants>,
    pub(crate) consequences: Vec<String>,
    pub(crate) risks: Vec<String>,
}

impl From<Vec<Step>> for Proposal {
    fn from(steps: Vec<Step>) -> Self {
        Self { steps, ..Self::default() }
    }
}

impl From<Step> for Proposal {
    fn from(step: Step) -> Self {
        vec![step].into()
    }
}

/// All of a plan that may be shown. Its steps, which may hold secrets, are kept apart.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) id: String,
    /// Seals the rest, and the steps.
    pub(crate) digest: String,
    /// In seconds since 1970.
    pub(crate) created: i64,
    pub(crate) principal: Principal,
    pub(crate) grants: BTreeSet<Grant>,
    /// With any, a person must approve.
    pub(crate) risks: Vec<String>,
    pub(crate) is_strict: bool,
    pub(crate) targets: Vec<Target>,
    /// Of each node that it drains.
    pub(crate) tenants: Vec<Tenants>,
    pub(crate) preview: Doc,
}

impl Plan {
    pub(crate) fn summary(&self) -> String {
        let first =
            self.targets.first().map(|target| format!("{} {}", target.verb, target.title())).unwrap_or_default();
        if self.targets.len() > 1 { format!("{first} +{}", self.targets.len() - 1) } else { first }
    }

    pub(crate) fn confirmation(&self) -> String {
        format!("confirm {} --digest {}", self.id, self.digest)
    }
}

/// Who a plan is for, and where. It holds no credential, so a login whose tokens change can confirm.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Principal {
    pub(crate) server: String,
    pub(crate) cluster: String,
    /// `None` if the server cannot say.
    pub(crate) user: Option<String>,
    identity: String,
}

impl Principal {
    pub(crate) async fn of(link: &Link<'_>) -> Result<Self> {
        let user = match link.user().await {
            Err(error) if matches!(error.code, Code::ResourceNotFound | Code::AccessDenied) => None,
            user => Some(user?),
        };
        let identity = user.as_ref().map_or(link.login.configured_user.clone(), |user| user.text("uid").into());
        let user = user.map(|user| user.text("username").into());
        Ok(Self { server: link.login.server(), cluster: link.login.cluster_digest(), user, identity })
    }

    pub(crate) async fn require(&self, link: &Link<'_>) -> Result<()> {
        let user = self.user.as_deref().unwrap_or("another login");
        let other = || {
            Code::PreviewMismatch.says(format_args!("the plan was made by {user} for the cluster at {}", self.server))
        };
        (Self::of(link).await? == *self).then_some(()).ok_or_else(other)
    }
}
