use coracle_object::{Qualified, Status, Text, ToText, text};
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};

use super::roles::Grant;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Deny,
    /// The next authorizer is asked. If there is none, the answer is no.
    #[default]
    NoOpinion,
}

#[derive(Clone, Default)]
pub struct Decision {
    pub verdict: Verdict,
    /// What kept an authorizer from answering.
    pub error: Option<Text>,
    pub(super) remark: Text,
    /// It is put into words only on demand, since few who are let in ask why.
    pub(super) grant: Option<Grant>,
}

impl From<Verdict> for Decision {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, ..Self::default() }
    }
}

impl Decision {
    pub(super) fn no_opinion(remark: impl Into<Text>) -> Self {
        Self { remark: remark.into(), ..Self::default() }
    }

    pub fn is_allowed(&self) -> bool {
        self.verdict == Verdict::Allow
    }

    /// As an access review states it. It may be empty.
    pub fn reason(&self) -> Text {
        self.grant.as_ref().map_or_else(|| self.remark.clone(), ToText::to_smolstr)
    }

    pub(super) fn add_remarks(&mut self, other: Self) {
        self.error = self.error.take().or(other.error);
        if self.remark.is_empty() {
            self.remark = other.remark;
        } else if !other.remark.is_empty() {
            self.remark = text!("{}\n{}", self.remark, other.remark);
        }
    }

    /// `user` and `access` are what was decided on.
    pub fn enforce(&self, user: &User, access: &Access<'_>) -> Result<(), Status> {
        match &self.error {
            _ if self.is_allowed() => Ok(()),
            Some(error) => Err(Status::internal(error)),
            None if self.remark.is_empty() => Err(refusal(user, access, "")),
            None => Err(refusal(user, access, &format!(": {}", self.remark))),
        }
    }
}

fn refusal(user: &User, access: &Access<'_>, end: &str) -> Status {
    let start = format!("User {:?} cannot {}", user.name.as_str(), access.verb);
    match access.target {
        Target::Path(path) => {
            Status::forbidden(Qualified { name: "", group: "" }, "", format!("{start} path {path:?}{end}"))
        }
        Target::Resource(Resource { group, resource, subresource, namespace, name, .. }) => {
            let path = if subresource.is_empty() { resource.to_owned() } else { format!("{resource}/{subresource}") };
            let scope = match namespace {
                "" => "at the cluster scope".to_owned(),
                _ => format!("in the namespace {namespace:?}"),
            };
            let why = format!("{start} resource {path:?} in API group {group:?} {scope}{end}");
            Status::forbidden(Qualified { name: resource, group }, name, why)
        }
    }
}
